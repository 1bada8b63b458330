"""Hartigan's moves, which get out of optima that differ from a better one by a few rows.

Lloyd's iteration overlooks that a row pulls its own centre towards it. Leaving a cluster of mass m saves
m / (m - w) times a row's cost there, and joining one costs only m / (m + w) times.
"""

import numpy as np

from nearkin.cluster.breathing import MOST_ROUNDS
from nearkin.search.lloyd import Lloyd

PASSES, MOST_TRIED = 6, 200
ROUGHNESS = 0.97  # Allows for the distance to the next centre being rough.


def polished(lloyd: Lloyd, centres: np.ndarray) -> np.ndarray:
    weights = lloyd.weighted(np.ones(len(lloyd.values)))
    for _ in range(PASSES):
        centres, _ = lloyd.run(centres, MOST_ROUNDS)
        labels, masses, moves = lloyd.labels, lloyd.masses.copy(), 0
        centres = lloyd.means(centres).copy()
        nearest, second = (np.square(part * lloyd.gain) for part in lloyd.two_distances())
        remaining = masses[labels] - weights
        savings = np.divide(
            nearest * masses[labels], remaining, out=np.zeros(len(labels)), where=remaining > 0
        )
        hopes = savings - ROUGHNESS * second * masses.min() / (masses.min() + weights)
        hopeful = np.flatnonzero(hopes > 0)
        for row in hopeful[np.argsort(nearest[hopeful] / -second[hopeful].clip(1e-300))][
            :MOST_TRIED
        ].tolist():
            own, weight, offsets = labels[row], weights[row], lloyd.values[row] - centres
            after = masses + weight
            after[own] = masses[own] - weight
            if after[own] > 1e-9 * masses[own]:
                costs = np.square(offsets * lloyd.gain).sum(axis=1) * masses / after
                if costs[other := costs.argmin()] < costs[own] * (1 - 1e-12):
                    centres[own] -= offsets[own] * weight / after[own]
                    centres[other] += offsets[other] * weight / after[other]
                    masses[[own, other]], moves = after[[own, other]], moves + 1
        if not moves:
            break
    return centres
