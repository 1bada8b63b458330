"""Medoids by swapping, after Schubert and Rousseeuw's FasterPAM.

One pass over a candidate's distances prices its swap with every medoid, and any gain is taken at once.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.cluster.seeding import draw
from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.vectors import bits, load_first, lowest_bit
from nearkin.search.lloyd import too_few_rows

CHUNK_VALUES = 1 << 23
SPAN = 32
CANCELLING = 1e-9  # Far more than rounding takes off a difference of sums.


class Ranking(NamedTuple):
    """For each row, its two nearest medoids by place, and the distances to them."""

    first: np.ndarray
    second: np.ndarray
    near: np.ndarray
    far: np.ndarray


def with_more(table: np.ndarray, medoids: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Grow `medoids` to `count`, each time by the best of a few rows drawn by their distance from them."""
    chosen = medoids.tolist() or [int(table.sum(axis=1).argmin())]
    near = table[chosen].min(axis=0)
    while len(chosen) < count:
        if not near.any():
            raise too_few_rows(count, len(chosen))
        candidates = draw(near, 8, rng)
        offers = np.minimum(table[candidates], near)
        best = offers.sum(axis=1).argmin()
        chosen.append(candidates[best])
        near = offers[best]
    return np.array(chosen)


def swapped(table: np.ndarray, medoids: np.ndarray, most_passes: int) -> tuple[np.ndarray, int]:
    """Medoids that no single swap improves, and the passes over the rows that finding them took."""
    n, medoids = len(table), medoids.copy()
    if len(medoids) == 1:
        return table.sum(axis=1).argmin(keepdims=True), 1
    ranking = Ranking(np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n), np.empty(n))
    tried, until, step = 0, n, max(1, CHUNK_VALUES // n)
    while tried < min(until, most_passes * n):
        stop = min(tried + step, until)
        last_swap = _try_swaps(table, medoids, ranking, np.empty((2, len(medoids))), tried, stop)
        tried, until = stop, until if last_swap < 0 else last_swap + n
    return medoids, min(-(-tried // n), most_passes)


@helper
def _rank(table: np.ndarray, medoids: np.ndarray, ranking: Any, row: int) -> None:
    first, second, near, far = 0, 0, np.inf, np.inf
    for place in range(len(medoids)):
        distance = table[medoids[place], row]
        if distance < near:
            first, second, near, far = place, first, distance, near
        elif distance < far:
            second, far = place, distance
    ranking.first[row], ranking.second[row], ranking.near[row], ranking.far[row] = first, second, near, far


@helper
def _price_removals(ranking: Any, removals: np.ndarray) -> None:
    for place in range(len(removals)):
        removals[place] = 0.0
    for row in range(len(ranking.near)):
        removals[ranking.first[row]] += ranking.far[row] - ranking.near[row]


@helper
def _may_gain(line: np.ndarray, ranking: Any, removals: np.ndarray, losses: np.ndarray) -> bool:
    """A quick test, which reads only the rows that would rank the candidate among their nearest two."""
    gain = 0.0
    for place in range(len(losses)):
        losses[place] = removals[place] * (1 - CANCELLING)
    for start in range(0, len(line), SPAN):
        left = len(line) - start
        mask = bits(load_first(line, start, left, SPAN) < load_first(ranking.far, start, left, SPAN))
        while mask:
            row = np.uint64(start + lowest_bit(mask))
            mask &= mask - 1
            gain += max(ranking.near[row] - line[row], 0.0)
            losses[np.uint64(ranking.first[row])] -= ranking.far[row] - max(line[row], ranking.near[row])
    return gain > losses[_least_place(losses)]


@helper
def _best_swap(line: np.ndarray, ranking: Any, losses: np.ndarray) -> tuple[int, float]:
    """The medoid to give up for the candidate, and what that saves, from sums in which nothing cancels."""
    gain = 0.0
    for place in range(len(losses)):
        losses[place] = 0.0
    for row in range(len(line)):
        gain += max(ranking.near[row] - line[row], 0.0)
        losses[ranking.first[row]] += max(min(line[row], ranking.far[row]) - ranking.near[row], 0.0)
    leaving = _least_place(losses)
    return leaving, gain - losses[leaving]


@helper
def _least_place(values: np.ndarray) -> int:
    least = 0
    for place in range(len(values)):
        least = place if values[place] < values[least] else least
    return least


@kernel
def _try_swaps(
    table: np.ndarray, medoids: np.ndarray, ranking: Any, room: np.ndarray, start: int, stop: int
) -> int:
    """Try the rows from `start` to `stop`, counted round and round. Return the last swapped in, or -1."""
    n, last_swap, total, removals, losses = len(table), -1, 0.0, room[0], room[1]
    for row in range(n):
        if start == 0:
            _rank(table, medoids, ranking, row)
        total += ranking.near[row]
    _price_removals(ranking, removals)
    for turn in range(start, stop):
        line = table[turn % n]
        if not _may_gain(line, ranking, removals, losses):
            continue
        leaving, saving = _best_swap(line, ranking, losses)
        if saving > 1e-12 * total:
            medoids[leaving], last_swap = turn % n, turn
            for row in range(n):
                lost_one = ranking.first[row] == leaving or ranking.second[row] == leaving
                if lost_one or line[row] < ranking.far[row]:
                    _rank(table, medoids, ranking, row)
            _price_removals(ranking, removals)
    return last_swap
