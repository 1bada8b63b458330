"""How alike two users or two items are: over whole vectors, or over the ratings that they share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearkin.recommend.products import (
    EVERYONE,
    Scaling,
    as_rows,
    best_products,
    fetch_ahead,
    no_lists,
    product_steps,
    run_evenly,
)
from nearkin.recommend.sparse import ONES, Rows
from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.vectors import load, splat, store
from nearkin.search.best import limit, offer

SIMILARITIES = ("cosine", "pearson", "jaccard")
COSINE, PEARSON, JACCARD = range(3)
ANYONE = -1
FEWEST_TO_FOCUS = 4
COPY_STEPS = 4  # Copying and transposing an entry takes about as long as this many steps of comparing.
FLAT = 1e-9  # A variance this small beside the sum of squares is rounding.


@dataclass(frozen=True, eq=False)
class Comparison:
    """Compares the rows of a matrix with each other, or a visitor's with them."""

    rows: Rows
    columns: Rows  # The same matrix, transposed.
    similarity: str
    shrinkage: float
    co_rated: bool
    padding: int = 0  # Empty columns that Pearson counts besides the real ones.

    @cached_property
    def turned(self) -> Comparison:
        return replace(self, rows=self.columns, columns=self.rows)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self.rows.sizes

    @cached_property
    def _own_terms(self) -> np.ndarray:
        return Scaling.table(*self._terms(self.rows, 0))

    def focused(self, anchors: np.ndarray, others: np.ndarray) -> tuple[Comparison, np.ndarray]:
        """A comparison that gives these pairs the same neighbours, and the anchors' numbers in it.

        Where many anchors share few others, as when one user is asked about many items, most rows can be
        nobody's neighbour, and leaving them out pays.
        """
        if len(anchors) < FEWEST_TO_FOCUS:
            return self, anchors
        asked, others = np.unique(anchors), np.unique(others)
        if self.columns.sizes_of(others).sum() + len(asked) > self.rows.height / 4:
            return self, anchors
        needed = np.union1d(asked, self.columns.picked(self.columns.columns, others))
        copying = COPY_STEPS * self.rows.sizes_of(needed).sum() + self.rows.width
        if copying > product_steps(self.rows.take(asked), self.columns).sum():
            return self, anchors
        rows = self.rows.take(needed)
        return replace(self, rows=rows, columns=rows.transposed()), np.searchsorted(needed, anchors)

    def nearest(self, queries: Rows, own: np.ndarray, k: int, n_jobs: int | None) -> Rows:
        """For each query, the k rows of highest positive similarity apart from its `own`, highest first."""
        if self.co_rated:
            anchors = np.arange(queries.height)
            parts = self._co_rated(queries, own, anchors, np.full(len(own), ANYONE), k, lambda x: x, n_jobs)
            return Rows.stacked(parts)
        columns = self.columns
        if self.similarity == "jaccard":
            queries, columns = queries.holding(ONES), columns.holding(ONES)
        slope = np.float32(-(self.similarity == "jaccard"))
        scaling = Scaling(Scaling.table(*self._terms(queries, self.shrinkage)), self._own_terms, slope)
        return best_products(queries, columns, k, scaling=scaling, own=own, n_jobs=n_jobs)

    def _terms(self, rows: Rows, shrinkage: float) -> tuple[Any, Any, Any]:
        if self.similarity == "jaccard":
            return 0, 0, rows.sizes + shrinkage
        squares = rows.sums(np.square(rows.values)) if len(rows.values) else rows.sizes
        shifts = np.zeros(rows.height)
        if self.similarity == "pearson":
            shifts = rows.sums(rows.numbers) / np.sqrt(rows.width + self.padding)
        spread = squares - shifts**2
        return shifts, np.sqrt(np.where(spread > 1e-6 * squares, spread, np.inf)), shrinkage

    def among_raters(
        self,
        anchors: np.ndarray,
        others: np.ndarray,
        k: int,
        reduce: Callable[[Rows], np.ndarray],
        n_jobs: int | None,
    ) -> np.ndarray:
        """For each pair, `reduce` the k rows most like row `anchor` among those that have column `other`.

        The lists hold places in `self.columns`, from which both the neighbour and its rating follow.
        """
        order = np.argsort(anchors, kind="stable")
        needed, ranks = np.unique(anchors[order], return_inverse=True)
        k = min(k, int(self.columns.sizes_of(others).max(initial=0)))
        queries = self.rows if len(needed) == self.rows.height else self.rows.take(needed)
        reduced = np.concatenate(self._co_rated(queries, needed, ranks, others[order], k, reduce, n_jobs))
        results = np.empty_like(reduced)
        results[order] = reduced
        return results

    def _co_rated(
        self,
        queries: Rows,
        own: np.ndarray,
        anchors: np.ndarray,
        others: np.ndarray,
        k: int,
        reduce: Callable[[Rows], Any],
        n_jobs: int | None,
    ) -> list[Any]:
        """Similarities are never stored: each anchor's are worked out once, for all of its pairs."""
        columns, width, k = self.columns, self.columns.width, max(1, min(k, self.columns.width))
        kind, steps = SIMILARITIES.index(self.similarity), product_steps(queries, columns)
        measure = _Measure(kind, float(self.shrinkage), self._sizes, _POWERS)
        pairs = _Pairs(anchors.astype(np.int64), others.astype(np.int64), own.astype(np.int64), steps)

        def work(start: int, stop: int) -> Any:
            best = no_lists(k, np.full(stop - start, -1))
            scratch = (
                np.zeros(4 * width),
                np.zeros(4 * width * (kind == PEARSON)),
                np.zeros(width, np.float32),
            )
            _rank_co_rated(queries, columns, measure, pairs, start, *scratch, EVERYONE, best)
            return reduce(as_rows(best, width))

        costs = steps[anchors]
        costs[1:] *= anchors[1:] != anchors[:-1]
        costs += 30 * k + columns.sizes_of(others) * (others != ANYONE)
        return run_evenly(work, costs, n_jobs, "Comparing")


