"""Learned functions of one column: piecewise-linear curves for numbers, and look-up tables for categories."""

from typing import NamedTuple, Self

import numpy as np

from nearkin.runtime.kernels import kernel
from nearkin.tables import UNSEEN


class Curves(NamedTuple):
    """One curve a column, level beyond its ends."""

    knots: np.ndarray  # (columns, knots), ascending; a short row repeats its last.
    heights: np.ndarray
    gap_heights: np.ndarray

    @classmethod
    def through(cls, knots: list[np.ndarray], heights: list[np.ndarray], gap_heights: np.ndarray) -> Self:
        longest = max(map(len, knots), default=1)
        places = np.arange(longest)
        padded = (
            np.array([row.take(places, mode="clip") for row in rows], float) for rows in (knots, heights)
        )
        return cls(*(table.reshape(-1, longest) for table in padded), np.asarray(gap_heights, float))  # type: ignore[call-arg]

    def at(self, numbers: np.ndarray) -> np.ndarray:
        out = np.empty(numbers.shape)
        _trace(np.ascontiguousarray(numbers), *self, out)
        return out


@kernel
def _trace(
    numbers: np.ndarray, knots: np.ndarray, heights: np.ndarray, gap_heights: np.ndarray, out: np.ndarray
) -> None:
    last = knots.shape[1] - 1
    for row in range(len(numbers)):
        for j in range(numbers.shape[1]):
            x, passed = numbers[row, j], 0
            for knot in range(last + 1):
                passed += knots[j, knot] <= x
            if x != x:
                out[row, j] = gap_heights[j]
            elif passed == 0 or passed > last:
                out[row, j] = heights[j, min(passed, last)]
            else:
                part = (x / 2 - knots[j, passed - 1] / 2) / (knots[j, passed] / 2 - knots[j, passed - 1] / 2)
                out[row, j] = heights[j, passed - 1] + min(1.0, part) * (
                    heights[j, passed] - heights[j, passed - 1]
                )


def spaced_values(ordered: np.ndarray, count: int) -> np.ndarray:
    """About `count` knots for an ascending column: half spaced by rows, and half by distinct values.

    The second half finds the structure in a column that is mostly one value.
    """
    different = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    if len(different) <= count:
        return different
    shares = np.linspace(0, 1, count // 2 + 1), np.linspace(0, 1, count // 2 + 2)
    picks = (
        values[np.rint(at * (len(values) - 1)).astype(int)]
        for values, at in zip((ordered, different), shares, strict=True)
    )
    return np.union1d(*picks)


def present_in_order(numbers: np.ndarray) -> list[np.ndarray]:
    """Each column's values, ascending and without gaps; a single 0 if it has none."""
    columns = np.sort(numbers.T)
    return [
        column[: len(column) - gaps] if gaps < len(column) else np.zeros(1)
        for column, gaps in zip(columns, np.isnan(columns).sum(axis=1), strict=True)
    ]


def softened(standardised: np.ndarray) -> np.ndarray:
    """Nearly the same within two standard deviations, and logarithmic far beyond."""
    return 3 * np.arcsinh(standardised / 3)


class Lookup(NamedTuple):
    """Values for each code of some columns, end to end. A level added later counts as unseen."""

    values: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, tables: list[np.ndarray], *shape: int) -> Self:
        """Each table has a row for every code from UNSEEN up."""
        sizes = np.array([len(table) for table in tables], np.intp)
        return cls(np.concatenate([np.empty((0, *shape)), *tables]), np.cumsum(sizes) - sizes, sizes)

    def at(self, codes: np.ndarray) -> np.ndarray:
        places = codes - UNSEEN
        return self.values.take(places * (places < self.sizes) + self.starts, axis=0)
