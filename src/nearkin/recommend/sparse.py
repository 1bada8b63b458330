"""Sparse rows as kernels take them."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.kernels import kernel

PART = 1 << 20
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
    def of(cls, sizes: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int) -> Rows:
        starts = np.zeros(len(sizes) + 1, np.int64)
        sizes.cumsum(out=starts[1:])
        return cls(starts, columns.astype(np.int32, copy=False), values.astype(np.float32, copy=False), width)

    @classmethod
    def stacked(cls, parts: list[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        pieces = zip(*((part.sizes, part.columns, part.values) for part in parts), strict=True)
        sizes, columns, values = map(np.concatenate, pieces)
        return cls.of(sizes, columns, values, parts[0].width)

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    def sizes_of(self, rows: np.ndarray) -> np.ndarray:
        return self.starts[rows + 1] - self.starts[rows]

    @property
    def numbers(self) -> np.ndarray:
        """The values, written out."""
        return self.values if len(self.values) else np.ones(len(self.columns), np.float32)

    def owners(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(self.height, dtype=np.int32), self.sizes)

    def span(self, row: int) -> slice:
        return slice(self.starts[row], self.starts[row + 1])

    def holding(self, values: np.ndarray) -> Rows:
        return self._replace(values=values.astype(np.float32, copy=False))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each row's total of `values`, which has one number an entry."""
        totals, filled = np.zeros(self.height), self.sizes > 0
        totals[filled] = np.add.reduceat(values, self.starts[:-1][filled], dtype=np.float64)
        return totals

    def column_sums(self, values: np.ndarray) -> np.ndarray:
        """Each column's total of `values`, which has one number an entry or is ONES."""
        return tally(self.columns, values, self.width)

    def picked(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of `values`, which has one number an entry, those of some rows."""
        result = np.empty(self.sizes_of(rows).sum(), values.dtype)
        _copy_rows(self.starts, rows.astype(np.int64, copy=False), values, result)
        return result

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where the entry of each pair of a row and a column is, or -1. Columns must ascend."""
        places = np.empty(len(rows), np.int64)
        _find(self, rows.astype(np.int64), columns.astype(np.int64), places)
        return places

    def take(self, rows: np.ndarray) -> Rows:
        values = self.picked(self.values, rows) if len(self.values) else ONES
        return Rows.of(self.sizes_of(rows), self.picked(self.columns, rows), values, self.width)

    def keeping(self, mask: np.ndarray) -> Rows:
        values = self.values[mask] if len(self.values) else ONES
        return Rows.of(self.sums(mask).astype(np.int64), self.columns[mask], values, self.width)

    def narrowed(self, columns: np.ndarray) -> Rows:
        """Only the given columns, numbered in the order given."""
        numbers = np.full(self.width, -1, np.int32)
        numbers[columns] = np.arange(len(columns))
        renumbered = numbers[self.columns]
        return self._replace(columns=renumbered, width=len(columns)).keeping(renumbered >= 0)

    def placed(self, rows: np.ndarray, height: int) -> Rows:
        """These as the given rows, which ascend, of a matrix that is otherwise empty."""
        sizes = np.zeros(height, np.int64)
        sizes[rows] = self.sizes
        return Rows.of(sizes, self.columns, self.values, self.width)

    def transposed(self) -> Rows:
        starts = np.zeros(self.width + 1, np.int64)
        turned = Rows(starts, np.empty_like(self.columns), np.empty_like(self.values), self.height)
        _transpose(self, turned)
        return turned


@kernel
def _copy_rows(starts: np.ndarray, rows: np.ndarray, values: np.ndarray, result: np.ndarray) -> None:
    to = np.uint64(0)
    for row in rows:
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            result[to] = values[at]
            to += np.uint64(1)


@kernel
def _find(matrix: Any, rows: np.ndarray, columns: np.ndarray, places: np.ndarray) -> None:
    for pair in range(len(rows)):
        low, end = matrix.starts[rows[pair]], matrix.starts[rows[pair] + 1]
        high = end
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if matrix.columns[middle] < columns[pair] else (low, middle)
        places[pair] = low if low < end and matrix.columns[low] == columns[pair] else -1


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
