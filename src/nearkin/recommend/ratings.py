"""Predict ratings: a centre, plus weighted residuals of the user's other ratings and of the item's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.recommend.factors import Factors, Side
from nearkin.recommend.interactions import Centre, Interactions
from nearkin.recommend.names import UNKNOWN
from nearkin.recommend.settings import Predicting
from nearkin.recommend.similarity import Comparison
from nearkin.recommend.sparse import Rows, parts
from nearkin.storage import State


class Reason(NamedTuple):
    """One term of a score. A user or item that has no part in it is UNKNOWN."""

    source: str
    user: int
    item: int
    weight: float
    contribution: float


def neighbour_sums(
    side: Comparison, anchors: np.ndarray, others: np.ndarray, ks: Sequence[int], n_jobs: int | None
) -> np.ndarray:
    """Σ similarity·residual and Σ similarity over each pair's nearest k, shaped (pairs, ks, 2)."""
    side, anchors = side.focused(anchors, others)

    def reduce(lists: Rows) -> np.ndarray:
        terms = lists.values * side.columns.values[lists.columns].astype(np.float64), lists.values
        ranks = (
            np.arange(len(lists.columns)) - np.repeat(lists.starts[:-1], lists.sizes) if len(ks) > 1 else 0
        )
        return np.array([[lists.sums(term * (ranks < k)) for term in terms] for k in ks]).transpose(2, 0, 1)

    return side.among_raters(anchors, others, max(ks), reduce, n_jobs)


def damped_mean(sums: np.ndarray, damping: float) -> np.ndarray:
    return sums[..., 0] / np.where(sums[..., 1] > 0, sums[..., 1] + damping, 1)


@dataclass(eq=False)
class Rater:
    data: Interactions
    setting: Predicting
    factors: Factors | None = None

    @classmethod
    def fit(cls, data: Interactions, setting: Predicting, n_jobs: int | None) -> Rater:
        rater = cls(data, setting)
        if setting.solved_share:
            rater.factors = Factors.learn(rater.users.rows, rater.users.columns, n_jobs)
        return rater

    @cached_property
    def users(self) -> Comparison:
        residuals = self.data.residuals(self.setting.center)
        return Comparison(
            residuals, residuals.transposed(), self.setting.similarity, self.setting.shrinkage, True
        )

    @cached_property
    def centre(self) -> Centre:
        return self.data.centre(self.setting.center)

    def predict(
        self, users: np.ndarray, items: np.ndarray, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ratings, and whether each had neighbours; if not, it is the bias baseline."""
        ratings, informed = self.data.biases.at(users, items), np.zeros(len(users), bool)
        known = np.flatnonzero((users != UNKNOWN) & (items != UNKNOWN))
        if len(known):
            users, items, setting = users[known], items[known], self.setting
            rest, found = np.zeros(len(known)), np.full(len(known), self.factors is not None)
            sides = (
                (setting.item_share, self.users.turned, items, users),
                (setting.user_share, self.users, users, items),
            )
            for share, side, anchors, others in sides:
                if share:
                    sums = neighbour_sums(side, anchors, others, [setting.n_neighbors], n_jobs)[:, 0]
                    rest += share * damped_mean(sums, setting.damping)
                    found |= sums[:, 1] > 0
            if self.factors is not None:
                for part in parts(len(known)):
                    rest[part] += setting.solved_share * self.factors.predict(users[part], items[part])
            ratings[known[found]] = (self.centre.at(users, items) + rest * self.data.unit)[found]
            informed[known] = found
        lowest, _, highest = self.data.scale
        return np.clip(ratings, lowest, highest), informed

    def reasons(self, user: int, item: int) -> list[Reason]:
        """Terms that add up to the predicted rating."""
        (rating,), (informed,) = self.predict(np.array([user]), np.array([item]), 1)
        centre = self.centre if informed else self.data.biases
        terms = [Reason("mean", UNKNOWN, UNKNOWN, np.nan, centre.mean)]
        if user != UNKNOWN:
            terms.append(Reason("user bias", user, UNKNOWN, np.nan, centre.users[user]))
        if item != UNKNOWN:
            terms.append(Reason("item bias", UNKNOWN, item, np.nan, centre.items[item]))
        terms = [term for term in terms if term.contribution]
        if informed:
            neighbours = self._neighbours(user, item)
            terms += sorted(neighbours, key=lambda term: -abs(term.contribution))
        excess = rating - sum(term.contribution for term in terms)
        if rating in self.data.scale[::2] and abs(excess) > 1e-6 * self.data.unit:
            terms.append(Reason("end of scale", UNKNOWN, UNKNOWN, np.nan, excess))
        return terms

    def _neighbours(self, user: int, item: int) -> list[Reason]:
        by_user, by_item, unit = self.users.rows, self.users.columns, self.data.unit
        own, others = by_user.span(user), by_item.span(item)
        own_weights = self._weights(self.users.turned, item, user, self.setting.item_share)
        if self.factors is not None:
            own_weights += self.setting.solved_share * self.factors.weights(by_user.columns[own], item)
        other_weights = self._weights(self.users, user, item, self.setting.user_share)
        rated = zip(by_user.columns[own], own_weights, by_user.values[own].tolist(), strict=True)
        raters = zip(by_item.columns[others], other_weights, by_item.values[others].tolist(), strict=True)
        return [Reason("item", user, j, w, w * e * unit) for j, w, e in rated if w] + [
            Reason("user", v, item, w, w * e * unit) for v, w, e in raters if w
        ]

    def _weights(self, side: Comparison, anchor: int, other: int, share: float) -> np.ndarray:
        """One weight for each rating in column `other`."""
        span = side.columns.span(other)

        def spread(lists: Rows) -> np.ndarray:
            weights = np.zeros((1, span.stop - span.start))
            total = lists.values.sum(dtype=np.float64) + self.setting.damping
            weights[0, lists.columns - span.start] = share * (lists.values / total)
            return weights

        k = self.setting.n_neighbors
        return side.among_raters(np.array([anchor]), np.array([other]), k, spread, 1)[0]

    def to_state(self) -> State:
        return {"factors": self.factors}

    @classmethod
    def from_state(cls, data: Interactions, setting: Predicting, state: State) -> Rater:
        saved = state["factors"]
        return cls(data, setting, saved and Factors(Side(*saved[0]), *saved[1:]))
