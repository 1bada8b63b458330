"""Distances between every pair of rows, from the same routine that searches use."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.metrics import Objects, Points, Role, make_metric
from nearkin.metrics.inputs import is_sparse, named_row
from nearkin.runtime.errors import InputError
from nearkin.runtime.kernels import kernel
from nearkin.runtime.threads import run_chunks

CHUNK_COST = 2e6  # Nanoseconds.


def pairwise(
    A: Any,
    B: Any = None,
    metric: str | Callable[..., float] = "euclidean",
    *,
    n_jobs: int | None = None,
    **options: Any,
) -> np.ndarray:
    """The distance from each row of `A` to each row of `B` (or of `A`), in the shape (len(A), len(B)).

    `options` are those of `Index`. A metric that learns from data, such as Mahalanobis, learns from `B`.
    """
    measure = make_metric(metric, **options)
    points = measure.prepare(
        A if B is None else B, Role("rows of A" if B is None else "rows of B", True, n_jobs)
    )
    queries = points if B is None else measure.prepare(A, Role("rows of A", False, n_jobs))
    out = np.empty((queries.n_rows, points.n_rows))
    rule, rows = measure.rule(), np.arange(points.n_rows)

    def measure_rows(start: int, stop: int) -> None:
        measure_block(rule, points, rows, queries.take(slice(start, stop)).as_queries(), 0, out[start:stop])

    step = max(1, int(CHUNK_COST / (1 + points.n_rows * measure.measuring_cost(points))))
    run_chunks(measure_rows, len(out), step, 1 if callable(metric) else n_jobs, "Measuring")
    return out


def distance(a: Any, b: Any, metric: str | Callable[..., float] = "euclidean", **options: Any) -> float:
    """The distance between two vectors, strings or sets. `options` are those of `Index`."""
    if callable(metric):
        return make_metric(metric, **options).rule()(a, b)
    if metric == "mahalanobis" and options.get("covariance") is None:
        raise InputError(
            "Two rows are too few to learn a covariance from. Give covariance=, or use pairwise."
        )
    A, B = (row if is_sparse(row) else named_row(row) or [row] for row in (a, b))
    return pairwise(A, B, metric, **options).item()


def measure_block(
    rule: Any, points: Points, rows: np.ndarray, queries: Points, first: int, out: np.ndarray
) -> None:
    """Set out[q, i] to the distance from query `first + q` to the point `rows[i]`."""
    if isinstance(points, Objects):
        for line, query in zip(out, queries.items[first:], strict=False):
            line[:] = [rule(query, item) for item in points.items[rows]]
    else:
        _measure_block(rule, points, rows, rows_in_cache(points), queries, first, out)


def rows_in_cache(points: Points) -> int:
    """How many rows to measure against a batch of queries before moving on."""
    return max(16, int(8192 / (points.row_length + 1)))


@kernel
def _measure_block(
    rule: Any, points: Any, rows: np.ndarray, slab: int, queries: Any, first: int, out: np.ndarray
) -> None:
    for start in range(0, len(rows), slab):
        for q in range(len(out)):
            for i in range(start, min(start + slab, len(rows))):
                out[q, i] = rule.distance(points, rows[i], queries, first + q, np.inf)
