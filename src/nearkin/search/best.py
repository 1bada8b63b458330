"""The nearest rows found so far for each query. Every method offers its rows here, so ties break one way."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.vectors import lane, load, shift_in, splat, store, where

STRETCH = 16  # Entries moved at once.
VACANT = np.iinfo(np.int64).max
ALL_ALLOWED = np.empty(0, bool)
NO_COPIES = np.empty(0, np.int64)


class Source(NamedTuple):
    """The rows being searched."""

    points: Any
    first_row: int  # The number that the index gives to point 0.
    allowed: np.ndarray = ALL_ALLOWED
    next_copy: np.ndarray = NO_COPIES  # The next point equal to each, or -1. Only the first is measured.


class Best(NamedTuple):
    """Invariant: each query's first k pairs ascend by (distance, row); a vacant one is (radius, VACANT)."""

    distances: np.ndarray  # (queries, k rounded up to whole stretches).
    rows: np.ndarray
    filled: np.ndarray  # How many rows each query has taken so far, evicted ones included.
    own_rows: np.ndarray  # The row that each query must not get, or -1.
    k: int
    appends: bool = False
    """Instead, rows pile up unsorted before a last place that stays vacant, until `sort_appended`."""

    @classmethod
    def vacant(cls, k: int, radii: Any, own_rows: np.ndarray, appends: bool = False) -> "Best":
        shape = len(own_rows), k + -k % STRETCH
        distances, rows = np.empty(shape), np.empty(shape, np.int64)
        distances.T[...], rows[...] = radii, VACANT
        return cls(distances, rows, np.zeros(len(own_rows), np.int64), own_rows, k, appends)

    def absorb(self, q: int, distances: np.ndarray, rows: np.ndarray) -> None:
        """Offer many rows to one query by sorting, which beats insertion when k is very large."""
        k = self.k
        keep = np.flatnonzero((distances <= self.distances[q, k - 1]) & (rows != self.own_rows[q]))
        if len(keep) > 2 * k:
            near = distances[keep]
            keep = keep[near <= np.partition(near, k - 1)[k - 1]]
        held = min(self.filled[q], k)
        distances = np.concatenate([self.distances[q, :held], distances[keep]])
        rows = np.concatenate([self.rows[q, :held], rows[keep]])
        order = np.argsort(distances)
        if (distances[order[1:]] == distances[order[:-1]]).any():  # Sorting by two keys is far slower.
            order = np.lexsort((rows, distances))
        order = order[:k]
        self.filled[q] = count = len(order)
        self.distances[q, :count], self.rows[q, :count] = distances[order], rows[order]


@helper
def limit(best: Any, q: int) -> float:
    """The distance past which a row is of no use to query q."""
    return best.distances[q, best.k - 1]


@helper
def is_barred(source: Any, row: int) -> bool:
    """Whether a row need not be measured, as neither it nor a copy could be offered."""
    return len(source.allowed) > 0 and len(source.next_copy) == 0 and not source.allowed[row]


@helper
def offer(best: Any, q: int, source: Any, row: int, distance: float) -> None:
    """Keep a row, and its copies, if they are among the k best so far."""
    while row >= 0:
        number = row + source.first_row
        if not distance <= limit(best, q) or (
            distance == limit(best, q) and number > best.rows[q, best.k - 1]
        ):
            return
        if number != best.own_rows[q] and (len(source.allowed) == 0 or source.allowed[row]):
            if not best.appends:
                _insert(best, q, distance, number)
            else:
                if best.filled[q] < best.k - 1:
                    best.distances[q, best.filled[q]], best.rows[q, best.filled[q]] = distance, number
                best.filled[q] += 1
        row = source.next_copy[row] if len(source.next_copy) else -1


@kernel
def sort_appended(best: Any, distances: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> None:
    """Order the lists that did not overflow. The other arguments are working room, k + 1 long.

    Dealt into buckets by distance first, the rows come nearly in order, so inserting moves few others.
    """
    for q in range(len(best.rows)):
        count = best.filled[q]
        if count >= best.k:
            continue
        low, high = np.inf, 0.0
        for i in range(count):
            low, high = min(low, best.distances[q, i]), max(high, best.distances[q, i])
            starts[i + 1] = 0
        scale = (count - 1) / (high - low) if 1e-300 < high - low < np.inf else 0.0
        starts[0] = 0
        for i in range(count):
            starts[_bucket(best.distances[q, i], low, scale) + 1] += 1
        for i in range(count):
            starts[i + 1] += starts[i]
        for i in range(count):
            bucket = _bucket(best.distances[q, i], low, scale)
            distances[starts[bucket]], rows[starts[bucket]] = best.distances[q, i], best.rows[q, i]
            starts[bucket] += 1
            best.distances[q, i], best.rows[q, i] = limit(best, q), VACANT
        best.filled[q] = 0
        for i in range(count):
            _insert(best, q, distances[i], rows[i])


@helper
def _bucket(distance: float, low: float, scale: float) -> int:
    return int((distance - low) * scale) if scale else 0


@helper
def _insert(best: Any, q: int, distance: float, row: int) -> None:
    """Shift later entries up a stretch at a time. Within a stretch there is no branch to mispredict."""
    start = q * best.rows.shape[1]
    at = start + (min(best.filled[q], best.k - 1) & -STRETCH)
    best.filled[q] += 1
    distances, rows = load(best.distances, at, STRETCH), load(best.rows, at, STRETCH)
    while at > start:
        distances_below, rows_below = (
            load(best.distances, at - STRETCH, STRETCH),
            load(best.rows, at - STRETCH, STRETCH),
        )
        if not _is_later(lane(distances_below, STRETCH - 1), lane(rows_below, STRETCH - 1), distance, row):
            break
        store(best.distances, at, shift_in(distances_below, distances))
        store(best.rows, at, shift_in(rows_below, rows))
        distances, rows, at = distances_below, rows_below, at - STRETCH
    later = _is_later(distances, rows, distance, row)
    # With the new entry in place of all the earlier ones, one shift puts it where it belongs.
    moved_distances = shift_in(splat(distance, STRETCH), where(later, distances, distance))
    moved_rows = shift_in(splat(row, STRETCH), where(later, rows, row))
    store(best.distances, at, where(later, moved_distances, distances))
    store(best.rows, at, where(later, moved_rows, rows))


@helper
def _is_later(distances: Any, rows: Any, distance: float, row: int) -> Any:
    return (distances > distance) | ((distances == distance) & (rows > row))
