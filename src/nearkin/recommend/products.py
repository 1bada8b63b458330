"""The product of two sparse matrices: whole, or only each row's best entries."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nearkin.recommend.sparse import Rows
from nearkin.runtime.kernels import helper, kernel, rare_helper
from nearkin.runtime.threads import each
from nearkin.runtime.vectors import bits, lane, load, lowest_bit, prefetch, splat, store
from nearkin.search.best import ALL_ALLOWED, NO_COPIES, VACANT, Best, Source, limit, offer

LANES = 16
CHUNK_STEPS = 8_000_000  # Inner steps in one call of a kernel: about a hundredth of a second.
AHEAD = 4  # Rows are fetched this many turns before their use.
LONG_LIST = 200  # From here, inserting each candidate in its place costs more than piling them up first.
PILE_SHARE = 32  # A pile holds this many times its list. With more candidates, few reach the list anyway.
BUCKETS, BUCKET_SHIFT = 2048, 45  # Of a float64's bits: 128 buckets to each halving of the score.
TINY = float(np.finfo(np.float32).tiny)
EVERYONE = Source(0, 0, ALL_ALLOWED, NO_COPIES)


def run_evenly(
    work: Callable[[int, int], Any], steps: np.ndarray, n_jobs: int | None, label: str
) -> list[Any]:
    """`work(start, stop)` for runs of rows that take about as long as each other, given each row's steps."""
    if steps.sum() < CHUNK_STEPS:
        return [work(0, len(steps))]
    done = np.cumsum(steps) // CHUNK_STEPS
    cuts = [0, *(np.flatnonzero(np.diff(done)) + 1).tolist(), len(steps)]
    return each(lambda span: work(*span), list(pairwise(cuts)), n_jobs, label)


def product_steps(left: Rows, right: Rows) -> np.ndarray:
    """The multiplications that each row of `left @ right` takes."""
    steps = np.zeros(left.height, np.int64)
    _count_steps(left, right, steps)
    return steps


@kernel
def _count_steps(left: Any, right: Any, steps: np.ndarray) -> None:
    for row in range(len(steps)):
        for middle in left.columns[left.starts[row] : left.starts[row + 1]]:
            steps[row] += right.starts[middle + 1] - right.starts[middle]


def no_lists(k: int, own: np.ndarray) -> Best:
    """Empty lists that take positive scores only. `Best` keeps the smallest, so scores go in negated."""
    return Best.vacant(k, -TINY, own)


def as_rows(best: Best, width: int) -> Rows:
    found = best.rows[:, : best.k] != VACANT
    return Rows.of(found.sum(1), best.rows[:, : best.k][found], -best.distances[:, : best.k][found], width)


class Scaling(NamedTuple):
    """Turns the product p of a row and a column into (p - shift·shift) / (norm·norm + size + size + slope·p).

    Each array is [shift, norm, size] by rows or columns. Cosine, Pearson and Jaccard are all of this form.
    """

    rows: np.ndarray
    columns: np.ndarray
    slope: np.float32

    @staticmethod
    def table(shifts: Any, norms: Any, sizes: Any) -> np.ndarray:
        """The array of one side, padded so that the last vector load stays inside it."""
        count = max(map(np.size, (shifts, norms, sizes)))
        padded = np.ones((3, count + LANES), np.float32)
        padded[0, :count], padded[1, :count], padded[2, :count] = shifts, norms, sizes
        return padded


UNSCALED = Scaling(np.empty((3, 0), np.float32), np.empty((3, 0), np.float32), np.float32(0))


class _Pile(NamedTuple):
    """One row's candidates in the order found, and the room to sort them roughly."""

    found: Best
    patterns: np.ndarray  # The bits of the negated scores, which grow with the score.
    ends: np.ndarray
    order: np.ndarray

    @classmethod
    def empty(cls, room: int) -> "_Pile":
        found = Best.vacant(room + 1, -TINY, np.full(1, -1), appends=True)
        return cls(
            found, found.distances[0].view(np.int64), np.empty(BUCKETS, np.int32), np.empty(room, np.int32)
        )


