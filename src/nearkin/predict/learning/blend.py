"""A mixture of ways to weigh and adjust one list of neighbours.

A member weighs the list by a kernel. It may then move each neighbour's target to the query, along a
ridge regression fitted to the list, or along the additive trend, or both. Each step is linear in the
targets, so the mixture is still one weight and one adjustment for each neighbour.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from nearkin.predict.neighbours import Neighbourhoods
from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.vectors import lane_sum, load, splat, store

LONGEST_LIST = 100
SLOPES = 32  # The ridge regressions use at most this many coordinates.

# A member is (reach, temperature, penalty). With a reach, the weight falls in a straight line to 0 at
# that many neighbours; with a temperature, it falls exponentially; with neither, it is as given.
# Members with one kernel stand together, since they share work.
KERNELS = (
    *((reach, 0, 0) for reach in (2, 5, 12)),
    *((35, 0, penalty) for penalty in (0, 0.003, 0.05)),
    *((LONGEST_LIST, 0, penalty) for penalty in (0, 0.001, 0.03)),
    *((0, temperature, 0) for temperature in (0.5, 1, 2)),
)
AS_GIVEN = tuple((0, 0, penalty) for penalty in (0, 1e-6, 0.002, 0.04))


class Blend(NamedTuple):
    members: np.ndarray
    shares: np.ndarray  # Of each member. They sum to 1.
    trend_shares: np.ndarray  # The part of each share that is adjusted along the trend.
    power: float  # The kernels fall with distance ** power.
    coordinates: np.ndarray  # Those that the ridge regressions use.

    def list_length(self) -> int:
        reaches = self.members[:, 0]
        return LONGEST_LIST if (reaches == 0).any() else min(int(reaches.max()) + 1, LONGEST_LIST)

    def places(self, points: np.ndarray) -> np.ndarray:
        """The points as the ridge regressions see them."""
        places = np.zeros((points.shape[0], SLOPES if len(self.coordinates) else 0))
        if len(self.coordinates):
            places[:, : len(self.coordinates)] = points.take(self.coordinates, axis=1)
        return places

    def weigh(
        self,
        found: Neighbourhoods,
        places: np.ndarray,
        queries: np.ndarray,
        towards: np.ndarray | None = None,
    ) -> np.ndarray:
        """Each member's weight on each neighbour, ridge regression included. A query's sum to 1.

        The regression is read off at the query, or else at `towards`.
        """
        weights = np.empty((len(self.members), len(found.rows)))
        room = np.empty((2 * SLOPES + 3, SLOPES))
        aims = queries if towards is None else towards
        _weigh(found, self.members, self.power, places, len(self.coordinates), queries, aims, room, weights)
        return weights

    def mixed(self, shares: np.ndarray) -> Blend:
        """The members that have a share. `shares` is for the plain members, then for any with the trend."""
        by_kind = shares.reshape(-1, len(self.members))
        used = by_kind.any(axis=0)
        coordinates = self.coordinates if self.members[used, 2].any() else self.coordinates[:0]
        return Blend(
            self.members[used],
            by_kind.sum(axis=0)[used],
            by_kind[1:].sum(axis=0)[used],
            self.power,
            coordinates,
        )


def best_shares(answers: np.ndarray, truth: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """The mixture of least squared error. `answers` has the shape (rows, members, outputs).

    A little ridge spreads the shares over members that few rows cannot tell apart.
    """
    misses = (answers - truth[:, None]) * np.sqrt(importance)[:, None, None]
    misses = np.moveaxis(misses / (np.abs(misses).max() or 1), 1, 0).reshape(answers.shape[1], -1)
    gram = misses @ misses.T
    gram += np.eye(len(gram)) * (np.diag(gram).min() * 2 / len(truth) + 1e-12 * (np.diag(gram).max() or 1))
    # The least of s'Gs with s >= 0 summing to 1 is in proportion to the least of s'Gs - 2 sum(s).
    root = np.linalg.cholesky(gram / np.diag(gram).min())
    shares = nnls(root.T, np.linalg.solve(root, np.ones(len(gram))), maxiter=100 * len(gram))[0]
    shares[shares < 0.02 * shares.sum()] = 0
    return shares / shares.sum()


@helper
def _apply_kernel(
    found: Neighbourhoods,
    start: int,
    stop: int,
    reach: int,
    temperature: float,
    power: float,
    out: np.ndarray,
) -> None:
    nearest, edge = found.distances[start], found.distances[min(start + reach, stop - 1)]
    if power == 2:
        nearest, edge = nearest * nearest, edge * edge
    total = 0.0
    for at in range(start, stop):
        distance, weight = found.distances[at], found.weights[at]
        excess = (distance * distance if power == 2 else distance) - nearest
        if excess > 0 and temperature > 0:
            weight *= math.exp(-excess / temperature)
        elif excess > 0 and reach > 0:
            fall = 1 - excess / (edge - nearest) if excess < edge - nearest else 0.0
            weight *= math.sqrt(fall) if reach == LONGEST_LIST else fall
        out[at] = weight
        total += weight
    for at in range(start, stop):
        out[at] /= total


@helper
def _scatter(
    found: Neighbourhoods,
    start: int,
    stop: int,
    weights: np.ndarray,
    places: np.ndarray,
    used: int,
    room: np.ndarray,
) -> None:
    """Leave the weighted scatter matrix in the first rows of `room`, and the weighted mean in its last."""
    mean = splat(0.0, SLOPES)
    for at in range(start, stop):
        mean = mean + load(places, found.rows[at] * SLOPES, SLOPES) * weights[at]
    store(room, (2 * SLOPES + 2) * SLOPES, mean)
    for u in range(used):
        line = splat(0.0, SLOPES)
        for at in range(start, stop):
            if weights[at] > 0:
                row = found.rows[at]
                line = line + (load(places, row * SLOPES, SLOPES) - mean) * (
                    weights[at] * (places[row, u] - room[-1, u])
                )
        store(room, u * SLOPES, line)


@helper
def _solve(room: np.ndarray, used: int, ridge: float) -> None:
    """Solve (scatter + ridge) x = room[-2] in place, by elimination on a copy in the middle rows."""
    side, work = room[-2], room[SLOPES:]
    for u in range(used):
        store(work, u * SLOPES, load(room, u * SLOPES, SLOPES))
        work[u, u] += ridge
    for u in range(used):
        inverse = 1 / work[u, u]
        line = load(work, u * SLOPES, SLOPES)
        for v in range(u + 1, used):
            factor = work[u, v] * inverse
            store(work, v * SLOPES, load(work, v * SLOPES, SLOPES) - line * factor)
            side[v] -= factor * side[u]
    for u in range(used - 1, -1, -1):
        side[u] /= work[u, u]
        for v in range(u):
            side[v] -= work[v, u] * side[u]


@kernel
def _weigh(
    found: Neighbourhoods, members: np.ndarray, power: float, places: np.ndarray, used: int,
    queries: np.ndarray, aims: np.ndarray, room: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    for q in range(len(found.offsets) - 1):
        start, stop, has_scatter = found.offsets[q], found.offsets[q + 1], False
        for m in range(len(members)):
            weights = out[m]
            _apply_kernel(found, start, stop, int(members[m, 0]), members[m, 1], power, weights)
            has_scatter &= members[m, 0] == members[m - 1, 0] and members[m, 1] == members[m - 1, 1]
            if members[m, 2] == 0 or used == 0:
                continue
            if not has_scatter:
                _scatter(found, start, stop, weights, places, used, room)
                has_scatter = True
            mean = load(room, (2 * SLOPES + 2) * SLOPES, SLOPES)
            # The penalty grows with the query's own distance, so a far query is not extrapolated to.
            away = load(queries, q * SLOPES, SLOPES) - mean
            size = lane_sum(away * away)
            for u in range(used):
                size += room[u, u]
            if 1e-20 * lane_sum(mean * mean) < size < 1e300:  # Otherwise the spread is only rounding.
                store(room, (2 * SLOPES + 1) * SLOPES, load(aims, q * SLOPES, SLOPES) - mean)
                _solve(room, used, members[m, 2] * size)
                direction = load(room, (2 * SLOPES + 1) * SLOPES, SLOPES)
                for at in range(start, stop):
                    weights[at] *= 1 + lane_sum(
                        (load(places, found.rows[at] * SLOPES, SLOPES) - mean) * direction
                    )
