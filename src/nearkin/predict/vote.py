"""From weighted neighbours to class probabilities."""

import numpy as np

from nearkin.predict.neighbours import Neighbourhoods
from nearkin.runtime.kernels import kernel

TIED = 1e-11  # Sums and distances that are this close, relatively, differ only by rounding.


def tally(neighbours: Neighbourhoods, codes: np.ndarray, class_count: int) -> np.ndarray:
    """Each class's part of the weight, of shape (queries, classes). `codes` holds each row's class."""
    shares = np.zeros((len(neighbours.offsets) - 1, class_count))
    _tally(neighbours.offsets, neighbours.rows, neighbours.weights, codes, shares)
    return shares


def vote(neighbours: Neighbourhoods, codes: np.ndarray, class_count: int) -> np.ndarray:
    """As `tally`, but a tie goes to the nearer class, then the first: its share becomes the argmax."""
    shares = tally(neighbours, codes, class_count)
    _break_ties(neighbours.offsets, neighbours.rows, neighbours.distances, codes, shares)
    return shares


@kernel
def _tally(
    offsets: np.ndarray, rows: np.ndarray, weights: np.ndarray, codes: np.ndarray, shares: np.ndarray
) -> None:
    for query in range(shares.shape[0]):
        total = 0.0
        for at in range(offsets[query], offsets[query + 1]):
            shares[query, codes[rows[at]]] += weights[at]
            total += weights[at]
        for code in range(shares.shape[1]):
            shares[query, code] /= total


@kernel
def _break_ties(
    offsets: np.ndarray, rows: np.ndarray, distances: np.ndarray, codes: np.ndarray, shares: np.ndarray
) -> None:
    for query in range(shares.shape[0]):
        leader = 0
        contested = False
        for code in range(shares.shape[1]):
            if shares[query, code] > shares[query, leader]:
                leader = code
        top = shares[query, leader]
        for code in range(shares.shape[1]):
            contested |= code != leader and shares[query, code] >= top * (1 - TIED)
        if not contested:
            continue
        winner, nearest = leader, np.inf
        for at in range(offsets[query], offsets[query + 1]):
            code, distance = codes[rows[at]], distances[at]
            nearer = distance < nearest * (1 - TIED) or (distance <= nearest * (1 + TIED) and code < winner)
            if nearer and shares[query, code] >= top * (1 - TIED):
                winner, nearest = code, distance
        if winner != leader:
            shares[query, winner] = top * (1 + 2.0**-52)