class _Measure(NamedTuple):
    kind: int
    shrinkage: float
    sizes: np.ndarray
    powers: np.ndarray


class _Pairs(NamedTuple):
    anchors: np.ndarray  # Ascending.
    others: np.ndarray
    own: np.ndarray  # By anchor, as is `steps`.
    steps: np.ndarray


_POWERS = np.eye(4)


@helper
def _add_moments(queries: Any, columns: Any, measure: Any, anchor: int, sums: Any, totals: Any) -> None:
    """For every row y that shares a column with x: sums gains (1, xy, x², y²), and totals (x, y, 0, 0)."""
    first, second = load(measure.powers, 0, 4), load(measure.powers, 4, 4)
    third, fourth = load(measure.powers, 8, 4), load(measure.powers, 12, 4)
    for at in range(queries.starts[anchor], queries.starts[anchor + 1]):
        fetch_ahead(queries, columns, at)
        x, column = np.float64(queries.values[at]), queries.columns[at]
        constant, linear = first + third * (x * x), second * x
        start, end = np.uint64(columns.starts[column]), np.uint64(columns.starts[column + 1])
        for entry in range(start, end):
            y, place = np.float64(columns.values[entry]), 4 * columns.columns[entry]
            store(sums, place, load(sums, place, 4) + ((fourth * y + linear) * y + constant))
        if measure.kind == PEARSON:
            for entry in range(start, end):
                y, place = np.float64(columns.values[entry]), 4 * columns.columns[entry]
                store(totals, place, load(totals, place, 4) + (first * x + second * y))


@helper
def _settle(measure: Any, size: int, row: int, sums: Any, totals: Any, similarities: Any) -> None:
    """Turn one row's moments into its similarity, and clear them."""
    place = 4 * np.int64(row)
    n = sums[place]
    if n == 0:
        return
    xy, xx, yy = sums[place + 1], sums[place + 2], sums[place + 3]
    store(sums, place, splat(0.0, 4))
    if measure.kind == PEARSON:
        x, y = totals[place], totals[place + 1]
        store(totals, place, splat(0.0, 4))
        if xx - x * x / n <= FLAT * xx or yy - y * y / n <= FLAT * yy:
            return
        xy, xx, yy = xy - x * y / n, xx - x * x / n, yy - y * y / n
    plain = n / (size + measure.sizes[row] - n) if measure.kind == JACCARD else xy / np.sqrt(xx * yy)
    # Residuals are float32, so a cosine below their precision is a zero.
    similarities[row] = (
        plain * n / (n + measure.shrinkage) if plain > 1e-6 or measure.kind == JACCARD else 0.0
    )


@kernel
def _rank_co_rated(
    queries: Any,
    columns: Any,
    measure: Any,
    pairs: Any,
    start: int,
    sums: np.ndarray,
    totals: np.ndarray,
    similarities: np.ndarray,
    source: Any,
    best: Any,
) -> None:
    """Invariant: between anchors the three scratch arrays are all zero."""
    touched, count, anchor = np.empty(columns.width, np.int32), 0, -1
    for q in range(len(best.filled)):
        if pairs.anchors[start + q] != anchor:
            for row in touched[:count]:
                similarities[row] = 0
            anchor, count = pairs.anchors[start + q], 0
            _add_moments(queries, columns, measure, anchor, sums, totals)
            first, end = queries.starts[anchor], queries.starts[anchor + 1]
            if pairs.steps[anchor] > columns.width:
                for row in range(columns.width):
                    touched[count] = row
                    count += sums[4 * row] > 0
            else:  # Retrace the steps, marking each row at its first visit.
                for column in queries.columns[first:end]:
                    for row in columns.columns[columns.starts[column] : columns.starts[column + 1]]:
                        if similarities[row] == 0:
                            similarities[row], touched[count] = -1, row
                            count += 1
            for row in touched[:count]:
                _settle(measure, end - first, row, sums, totals, similarities)
            if pairs.own[anchor] >= 0:
                similarities[pairs.own[anchor]] = 0
        other = pairs.others[start + q]
        first, end = (0, count) if other == ANYONE else (columns.starts[other], columns.starts[other + 1])
        for at in range(first, end):
            row = touched[at] if other == ANYONE else columns.columns[np.uint64(at)]
            negated = -np.float64(similarities[np.uint32(row)])
            if negated <= limit(best, q):
                offer(best, q, source, row if other == ANYONE else at, negated)
