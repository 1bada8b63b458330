"""Lists of merges, and SciPy's linkage matrix made from one."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from nearkin.cluster.distances import Distances, Measured
from nearkin.runtime.kernels import helper, kernel
from nearkin.search.copies import link_copies


class Merges(NamedTuple):
    """A cluster's own merges come before the one that takes it into another."""

    left: np.ndarray
    right: np.ndarray
    heights: np.ndarray

    @classmethod
    def vacant(cls, count: int) -> Self:
        return cls(np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(cls.vacant(0), *parts, strict=True)))

    def renamed(self, rows: np.ndarray) -> Self:
        return self._replace(left=rows[self.left], right=rows[self.right])

    def ascending(self) -> Self:
        order = np.argsort(self.heights, kind="stable")
        return type(self)(*(part[order] for part in self))


def merge_copies(distances: Distances) -> tuple[Merges, np.ndarray, np.ndarray]:
    """Merges of equal rows, if those are common, with the rows that are left and their sizes.

    Equal rows all want the same partner, which would make every method slow.
    """
    rows = np.arange(len(distances))
    if isinstance(distances, Measured) and len(rows) > 1:
        distinct, next_copy = link_copies(distances.points, rows, distances.n_jobs)
        if len(distinct) < len(rows):
            earlier = np.flatnonzero(next_copy >= 0)
            merges, parents = Merges(earlier, next_copy[earlier], np.zeros(len(earlier))), rows.copy()
            unite(parents, merges.left, merges.right, np.empty(len(earlier), bool))
            return merges, distinct, np.bincount(parents)[parents[distinct]].astype(np.float64)
    return Merges.vacant(0), rows, np.ones(len(rows))


@helper
def _root(parents: np.ndarray, item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


@kernel
def unite(parents: np.ndarray, left: np.ndarray, right: np.ndarray, is_new: np.ndarray) -> None:
    """Join pairs of sets, marking those that were apart. Afterwards each item's parent is its set's root."""
    for i in range(len(left)):
        a, b = _root(parents, left[i]), _root(parents, right[i])
        parents[max(a, b)], is_new[i] = min(a, b), a != b
    for item in range(len(parents)):
        parents[item] = parents[parents[item]]


def to_linkage_matrix(merges: Merges) -> np.ndarray:
    matrix = np.empty((len(merges.left), 4))
    _number_clusters(merges, np.arange(2 * len(matrix) + 1), matrix)
    return matrix


@kernel
def _number_clusters(merges: Merges, parents: np.ndarray, matrix: np.ndarray) -> None:
    n = len(matrix) + 1
    for i in range(n - 1):
        a, b = _root(parents, merges.left[i]), _root(parents, merges.right[i])
        parents[a] = parents[b] = n + i
        matrix[i, 0], matrix[i, 1], matrix[i, 2] = min(a, b), max(a, b), merges.heights[i]
        matrix[i, 3] = (matrix[a - n, 3] if a >= n else 1.0) + (matrix[b - n, 3] if b >= n else 1.0)
