"""Euclidean distances to rows that lie across the vector lanes, so that no sum runs along a vector.

The columns are summed in the order of `Dense.fold`, so each distance has the bits that a search reports.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.metrics import Dense
from nearkin.metrics.points import LANES
from nearkin.metrics.rules import SAFE_TOTAL, Squares
from nearkin.runtime.kernels import helper, kernel, method
from nearkin.runtime.threads import run_chunks
from nearkin.runtime.vectors import load, splat, store, where
from nearkin.search.lloyd import Lloyd

TOGETHER = 4  # Queries that share each load.
SLAB_VALUES, MOST_BLOCKS = 4096, 64  # Rows are taken a slab at a time, which stays in the cache.
FEW_ROWS, FEW_QUERIES = 16, 1000
CHUNK_WORK = 8e6  # Multiply-adds.


class Across(NamedTuple):
    points: Any  # Dense float64.
    rule: Any
    blocks: np.ndarray  # [block][column][row of the block], padded with zeros.

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        values, columns = np.ascontiguousarray(values, np.float64), values.shape[1]
        whole, rest = divmod(len(values), LANES)
        blocks = np.zeros((whole + bool(rest), columns, LANES))
        blocks[:whole] = values[: whole * LANES].reshape(whole, LANES, columns).transpose(0, 2, 1)
        blocks[whole:, :, :rest] = values[whole * LANES :].T
        return cls(Dense(values), Squares(np.ones(columns), 2.0), blocks)

    def table(self, queries: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """In the shape (queries, rows)."""
        out = np.empty((len(queries), self.points.n_rows))
        self._fill(queries, out.reshape(-1), False, n_jobs)
        return out

    def condensed(self, n_jobs: int | None) -> np.ndarray:
        """Between each pair of the rows, once."""
        out = np.empty(self.points.n_rows * (self.points.n_rows - 1) // 2)
        self._fill(self.points.values, out, True, n_jobs)
        return out

    def nearest(self, queries: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Each query's distance to its nearest row, and that row, the lowest among equals."""
        if lloyd := self._screened(queries, n_jobs):
            return lloyd.distances(), lloyd.labels.astype(np.int64)
        distances, rows = np.empty(len(queries)), np.empty(len(queries), np.int64)

        def measure(start: int, stop: int) -> None:
            _find_least(self.table(queries[start:stop], 1), distances[start:stop], rows[start:stop])

        run_chunks(measure, len(queries), self._step(), n_jobs, "Measuring")
        return distances, rows

    def nearest_rows(self, queries: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """As `nearest`, which may be quicker without the distances."""
        lloyd = self._screened(queries, n_jobs)
        return lloyd.labels.astype(np.int64) if lloyd else self.nearest(queries, n_jobs)[1]

    def _screened(self, queries: np.ndarray, n_jobs: int | None) -> Lloyd | None:
        """The queries given to their rows by way of codes, if that repays coding them."""
        is_worthwhile = self.points.n_rows > FEW_ROWS and len(queries) > FEW_QUERIES
        return Lloyd.labelled(queries, self.points.values, n_jobs) if is_worthwhile else None

    def _fill(self, queries: np.ndarray, out: np.ndarray, is_condensed: bool, n_jobs: int | None) -> None:
        slab = LANES * min(max(SLAB_VALUES // self.blocks[0].size, 1), MOST_BLOCKS)

        def measure(start: int, stop: int) -> None:
            some = Dense(np.ascontiguousarray(queries[start:stop], np.float64))
            _measure(self, some, start, is_condensed, np.empty((TOGETHER, slab)), out)

        run_chunks(measure, len(queries), self._step(), n_jobs, "Measuring")

    def _step(self) -> int:
        count, columns, _ = self.blocks.shape
        return TOGETHER * max(int(CHUNK_WORK / (TOGETHER * count * LANES * (columns + 48))), 4)

    @method
    def squares(self, block: int, queries: np.ndarray, a: int, b: int, c: int, d: int) -> Any:
        """The squared distances from four queries to a block's rows."""
        columns = self.blocks.shape[1]
        to_a = to_b = to_c = to_d = zero = splat(0.0, LANES)
        for first in range(min(LANES, columns)):
            part_a = part_b = part_c = part_d = zero
            j = np.uint64(first)
            while j < np.uint64(columns):
                values = load(self.blocks, (block * columns + np.int64(j)) * LANES, LANES)
                part_a = part_a + _square(values - queries[np.uint64(a), j])
                part_b = part_b + _square(values - queries[np.uint64(b), j])
                part_c = part_c + _square(values - queries[np.uint64(c), j])
                part_d = part_d + _square(values - queries[np.uint64(d), j])
                j += np.uint64(LANES)
            to_a, to_b, to_c, to_d = to_a + part_a, to_b + part_b, to_c + part_c, to_d + part_d
        return to_a, to_b, to_c, to_d


@helper
def _square(gaps: Any) -> Any:
    return gaps * gaps


@kernel
def _measure(
    rows: Any, queries: Any, first: int, is_condensed: bool, totals: np.ndarray, out: np.ndarray
) -> None:
    """`queries` are numbered from `first`. If `is_condensed`, each gets only the rows after its number."""
    n, last, slab = len(rows.points.values), len(queries.values) - 1, totals.shape[1]
    for start in range(first // LANES * LANES if is_condensed else 0, n, slab):
        stop = min(start + slab, n)
        for q in range(0, last + 1, TOGETHER):
            for at in range(0, stop - start, LANES):
                four = rows.squares(
                    (start + at) // LANES,
                    queries.values,
                    q,
                    min(q + 1, last),
                    min(q + 2, last),
                    min(q + 3, last),
                )
                for i in range(TOGETHER):
                    store(totals, i * slab + at, four[i])
            for i in range(min(TOGETHER, last + 1 - q)):
                number = first + q + i
                base = number * (2 * n - number - 3) // 2 - 1 if is_condensed else number * n
                row = max(start, number + 1) if is_condensed else start
                line, squares = out[base + row : base + stop], totals[i, row - start :]
                if row < stop and not _take_roots(squares, line):
                    for at in range(len(line)):
                        if not SAFE_TOTAL < squares[at] < np.inf:
                            line[at] = rows.rule.complete(squares[at], rows.points, row + at, queries, q + i)


@kernel
def _find_least(table: np.ndarray, least: np.ndarray, places: np.ndarray) -> None:
    for q in range(len(table)):
        low, place = table[q, 0], 0
        for row in range(1, table.shape[1]):
            low, place = (
                where(table[q, row] < low, table[q, row], low),
                where(table[q, row] < low, row, place),
            )
        least[q], places[q] = low, place


@helper
def _take_roots(squares: np.ndarray, out: np.ndarray) -> bool:
    """Whether none of the squares can have overflowed or vanished."""
    are_safe = True
    for at in range(len(out)):
        out[at] = math.sqrt(squares[at])
        are_safe &= (squares[at] > SAFE_TOTAL) & (squares[at] < np.inf)
    return are_safe
