"""The compiled search of cells: bound each cell for each query, then sweep those that the bound leaves.

Queries that want the same cell sweep it together. Each still meets its cells in an order that is its own
(its home, the next few, the rest by number), so stopping early does not make answers depend on the batch.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.metrics.bounds import Codes
from nearkin.metrics.points import LANES
from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.tiles import BLOCK_ROWS
from nearkin.runtime.vectors import (
    bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    smallest,
    splat,
    square_root,
    store,
    where,
    widen,
)
from nearkin.search.best import limit, tighten
from nearkin.search.finders.cell_build import Grouping
from nearkin.search.finders.sweep import (
    OPENING_QUERIES,
    code_radius,
    lane_minima,
    open_with_blocks,
    score_blocks,
    sweep_blocks,
)

HOME = -1.0  # The bound of a query's own cell. The others' are 0 or more.
STRETCH = 16  # Queries compared at once.
FINITE = 1e30  # An empty cell's bound is infinite, and so past even a query that wants every row.
ROUNDING = 1e-6  # More than float32 loses.


class Bounds(NamedTuple):
    table: np.ndarray  # [cell][query]: no code in the cell is nearer the query's than this.
    near: np.ndarray  # For each query, the highest bound among the few cells to visit next after its home.

    @classmethod
    def of(cls, grouping: Grouping, codes: Codes, few: int) -> Self:
        count, n_cells = len(codes.sizes), len(grouping.radii)
        # An odd number of cache lines a row keeps a column from crowding into a few cache sets.
        bounds = cls(np.empty((n_cells, STRETCH * (-(-count // STRETCH) | 1)), np.float32), np.empty(count))
        scores = np.empty((min(count, OPENING_QUERIES), n_cells), np.int32)
        _bound_cells(grouping.centres, grouping.radii, codes, few, scores, np.empty(n_cells), bounds)
        return bounds


@kernel
def _bound_cells(
    centres: Any, radii: np.ndarray, codes: Any, few: int, scores: np.ndarray, line: np.ndarray, bounds: Any
) -> None:
    for start in range(0, len(codes.sizes), len(scores)):
        words = codes.values[start : start + len(scores)]
        score_blocks(centres.tile, centres.blocks, centres.sizes, words, codes.sizes[start:], scores)
        for i in range(len(words)):
            q = start + i
            home = _bound_line(centres, radii, scores[i], codes.sizes[q], line)
            line[home] = HOME
            for cell in range(len(line)):
                bounds.table[cell, q] = line[cell]
            bounds.near[q] = _rank(line, few)


@helper
def _bound_line(centres: Any, radii: np.ndarray, scores: np.ndarray, size: int, line: np.ndarray) -> int:
    """Write one query's bounds, and return its home.

    A cell's rows lie within its radius, and on its side of the boundary with the home. Under a dot product
    that boundary is a plane; under any metric, it is half the difference of the distances away.
    """
    low, home = smallest(widen(lane_minima(scores))), -1
    for at in range(0, len(line), LANES):
        score = widen(load(scores, at, LANES))
        if home < 0 and bits(score == low):
            home = at + lowest_bit(bits(score == low))
    for at in range(0, len(line), LANES):
        score = widen(load(scores, at, LANES))
        if len(centres.closeness):  # A score s stands for a squared distance from 2(s + size) to 2 more.
            distance = square_root(maximum(2.0 * (score + size), 0.0))
            beyond = (score - low - 1.0) * widen(load(centres.closeness, home * len(line) + at, LANES))
        else:
            distance, beyond = score, (score - low) * 0.5
        bound = maximum(maximum(distance - load(radii, at, LANES), beyond), 0.0)
        store(line, at, bound * (1 - ROUNDING))
    return home


@helper
def _rank(line: np.ndarray, steps: int) -> float:
    """The value so many distinct values above the home's."""
    value = HOME
    for _ in range(steps):
        above = splat(FINITE, LANES)
        for at in range(0, len(line), LANES):
            some = load(line, at, LANES)
            above = minimum(where(some > value, some, FINITE), above)
        value = smallest(above)
    return value


@kernel
def visit_cells(
    rule: Any, source: Any, coded: Any, starts: np.ndarray, bounds: Any, reach: float, queries: Any,
    codes: Any, best: Any, party: Any, window: np.ndarray, scores: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Sweep the cells whose bounds are within the share `reach` of each query's radius; 1 is exact.

    Returns the blocks swept and the rows measured. `window` has room for two rows of the bounds' table.
    """
    n_queries, swept, measured = len(best.rows), 0, 0
    above, up_to = window[0], window[1]
    for tier in range(3):
        for q in range(len(above)):
            above[q], up_to[q] = FINITE, HOME
        for q in range(n_queries):
            tighten(best, q)
            above[q] = _edge(bounds, q, tier - 1)
            up_to[q] = min(_edge(bounds, q, tier), _wanted(rule, coded, codes, best, q, reach))
        for cell in range(len(starts) - 1):
            count, first, last = 0, starts[cell], starts[cell + 1]
            for at in range(0, n_queries if first < last else 0, STRETCH):
                bound = load(bounds.table[cell], at, STRETCH)
                mask = bits((bound > load(above, at, STRETCH)) & (bound <= load(up_to, at, STRETCH)))
                while mask:
                    q = at + lowest_bit(mask)
                    mask &= mask - 1
                    party.members[count], party.sizes[count] = q, codes.sizes[q]
                    for word in range(party.words.shape[1]):
                        party.words[count, word] = codes.values[q, word]
                    count += 1
            if not count:
                continue
            swept += count * (last - first)
            if tier == 0:
                opened = min(last, first + scores.shape[1] // BLOCK_ROWS)
                measured += open_with_blocks(
                    rule, source, coded, first, opened, queries, codes, best, party, count, scores
                )
                first = opened
            measured += sweep_blocks(rule, source, coded, first, last, queries, codes, best, party, count)
            for q in party.members[:count]:
                up_to[q] = min(up_to[q], _wanted(rule, coded, codes, best, q, reach))
    return swept, measured


@helper
def _edge(bounds: Any, q: int, tier: int) -> float:
    """The highest bound in a tier of a query's cells."""
    return 2 * HOME if tier < 0 else HOME if tier == 0 else bounds.near[q] if tier == 1 else FINITE


@helper
def _wanted(rule: Any, coded: Any, codes: Any, best: Any, q: int, reach: float) -> float:
    radius = code_radius(rule, coded, codes, q, limit(best, q))
    return radius * reach * (1 + ROUNDING) if radius < np.inf else FINITE
