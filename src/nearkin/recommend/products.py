"""The product of two sparse matrices: whole, or only each row's best entries."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nearkin.recommend.sparse import Rows
from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.threads import each
from nearkin.runtime.vectors import bits, lane, load, lowest_bit, prefetch, splat, store
from nearkin.search.best import ALL_ALLOWED, NO_COPIES, VACANT, Best, Source, limit, offer, sort_piles

LANES = 16
CHUNK_STEPS = 8_000_000  # Inner steps in one call of a kernel: about a hundredth of a second.
AHEAD = 4  # Rows are fetched this many turns before their use.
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


def as_rows(best: Best, width: int, most: np.ndarray | None = None) -> Rows:
    """The lists, or the first `most` entries of each."""
    sort_piles(best)
    rows, scores = best.rows[:, : best.wanted], -best.distances[:, : best.wanted]
    found = (rows != VACANT) & (True if most is None else np.arange(best.wanted) < most[:, None])
    return Rows.of(found.sum(1), rows[found], scores[found], width)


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
        _best_products(left, right, scaling, barred, source, steps, start, sums, best)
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
        return as_rows(best, len(order), wanted[start:stop])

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
    best: Any,
) -> None:
    """Invariant: `sums` is all zero between rows."""
    for q in range(len(best.filled)):
        row = start + q
        _add_row(left, right, row, sums)
        for at in range(barred.starts[row], barred.starts[row + 1]):
            sums[np.uint32(barred.columns[at])] = 0
        if steps[row] * 2 * LANES > right.width:
            for block in range(0, right.width, LANES):
                _take_block(scaling, row, source, block, sums, best, q)
        else:  # In a wide catalogue, retracing the row's steps beats sweeping every column.
            for at in range(left.starts[row], left.starts[row + 1]):
                middle = left.columns[at]
                for entry in range(right.starts[middle], right.starts[middle + 1]):
                    if sums[right.columns[entry]] != 0:
                        _take_block(scaling, row, source, right.columns[entry] & -LANES, sums, best, q)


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
