"""How kernels measure two points: a term for each column, merged into a total, then completed.

A rule is a named tuple, so a kernel that takes one is compiled once for each class of rule. Terms
work on vectors and scalars alike, in float64, from direct differences.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.kernels import method, rare_helper
from nearkin.runtime.vectors import Lanes, absolute, maximum, split_float, two_to_the

SLACK = 1 + 1e-10
"""Bounds are widened by this factor, which is far more than all the rounding in a distance."""

SAFE_TOTAL = 1e-280
"""Below this, a total may have lost terms to underflow."""

NO_WEIGHTS = np.empty(0)


class Rule(NamedTuple):
    """The Manhattan distance, sum(|x - y|), which other rules vary."""

    weights: np.ndarray = NO_WEIGHTS  # One a column, for dense points.
    p: float = 1.0

    @method
    def term(self, a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
        """One column's part. It must be 0 when both values are."""
        return absolute(a - b) * weight

    @method
    def merge(self, total: Lanes, term: Lanes) -> Lanes:
        return total + term

    @method
    def complete(self, total: float, points: Any, row: int, queries: Any, q: int) -> float:
        """The distance that a total stands for."""
        return total

    @method
    def reach(self, distance: float) -> float:
        """How far apart, in the norm that the terms add up to, points at this distance can lie."""
        return distance

    @method
    def cutoff(self, distance: float) -> float:
        """A total that no pair within this distance exceeds."""
        return distance * SLACK

    @method
    def next_lower(self, distance: float) -> float:
        """The most that a smaller distance can be."""
        return distance

    @method
    def scale(self, points: Any, row: int) -> float:
        """The factor on a row's values."""
        return 1.0

    @method
    def distance(self, points: Any, row: int, queries: Any, q: int, cutoff: float) -> float:
        """The distance from a row to a query. It may be given as inf if the total passes `cutoff`."""
        total = points.fold(self, row, queries, q, self.scale(points, row), self.scale(queries, q), 1.0)
        return np.inf if total > cutoff else self.complete(total, points, row, queries, q)

    @method
    def overlap(self, a: float, b: float) -> float:
        """What a column that two sparse rows share takes off the sum of their totals against zero."""
        return self.term(a, 0.0, 1.0) + self.term(0.0, b, 1.0) - self.term(a, b, 1.0)

    @method
    def sparse_cutoff(self, distance: float) -> tuple[float, float]:
        """The cutoff, as a constant plus a share of the two rows' totals against zero."""
        return self.cutoff(distance), 0.0

    @method
    def unrelated(self) -> float:
        """The distance between rows that do not overlap and are not both empty, or -1 if it varies."""
        return -1.0


class Count(Rule):
    """A distance that is a whole number."""

    @method
    def next_lower(self, distance: float) -> float:
        return distance - 1


class Largest(Rule):
    """max(|x - y|)."""

    @method
    def merge(self, total: Lanes, term: Lanes) -> Lanes:
        return maximum(total, term)


class Squares(Rule):
    """sqrt(sum((x - y)²)), and the frame for other powers."""

    @method
    def term(self, a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
        gap = (a - b) * weight
        return gap * gap

    @method
    def root(self, total: float) -> float:
        return math.sqrt(total)

    @method
    def complete(self, total: float, points: Any, row: int, queries: Any, q: int) -> float:
        if SAFE_TOTAL < total < np.inf:
            return self.root(total)
        return _rescaled(self, points, row, queries, q)

    @method
    def cutoff(self, distance: float) -> float:
        reach = self.reach(distance) * SLACK
        return reach * reach + SAFE_TOTAL

    @method
    def overlap(self, a: float, b: float) -> float:
        return 2 * a * b


@rare_helper
def _rescaled(rule: Any, points: Any, row: int, queries: Any, q: int) -> float:
    """The distance measured in units of the largest gap, where the powers can neither overflow nor vanish."""
    unit = points.fold(Largest(rule.weights, rule.p), row, queries, q, 1.0, 1.0, 1.0)
    if unit == 0 or unit == np.inf:
        return unit
    unit = maximum(unit, 1e-300)
    if rule.p <= 64:
        unit = two_to_the(split_float(unit)[1])  # A power of two adds no rounding, so ties stay ties.
    return unit * rule.root(points.fold(rule, row, queries, q, 1.0, 1.0, 1 / unit))
