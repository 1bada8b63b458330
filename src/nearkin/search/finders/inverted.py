"""Search sparse rows through an inverted index: for each column, the rows that have it.

A pair's total is the sum of each row's total against zero, less an overlap for each shared column.
That sum is only a screen, since it cancels; the rows that pass are measured directly.
"""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from nearkin.metrics import Points
from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.vectors import bits, load, lowest_bit, splat, store
from nearkin.search.best import Best, Source, is_barred, limit, offer
from nearkin.search.finders.base import Finder, Part, Rows, improvements, insertion_cost

STRETCH = 32
CANCELLATION = 1e-9  # A share of the totals that is more than rounding can take from them.


class Postings(NamedTuple):
    offsets: np.ndarray  # Column j has the entries from offsets[j] up to offsets[j + 1].
    places: np.ndarray  # Indices into `numbers`.
    values: np.ndarray
    numbers: np.ndarray
    sizes: np.ndarray  # Each row's total against zero, padded to whole stretches.


class Inverted(Finder):
    name = "inverted"
    divisible = False
    batch = 64

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self.is_built = False
        self.built: tuple[np.ndarray | None, Postings]

    def build_cost(self) -> float:
        return 3e5 + self.n_rows * (5 + 12 * self.rows.points.row_length)

    def query_cost(self, k: int, n_queries: int) -> float:
        offers = improvements(k, self.n_rows) * (self.rows.measuring_cost + insertion_cost(k))
        return self.n_rows * (0.3 + (self.surprise or 1)) + offers

    def build(self, k: int, n_jobs: int | None) -> None:
        points, numbers = self.rows.points, self.rows.numbers
        points = points if len(numbers) == points.n_rows else points.take(numbers)
        present, columns = None, points.columns
        if columns.max(initial=0) > len(columns):  # Hashed features leave most columns empty.
            present, columns = np.unique(columns, return_inverse=True)
        values, sizes = np.empty(len(columns)), np.zeros(self.n_rows + STRETCH)
        _scale_rows(self.rows.rule, points, values, sizes)
        shape = self.n_rows, int(columns.max(initial=0)) + 1
        by_column = csr_array((values, columns, points.offsets), shape).tocsc()
        places = by_column.indices.astype(np.uint32)
        self.built = (
            present,
            Postings(by_column.indptr.astype(np.int64), places, by_column.data, numbers, sizes),
        )
        self.is_built = True

    def fill(self, queries: Points, best: Best, source: Source, part: Part) -> None:
        present, postings = self.built
        columns = queries.columns
        if present is not None:
            found = np.searchsorted(present, columns)
            columns = np.where(present[np.minimum(found, len(present) - 1)] == columns, found, len(present))
        values, sizes = np.empty(len(columns)), np.empty(queries.n_rows)
        _scale_rows(self.rows.rule, queries, values, sizes)
        overlaps = np.zeros(len(postings.sizes))
        read = _search(self.rows.rule, source, postings, queries, columns, values, sizes, best, overlaps)
        self.observe(queries.n_rows * self.n_rows, read)


@kernel
def _scale_rows(rule: Any, points: Any, values: np.ndarray, sizes: np.ndarray) -> None:
    for row in range(len(points.offsets) - 1):
        size = 0.0
        for i in range(points.offsets[row], points.offsets[row + 1]):
            values[i] = points.values[i] * rule.scale(points, row)
            size += rule.term(values[i], 0.0, 1.0)
        sizes[row] = size if size < 1e300 else np.nan  # A row near overflow always passes the screen.


@kernel
def _search(
    rule: Any, source: Any, postings: Any, queries: Any, columns: np.ndarray, values: np.ndarray,
    sizes: np.ndarray, best: Any, overlaps: np.ndarray,
) -> int:  # fmt: skip
    """Return the number of postings read. `overlaps` is all zeros before and after."""
    read = 0
    for q in range(len(sizes)):
        for entry in range(queries.offsets[q], queries.offsets[q + 1]):
            if columns[entry] < len(postings.offsets) - 1:
                start, stop = postings.offsets[columns[entry]], postings.offsets[columns[entry] + 1]
                read += stop - start
                value = values[entry]
                for i in range(np.uint64(start), np.uint64(stop)):
                    overlaps[postings.places[i]] += rule.overlap(postings.values[i], value)
        _offer_passing(rule, source, postings, queries, q, sizes[q], best, overlaps)
    return read


@helper
def _offer_passing(
    rule: Any, source: Any, postings: Any, queries: Any, q: int, size: float, best: Any, overlaps: np.ndarray
) -> None:
    count = len(postings.numbers)
    constant, share = rule.sparse_cutoff(limit(best, q))
    for start in range(0, count, STRETCH):
        totals = (load(postings.sizes, start, STRETCH) + size) * (1 - share - CANCELLATION) - load(
            overlaps, start, STRETCH
        )
        mask = ~bits(totals > constant) & ~(-1 << min(count - start, STRETCH))
        while mask:
            place = start + lowest_bit(mask)
            mask &= mask - 1
            row = postings.numbers[place]
            if rule.unrelated() > 0 and overlaps[place] == 0 and size + postings.sizes[place] > 0:
                offer(best, q, source, row, rule.unrelated())
            elif not is_barred(source, row):
                offer(best, q, source, row, rule.distance(source.points, row, queries, q, np.inf))
            constant, share = rule.sparse_cutoff(limit(best, q))
        store(overlaps, start, splat(0.0, STRETCH))
