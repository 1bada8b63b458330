"""The nearest rows found so far for each query. Every method offers its rows here, so ties break one way."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.kernels import helper, kernel, rare_helper
from nearkin.runtime.tiles import HAS_WIDE_REGISTERS
from nearkin.runtime.vectors import lane, load, shift_in, splat, store, where

STRETCH = 16 if HAS_WIDE_REGISTERS else 4  # Entries moved at once.
PILED_FROM = 256  # Inserting into a longer list in order costs more than sorting a pile.
CROWDED = 2048  # Rows in the average row's bucket.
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
    piled: int = 0
    """If not 0, rows pile up unsorted until `sort_piles`, and the last place only holds the limit.

    A full pile is thinned to its best `piled` rows. If that is all its room, the rest are only counted.
    """

    @classmethod
    def vacant(cls, k: int, radii: Any, own_rows: np.ndarray, may_overflow: bool = False) -> Best:
        """Lists of k rows. With `may_overflow`, one that fills up will be thrown away."""
        piled = k if may_overflow or k >= PILED_FROM else 0
        room = 2 * k if piled and not may_overflow else k
        shape = len(own_rows), room + -room % STRETCH
        distances, rows = np.empty(shape), np.empty(shape, np.int64)
        distances.T[...], rows[...] = radii, VACANT
        return cls(distances, rows, np.zeros(len(own_rows), np.int64), own_rows, room, piled)

    @property
    def wanted(self) -> int:
        return self.piled or self.k

    def absorb(self, q: int, distances: np.ndarray, rows: np.ndarray) -> None:
        """Offer many rows to one query by sorting, which beats insertion when k is very large."""
        k = self.wanted
        keep = np.flatnonzero((distances <= self.distances[q, self.k - 1]) & (rows != self.own_rows[q]))
        if len(keep) > 2 * k:
            near = distances[keep]
            keep = keep[near <= np.partition(near, k - 1)[k - 1]]
        held = min(self.filled[q], self.k)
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
            if not best.piled:
                _insert(best, q, distance, number)
            else:
                count = best.filled[q]
                if count < best.k - 1:
                    best.distances[q, count], best.rows[q, count] = distance, number
                best.filled[q] = count + 1
                if count + 2 == best.k or (count + 1 == best.piled and limit(best, q) == np.inf):
                    tighten(best, q)
        row = source.next_copy[row] if len(source.next_copy) else -1


@helper
def tighten(best: Any, q: int) -> None:
    """Make `limit` the distance of the last row wanted, which in a pile it trails."""
    if 0 < best.piled < best.k and best.filled[q] >= best.piled:
        best.filled[q] = _thin(best.distances[q], best.rows[q], best.filled[q], best.piled, best.k - 1)


@rare_helper
def _thin(distances: np.ndarray, rows: np.ndarray, count: int, wanted: int, last: int) -> int:
    """Quickselect: bring the best rows to the front, and copy the worst of them to the last place."""
    low, high, seed = 0, count, 12345
    while high - low > 1:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        at = low + (seed * (high - low) >> 31)
        pivot, pivot_row = distances[at], rows[at]
        distances[at], rows[at] = distances[high - 1], rows[high - 1]
        end = low
        for i in range(low, high - 1):  # No branch, as it could not be predicted.
            distance, row, to = distances[np.uint64(i)], rows[np.uint64(i)], np.uint64(end)
            distances[np.uint64(i)], rows[np.uint64(i)] = distances[to], rows[to]
            distances[to], rows[to] = distance, row
            end += _is_later(pivot, pivot_row, distance, row)
        distances[high - 1], rows[high - 1] = distances[end], rows[end]
        distances[end], rows[end] = pivot, pivot_row
        low, high = (end + 1, high) if end < wanted - 1 else (end if end == wanted - 1 else low, end)
    distances[last], rows[last] = distances[wanted - 1], rows[wanted - 1]
    return wanted


def sort_piles(best: Best) -> None:
    if not best.piled:
        return
    lopsided = np.zeros(len(best.rows), bool)
    _sort_piles(best, lopsided, np.empty(best.k + 1), *np.empty((2, best.k + 1), np.int64))
    for q in np.flatnonzero(lopsided):
        distances, rows = best.distances[q, : best.filled[q]], best.rows[q, : best.filled[q]]
        order = np.lexsort((rows, distances))
        distances[:], rows[:] = distances[order], rows[order]


@kernel
def _sort_piles(
    best: Any, lopsided: np.ndarray, distances: np.ndarray, rows: np.ndarray, starts: np.ndarray
) -> None:
    """Order the piles that did not overflow. The last three arguments are working room, k + 1 long.

    Dealt into buckets by distance first, the rows come nearly in order, so inserting moves few others.
    A pile that an outlier or ties crowd into a few buckets is only marked as `lopsided`.
    """
    for q in range(len(best.rows)):
        tighten(best, q)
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
        crowding = 0
        for i in range(count):
            crowding += starts[i + 1] ** 2
            starts[i + 1] += starts[i]
        if crowding > CROWDED * count:
            lopsided[q] = True
            continue
        for i in range(count):
            bucket = _bucket(best.distances[q, i], low, scale)
            distances[starts[bucket]], rows[starts[bucket]] = best.distances[q, i], best.rows[q, i]
            starts[bucket] += 1
        for i in range(min(count + STRETCH, best.rows.shape[1])):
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
