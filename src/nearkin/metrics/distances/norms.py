"""Euclidean, Manhattan, Chebyshev and Minkowski distance."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from nearkin.metrics.base import Axioms
from nearkin.metrics.columnar import Translatable
from nearkin.metrics.points import Points
from nearkin.metrics.rules import SAFE_TOTAL, SLACK, Largest, Rule, Squares
from nearkin.runtime.errors import InputError
from nearkin.runtime.kernels import method
from nearkin.runtime.powers import real_power, whole_power
from nearkin.runtime.vectors import Lanes, absolute


class Powers(Squares):
    """sum(|x - y| ** p) ** (1 / p)."""

    @method
    def term(self, a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
        return real_power(absolute(a - b) * weight, self.p)

    @method
    def root(self, total: float) -> float:
        return total ** (1 / self.p)

    @method
    def cutoff(self, distance: float) -> float:
        return (distance * SLACK) ** self.p * SLACK + SAFE_TOTAL

    overlap = Rule.overlap


class WholePowers(Powers):
    @method
    def term(self, a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
        return whole_power(absolute(a - b) * weight, int(self.p))


@dataclass(eq=False)
class Norm(Translatable):
    is_norm = True

    p: float = 2.0

    @property
    def axioms(self) -> Axioms:
        return Axioms(triangle=self.p >= 1)

    @property
    def is_additive(self) -> bool:  # type: ignore[override]
        return self.p < math.inf

    def rule(self) -> Any:
        whole = self.p <= 64 and self.p == int(self.p)
        kind = {1: Rule, 2: Squares, math.inf: Largest}.get(self.p, WholePowers if whole else Powers)
        return kind(self.weights, float(self.p))

    def measuring_cost(self, points: Points) -> float:
        slowdown = {Powers: 10, WholePowers: 2}.get(type(self.rule()), 1)
        return slowdown * super().measuring_cost(points)


@dataclass(eq=False)
class Euclidean(Norm):
    name = "euclidean"


@dataclass(eq=False)
class Manhattan(Norm):
    name = "manhattan"
    p: float = 1.0


@dataclass(eq=False)
class Chebyshev(Norm):
    name = "chebyshev"
    p: float = math.inf


@dataclass(eq=False)
class Minkowski(Norm):
    name = "minkowski"
    options = ("p", "feature_weights")

    def __post_init__(self) -> None:
        if not isinstance(self.p, Real) or not self.p > 0:
            raise InputError(f"p is {self.p!r}. Give a number above 0: 1 is Manhattan distance, 2 Euclidean.")
