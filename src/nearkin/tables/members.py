"""Rows by cluster, and samples of rows."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array


def sample_rows(count: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` of `count` rows, ascending."""
    return np.arange(count) if count <= most else np.sort(rng.choice(count, most, replace=False))


def members_of(labels: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def membership(labels: np.ndarray, weights: np.ndarray | None = None, count: int | None = None) -> Any:
    """A sparse (clusters, rows) matrix, whose product with a table sums each cluster's rows."""
    rows = np.arange(len(labels))
    shape = None if count is None else (count, len(rows))
    return csr_array((np.ones(len(rows)) if weights is None else weights, (labels, rows)), shape)


def means_by_cluster(members: Any, numbers: np.ndarray) -> np.ndarray:
    """Gaps are left out. A cluster with only gaps has NaN."""
    present = ~np.isnan(numbers)
    with np.errstate(invalid="ignore"):
        return (members @ np.where(present, numbers, 0)) / (members @ present)
