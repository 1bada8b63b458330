"""The extent of each column, in a form that adds up over parts of a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np


class Census(NamedTuple):
    n_rows: int
    lows: np.ndarray  # For each number; NaN where there are only gaps.
    highs: np.ndarray
    counts: list[np.ndarray]  # For each category: the rows with each code, from UNSEEN up.

    @classmethod
    def of(cls, cells: Any) -> Self:
        lows, highs = (extreme.reduce(cells.numbers) for extreme in (np.fmin, np.fmax))
        return cls(len(cells), lows, highs, cells.code_counts() if cells.codes.size else [])

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        sizes, lows, highs, counts = zip(*parts, strict=True)
        totals = [_summed(column) for column in zip(*counts, strict=True)]
        return cls(sum(sizes), np.fmin.reduce(lows), np.fmax.reduce(highs), totals)


def _summed(counts: Sequence[np.ndarray]) -> np.ndarray:
    total = np.zeros(max(map(len, counts)), np.int64)
    for part in counts:
        total[: len(part)] += part
    return total
