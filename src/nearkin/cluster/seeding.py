"""Starting points for k-means."""

import math

import numpy as np

from nearkin.cluster.across import Across
from nearkin.search.lloyd import Lloyd

FEWEST_DRAWN, DRAWN_A_CLUSTER = 4096, 16
FEWEST_SEARCHED, SEARCHED_A_CLUSTER = 20_000, 1000
TRIAL_WORK = 3e8  # Multiply-adds to spend on comparing candidates.


def draw(odds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Places drawn with replacement, in proportion to `odds`."""
    ladder = np.cumsum(odds)
    return np.minimum(ladder.searchsorted(rng.random(count) * ladder[-1], "right"), len(odds) - 1)


def random_rows(lloyd: Lloyd, count: int, rng: np.random.Generator) -> np.ndarray:
    odds = lloyd.weighted(np.ones(len(lloyd.values)))
    return lloyd.values[rng.choice(len(odds), count, replace=False, p=odds / odds.sum())]


def plus_plus(lloyd: Lloyd, count: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++: of a few rows drawn by squared distance, take the one that lowers inertia most."""
    if len(lloyd.values) > (size := max(FEWEST_DRAWN, DRAWN_A_CLUSTER * count)):
        lloyd.run(lloyd.values[:1], 1)
        rows, weights = _stand_ins(lloyd, size, rng)
    else:
        rows, weights = np.arange(len(lloyd.values)), lloyd.weighted(np.ones(len(lloyd.values)))
    across = Across.of(lloyd.values[rows])
    values = across.points.values
    trials = max(1, min(2 + int(math.log(count)), int(TRIAL_WORK / (values.size * count))))
    chosen, costs = list[int](), np.full(len(rows), np.inf)
    for _ in range(count):
        candidates = draw(costs if chosen else weights, trials, rng)
        table = across.table(values[candidates], lloyd.n_jobs)
        offers = np.minimum(np.square(table * lloyd.gain) * weights, costs)
        best = offers.sum(axis=1).argmin()
        chosen.append(candidates[best])
        costs = offers[best]
    return values[chosen]


def abridged(lloyd: Lloyd, count: int, rng: np.random.Generator) -> Lloyd:
    """For very many rows, fewer weighted ones, on which any `count` centres have nearly the same inertia."""
    size = max(FEWEST_SEARCHED, SEARCHED_A_CLUSTER * count)
    if len(lloyd.values) <= 3 * size:
        return lloyd
    lloyd.assign_all(plus_plus(lloyd, count, rng))
    rows, weights = _stand_ins(lloyd, size, rng)
    return Lloyd(lloyd.values[rows], weights, lloyd.spherical, lloyd.n_jobs)


def _stand_ins(lloyd: Lloyd, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows and weights that stand for all.

    Half are drawn evenly from the present clusters, and half by cost, so a few far rows are not missed.
    """
    weights, costs = lloyd.weighted(np.ones(len(lloyd.values))), lloyd.costs()
    odds = weights / (len(lloyd.masses) * lloyd.masses)[lloyd.labels] + costs / (costs.sum() or 1)
    rows, times = np.unique_counts(draw(odds, size, rng))
    return rows, times * weights[rows] / odds[rows]
