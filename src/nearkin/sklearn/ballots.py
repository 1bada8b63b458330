"""Each query's neighbours, weighted as scikit-learn weights them, in the form that the vote code takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.predict.neighbours import Neighbourhoods
from nearkin.runtime.errors import InputError
from nearkin.search import Matches
from nearkin.sklearn import matches
from nearkin.sklearn.base import ByCount, ByRadius


class Ballots(NamedTuple):
    neighbours: Neighbourhoods  # Of the queries that have a neighbour of some weight.
    answered: np.ndarray  # Which queries those are: one boolean each.

    def spread(self, answers: np.ndarray, otherwise: Any) -> np.ndarray:
        """One answer for every query, given those of the answered ones."""
        if len(answers) == len(self.answered):
            return answers
        everyone = np.full((len(self.answered), *answers.shape[1:]), otherwise, answers.dtype)
        everyone[self.answered] = answers
        return everyone


class VotesByCount(ByCount):
    def _ballots(self, X: Any) -> Ballots:
        distances, rows = self.kneighbors(X)
        found = Matches(distances.ravel(), rows.ravel(), np.arange(0, rows.size + 1, rows.shape[1]))
        return _weighted(found, self.weights, lambda: np.ravel(self.weights(distances)))


class VotesByRadius(ByRadius):
    def _ballots(self, X: Any) -> Ballots:
        found = self._within(X, None, nearest_first=True)
        return _weighted(
            found,
            self.weights,
            lambda: np.concatenate(list(self.weights(matches.ragged(found.distances, found.offsets)))),
        )


def _weighted(found: Matches, kind: Any, users_weights: Callable[[], np.ndarray]) -> Ballots:
    if kind in (None, "uniform"):
        return _cast(found, np.ones(len(found.rows)))
    with np.errstate(divide="ignore", over="ignore"):
        weights = np.asarray(users_weights() if callable(kind) else 1 / found.distances, np.float64)
    if weights.shape != found.rows.shape:
        raise InputError(
            f"The weights function gave {weights.size} weights for {found.rows.size} distances. "
            "It must return an array of the shape that it is given."
        )
    exact = weights == np.inf  # Such neighbours take the whole vote.
    if exact.any():
        lists = _cast(found, weights).neighbours
        weights = np.where(lists.per_neighbour(lists.per_query(np.logical_or, exact)), exact, weights)
    counted = (weights != 0) & ~np.isnan(found.distances)  # An undefined one would spoil the whole vote.
    return _cast(matches.kept(found, counted), weights[counted])


def _cast(found: Matches, weights: np.ndarray) -> Ballots:
    answered = found.counts > 0
    offsets = found.offsets[np.append(True, answered)]
    return Ballots(Neighbourhoods(offsets, found.rows, found.distances, weights), answered)
