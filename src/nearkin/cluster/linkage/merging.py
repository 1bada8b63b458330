"""Merge the closest two clusters, again and again, after Müllner's generic algorithm.

Each cluster keeps a lower bound on its distance to those numbered after it, and a likely partner.
A bound is made exact only when it is the lowest. A merged cluster takes the higher of the two numbers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.cluster.distances import Distances, condensed, require_memory, row_starts
from nearkin.cluster.linkage.merges import Merges
from nearkin.metrics import Dense
from nearkin.metrics.points import LANES
from nearkin.metrics.rules import Squares
from nearkin.runtime.kernels import helper, kernel, method
from nearkin.runtime.progress import task
from nearkin.runtime.vectors import bits, load, lowest_bit, minimum, prefetch, smallest, splat

MATRIX_LINKAGES = ("average", "complete", "weighted")
CENTROID_LINKAGES = ("ward", "centroid", "median")
AVERAGE, COMPLETE, WEIGHTED, SINGLE, WARD, CENTROID, MEDIAN = range(7)
NUMBERED = (*MATRIX_LINKAGES, "single", *CENTROID_LINKAGES)
CHUNK_VALUES = 1 << 22
AHEAD = 24  # A column's values lie a row apart, so they are fetched this many early.
RUN = 8 * LANES


@helper
def ward_factor(size: float, other: float) -> float:
    """Ward's distance over that between the centroids."""
    return math.sqrt(2 * size * other / (size + other))


@helper
def _least(values: np.ndarray, start: int, stop: int) -> tuple[int, float]:
    """The place and value of the first least value, or (start, inf)."""
    place, least, at = start, np.inf, start
    while at + RUN <= stop:
        lows = splat(np.inf, LANES)
        for j in range(0, RUN, LANES):
            lows = minimum(lows, load(values, at + j, LANES))
        if bits(lows < least):
            least, place = smallest(lows), at
            while not bits(load(values, place, LANES) == least):
                place += LANES
            place += lowest_bit(bits(load(values, place, LANES) == least))
        at += RUN
    for j in range(at, stop):
        if values[j] < least:
            place, least = j, values[j]
    return place, least


class Progress(NamedTuple):
    sizes: np.ndarray  # 0 once a cluster has gone into another.
    living: np.ndarray  # The clusters that are left come first, ascending.
    partners: np.ndarray
    bounds: np.ndarray

    @method
    def propose(self, cluster: int, partner: int, distance: float) -> None:
        if distance < self.bounds[cluster]:
            self.partners[cluster], self.bounds[cluster] = partner, distance


class Matrix(NamedTuple):
    """Distances between clusters, condensed. Those to a cluster that is gone are inf."""

    values: np.ndarray
    starts: np.ndarray
    linkage: int

    @method
    def separation(self, state: Any, a: int, b: int) -> float:
        return self.values[self.starts[a] + b]

    @method
    def find_partner(self, state: Any, a: int, count: int) -> None:
        start = self.starts[a]
        place, state.bounds[a] = _least(self.values, start + a + 1, start + len(self.starts))
        state.partners[a] = place - start

    @method
    def blend(self, to_a: float, to_b: float, apart: float, share: float, third: float) -> float:
        """Lance and Williams's update. `third` is the other cluster's size over that of the merged one."""
        if self.linkage in (AVERAGE, WEIGHTED):
            return to_b + (to_a - to_b) * share
        unit = max(to_a, to_b)
        if self.linkage == COMPLETE or unit == 0:
            return unit
        if self.linkage == SINGLE:
            return min(to_a, to_b)
        # No two clusters are nearer than `apart`, so little cancels; and in this unit nothing overflows.
        a, b, between = (to_a / unit) ** 2, (to_b / unit) ** 2, (apart / unit) ** 2
        if self.linkage == WARD:
            mean = (a * (share + third) + b * (1 - share + third) - between * third) / (1 + third)
            return max(unit * math.sqrt(mean), apart)
        return unit * math.sqrt(b + (a - b) * share - between * share * (1 - share))

    @method
    def absorb(self, state: Any, a: int, b: int, share: float, count: int) -> None:
        """Put `a`, which is `share` of the two, into `b`, and lower the bounds that this breaks."""
        values, starts, living = self.values, self.starts, state.living
        share = 0.5 if self.linkage in (WEIGHTED, MEDIAN) else share
        apart, per_size = values[starts[a] + b], 1 / state.sizes[b]
        i = 0
        while living[i] < b:
            other, coming = living[i], living[min(i + AHEAD, count - 1)]
            prefetch(values, starts[coming] + b)
            prefetch(values, starts[min(coming, a)] + max(coming, a))
            from_a, from_b = starts[min(other, a)] + max(other, a), starts[other] + b
            third = state.sizes[other] * per_size
            values[from_b], values[from_a] = (
                self.blend(values[from_a], values[from_b], apart, share, third),
                np.inf,
            )
            state.propose(other, b, values[from_b])
            i += 1
        for other in living[i + 1 : count]:
            values[starts[b] + other] = self.blend(
                values[starts[a] + other],
                values[starts[b] + other],
                apart,
                share,
                state.sizes[other] * per_size,
            )


