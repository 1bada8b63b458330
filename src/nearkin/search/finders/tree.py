"""Search a k-d tree, for few columns. A node's boxes, or a leaf's points, are measured in one vector step."""

import math
from typing import Any

import numpy as np

from nearkin.metrics import Points
from nearkin.metrics.points import LANES
from nearkin.metrics.rules import SLACK
from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.threads import run_chunks
from nearkin.runtime.vectors import (
    bits,
    count_bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    where,
)
from nearkin.search.best import Best, Source, limit, offer, tighten
from nearkin.search.finders.base import Finder, Ordering, Part, Rows, insertion_cost
from nearkin.search.finders.tree_build import WIDTH, KDTree, Splits, build_tree

MOST_COLUMNS = 32
FINITE = 1e308  # Bounds stop here, so that inf can mark a child that is done with.
LANE_NUMBERS = np.arange(WIDTH)
LANE_BITS = 1 << LANE_NUMBERS
WIDTH_BITS = WIDTH.bit_length() - 1
SORTING_LEVELS = 16
CACHED_VALUES = 1 << 17  # A smaller tree stays in the cache in any order.
GUESS_FROM = 4  # The distance to a nearer neighbour varies too much to guess.


class Tree(Finder):
    name = "tree"
    divisible = False
    batch = 4096

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self.is_built = False
        self.columns = int(rows.points.row_length)
        self.dimensions = (
            _dimensions_filled(rows) if self.columns > 5 and self.n_rows > 4096 else self.columns
        )
        self.built: tuple[KDTree, Splits]

    @property
    def is_unbeatable(self) -> bool:
        return self.dimensions <= 5 and self.columns <= 12

    def build_cost(self) -> float:
        return 1.5e5 + self.n_rows * (3.5 * math.log2(self.n_rows / WIDTH + 1) + 3 * self.columns)

    def query_cost(self, k: int, n_queries: int) -> float:
        visit_cost = (28 + 4 * self.columns) * self.rows.measuring_cost / 3
        return 50 + self._forecast(k) * (self.surprise or 1) * visit_cost + 1.5 * k * insertion_cost(k)

    def _forecast(self, k: int) -> float:
        """The nodes and leaves that a query visits: about those that a ball of k points touches."""
        touched = (1 + 1.15 * (k / WIDTH) ** (1 / self.dimensions)) ** self.dimensions
        return 3 + min(touched, self.n_rows / WIDTH)

    def build(self, k: int, n_jobs: int | None) -> None:
        points, numbers = self.rows.points, self.rows.numbers
        points = points if len(numbers) == points.n_rows else points.take(numbers)
        self.built = build_tree(points.placed(), numbers, self.rows.rule.weights, n_jobs)
        self.is_built = True

    def ordering(self, queries: Points, n_jobs: int | None) -> Ordering | None:
        """Tree order, in which each query finds most of what it needs in the cache."""
        if queries.n_rows < self.batch or self.n_rows * self.columns < CACHED_VALUES:
            return None
        cells = np.empty(queries.n_rows, np.uint16)

        def locate(start: int, stop: int) -> None:
            _locate(self.built[1], queries.take(slice(start, stop)).placed(), cells[start:stop])

        run_chunks(locate, len(cells), 8 * self.batch, n_jobs, "Sorting queries")
        return Ordering(np.argsort(cells, kind="stable"))

    def fill(self, queries: Points, best: Best, source: Source, part: Part) -> None:
        tree = self.built[0]
        bounds = np.empty((len(tree.level_starts) - 1, WIDTH))
        self.observe(
            queries.n_rows * self._forecast(best.wanted),
            _search(self.rows.rule, source, tree, queries, best, bounds),
        )


