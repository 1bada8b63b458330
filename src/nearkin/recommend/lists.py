"""Top lists: the best-scored unseen items, then popular ones where the scores say nothing."""

from typing import NamedTuple

import numpy as np

from nearkin.recommend.interactions import Interactions
from nearkin.recommend.products import best_products, unscored_products
from nearkin.recommend.rankers import Audience, Ranker
from nearkin.recommend.sparse import ONES, Rows
from nearkin.search.best import ALL_ALLOWED


class Lists(NamedTuple):
    """One entry a recommendation, by the user's place in the audience, then best first.

    A score that is not positive marks a fallback.
    """

    places: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> Lists:
        return cls(rows.owners().astype(np.int64), rows.columns, rows.values)

    @classmethod
    def merged(cls, parts: list[Lists]) -> Lists:
        """Each user's entries from all the parts, in the parts' order."""
        if len(parts) == 1:
            return parts[0]
        joined = cls(*map(np.concatenate, zip(*parts, strict=True)))
        if (np.diff(joined.places) >= 0).all():
            return joined
        order = np.argsort(joined.places, kind="stable")
        return cls(*(column[order] for column in joined))

    def moved(self, places: np.ndarray) -> Lists:
        return self._replace(places=places[self.places])

    def ranks(self) -> np.ndarray:
        return np.arange(len(self.places)) - np.searchsorted(self.places, self.places)


def top_lists(
    ranker: Ranker, audience: Audience, n: int, allowed: np.ndarray = ALL_ALLOWED, n_jobs: int | None = None
) -> Lists:
    """The lists of an audience, in which UNKNOWN stands for a user of whom nothing is known."""
    data, n = ranker.data, min(n, ranker.data.pairs.width)
    popular = data.by_popularity[allowed[data.by_popularity]] if len(allowed) else data.by_popularity
    is_known = (audience.users >= 0) | bool(audience.visitor)
    known, parts = np.flatnonzero(is_known), []
    if not len(known) or not is_known.all():
        strangers, first = np.flatnonzero(~is_known), popular[:n].astype(np.int32)
        repeated = np.repeat(strangers, len(first)), np.tile(first, len(strangers))
        parts.append(Lists(*repeated, np.zeros(len(repeated[0]), np.float32)))
    for start in range(0, len(known), ranker.batch):
        places = known[start : start + ranker.batch]
        batch = audience._replace(users=audience.users[places])
        history = batch.history(data)
        (left, right), seen = ranker.sides(batch, history, n_jobs), history.pairs
        found = best_products(left, right, n, barred=seen, allowed=allowed, n_jobs=n_jobs, label="Ranking")
        parts.append(Lists.of(found).moved(places))
        if len(short := np.flatnonzero(found.sizes < n)):
            wanted = n - found.sizes[short]
            rest = unscored_products(left.take(short), right, wanted, seen.take(short), popular, n_jobs)
            parts.append(Lists.of(rest).moved(places[short]))
    return Lists.merged(parts)


def popular_lists(data: Interactions, users: np.ndarray, n: int, n_jobs: int | None) -> Lists:
    """The baseline: for each known user, the most popular items that they have not seen."""
    seen = data.pairs.take(users)
    no_weights = Rows.of(np.zeros(seen.width, int), np.empty(0), ONES, seen.width)
    wanted = np.full(len(users), min(n, seen.width))
    return Lists.of(unscored_products(seen, no_weights, wanted, seen, data.by_popularity, n_jobs))


def list_scores(lists: Lists, relevant: Rows, totals: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Each user's NDCG and recall, given their `relevant` items and how many there are, unknown ones too."""
    hits = relevant.find(lists.places, lists.items) >= 0
    discounts = 1 / np.log2(np.arange(min(n, max(relevant.width, totals.max(initial=0)))) + 2)
    gains = np.bincount(lists.places, hits * discounts[lists.ranks()], len(totals))
    ideals = np.cumsum(discounts)[np.minimum(totals, len(discounts)) - 1]
    return gains / ideals, np.bincount(lists.places, hits, len(totals)) / totals
