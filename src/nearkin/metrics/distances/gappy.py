"""Euclidean distance between rows with gaps, as scikit-learn's "nan_euclidean" defines it.

It has no name, so only the drop-ins offer it: everywhere else a gap calls for Gower distance.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.metrics.base import Axioms, Metric, Role
from nearkin.metrics.points import Dense, Points
from nearkin.metrics.rules import Rule, Squares
from nearkin.runtime.kernels import method
from nearkin.runtime.vectors import Lanes, maximum, where


class SharedColumns(Rule):
    @method
    def term(self, a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
        return where(a - b >= -np.inf, weight, 0.0)


class SharedSquares(Squares):
    """sqrt(sum((x - y)²) * columns / shared), over the columns that both rows have. With none, inf."""

    @method
    def term(self, a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
        return maximum((a - b) * (a - b), 0.0)

    @method
    def complete(self, total: float, points: Any, row: int, queries: Any, q: int) -> float:
        shared = points.fold(SharedColumns(self.weights, self.p), row, queries, q, 1.0, 1.0, 1.0)
        return math.sqrt(total * len(self.weights) / shared) if shared else np.inf


@dataclass(eq=False)
class GappyEuclidean(Metric):
    n_columns: int

    @property
    def axioms(self) -> Axioms:
        return Axioms(identity=False, triangle=False)

    def prepare(self, data: Any, role: Role) -> Points:
        """`data` has been checked: it is an array of numbers with the right columns."""
        return Dense(np.array(data, np.float64, order="C", copy=role.kept or None))

    def rule(self) -> Any:
        return SharedSquares(np.ones(self.n_columns), 2.0)

    def measuring_cost(self, points: Points) -> float:
        return 2.5 + 0.1 * self.n_columns