class Centroids(NamedTuple):
    points: Any
    rule: Any
    linkage: int

    @method
    def separation(self, state: Any, a: int, b: int) -> float:
        """It may be given as inf if it is beyond the bound of `a`."""
        apart = self.rule.distance(self.points, a, self.points, b, self.rule.cutoff(state.bounds[a]))
        is_weighed = self.linkage == WARD and apart < np.inf
        return apart * ward_factor(state.sizes[a], state.sizes[b]) if is_weighed else apart

    @method
    def find_partner(self, state: Any, a: int, count: int) -> None:
        state.bounds[a] = np.inf
        for i in range(count - 1, -1, -1):
            if state.living[i] <= a:
                break
            state.propose(a, state.living[i], self.separation(state, a, state.living[i]))

    @method
    def absorb(self, state: Any, a: int, b: int, share: float, count: int) -> None:
        values = self.points.values
        share = 0.5 if self.linkage == MEDIAN else share
        for j in range(values.shape[1]):
            values[b, j] += (values[a, j] - values[b, j]) * share
        for other in state.living[:count]:
            if other >= b:
                break
            state.propose(other, b, self.separation(state, other, b))


@kernel
def _advance(clusters: Any, state: Any, merges: Any, first: int, last: int) -> None:
    """Steps below 0 find the first partners; the others each make a merge."""
    n = len(state.sizes)
    for step in range(first, last):
        count = n - max(step, 0)
        if step < 0:
            a = n - 1 + step
        else:
            while True:
                a, height = _least(state.bounds, 0, n)
                b = state.partners[a]
                if state.sizes[b] > 0 and clusters.separation(state, a, b) <= height:
                    break
                clusters.find_partner(state, a, count)
            merges.left[step], merges.right[step], merges.heights[step] = a, b, height
            count, place = count - 1, 0
            while state.living[place] != a:
                place += 1
            for i in range(place, count):
                state.living[i] = state.living[i + 1]
            state.sizes[b] += state.sizes[a]
            share, state.sizes[a], state.bounds[a] = state.sizes[a] / state.sizes[b], 0.0, np.inf
            clusters.absorb(state, a, b, share, count)
            a = b
        clusters.find_partner(state, a, count)


def _merge_all(clusters: Matrix | Centroids, sizes: np.ndarray, values_a_pair: int) -> Merges:
    n = len(sizes)
    state = Progress(sizes.copy(), np.arange(n), np.zeros(n, np.int64), np.full(n, np.inf))
    merges, step = Merges.vacant(n - 1), max(1, CHUNK_VALUES // (n * values_a_pair))
    with task("Merging", 2 * (n - 1)) as advance:
        for first in range(1 - n, n - 1, step):
            _advance(clusters, state, merges, first, min(first + step, n - 1))
            advance(step)
    return merges


def merge_by_matrix(distances: Distances, rows: np.ndarray, sizes: np.ndarray, linkage: str) -> Merges:
    n = len(rows)
    require_memory(n * (n - 1) // 2, n, "use the linkage 'ward' or 'single', which keep no distances")
    matrix = Matrix(condensed(distances, rows), row_starts(n), NUMBERED.index(linkage))
    if linkage == "ward" and sizes.max() > 1:
        _weigh_for_ward(matrix, sizes)
    return _merge_all(matrix, sizes, 1)


@kernel
def _weigh_for_ward(matrix: Any, sizes: np.ndarray) -> None:
    for a in range(len(sizes)):
        for b in range(a + 1, len(sizes)):
            matrix.values[matrix.starts[a] + b] *= ward_factor(sizes[a], sizes[b])


def merge_by_centroids(centroids: np.ndarray, sizes: np.ndarray, linkage: str) -> Merges:
    """`centroids` is overwritten."""
    columns = centroids.shape[1]
    clusters = Centroids(Dense(centroids), Squares(np.ones(columns), 2.0), NUMBERED.index(linkage))
    return _merge_all(clusters, sizes, 1 + columns // LANES)
