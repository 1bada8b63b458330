"""Search a k-d tree, for few columns. A node's boxes, or a leaf's points, are measured in one vector step."""

import math
from typing import Any

import numpy as np

from nearkin.metrics import Points
from nearkin.metrics.points import LANES
from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.threads import run_chunks
from nearkin.runtime.vectors import bits, load, lowest_bit, maximum, minimum, smallest, splat, store, where
from nearkin.search.best import Best, Source, limit, offer
from nearkin.search.finders.base import Finder, Part, Rows, insertion_cost
from nearkin.search.finders.tree_build import WIDTH, KDTree, Splits, build_tree

MOST_COLUMNS = 32
FINITE = 1e308  # Bounds stop here, so that inf can mark a child that is done with.
LANE_NUMBERS = np.arange(WIDTH)
SORTING_LEVELS = 16


class Tree(Finder):
    name = "tree"
    divisible = False
    batch = 4096

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self.is_built = False
        self.columns = int(rows.points.row_length)
        self.built: tuple[KDTree, Splits]

    def build_cost(self) -> float:
        return 1.5e5 + self.n_rows * (3.5 * math.log2(self.n_rows / WIDTH + 1) + 3 * self.columns)

    def query_cost(self, k: int, n_queries: int) -> float:
        visit_cost = (20 + 3 * self.columns) * self.rows.measuring_cost / 3
        return 100 + self._forecast(k) * (self.surprise or 1) * visit_cost + 2.5 * k * insertion_cost(k)

    def _forecast(self, k: int) -> float:
        """The nodes and leaves that a query visits. Wider data is hoped to fill no more than 8 dimensions."""
        columns = min(self.columns, 8)
        return 3 + min((0.95 + 0.98 * (k / WIDTH) ** (1 / columns)) ** columns, self.n_rows / WIDTH)

    def build(self, k: int, n_jobs: int | None) -> None:
        points, numbers = self.rows.points, self.rows.numbers
        points = points if len(numbers) == points.n_rows else points.take(numbers)
        self.built = build_tree(points.placed(), numbers, self.rows.rule.weights, n_jobs)
        self.is_built = True

    def query_order(self, queries: Points, n_jobs: int | None) -> np.ndarray | None:
        """Tree order, in which each query finds most of what it needs in the cache."""
        if queries.n_rows < self.batch:
            return None
        cells = np.empty(queries.n_rows, np.uint16)

        def locate(start: int, stop: int) -> None:
            _locate(self.built[1], queries.take(slice(start, stop)).placed(), cells[start:stop])

        run_chunks(locate, len(cells), 8 * self.batch, n_jobs, "Sorting queries")
        return np.argsort(cells, kind="stable")

    def fill(self, queries: Points, best: Best, source: Source, part: Part) -> None:
        tree = self.built[0]
        bounds = np.empty((len(tree.level_starts) - 1, WIDTH))
        self.observe(
            queries.n_rows * self._forecast(best.k),
            _search(self.rows.rule, source, tree, queries, best, bounds),
        )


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
def _visit_leaf(
    rule: Any,
    source: Any,
    tree: Any,
    leaf: int,
    queries: Any,
    q: int,
    best: Any,
    cutoff: float,
    room: np.ndarray,
) -> None:
    columns = tree.leaves.shape[1]
    totals = splat(0.0, WIDTH)
    for j in range(columns):
        value = splat(queries.values[q, j] * rule.scale(queries, q), WIDTH)
        totals = rule.merge(
            totals, rule.term(load(tree.leaves, (leaf * columns + j) * WIDTH, WIDTH), value, rule.weights[j])
        )
    store(room, 0, totals)
    mask = bits(totals <= cutoff) & ~(-1 << min(len(tree.numbers) - leaf * WIDTH, WIDTH))
    while mask:
        place = lowest_bit(mask)
        mask ^= 1 << place
        row = tree.numbers[leaf * WIDTH + place]
        if columns <= LANES:  # Then these totals were summed in the same order as everywhere else.
            distance = rule.complete(room[place], source.points, row, queries, q)
        else:
            distance = rule.distance(source.points, row, queries, q, np.inf)
        offer(best, q, source, row, distance)


@kernel
def _search(rule: Any, source: Any, tree: Any, queries: Any, best: Any, bounds: np.ndarray) -> int:
    """Depth first, nearest child first. Return the number of nodes and leaves visited."""
    starts, depth, visits = tree.level_starts, len(bounds) - 1, 0
    for q in range(len(best.rows)):
        cutoff = rule.cutoff(limit(best, q))
        level = node = 0
        while level >= 0:
            visits += 1
            if level == depth:
                _visit_leaf(rule, source, tree, node, queries, q, best, cutoff, bounds[depth])
                cutoff = rule.cutoff(limit(best, q))
                level, node = level - 1, node // WIDTH
            else:
                children = starts[level + 2] - starts[level + 1] - node * WIDTH
                totals = minimum(_box_totals(rule, tree.boxes, starts[level] + node, queries, q), FINITE)
                store(bounds, level * WIDTH, where(load(LANE_NUMBERS, 0, WIDTH) < children, totals, np.inf))
            while level >= 0:
                waiting = load(bounds, level * WIDTH, WIDTH)
                if bits(waiting <= minimum(cutoff, FINITE)):
                    child = lowest_bit(bits(waiting == smallest(waiting)))
                    store(
                        bounds, level * WIDTH, where(load(LANE_NUMBERS, 0, WIDTH) == child, np.inf, waiting)
                    )
                    level, node = level + 1, node * WIDTH + child
                    break
                level, node = level - 1, node // WIDTH
    return visits
