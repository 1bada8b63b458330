"""Distances between the rows being clustered, whether a metric measures them or the user gave them."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import squareform

from nearkin.cluster.across import Across
from nearkin.metrics import Dense, Metric, Objects, Points
from nearkin.runtime.errors import InputError
from nearkin.runtime.kernels import kernel
from nearkin.runtime.threads import run_chunks
from nearkin.search import Index
from nearkin.search.measure import CHUNK_COST, measure_block

MEMORY_SHARE = 0.8
WORTH_TURNING = 16  # Queries that repay laying the rows across the lanes.
WORTH_MIRRORING, MOST_MIRRORED = 15, 5000  # Nanoseconds a distance; rows.
TILE = 64
LARGEST = 1e290
ROUNDING = 1e-6  # Given distances may be this far from symmetric, as a share of the largest.


@dataclass(eq=False)
class Measured:
    metric: Metric
    points: Points
    n_jobs: int | None

    def __len__(self) -> int:
        return self.points.n_rows

    @property
    def threads(self) -> int | None:
        """A user's function may not expect any."""
        return 1 if isinstance(self.points, Objects) else self.n_jobs

    @cached_property
    def rule(self) -> Any:
        return self.metric.rule()

    @property
    def are_vectors(self) -> bool:
        return self.metric.is_norm and isinstance(self.points, Dense)

    @property
    def is_plain(self) -> bool:
        """Whether this is Euclidean distance between dense rows, whose weights are already in them."""
        return self.metric.name == "euclidean" and isinstance(self.points, Dense)

    def step(self, n_rows: int) -> int:
        """How many queries to measure against `n_rows` at a time."""
        return max(1, int(CHUNK_COST / (1 + n_rows * self.metric.measuring_cost(self.points))))

    def fill(self, queries: Points, rows: np.ndarray, out: np.ndarray) -> None:
        measure_block(self.rule, self.points, rows, queries.as_queries(), 0, out)
        if isinstance(self.points, Objects) and np.isinf(out).any():
            raise InputError("The metric function gave inf, which cannot be averaged. Give a large number.")

    def nearest(self, queries: Points, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each query's distance to the nearest of `rows` (or of all), and its place among them."""
        if rows is not None and self.is_plain:
            return Across.of(self.points.values[rows]).nearest(queries.values, self.n_jobs)
        index = self._index if rows is None else Index.over(self.metric, self.points.take(rows), self.n_jobs)
        found = index.search(queries, 1)
        return found.distances[:, 0], found.rows[:, 0]

    @cached_property
    def _index(self) -> Index:
        return Index.over(self.metric, self.points, self.n_jobs)


@dataclass(eq=False)
class Given:
    """A point is a row's distances to all the training rows."""

    points: Dense
    threads, are_vectors, is_plain = 1, False, False

    @classmethod
    def checked(cls, data: Any) -> Self:
        """From a square matrix, or SciPy's condensed form of one."""
        matrix = _distance_array(data)
        if matrix.ndim == 1 and (side := math.isqrt(2 * len(matrix)) + 1) * (side - 1) == 2 * len(matrix):
            require_memory(side * side, side, "give fewer")
            return cls(Dense(squareform(matrix)))
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
            raise InputError(
                f"The distances have the shape {matrix.shape}. Give a square or a condensed matrix."
            )
        slack = ROUNDING * matrix.max()
        for row in np.flatnonzero(matrix.diagonal() > slack)[:1]:
            raise InputError(
                f"The distance from row {row} to itself is {matrix[row, row]:g}, not 0. "
                "If these are similarities, give 1 minus them."
            )

        def mirror(start: int, stop: int) -> None:
            a, b = _mirror(matrix, start, stop, slack)
            if a >= 0:
                raise InputError(
                    f"The distances are not symmetric: from row {a} to row {b} is {matrix[a, b]:g}, but back "
                    f"is {matrix[b, a]:g}. Give the mean of the matrix and its transpose."
                )

        run_chunks(mirror, len(matrix), TILE, 1, "Reading")
        return cls(Dense(matrix))

    def __len__(self) -> int:
        return self.points.n_rows

    def new_points(self, data: Any) -> Dense:
        matrix = _distance_array(data)
        if matrix.ndim != 2 or matrix.shape[1] != len(self):
            raise InputError(
                f"The distances have the shape {matrix.shape}. Give each new row's distances to the "
                f"{len(self)} training rows."
            )
        return Dense(matrix)

    def step(self, n_rows: int) -> int:
        return max(1, int(CHUNK_COST / len(self)))

    def fill(self, queries: Points, rows: np.ndarray, out: np.ndarray) -> None:
        queries.values.take(rows, axis=1, out=out)

    def nearest(self, queries: Points, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        table = queries.values if rows is None else queries.values.take(rows, axis=1)
        return table.min(axis=1), table.argmin(axis=1)


Distances = Measured | Given


def require_moderate(points: Points) -> None:
    """Refuse numbers so near the end of float64 that their sums would pass it."""
    values = getattr(points, "values", np.empty(0))
    if values.dtype == np.float64 and max(values.max(initial=0), -values.min(initial=0)) > LARGEST:
        raise InputError(f"The data has numbers beyond {LARGEST:g}, too large to add up. Scale them.")


def between(distances: Distances, some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distances from some rows to others, in the shape (some, others)."""
    if distances.is_plain and len(some) >= WORTH_TURNING:
        values = distances.points.values
        return Across.of(values[others]).table(values[some], distances.threads)
    out = np.empty((len(some), len(others)))

    def measure(start: int, stop: int) -> None:
        distances.fill(distances.points.take(some[start:stop]), others, out[start:stop])

    run_chunks(measure, len(some), distances.step(len(others)), distances.threads, "Measuring")
    return out


def row_starts(count: int) -> np.ndarray:
    """In a condensed matrix, the distance between rows a < b stands at `starts[a] + b`."""
    rows = np.arange(count)
    return rows * (2 * count - rows - 3) // 2 - 1


def condensed(distances: Distances, rows: np.ndarray) -> np.ndarray:
    """The distance between each pair of `rows`, once."""
    if distances.is_plain:
        return Across.of(distances.points.values[rows]).condensed(distances.threads)
    count, starts = len(rows), row_starts(len(rows))
    out = np.empty(count * (count - 1) // 2)

    def measure(start: int, stop: int) -> None:
        for a in range(start, stop):
            line = out[None, starts[a] + a + 1 : starts[a] + count]
            distances.fill(distances.points.take(rows[a : a + 1]), rows[a + 1 :], line)

    run_chunks(measure, count - 1, 2 * distances.step(count), distances.threads, "Measuring")
    return out


def among(distances: Distances, rows: np.ndarray) -> np.ndarray:
    """The square matrix of the distances between `rows`, to read only."""
    if isinstance(distances, Given):
        return distances.points.values if len(rows) == len(distances) else between(distances, rows, rows)
    if distances.metric.measuring_cost(distances.points) > WORTH_MIRRORING and len(rows) <= MOST_MIRRORED:
        return squareform(condensed(distances, rows))
    return between(distances, rows, rows)


def require_memory(values: int, n_rows: int, remedy: str) -> None:
    """Refuse, before any work, a matrix of distances that will not fit."""
    if 8 * values > 1 << 26 and 8 * values > MEMORY_SHARE * (free := free_memory()):
        raise InputError(
            f"The distances between {n_rows:,} rows take {8 * values / 1e9:,.1f} GB, and this machine has "
            f"{free / 1e9:,.1f} GB free. Cluster a sample of the rows, or {remedy}."
        )


def free_memory() -> float:
    """Bytes that the system, and a container's limit if there is one, still allow."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, IndexError):
        limits.append(int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) * 1024)
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


@kernel
def _mirror(matrix: np.ndarray, start: int, stop: int, slack: float) -> tuple[int, int]:
    """Copy some columns' upper parts onto their rows, or return a place where the two differ too much."""
    for first in range(0, stop, TILE):
        for a in range(start, stop):
            for b in range(first, min(first + TILE, a)):
                if abs(matrix[a, b] - matrix[b, a]) > slack:
                    return a, b
                matrix[a, b] = matrix[b, a]
            matrix[a, a] = 0
    return -1, -1


def _distance_array(data: Any) -> np.ndarray:
    try:
        matrix = np.array(data, np.float64, order="C")
    except TypeError, ValueError:
        raise InputError(
            "The distances are not all numbers. Give a dense matrix without names in it."
        ) from None
    if not (matrix.min(initial=0) >= 0 and matrix.max(initial=0) < np.inf):
        place = np.argwhere(~((matrix >= 0) & (matrix < np.inf)))[0]
        raise InputError(
            f"The distance at {tuple(place.tolist())} is {matrix[tuple(place)]:g}. "
            "Give finite numbers, 0 or more."
        )
    return matrix
