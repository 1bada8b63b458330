"""The few things that the predictors do with points, which are dense, sparse or strings."""

from typing import Any

import numpy as np
lazy from scipy.sparse import vstack

from nearkin.metrics.inputs import is_sparse
from nearkin.predict.growing import appended
from nearkin.predict.neighbours import Groups


def is_dense(points: Any) -> bool:
    return isinstance(points, np.ndarray) and points.ndim == 2


def is_strings(points: Any) -> bool:
    return not is_dense(points) and not is_sparse(points)


def stacked(first: Any, second: Any) -> Any:
    if is_sparse(first):
        return vstack([first, second], "csr")
    return appended(first, second)


def magnitudes(points: Any) -> np.ndarray:
    """Each point's largest coordinate, which sets how far rounding in scaling can have moved it."""
    return (
        np.fmax.reduce(np.abs(points), axis=1, initial=0) if is_dense(points) else np.zeros(points.shape[0])
    )


def canonical_order(points: Any, targets: np.ndarray) -> np.ndarray:
    """An order of the rows that depends only on what they hold, and not on the order of dense columns."""
    if is_dense(points) and points.dtype.kind == "f":
        # Sums of whole numbers are exact in any order. The targets tell apart columns with the same values.
        marks = np.unique_inverse(targets).inverse_indices + 1
        bits = points.astype(np.float64, copy=False).view(np.int64) >> 32
        points = points.take(np.argsort(np.einsum("i,ij->j", marks * marks, bits), kind="stable"), axis=1)
    return np.lexsort((targets, sort_keys(points)))


def distinct(points: Any) -> tuple[Any, Groups]:
    """The distinct points, and the rows at each. Rarely a point comes twice, which costs only time."""
    count = points.shape[0]
    keys = sort_keys(points)
    order = keys.argsort(kind="stable")
    keys = keys[order]
    alike = (keys[1:] == keys[:-1]).nonzero()[0]
    if not len(alike):
        return points, Groups.of_one(np.arange(count))
    differences = points[order[alike]] != points[order[alike + 1]]
    is_start = np.ones(count + 1, bool)
    if is_sparse(points):
        is_start[alike + 1] = np.diff(differences.indptr) > 0
    else:
        is_start[alike + 1] = differences.reshape(len(alike), -1).any(axis=1)
    starts = is_start.nonzero()[0]
    return points[order[starts[:-1]]], Groups(starts, order)


def sort_keys(points: Any) -> np.ndarray:
    """A projection on which different points hardly ever meet: sines of squares have no simple ratios."""
    if is_sparse(points):
        rows = np.arange(points.shape[0]).repeat(np.diff(points.indptr))
        return np.bincount(
            rows, points.data * np.sin((points.indices % 1_000_003 + 1.0) ** 2), points.shape[0]
        )
    if is_strings(points):
        return np.unique(points, return_inverse=True)[1]
    return np.einsum("ij,j->i", points, np.sin(np.arange(1.0, points.shape[1] + 1) ** 2))
