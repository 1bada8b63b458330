"""Bray-Curtis and Canberra distance, which take gaps relative to the size of the values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.metrics.base import Axioms, Role
from nearkin.metrics.bounds import Codes, Screen, even
from nearkin.metrics.bounds.grid import WIDE_BOX, GridCoder
from nearkin.metrics.columnar import Columnar
from nearkin.metrics.inputs import require
from nearkin.metrics.points import Dense, Points
from nearkin.metrics.rules import SLACK, Rule
from nearkin.runtime.kernels import method
from nearkin.runtime.tiles import RATIO_UNIT, GapSum, Tile, UnequalShare, lanewise
from nearkin.runtime.vectors import Lanes, absolute, where

LARGEST_VALUE = 1e300  # A row of such values still has a finite sum.
LARGEST_SIZE = 2**30 - 1  # Two add up within int32.
LARGEST_GAP_SUM = 2**17  # The tile's two 16-bit sums saturate.
CODES_A_LOG, CAPPED_LOGS = 128, 2


@dataclass(eq=False)
class Relative(Columnar):
    options = ()

    def place(self, points: Points, role: Role) -> Points:
        values = points.values
        if values.itemsize == 8 and max(values.max(initial=0), -values.min(initial=0)) > LARGEST_VALUE:
            remedy = f"The metric {self.name!r} takes values up to {LARGEST_VALUE:g}. Scale them all down."
            require(points, lambda values: np.abs(values) <= LARGEST_VALUE, role, remedy)
        return points

    def measuring_cost(self, points: Points) -> float:
        return 2 * super().measuring_cost(points)


class Sizes(Rule):
    @method
    def term(self, a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
        return absolute(a) + absolute(b)


class ShareOfSizes(Rule):
    """sum(|x - y|) / sum(|x| + |y|)."""

    @method
    def complete(self, total: float, points: Any, row: int, queries: Any, q: int) -> float:
        if total == 0:
            return 0.0
        return total / points.fold(Sizes(self.weights, self.p), row, queries, q, 1.0, 1.0, 1.0)

    @method
    def cutoff(self, distance: float) -> float:
        return np.inf

    @method
    def sparse_cutoff(self, distance: float) -> tuple[float, float]:
        return 0.0, min(distance, 1.0) * SLACK


class GapShare(UnequalShare):
    """The gaps over the two sizes. Each gap is taken as one less, which is all that rounding can add."""

    @classmethod
    def step(cls, builder: Any, total: Any, row: Any, query: Any) -> Any:
        gap = lanewise(builder, "usub.sat", GapSum.gap(builder, row, query), row.type(1))
        return lanewise(builder, "uadd.sat", total, gap)


class SizedCoder:
    """Manhattan codes, and each row's sum(|x|) in the same units, rounded up."""

    def __init__(self, sample: Dense) -> None:
        self.grid = GridCoder(Rule(np.ones(sample.values.shape[1]), 1.0), 1, WIDE_BOX, sample)
        self.width = self.grid.width
        self.tile: Tile = GapShare(float(RATIO_UNIT))

    def encode(self, points: Dense, rows: np.ndarray) -> Codes:
        with np.errstate(over="ignore"):
            sizes = np.abs(points.values[rows]).sum(axis=1, dtype=np.float64) * self.grid.tile.gain
        # A size that had to be cut may raise a score, but only to a small one.
        errors = np.where(sizes < LARGEST_SIZE, 1.0, 1 + RATIO_UNIT * LARGEST_GAP_SUM / LARGEST_SIZE)
        whole = np.ceil(np.minimum(sizes, LARGEST_SIZE)).astype(np.int32)
        return Codes(self.grid.encode(points, rows).values, whole, errors)


@dataclass(eq=False)
class BrayCurtis(Relative):
    name = "braycurtis"

    @property
    def axioms(self) -> Axioms:
        return Axioms(triangle=False)

    def rule(self) -> Any:
        return ShareOfSizes(self.weights, 1.0)

    def screens(self, points: Points) -> list[Screen]:
        if self.sparse:
            return []
        columns = points.values.shape[1]
        return [Screen("screen", lambda sample, _: SizedCoder(sample), even(columns), 25 + 1.5 * columns)]


class Shares(Rule):
    """sum(|x - y| / (|x| + |y|))."""

    @method
    def term(self, a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
        size = absolute(a) + absolute(b)
        return absolute(a - b) / where(size > 0.0, size, 1.0)


class CappedGapSum(GapSum):
    @staticmethod
    def gap(builder: Any, row: Any, query: Any) -> Any:
        return lanewise(builder, "umin", GapSum.gap(builder, row, query), row.type(CAPPED_LOGS * CODES_A_LOG))


class LogCoder:
    """Signed logarithms. Values whose logarithms are u apart add tanh(u / 2), or 1 if their signs differ.

    That curve is concave, so it lies above its chord up to the cap, and above the chord's end from there on.
    """

    def __init__(self, columns: int) -> None:
        self.columns, self.width = columns, even(columns)
        self.tile: Tile = CappedGapSum(CAPPED_LOGS * CODES_A_LOG / math.tanh(CAPPED_LOGS / 2))

    def encode(self, points: Dense, rows: np.ndarray) -> Codes:
        values = points.values[rows]
        with np.errstate(divide="ignore"):
            logs = np.log(np.abs(values), dtype=np.float64) * CODES_A_LOG
        codes = np.zeros((len(rows), self.width), np.int16)
        codes[:, : self.columns] = np.sign(values) * np.rint(logs + WIDE_BOX // 2).clip(0, WIDE_BOX)
        return Codes.exact(codes)._replace(errors=np.full(len(rows), 0.501 * self.columns))


@dataclass(eq=False)
class Canberra(Relative):
    name = "canberra"

    @property
    def axioms(self) -> Axioms:
        return Axioms()

    def rule(self) -> Any:
        return Shares(self.weights, 1.0)

    def screens(self, points: Points) -> list[Screen]:
        if self.sparse:
            return []
        columns = points.values.shape[1]
        return [Screen("screen", lambda *_: LogCoder(columns), even(columns), 10 + 6 * columns)]
