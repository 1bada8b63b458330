"""Distances between the rows being clustered, whether a metric measures them or the user gave them."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from nearkin.metrics import Dense, Metric, Objects, Points
from nearkin.runtime.errors import InputError
from nearkin.runtime.threads import run_chunks
from nearkin.search import Index
from nearkin.search.measure import CHUNK_COST, measure_block

MEMORY_SHARE = 0.8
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
        return (
            1 if isinstance(self.points, Objects) else self.n_jobs
        )  # A user's function may not expect them.

    @cached_property
    def rule(self) -> Any:
        return self.metric.rule()

    def step(self, n_rows: int) -> int:
        """How many queries to measure against `n_rows` at a time."""
        return max(1, int(CHUNK_COST / (1 + n_rows * self.metric.measuring_cost(self.points))))

    def fill(self, queries: Points, rows: np.ndarray, out: np.ndarray) -> None:
        measure_block(self.rule, self.points, rows, queries.as_queries(), 0, out)
        if isinstance(self.points, Objects) and np.isinf(out).any():
            raise InputError("The metric function gave inf, which cannot be averaged. Give a large number.")

    def nearest(self, queries: Points, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each query's distance to the nearest of `rows` (or of all), and its place among them."""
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
    threads = 1

    @classmethod
    def checked(cls, data: Any) -> Self:
        """From a square matrix, or SciPy's condensed form of one."""
        matrix = _distance_array(data)
        if matrix.ndim == 1 and (side := math.isqrt(2 * len(matrix)) + 1) * (side - 1) == 2 * len(matrix):
            from scipy.spatial.distance import squareform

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
        for a, line in enumerate(matrix):
            there, back = line[:a], matrix[:a, a]
            for b in np.flatnonzero(np.abs(there - back) > slack)[:1]:
                raise InputError(
                    f"The distances are not symmetric: from row {a} to row {b} is {there[b]:g}, but back is "
                    f"{back[b]:g}. Give the mean of the matrix and its transpose."
                )
            there[:], line[a] = back, 0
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
        table = queries.values[:, slice(None) if rows is None else rows]
        return table.min(axis=1), table.argmin(axis=1)


Distances = Measured | Given


def require_moderate(points: Points) -> None:
    """Refuse numbers so near the end of float64 that their sums would pass it."""
    values = getattr(points, "values", np.empty(0))
    if values.dtype == np.float64 and max(values.max(initial=0), -values.min(initial=0)) > LARGEST:
        raise InputError(f"The data has numbers beyond {LARGEST:g}, too large to add up. Scale them.")


def between(distances: Distances, some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distances from some rows to others, in the shape (some, others)."""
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
    count, starts = len(rows), row_starts(len(rows))
    out = np.empty(count * (count - 1) // 2)

    def measure(start: int, stop: int) -> None:
        for a in range(start, stop):
            line = out[None, starts[a] + a + 1 : starts[a] + count]
            distances.fill(distances.points.take(rows[a : a + 1]), rows[a + 1 :], line)

    run_chunks(measure, count - 1, 2 * distances.step(count), distances.threads, "Measuring")
    return out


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


def _distance_array(data: Any) -> np.ndarray:
    try:
        matrix = np.array(data, np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(
            "The distances are not all numbers. Give a dense matrix without names in it."
        ) from None
    for place in np.argwhere(~((matrix >= 0) & (matrix < np.inf)))[:1]:
        raise InputError(
            f"The distance at {tuple(place.tolist())} is {matrix[tuple(place)]:g}. "
            "Give finite numbers, 0 or more."
        )
    return matrix
