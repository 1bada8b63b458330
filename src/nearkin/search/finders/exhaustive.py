"""Measure every row: for small jobs, for a huge k, and where no bound helps."""

import math
from typing import Any

import numpy as np

from nearkin.metrics import Points
from nearkin.runtime.kernels import kernel
from nearkin.search.best import Best, Source, is_barred, limit, offer
from nearkin.search.finders.base import Finder, Part, improvements, insertion_cost
from nearkin.search.measure import measure_block, rows_in_cache

BLOCK_DISTANCES = 1 << 19


class Exhaustive(Finder):
    name = "exhaustive"

    def query_cost(self, k: int, n_queries: int) -> float:
        return self.n_rows * self.rows.measuring_cost + improvements(k, self.n_rows) * insertion_cost(k)

    def fill(self, queries: Points, best: Best, source: Source, part: Part) -> None:
        rows = self.rows.numbers[slice(*part.of(self.n_rows))]
        _offer_all(self.rows.rule, source, rows, rows_in_cache(source.points), queries, best)


@kernel
def _offer_all(rule: Any, source: Any, rows: np.ndarray, slab: int, queries: Any, best: Any) -> None:
    for start in range(0, len(rows), slab):
        for q in range(len(best.rows)):
            cutoff = rule.cutoff(limit(best, q))
            for i in range(start, min(start + slab, len(rows))):
                row = rows[i]
                if not is_barred(source, row):
                    distance = rule.distance(source.points, row, queries, q, cutoff)
                    if distance <= limit(best, q):
                        offer(best, q, source, row, distance)
                        cutoff = rule.cutoff(limit(best, q))


class FullSort(Finder):
    """Sorts each query's distances. It takes every copy of a point for a row of its own."""

    name = "sort"

    def query_cost(self, k: int, n_queries: int) -> float:
        return 2e4 + self.n_rows * (self.rows.measuring_cost + 5) + 4 * k * math.log2(k + 1)

    def fill(self, queries: Points, best: Best, source: Source, part: Part) -> None:
        rows = self.rows.numbers[slice(*part.of(self.n_rows))]
        if len(source.allowed):
            rows = rows[source.allowed[rows]]
        numbers = rows + source.first_row
        step = max(1, BLOCK_DISTANCES // max(len(rows), 1))
        for start in range(0, queries.n_rows, step):
            block = np.empty((min(step, queries.n_rows - start), len(rows)))
            measure_block(self.rows.rule, source.points, rows, queries, start, block)
            for q, distances in enumerate(block, start):
                best.absorb(q, distances, numbers)