def _dimensions_filled(rows: Rows) -> float:
    """Real data fills fewer dimensions than it has columns. Judge by how distances grow with rank."""
    sample = rows.points.take(rows.numbers[:: len(rows.numbers) // 300]).placed() * rows.rule.weights
    with np.errstate(all="ignore"):
        gaps = sample[::20, None] - sample
        nearest = np.sort(np.vecdot(gaps, gaps))[:, 1:9]
        growth = np.log(nearest[:, -1:] / nearest[:, :-1]).mean(axis=1) / 2
    growth = growth[np.isfinite(growth)]
    estimate = 1.25 / growth.mean() if growth.any() else math.inf  # So small a sample understates it.
    return float(min(max(estimate, 2), sample.shape[1]))


@kernel
def _locate(splits: Any, queries: np.ndarray, cells: np.ndarray) -> None:
    """A level at a time for many queries, whose lookups can then overlap."""
    for q in range(len(cells)):
        cells[q] = 0
    first = 1
    while first < min(len(splits.values), 1 << SORTING_LEVELS):
        for q in range(len(cells)):
            node = np.uint64(first + cells[q])
            cells[q] = 2 * cells[q] + (queries[q, np.uint64(splits.columns[node])] >= splits.values[node])
        first *= 2


@helper
def _box_totals(rule: Any, boxes: np.ndarray, node: int, queries: Any, q: int) -> Any:
    """The rule's total from the query to the nearest point in each of a node's boxes."""
    columns = boxes.shape[2]
    totals = splat(0.0, WIDTH)
    for j in range(columns):
        value = queries.values[q, j] * rule.scale(queries, q)
        low, high = (
            load(boxes, (2 * node * columns + j) * WIDTH, WIDTH),
            load(boxes, ((2 * node + 1) * columns + j) * WIDTH, WIDTH),
        )
        totals = rule.merge(
            totals, rule.term(minimum(maximum(low, value), high), splat(value, WIDTH), rule.weights[j])
        )
    return totals


@helper
def _leaf_totals(rule: Any, leaves: np.ndarray, leaf: int, queries: Any, q: int) -> Any:
    """Summed in the same order as `Dense.fold`, so that they need not be measured again."""
    columns = leaves.shape[1]
    totals = splat(0.0, WIDTH)
    for first in range(min(columns, LANES)):
        partial = _leaf_terms(rule, leaves, leaf, first, queries, q)
        for j in range(first + LANES, columns, LANES):
            partial = rule.merge(partial, _leaf_terms(rule, leaves, leaf, j, queries, q))
        totals = rule.merge(totals, partial)
    return totals


@helper
def _leaf_terms(rule: Any, leaves: np.ndarray, leaf: int, j: int, queries: Any, q: int) -> Any:
    value = splat(queries.values[q, j] * rule.scale(queries, q), WIDTH)
    return rule.term(load(leaves, (leaf * leaves.shape[1] + j) * WIDTH, WIDTH), value, rule.weights[j])


@helper
def _offer_leaf(
    rule: Any, source: Any, tree: Any, leaf: int, mask: int, totals: np.ndarray, queries: Any, q: int,
    best: Any,
) -> None:  # fmt: skip
    """Where only a few of the marked rows can stay, the nearest go first and rule out the rest."""
    mask &= ~(-1 << min(len(tree.numbers) - leaf * WIDTH, WIDTH))
    is_crowded, line = count_bits(mask) > 2 * best.k, load(totals, 0, WIDTH)
    while mask:
        place = lowest_bit(mask)
        if is_crowded:
            marked = where((load(LANE_BITS, 0, WIDTH) & mask) != 0, line, np.inf)
            place = lowest_bit(mask & bits(marked == smallest(marked)))
        mask ^= 1 << place
        row = tree.numbers[np.uint64(leaf * WIDTH + place)]
        offer(best, q, source, row, rule.complete(totals[np.uint64(place)], source.points, row, queries, q))
        if is_crowded:
            mask &= bits(line <= rule.cutoff(limit(best, q)))


@helper
def _search_shell(
    rule: Any,
    source: Any,
    tree: Any,
    queries: Any,
    q: int,
    best: Any,
    inner: float,
    outer: float,
    bounds: np.ndarray,
) -> int:
    """Offer the rows whose totals are above `inner` and at most `outer`: depth first, nearest child first."""
    starts, depth = tree.level_starts, len(bounds) - 1
    cutoff = minimum(rule.cutoff(limit(best, q)), outer)
    level = node = visits = 0
    while level >= 0:
        visits += 1
        if level == depth:
            totals = _leaf_totals(rule, tree.leaves, node, queries, q)
            store(bounds, depth * WIDTH, totals)
            mask = bits((totals > inner) & (totals <= cutoff))
            _offer_leaf(rule, source, tree, node, mask, bounds[depth], queries, q, best)
            cutoff = minimum(rule.cutoff(limit(best, q)), outer)
            level, node = level - 1, node >> WIDTH_BITS
        else:
            children = starts[level + 2] - starts[level + 1] - node * WIDTH
            totals = minimum(_box_totals(rule, tree.boxes, starts[level] + node, queries, q), FINITE)
            store(bounds, level * WIDTH, where(load(LANE_NUMBERS, 0, WIDTH) < children, totals, np.inf))
        while level >= 0:
            waiting = load(bounds, level * WIDTH, WIDTH)
            near = bits(waiting <= minimum(cutoff * SLACK, FINITE))
            if near:
                child = lowest_bit(bits(waiting == smallest(waiting)))
                store(bounds, level * WIDTH, where(load(LANE_NUMBERS, 0, WIDTH) == child, np.inf, waiting))
                level, node = level + 1, node * WIDTH + child
                break
            level, node = level - 1, node >> WIDTH_BITS
    return visits


@kernel
def _search(rule: Any, source: Any, tree: Any, queries: Any, best: Any, bounds: np.ndarray) -> int:
    """Return the number of nodes and leaves visited.

    Most of the time would go on rows that enter the list only to be pushed out. So each query first
    looks no farther than recent ones had to, and beyond that only if it must.
    """
    visits, guess = 0, np.inf
    for q in range(len(best.rows)):
        inner, outer = -1.0, guess
        while True:
            visits += _search_shell(rule, source, tree, queries, q, best, inner, outer, bounds)
            tighten(best, q)
            needed = rule.cutoff(limit(best, q))
            if needed <= outer:
                break
            inner, outer = outer, 2 * outer if inner < 0 else np.inf
        if best.k >= GUESS_FROM:
            guess = minimum(maximum(0.97 * guess, needed), 3 * needed)
    return visits
