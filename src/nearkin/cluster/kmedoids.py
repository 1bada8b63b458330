"""k-medoids: clusters around rows of the data, under any metric."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from nearkin.cluster.base import Clusterer, chosen_count, largest_first, whole_number
from nearkin.cluster.centres import as_given
from nearkin.cluster.choosing import JUDGED_ROWS, choose
from nearkin.cluster.description import central_row
from nearkin.cluster.distances import Distances, among, between, require_memory
from nearkin.cluster.swaps import swapped, with_more
from nearkin.metrics import Objects, Strings
from nearkin.tables.members import members_of, sample_rows
from nearkin.tables.threads import within_n_jobs

SWAPPED_ROWS, CALLED_ROWS, ROWS_A_CLUSTER = 4000, 1000, 10  # A user's function gets the smaller sample.
REFINEMENTS = 5
NONE_YET = np.empty(0, np.int64)


class KMedoids(Clusterer):
    """Divide rows into clusters, each around the member whose distances to the rest sum to the least.

    Parameters
    ----------
    n_clusters : int or "auto"
    metric : str or callable
        Any that `Index` takes, or "precomputed" if `X` is a matrix of distances.
    max_iter : int
        The most passes of swapping.

    The rest are as for `KMeans`.
    """

    kind = "KMedoids"
    learned = ("medoid_indices_", "inertia_", "n_iter_")

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        metric: str | Callable[..., float] = "euclidean",
        p: float | None = None,
        scale: str | None = "auto",
        max_iter: int = 100,
        feature_weights: Any = None,
        ids: Any = "auto",
        features: Any = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters, self.metric, self.p, self.scale = n_clusters, metric, p, scale
        self.max_iter, self.feature_weights = max_iter, feature_weights
        self.ids, self.features, self.decimal, self.day_first = ids, features, decimal, day_first
        self.random_state, self.n_jobs = random_state, n_jobs

    @within_n_jobs
    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster a raw table, an array, a sparse matrix, or a list of strings or sets."""
        whole_number("max_iter", self.max_iter)
        subjects, rng = self._read(X), self._rng()
        distances = subjects.distances
        most = CALLED_ROWS if isinstance(distances.points, Objects) else SWAPPED_ROWS
        count, choice = self._wanted(len(subjects)), None
        if count is None:
            judged = sample_rows(len(subjects), min(most, JUDGED_ROWS), rng)
            choice = choose(distances, judged, lambda table: self._labellings(table, rng), rng)
            count = chosen_count(choice)
        rows = _stand_ins(distances, max(most, ROWS_A_CLUSTER * count), count, rng)
        require_memory(len(rows) ** 2, len(rows), "ask for fewer clusters")
        table = among(distances, rows)
        places, passes = swapped(table, with_more(table, NONE_YET, count, rng), self.max_iter)
        medoids = rows[places] if len(rows) == len(subjects) else _refined(distances, rows[places])
        medoids = medoids[largest_first(np.bincount(_assigned(distances, medoids)[1]))]
        near, labels = _assigned(distances, medoids)
        self.medoid_indices_, self.inertia_, self.n_iter_ = medoids, float(near.sum()), passes
        return self._hold(subjects, labels, choice)

    @property
    def cluster_centers_(self) -> Any:
        """The medoids as they were given: an array, a Polars frame for a mixed table, or strings."""
        subjects, rows = self.subjects_, self.medoid_indices_
        if subjects.is_table:
            schema, cells = subjects.table.schema, subjects.table.cells
            return as_given(schema, cells.take(rows), ("number", "date", "boolean", "category", "text"))
        if isinstance(points := subjects.distances.points, Objects):
            return points.items[rows]
        if isinstance(points, Strings):
            return subjects.names[rows]
        raise AttributeError("These medoids are known by their row numbers. See medoid_indices_.")

    def _labellings(self, table: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        medoids = with_more(table, NONE_YET, 1, rng)
        while True:
            medoids, _ = swapped(table, with_more(table, medoids, len(medoids) + 1, rng), self.max_iter)
            yield table[medoids].argmin(axis=0)

    def _assign(self, points: Any) -> np.ndarray:
        return self.subjects_.distances.nearest(points, self.medoid_indices_)[1]

    def _typical_rows(self) -> np.ndarray:
        return self.medoid_indices_


def _assigned(distances: Distances, medoids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    near, labels = distances.nearest(distances.points, medoids)
    labels[medoids] = np.arange(len(medoids))  # Two different rows can be 0 apart, as with gaps under Gower.
    return near, labels


def _stand_ins(distances: Distances, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """A sample of the rows, and the few that it represents worst, so that rare kinds of row are in it."""
    rows = sample_rows(len(distances), size, rng)
    if len(rows) == len(distances):
        return rows
    scouts = rows[sample_rows(len(rows), 64, rng)]
    near = distances.nearest(distances.points, scouts)[0]
    for _ in range(min(count, 32)):
        rows = np.union1d(rows, farthest := near.argmax(0, keepdims=True))
        near = np.minimum(near, between(distances, farthest, np.arange(len(near)))[0])
    return rows


def _refined(distances: Distances, medoids: np.ndarray) -> np.ndarray:
    """Medoids found in a sample, each moved to the most central member of its whole cluster."""
    for _ in range(REFINEMENTS):
        clusters = members_of(_assigned(distances, medoids)[1])
        moved = np.array(
            [central_row(distances, rows, old) for rows, old in zip(clusters, medoids, strict=True)]
        )
        if np.array_equal(moved, medoids):
            break
        medoids = moved
    return medoids