def best_products(
    left: Rows,
    right: Rows,
    k: int,
    *,
    scaling: Scaling = UNSCALED,
    own: np.ndarray | None = None,
    barred: Rows | None = None,
    allowed: np.ndarray = ALL_ALLOWED,
    n_jobs: int | None = None,
    label: str = "Comparing",
) -> Rows:
    """The k highest positive entries in each row of `left @ right`, highest first, ties to the lower column.

    A row never gets its `own` column, its columns in `barred`, or one that is not `allowed`.
    """
    k = max(1, min(k, right.width))
    own = np.full(left.height, -1) if own is None else own.astype(np.int64)
    barred = left._replace(starts=np.zeros_like(left.starts)) if barred is None else barred
    steps, source = product_steps(left, right), EVERYONE._replace(allowed=allowed)

    def work(start: int, stop: int) -> Rows:
        best, sums = no_lists(k, own[start:stop]), np.zeros(right.width + LANES, np.float32)
        pile = _Pile.empty(min(PILE_SHARE * k, right.width) if k >= LONG_LIST else 0)
        _best_products(left, right, scaling, barred, source, steps, start, sums, pile, best)
        return as_rows(best, right.width)

    sweeps = np.minimum(steps, right.width // 4)
    return Rows.stacked(run_evenly(work, steps + sweeps + 50 * k, n_jobs, label))


def unscored_products(
    left: Rows, right: Rows, wanted: np.ndarray, barred: Rows, order: np.ndarray, n_jobs: int | None
) -> Rows:
    """For each row, the `wanted` highest entries of `left @ right` that are not positive.

    Only the columns in `order` count, less those in `barred`, and ties go to the earlier there.
    """
    k, steps = max(1, min(int(wanted.max()), len(order))), product_steps(left, right)
    order, wanted = order.astype(np.int64, copy=False), wanted.astype(np.int64, copy=False)

    def work(start: int, stop: int) -> Rows:
        best, sums = Best.vacant(k, np.inf, np.full(stop - start, -1)), np.zeros(right.width, np.float32)
        _unscored_products(left, right, barred, EVERYONE, order, wanted, start, sums, best)
        best.rows[np.arange(best.rows.shape[1]) >= wanted[start:stop, None]] = VACANT
        return as_rows(best, len(order))

    found = Rows.stacked(run_evenly(work, 2 * steps + 50 * k, n_jobs, "Ranking"))
    return Rows(found.starts, order[found.columns].astype(np.int32), found.values, right.width)


def products(left: Rows, right: Rows, n_jobs: int | None = None) -> np.ndarray:
    """`left @ right` as a dense array."""
    out = np.zeros((left.height, right.width), np.float32)
    steps = product_steps(left, right) + right.width
    run_evenly(lambda start, stop: _products(left, right, start, stop, out), steps, n_jobs, "Comparing")
    return out


@kernel
def _products(left: Any, right: Any, start: int, stop: int, out: np.ndarray) -> None:
    for row in range(start, stop):
        _add_row(left, right, row, out[row])


@helper
def fetch_ahead(left: Any, right: Any, at: int) -> None:
    """The rows of `right` are visited in no order that the CPU could foresee."""
    if at + 2 * AHEAD < len(left.columns):
        prefetch(right.starts, left.columns[at + 2 * AHEAD])
        first = right.starts[np.uint32(left.columns[at + AHEAD])]
        for line in range(4):
            prefetch(right.columns, first + LANES * line)
        if len(right.values):
            for line in range(4):
                prefetch(right.values, first + LANES * line)


@helper
def _add_row(left: Any, right: Any, row: int, sums: np.ndarray) -> None:
    # Unsigned indices spare Numba's test for negative ones.
    for at in range(left.starts[row], left.starts[row + 1]):
        fetch_ahead(left, right, at)
        middle = left.columns[at]
        factor = left.values[at] if len(left.values) else np.float32(1)
        first, end = np.uint64(right.starts[middle]), np.uint64(right.starts[middle + 1])
        if len(right.values):
            for entry in range(first, end):
                sums[np.uint32(right.columns[entry])] += factor * right.values[entry]
        else:
            for entry in range(first, end):
                sums[np.uint32(right.columns[entry])] += factor


@helper
def _take_block(scaling: Any, row: int, source: Any, block: int, sums: np.ndarray, best: Any, q: int) -> None:
    """Offer the sums of LANES columns, and clear them for the next row."""
    scores = load(sums, block, LANES)
    store(sums, block, splat(np.float32(0), LANES))
    positive = scores > 0.0
    stride = scaling.columns.shape[1]
    if stride:
        shifts, norms = load(scaling.columns, block, LANES), load(scaling.columns, stride + block, LANES)
        sizes = load(scaling.columns, 2 * stride + block, LANES) + scaling.rows[2, row]
        below = norms * scaling.rows[1, row] + sizes + scores * scaling.slope
        scores = (scores - shifts * scaling.rows[0, row]) / below
    hopeful = bits(positive & (scores >= -limit(best, q)))
    while hopeful:
        place = lowest_bit(hopeful)
        offer(best, q, source, block + place, -np.float64(lane(scores, place)))
        hopeful &= hopeful - 1


@helper
def _bucket(top: int, pattern: int) -> int:
    return min((top - pattern) >> BUCKET_SHIFT, BUCKETS - 1)


@rare_helper
def _pour(pile: Any, source: Any, best: Any, q: int) -> None:
    """Offer a pile's highest buckets, nearly in order, so that an insertion moves few others. Empties it."""
    count, top = pile.found.filled[0], pile.patterns[0]
    pile.found.filled[0] = 0
    for at in range(count):
        top = max(top, pile.patterns[at])
    for bucket in range(BUCKETS):
        pile.ends[bucket] = 0
    for at in range(count):
        pile.ends[_bucket(top, pile.patterns[at])] += 1
    taken = used = 0
    while taken < min(count, best.k + 1):  # One of them may be the row's own column.
        pile.ends[used], taken = taken, taken + pile.ends[used]
        used += 1
    for at in range(count):
        bucket = _bucket(top, pile.patterns[at])
        if bucket < used:
            pile.order[pile.ends[bucket]] = at
            pile.ends[bucket] += 1
    for rank in range(taken):
        at = pile.order[rank]
        offer(best, q, source, pile.found.rows[0, at], pile.found.distances[0, at])


@kernel
def _best_products(
    left: Any,
    right: Any,
    scaling: Any,
    barred: Any,
    source: Any,
    steps: np.ndarray,
    start: int,
    sums: np.ndarray,
    pile: Any,
    best: Any,
) -> None:
    """Invariant: `sums` is all zero between rows."""
    for q in range(len(best.filled)):
        row = start + q
        _add_row(left, right, row, sums)
        for at in range(barred.starts[row], barred.starts[row + 1]):
            sums[np.uint32(barred.columns[at])] = 0
        is_piled = min(steps[row], right.width) <= len(pile.order)
        into, place = (pile.found, 0) if is_piled else (best, q)
        if steps[row] * 2 * LANES > right.width:
            for block in range(0, right.width, LANES):
                _take_block(scaling, row, source, block, sums, into, place)
        else:  # In a wide catalogue, retracing the row's steps beats sweeping every column.
            for at in range(left.starts[row], left.starts[row + 1]):
                middle = left.columns[at]
                for entry in range(right.starts[middle], right.starts[middle + 1]):
                    if sums[right.columns[entry]] != 0:
                        _take_block(scaling, row, source, right.columns[entry] & -LANES, sums, into, place)
        if pile.found.filled[0]:
            _pour(pile, source, best, q)


@kernel
def _unscored_products(
    left: Any,
    right: Any,
    barred: Any,
    source: Any,
    order: np.ndarray,
    wanted: np.ndarray,
    start: int,
    sums: np.ndarray,
    best: Any,
) -> None:
    """The lists hold places in `order`. Invariant: `sums` is all zero between rows."""
    for q in range(len(best.filled)):
        row, zeros = start + q, 0
        _add_row(left, right, row, sums)
        for at in range(barred.starts[row], barred.starts[row + 1]):
            sums[barred.columns[at]] = 1
        for place in range(len(order)):
            score = sums[order[place]]
            if score <= 0:
                offer(best, q, source, place, -np.float64(score))
                zeros += score == 0
                if zeros == wanted[row]:  # Nothing later can beat a zero.
                    break
        for at in range(barred.starts[row], barred.starts[row + 1]):
            sums[barred.columns[at]] = 0
        for at in range(left.starts[row], left.starts[row + 1]):
            middle = left.columns[at]
            for entry in range(right.starts[middle], right.starts[middle + 1]):
                sums[np.uint32(right.columns[entry])] = 0
