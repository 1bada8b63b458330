"""The sources of neighbours: the engine, metrics that have no kernel, and distances that the user gives.

Each finds the `nearest` k rows, or the rows `within` one radius a query, nearest first.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.neighbors import VALID_METRICS

from nearkin.metrics import Role
from nearkin.runtime.blas import one_blas_thread
from nearkin.runtime.errors import InputError
from nearkin.runtime.threads import run_chunks
from nearkin.search import Index, Matches, Neighbors
from nearkin.sklearn import matches
from nearkin.sklearn.translations import Translation, translate, unchanged

BLOCK_DISTANCES = 1 << 18
RADIUS_SLACK = 1 + 1e-12  # Covers the rounding in a change of units.

# From the number of columns: in all, that are set in both rows, only in the query, and only in the row.
BY_COUNTS: dict[str, Callable[[int, Any, Any, Any], np.ndarray]] = {
    "russellrao": lambda n, both, query, row: (n - both) / n,
    "sokalsneath": lambda n, both, query, row: (query + row) / (both / 2 + query + row),
    "yule": lambda n, both, query, row: (
        2 * query * row / np.maximum(both * (n - both - query - row) + query * row, 1)
    ),
}


class Measured:
    """Measures every pair by scikit-learn's definition of the metric, a block of queries at a time."""

    def __init__(self, rows: Any, metric: Any, options: dict[str, Any], n_jobs: int | None) -> None:
        self.rows, self.metric, self.options, self.n_jobs = rows, metric, options, n_jobs

    def __reduce__(self) -> tuple[Any, ...]:
        """All else follows from the rows, so a pickle holds them just once."""
        return searcher_for, (self.rows, self.metric, self.options, self.n_jobs)

    def nearest(self, queries: Any, k: int, n_jobs: int | None) -> Neighbors:
        def pick(block: np.ndarray, _: slice) -> np.ndarray:
            last = np.partition(block, k - 1, axis=1)[:, k - 1, None]
            return (block <= last) | np.isnan(last)  # An undefined distance counts as the farthest.

        return matches.first(self._picked(queries, pick, k, n_jobs), k)

    def within(self, queries: Any, radii: np.ndarray, n_jobs: int | None) -> Matches:
        return self._picked(queries, lambda block, span: block <= radii[span, None], None, n_jobs)

    def distances(self, queries: Any) -> np.ndarray:
        metric, options = self.metric, self.options
        # Where scikit-learn has two definitions, its estimators use that of its trees. For two metrics
        # they agree, and SciPy's takes weights and runs on threads.
        if metric in VALID_METRICS["ball_tree"] and metric not in ("canberra", "hamming"):
            metric = DistanceMetric.get_metric(metric, **options)
        if isinstance(metric, DistanceMetric):
            return metric.pairwise(queries, self.rows)
        if callable(metric) and self.rows.dtype == np.float64:
            queries = queries.astype(np.float64, copy=False)
        return pairwise_distances(queries, self.rows, metric, **options)

    def _picked(
        self, queries: Any, pick: Callable[[np.ndarray, slice], np.ndarray], k: int | None, n_jobs: int | None
    ) -> Matches:
        parts: dict[int, Matches] = {}

        def search(start: int, stop: int) -> None:
            block = self.distances(queries[start:stop])
            found = matches.marked(block, pick(block, slice(start, stop)))
            if k is not None:  # Ties can mark every cell.
                distances, rows = matches.first(found, k)
                found = Matches(distances.ravel(), rows.ravel(), k * np.arange(len(block) + 1))
            parts[start] = found

        # A user's function may not expect threads.
        is_users_code = not isinstance(self.metric, str) or self.metric == "pyfunc"
        step = max(16, BLOCK_DISTANCES // self.rows.shape[0])
        with one_blas_thread():
            run_chunks(search, queries.shape[0], step, 1 if is_users_code else n_jobs, "Searching")
        return matches.joined([parts[start] for start in sorted(parts)])


class Counted(Measured):
    """For metrics over bits that follow from the bits in common, which one matrix product counts."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.bits = (self.rows != 0).astype(np.float32 if self.rows.shape[1] <= 2**24 else np.float64)
        self.sizes = self.bits.sum(axis=1)

    def distances(self, queries: Any) -> np.ndarray:
        bits = (queries != 0).astype(self.bits.dtype)
        both = (bits @ self.bits.T).astype(np.float64)
        with np.errstate(invalid="ignore"):
            return BY_COUNTS[self.metric](
                bits.shape[1], both, bits.sum(axis=1)[:, None] - both, self.sizes - both
            )


class Indexed(Measured):
    """Searches with the engine. Queries that its metric refuses, such as a constant row under
    correlation, are measured pair by pair, since scikit-learn answers them."""

    def __init__(self, translation: Translation, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.translation = translation
        rows = (translation.convert_fitted or translation.convert)(self.rows)
        points = translation.metric.prepare(rows, Role("data", False, self.n_jobs))
        self.index = Index.over(translation.metric, points)

    def nearest(self, queries: Any, k: int, n_jobs: int | None) -> Neighbors:
        self.index.n_jobs = n_jobs
        with suppress(InputError):
            distances, rows = self.index.search(self.translation.convert(queries), k)
            return Neighbors(self.translation.reported(distances), rows)
        return super().nearest(queries, k, n_jobs)

    def within(self, queries: Any, radii: np.ndarray, n_jobs: int | None) -> Matches:
        self.index.n_jobs = n_jobs
        _, convert, reported, reach, _ = self.translation
        with suppress(InputError):
            if reported is unchanged:
                return self.index.within(convert(queries), radii)
            found = self.index.within(convert(queries), reach(radii) * RADIUS_SLACK)
            return matches.inside(Matches(reported(found.distances), found.rows, found.offsets), radii)
        return super().within(queries, radii, n_jobs)


class Precomputed(Measured):
    """Each query is its row of distances. A sparse row holds only its candidates, nearest first."""

    def distances(self, queries: Any) -> np.ndarray:
        return queries if queries.dtype.kind == "f" else queries.astype(np.float64)

    def nearest(self, queries: Any, k: int, n_jobs: int | None) -> Neighbors:
        if not issparse(queries):
            return super().nearest(queries, k, n_jobs)
        candidates = _stored(queries)
        poorest = int(candidates.counts.argmin())
        if candidates.counts[poorest] < k:
            raise InputError(
                f"Row {poorest} of the precomputed graph stores {candidates.counts[poorest]} neighbours, but "
                f"{k} are needed. Build the graph with more neighbours, or ask for fewer."
            )
        return matches.first(candidates, k)

    def within(self, queries: Any, radii: np.ndarray, n_jobs: int | None) -> Matches:
        if not issparse(queries):
            return super().within(queries, radii, n_jobs)
        return matches.inside(_stored(queries), radii)


def _stored(graph: Any) -> Matches:
    return Matches(graph.data.copy(), graph.indices.astype(np.intp), graph.indptr.astype(np.intp))


def searcher_for(rows: Any, metric: Any, options: dict[str, Any], n_jobs: int | None) -> Measured:
    """The fastest searcher that gives scikit-learn's distances. It keeps `rows` without copying them."""
    arguments = rows, metric, options, n_jobs
    if metric == "precomputed":
        return Precomputed(*arguments)
    if isinstance(metric, str) and metric in BY_COUNTS and not options:
        return Counted(*arguments)
    with suppress(ValueError):
        if translation := translate(metric, options, rows):
            return Indexed(translation, *arguments)
    if metric in ("mahalanobis", "seuclidean", "minkowski"):
        DistanceMetric.get_metric(metric, **options)  # Missing or faulty options are reported now.
    return Measured(*arguments)
