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


class Knots(NamedTuple):
    """Some of each column's values, in the shape that `Curves` takes, and where they lie among its rows."""

    values: np.ndarray
    counts: np.ndarray
    shares: np.ndarray  # Of the column's values, those below each knot and half of those at it.
    medians: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray, count: int) -> Self:
        """About `count` a column: half spaced by rows, and half by distinct values.

        The second half finds the structure in a column that is mostly one value. Gaps are left out,
        and a column of nothing else is a single 0.
        """
        ordered = np.array(numbers.T, order="C")
        ordered.sort()
        ordered[np.isnan(ordered[:, 0]), 0] = 0
        is_present = ~np.isnan(ordered)
        sizes, present = is_present.sum(axis=1), ordered[is_present]  # The columns, end to end.
        starts = np.cumsum(sizes) - sizes
        is_new = np.ones(len(present) + 1, bool)
        is_new[1:-1] = present[1:] != present[:-1]
        is_new[starts] = True
        runs = np.flatnonzero(is_new)  # Where each distinct value starts, and where the last one ends.
        first_runs = runs.searchsorted(starts)
        run_counts = np.diff(first_runs, append=len(runs) - 1)
        is_knot = (run_counts <= count).repeat(run_counts)
        is_knot[runs.searchsorted(_spaced(starts, sizes, count // 2 + 1), "right") - 1] = True
        is_knot[_spaced(first_runs, run_counts, count // 2 + 2)] = True
        knots = np.flatnonzero(is_knot)
        first_knots = knots.searchsorted(first_runs)
        counts = np.diff(first_knots, append=len(knots))
        table = knots[
            first_knots[:, None] + np.minimum(np.arange(counts.max(initial=1)), counts[:, None] - 1)
        ]
        shares = (runs[table] + runs[table + 1] - 2 * starts[:, None]) / (2 * sizes[:, None])
        return cls(present[runs[table]], counts, shares, present[starts + sizes // 2])


def _spaced(starts: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spaced places in each stretch, its ends included."""
    return starts[:, None] + np.rint(np.linspace(0, 1, count) * (sizes[:, None] - 1)).astype(np.intp)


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
