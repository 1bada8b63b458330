"""The layouts in which kernels see data: dense rows, sparse rows and strings.

Each is a named tuple of arrays, with the same few operations, so that searching need not know which
one it has.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.runtime.kernels import method
from nearkin.runtime.vectors import lane, load, load_first, prefetch, splat, where, widen

LANES = 8
"""Column j joins partial sum j % LANES, and the partial sums are added in order. This is so on every
CPU, which keeps distances, and so ties, the same everywhere."""

NO_SCALES = np.empty(0)
LETTERS_A_WORD = 64

Selection = slice | np.ndarray


class Dense(NamedTuple):
    values: np.ndarray  # (rows, columns) of uint8, float32 or float64.
    scales: np.ndarray = NO_SCALES  # One factor a row, for metrics that compare directions.

    @property
    def n_rows(self) -> int:
        return len(self.values)

    @property
    def row_length(self) -> float:
        return self.values.shape[1]

    def take(self, rows: Selection) -> Dense:
        values = self.values[rows] if isinstance(rows, slice) else self.values.take(rows, axis=0)
        return Dense(values, self.scales[rows] if len(self.scales) else NO_SCALES)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def as_queries(self) -> Dense:
        """The form that kernels take queries in, for one thread to use."""
        return Dense(self.values.astype(np.float64), self.scales)

    def placed(self) -> np.ndarray:
        """The float64 coordinates, scales applied."""
        return self.values * self.scales[:, None] if len(self.scales) else self.values.astype(np.float64)

    def fingerprints(self) -> np.ndarray:
        """A 64-bit hash of each row."""
        places = np.arange(self.values.shape[1])
        # Swapped, the bytes in which round floats differ are the low ones, which a product spreads upward.
        return self.values.view(f"u{self.values.itemsize}").byteswap() @ (_scramble(places, places) | 1)

    @method
    def fold(
        self, rule: Any, row: int, queries: Any, q: int, row_scale: float, query_scale: float, shrink: float
    ) -> float:
        """Merge the rule's term over the columns of a row and a query."""
        columns = self.values.shape[1]
        totals = splat(0.0, LANES)
        j = 0
        while j + LANES <= columns:
            a = widen(load(self.values, row * columns + j, LANES)) * row_scale
            b = load(queries.values, q * columns + j, LANES) * query_scale
            totals = rule.merge(totals, rule.term(a, b, load(rule.weights, j, LANES) * shrink))
            j += LANES
        if j < columns:
            a = widen(load_first(self.values, row * columns + j, columns - j, LANES)) * row_scale
            b = load_first(queries.values, q * columns + j, columns - j, LANES) * query_scale
            totals = rule.merge(
                totals, rule.term(a, b, load_first(rule.weights, j, columns - j, LANES) * shrink)
            )
        total = lane(totals, 0)
        for i in range(1, LANES):
            total = rule.merge(total, lane(totals, i))
        return total

    @method
    def fetch(self, row: int) -> None:
        """Start bringing a row into the cache."""
        columns = self.values.shape[1]
        step = 64 // self.values.itemsize
        for j in range(0, min(columns + step - 1, 16 * step), step):
            prefetch(self.values, row * columns + j)


