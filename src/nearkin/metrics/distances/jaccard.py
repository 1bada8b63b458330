"""Jaccard distance: the share of the elements in either of two sets that are not in both."""

from collections.abc import Set
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from nearkin.metrics.base import Axioms, Role
from nearkin.metrics.bounds import Screen
from nearkin.metrics.bounds.symbols import bit_screen
from nearkin.metrics.columnar import Columnar
from nearkin.metrics.inputs import is_sparse, require
from nearkin.metrics.points import Dense, Points, Sparse, offsets_of
from nearkin.metrics.rules import SLACK, Rule
from nearkin.metrics.vocabulary import number_symbols
from nearkin.runtime.errors import InputError
from nearkin.runtime.kernels import method
from nearkin.runtime.tiles import RATIO_UNIT, UnequalShare
from nearkin.runtime.vectors import Lanes, maximum


class Union(Rule):
    @method
    def term(self, a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
        return maximum(a, b)


class Unshared(Rule):
    """The total counts the elements in just one set."""

    @method
    def complete(self, total: float, points: Any, row: int, queries: Any, q: int) -> float:
        return total / max(points.fold(Union(self.weights, self.p), row, queries, q, 1.0, 1.0, 1.0), 1.0)

    @method
    def reach(self, distance: float) -> float:
        """The total as a share of the two sets' sizes added up."""
        return distance / (2 - distance) if distance < 1 else 1.0

    @method
    def cutoff(self, distance: float) -> float:
        return np.inf

    @method
    def sparse_cutoff(self, distance: float) -> tuple[float, float]:
        return 0.0, self.reach(distance) * SLACK

    @method
    def unrelated(self) -> float:
        return 1.0


@dataclass(eq=False)
class Jaccard(Columnar):
    name = "jaccard"
    options = ()

    elements: dict[str, int] | None = None  # The column of each element, if the rows are sets.

    @property
    def axioms(self) -> Axioms:
        return Axioms()

    def prepare(self, data: Any, role: Role) -> Points:
        rows = [data] if isinstance(data, Set) else data
        if self.elements is None:
            is_list = not is_sparse(rows) and hasattr(rows, "__iter__")
            if self.n_columns is not None or not is_list or not isinstance(next(iter(rows), None), Set):
                return super().prepare(data, role)
            self.elements, self.sparse = {}, True
        return self._set_points(list(rows), self.elements, role)

    def _set_points(self, sets: list[Any], elements: dict[str, int], role: Role) -> Sparse:
        for row, given in enumerate(sets):
            if not isinstance(given, Set):
                raise InputError(
                    f"Row {row} of the {role.name} is a {type(given).__name__}. Give a set in every row."
                )
        members = list(chain.from_iterable(sets))
        numbers = number_symbols(dict.fromkeys(members), elements, role)
        columns = np.fromiter(map(numbers.__getitem__, members), np.int64, len(members))
        shape = len(sets), int(columns.max(initial=0)) + 1
        matrix = csr_array((np.ones(len(columns), bool), columns, offsets_of(list(map(len, sets)))), shape)
        matrix.sum_duplicates()
        return Sparse(np.ones(matrix.nnz), matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64))

    def place(self, points: Points, role: Role) -> Points:
        remedy = (
            "The metric 'jaccard' compares sets or rows of 0 and 1. Use metric='cosine', or pass `data != 0`."
        )
        if points.values.dtype != np.uint8 or points.values.max(initial=0) > 1:
            require(points, lambda values: (values == 0) | (values == 1), role, remedy)
        return points if self.sparse else Dense(points.values.astype(np.uint8, copy=False))

    def rule(self) -> Any:
        return Unshared(self.weights, 1.0)

    def screens(self, points: Points) -> list[Screen]:
        return [] if self.sparse else [bit_screen(points, UnequalShare(float(RATIO_UNIT)), error=1.0)]

    def measuring_cost(self, points: Points) -> float:
        return 2 * super().measuring_cost(points)
