"""A way out of poor optima, after Fritzke's breathing k-means.

A breath adds centres to the clusters with the most error, settles, removes as many of the least
useful centres, and settles again. Breaths that gain nothing are undone, and the next is shallower.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nearkin.runtime.errors import InputError
from nearkin.search import Index
from nearkin.search.lloyd import Lloyd

STRIDE = 1.8
ROUGHLY = 1e-3  # A round that saves less than this share of the inertia ends a settling.
WORTHWHILE = 1e-3  # So does a breath.
MOST_ROUNDS = 50
DEPTH = 5
LEAST_REACH = 0.01
CHEAP_WORK, ROUNDS_ALLOWED = 3e10, 45  # Breathing stops once it has passed both.


class Solution(NamedTuple):
    centres: np.ndarray
    errors: np.ndarray  # Each cluster's inertia, with distances times the gain.
    utilities: np.ndarray  # What each centre saves over its rows' next nearest.
    splitters: np.ndarray  # A row of each cluster, away from its centre.
    reaches: np.ndarray  # The share of the way to it at which a second centre starts.

    @property
    def inertia(self) -> float:
        return float(self.errors.sum())


def settle(lloyd: Lloyd, centres: np.ndarray, rng: np.random.Generator) -> Solution:
    """Run to near an optimum, and weigh up its clusters."""
    centres, _ = lloyd.run(centres, MOST_ROUNDS, enough=ROUGHLY, stride=STRIDE)
    squares, to_second = (np.square(part * lloyd.gain) for part in lloyd.two_distances())
    nearest, second = lloyd.weighted(squares), lloyd.weighted(to_second)
    labels, count = lloyd.labels.astype(np.intp), len(centres)
    errors = np.bincount(labels, nearest, count)
    # The winner of a race at speeds in proportion to the costs is a draw by cost, for every cluster at once.
    speeds, fastest = nearest / rng.standard_exponential(len(nearest)), np.zeros(count)
    np.maximum.at(fastest, labels, speeds)
    winners, splitters = np.flatnonzero(speeds == fastest[labels]), np.zeros(count, np.intp)
    splitters[labels[winners]] = winners
    # In many columns a typical row is far from all the others, and a centre on it would get that row alone.
    own = squares[splitters]
    usual = np.divide(errors / lloyd.masses, own, out=np.zeros(count), where=own > 0)
    reaches = np.maximum(1 - usual, LEAST_REACH)
    return Solution(centres, errors, np.bincount(labels, second, count) - errors, splitters, reaches)


def breathe(lloyd: Lloyd, best: Solution, rng: np.random.Generator, depth: int = DEPTH) -> Solution:
    count, work_before = len(best.centres), lloyd.work
    allowed = max(CHEAP_WORK, ROUNDS_ALLOWED * lloyd.round_work(count))
    depth = min(max(depth, count // 8), count, len(lloyd.values) - count) * (count > 1)
    with suppress(InputError):  # There are too few distinct rows to add centres on.
        while depth and best.inertia > 0 and lloyd.work - work_before < allowed:
            fuller = grown(lloyd, best, depth, rng)
            trial = settle(lloyd, _without_least_useful(fuller, count), rng)
            if trial.inertia > best.inertia * (1 - WORTHWHILE):
                depth = depth - 1 if depth <= DEPTH else depth // 2
            best = min(best, trial, key=lambda solution: solution.inertia)
    return best


def grown(lloyd: Lloyd, solution: Solution, more: int, rng: np.random.Generator) -> Solution:
    """With a second centre in each of the `more` clusters that have the most error."""
    worst = np.argsort(-solution.errors, kind="stable")[:more]
    centres = solution.centres[worst]
    added = centres + (lloyd.values[solution.splitters[worst]] - centres) * solution.reaches[worst, None]
    return settle(lloyd, np.vstack([solution.centres, added]), rng)


def _without_least_useful(solution: Solution, count: int) -> np.ndarray:
    """Two centres side by side both look useless, so removing one spares its neighbour."""
    centres = solution.centres
    neighbours = Index(centres, n_jobs=1).search(k=1).rows[:, 0]
    kept, spared = np.ones(len(centres), bool), set()
    surplus = len(centres) - count
    for centre in np.argsort(solution.utilities, kind="stable").tolist():
        if surplus and centre not in spared:
            kept[centre], surplus = False, surplus - 1
            spared.add(neighbours[centre])
    return centres[kept]