class Sparse(NamedTuple):
    values: np.ndarray  # float64, none of them zero, weights applied.
    columns: np.ndarray  # int64, ascending within a row.
    offsets: np.ndarray  # Row i has the entries from offsets[i] up to offsets[i + 1].
    scales: np.ndarray = NO_SCALES

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def row_length(self) -> float:
        return len(self.values) / max(self.n_rows, 1)

    def take(self, rows: Selection) -> Sparse:
        entries, offsets = _take_ragged(self.offsets, rows)
        scales = self.scales[rows] if len(self.scales) else NO_SCALES
        return Sparse(self.values[entries], self.columns[entries], offsets, scales)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        values, columns, offsets, scales = zip(*parts, strict=True)
        return cls(
            np.concatenate(values), np.concatenate(columns), _join_offsets(offsets), np.concatenate(scales)
        )

    def as_queries(self) -> Sparse:
        return self

    def fingerprints(self) -> np.ndarray:
        return _sum_ragged(_scramble(self.values, self.columns), self.offsets)

    @method
    def fold(
        self, rule: Any, row: int, queries: Any, q: int, row_scale: float, query_scale: float, shrink: float
    ) -> float:
        i, row_end = self.offsets[row], self.offsets[row + 1]
        j, query_end = queries.offsets[q], queries.offsets[q + 1]
        total = 0.0
        while i < row_end and j < query_end:
            in_row, in_query = self.columns[i] <= queries.columns[j], queries.columns[j] <= self.columns[i]
            a = where(in_row, self.values[i] * row_scale, 0.0)
            b = where(in_query, queries.values[j] * query_scale, 0.0)
            total = rule.merge(total, rule.term(a, b, shrink))
            i += in_row
            j += in_query
        for rest in range(i, row_end):
            total = rule.merge(total, rule.term(self.values[rest] * row_scale, 0.0, shrink))
        for rest in range(j, query_end):
            total = rule.merge(total, rule.term(0.0, queries.values[rest] * query_scale, shrink))
        return total


class Strings(NamedTuple):
    letters: np.ndarray  # int32 code points.
    offsets: np.ndarray
    scratch: np.ndarray = np.empty(0, np.int64)  # Room for a rule's working rows, in queries.

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def row_length(self) -> float:
        return len(self.letters) / max(self.n_rows, 1)

    def take(self, rows: Selection) -> Strings:
        entries, offsets = _take_ragged(self.offsets, rows)
        return Strings(self.letters[entries], offsets)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        letters, offsets, _ = zip(*parts, strict=True)
        return cls(np.concatenate(letters), _join_offsets(offsets))

    def as_queries(self) -> Strings:
        """With scratch room, and padded so that a whole word of letters can be loaded anywhere."""
        longest = int(np.diff(self.offsets).max(initial=0))
        padded = np.concatenate([self.letters, np.zeros(LETTERS_A_WORD, np.int32)])
        return Strings(padded, self.offsets, np.empty(3 * (longest + 2), np.int64))

    def fingerprints(self) -> np.ndarray:
        places = np.arange(len(self.letters)) - np.repeat(self.offsets[:-1], np.diff(self.offsets))
        return _sum_ragged(_scramble(self.letters, places), self.offsets)

    @method
    def fetch(self, row: int) -> None:
        prefetch(self.letters, self.offsets[row])


class Objects(NamedTuple):
    """Whatever a user's own distance function takes. No kernel sees these."""

    items: np.ndarray

    @property
    def n_rows(self) -> int:
        return len(self.items)

    @property
    def row_length(self) -> float:
        return 1

    def take(self, rows: Selection) -> Objects:
        return Objects(self.items[rows])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.items for part in parts]))

    def as_queries(self) -> Objects:
        return self


Points = Any
"""One of the layouts above. Code that handles points works with each, so they share no narrower type."""

LAYOUTS = {layout.__name__: layout for layout in (Dense, Sparse, Strings)}


def offsets_of(lengths: Any) -> np.ndarray:
    """Where each of a run of rows with these lengths starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def _take_ragged(offsets: np.ndarray, rows: Selection) -> tuple[Selection, np.ndarray]:
    starts = offsets[:-1][rows]
    lengths = offsets[1:][rows] - starts
    taken = offsets_of(lengths)
    if isinstance(rows, slice) and rows.step is None and len(starts):
        return slice(starts[0], starts[0] + taken[-1]), taken
    return np.arange(taken[-1]) + np.repeat(starts - taken[:-1], lengths), taken


def _join_offsets(parts: Sequence[np.ndarray]) -> np.ndarray:
    return offsets_of(np.concatenate([np.diff(offsets) for offsets in parts]))


def _sum_ragged(hashes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)])
    return np.diff(running[offsets])


def _scramble(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Hash each value's bits together with its place."""
    odd = np.uint64(0x9E3779B97F4A7C15)
    hashes = values.view(f"u{values.itemsize}") + (places + 1).astype(np.uint64) * odd
    for _ in range(2):
        hashes ^= hashes >> np.uint64(32)
        hashes *= odd
    hashes ^= hashes >> np.uint64(29)
    return hashes
