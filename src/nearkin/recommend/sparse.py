"""Sparse rows as kernels take them, and the best entries of a product of two such matrices."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.threads import each
from nearkin.runtime.vectors import bits, lane, load, lowest_bit, prefetch, splat, store
from nearkin.search.best import ALL_ALLOWED, NO_COPIES, VACANT, Best, Source, limit, offer

LANES = 16
CHUNK_STEPS = 8_000_000  # Inner steps in one call of a kernel: about a hundredth of a second.
PART = 1 << 20
AHEAD = 4  # Rows are fetched this many turns before their use.
TINY = float(np.finfo(np.float32).tiny)
EVERYONE = Source(0, 0, ALL_ALLOWED, NO_COPIES)
ONES = np.empty(0, np.float32)


def parts(count: int) -> list[slice]:
    """Slices short enough that NumPy's temporaries stay small, and Ctrl-C is noticed between them."""
    return [slice(start, start + PART) for start in range(0, count, PART)]


def tally(keys: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    totals = np.zeros(count)
    for part in parts(len(keys)):
        totals += np.bincount(keys[part], values[part] if len(values) else None, count)
    return totals


class Rows(NamedTuple):
    """Compressed rows. Within a row, columns ascend unless the rows are ranked lists."""

    starts: np.ndarray  # int64, one more than there are rows.
    columns: np.ndarray  # int32.
    values: np.ndarray  # float32, or ONES if every value is 1.
    width: int

    @classmethod
    def of(cls, sizes: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int) -> "Rows":
        starts = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
        return cls(starts, columns.astype(np.int32, copy=False), values.astype(np.float32, copy=False), width)

    @classmethod
    def stacked(cls, parts: list["Rows"]) -> "Rows":
        pieces = zip(*((part.sizes, part.columns, part.values) for part in parts), strict=True)
        sizes, columns, values = map(np.concatenate, pieces)
        return cls.of(sizes, columns, values, parts[0].width)

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def numbers(self) -> np.ndarray:
        """The values, written out."""
        return self.values if len(self.values) else np.ones(len(self.columns), np.float32)

    def owners(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(self.height, dtype=np.int32), self.sizes)

    def span(self, row: int) -> slice:
        return slice(self.starts[row], self.starts[row + 1])

    def holding(self, values: np.ndarray) -> "Rows":
        return self._replace(values=values.astype(np.float32, copy=False))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each row's total of `values`, which has one number an entry."""
        totals, filled = np.zeros(self.height), self.sizes > 0
        totals[filled] = np.add.reduceat(values, self.starts[:-1][filled], dtype=np.float64)
        return totals

    def column_sums(self, values: np.ndarray) -> np.ndarray:
        """Each column's total of `values`, which has one number an entry or is ONES."""
        return tally(self.columns, values, self.width)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Where the entries of `rows` are."""
        sizes = self.starts[rows + 1] - self.starts[rows]
        return np.arange(sizes.sum()) + np.repeat(self.starts[rows] - (np.cumsum(sizes) - sizes), sizes)

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where the entry of each pair of a row and a column is, or -1. Columns must ascend."""
        low, high = self.starts[rows], self.starts[rows + 1]
        if not len(self.columns):
            return np.full(len(rows), -1)
        while (open_ := low < high).any():  # Bisect all the rows at once.
            middle = (low + high) // 2
            before = self.columns.take(middle, mode="clip") < columns
            low, high = np.where(open_ & before, middle + 1, low), np.where(open_ & ~before, middle, high)
        return np.where(
            (low < self.starts[rows + 1]) & (self.columns.take(low, mode="clip") == columns), low, -1
        )

    def column(self, column: int, rows: np.ndarray) -> np.ndarray:
        """The values of one column in some rows, with 0 where there is no entry."""
        part = self.take(rows)
        return part.sums(part.numbers * (part.columns == column))

    def take(self, rows: np.ndarray) -> "Rows":
        at = self.places(rows)
        values = self.values[at] if len(self.values) else ONES
        return Rows.of(self.starts[rows + 1] - self.starts[rows], self.columns[at], values, self.width)

    def keeping(self, mask: np.ndarray) -> "Rows":
        values = self.values[mask] if len(self.values) else ONES
        return Rows.of(self.sums(mask).astype(np.int64), self.columns[mask], values, self.width)

    def narrowed(self, columns: np.ndarray) -> "Rows":
        """Only the given columns, numbered in the order given."""
        numbers = np.full(self.width, -1, np.int32)
        numbers[columns] = np.arange(len(columns))
        renumbered = numbers[self.columns]
        return self._replace(columns=renumbered, width=len(columns)).keeping(renumbered >= 0)

    def placed(self, rows: np.ndarray, height: int) -> "Rows":
        """These as the given rows, which ascend, of a matrix that is otherwise empty."""
        sizes = np.zeros(height, np.int64)
        sizes[rows] = self.sizes
        return Rows.of(sizes, self.columns, self.values, self.width)

    def transposed(self) -> "Rows":
        starts = np.zeros(self.width + 1, np.int64)
        turned = Rows(starts, np.empty_like(self.columns), np.empty_like(self.values), self.height)
        _transpose(self, turned)
        return turned


@kernel
def _transpose(rows: Any, turned: Any) -> None:
    for column in rows.columns:
        turned.starts[column + 1] += 1
    ends = np.empty(rows.width, np.int64)
    for column in range(rows.width):
        ends[column] = turned.starts[column]
        turned.starts[column + 1] += turned.starts[column]
    for row in range(len(rows.starts) - 1):
        for at in range(rows.starts[row], rows.starts[row + 1]):
            column = np.uint32(rows.columns[at])
            to = np.uint64(ends[column])
            ends[column] += 1
            turned.columns[to] = row
            if len(rows.values):
                turned.values[to] = rows.values[at]


def run_evenly(
    work: Callable[[int, int], Any], steps: np.ndarray, n_jobs: int | None, label: str
) -> list[Any]:
    """`work(start, stop)` for runs of rows that take about as long as each other, given each row's steps."""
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

    @classmethod
    def of(cls, rows: tuple[Any, ...], columns: tuple[Any, ...], slope: float = 0.0) -> "Scaling":
        def table(terms: tuple[Any, ...]) -> np.ndarray:
            count = max(map(np.size, terms))
            padded = np.ones((3, count + LANES), np.float32)
            padded[:, :count] = np.broadcast_arrays(*map(np.atleast_1d, terms))
            return padded

        return cls(table(rows), table(columns), np.float32(slope))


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
            continue
        # In a wide catalogue, retracing the row's steps beats sweeping every column.
        for at in range(left.starts[row], left.starts[row + 1]):
            middle = left.columns[at]
            for entry in range(right.starts[middle], right.starts[middle + 1]):
                if sums[right.columns[entry]] != 0:
                    _take_block(scaling, row, source, right.columns[entry] & -LANES, sums, best, q)
