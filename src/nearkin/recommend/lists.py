"""Top lists: the best-scored unseen items, then popular ones where the scores say nothing."""

from typing import NamedTuple

import numpy as np

from nearkin.recommend.interactions import Interactions
from nearkin.recommend.rankers import Audience, Ranker
from nearkin.recommend.sparse import Rows, best_products, products
from nearkin.search.best import ALL_ALLOWED

SPARE = 200  # Popular items considered beyond those needed, in case the scores speak against some.
CELLS_AT_ONCE = 1 << 21


class Lists(NamedTuple):
    """One entry a recommendation, by the user's place in the audience, then best first.

    A score that is not positive marks a fallback.
    """

    places: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> "Lists":
        return cls(rows.owners().astype(np.int64), rows.columns, rows.values)

    @classmethod
    def merged(cls, parts: list["Lists"]) -> "Lists":
        """Each user's entries from all the parts, in the parts' order."""
        joined = cls(*map(np.concatenate, zip(*parts, strict=True)))
        if (np.diff(joined.places) >= 0).all():
            return joined
        order = np.argsort(joined.places, kind="stable")
        return cls(*(column[order] for column in joined))

    def moved(self, places: np.ndarray) -> "Lists":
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
    strangers, known, first = (
        np.flatnonzero(~is_known),
        np.flatnonzero(is_known),
        popular[:n].astype(np.int32),
    )
    repeated = np.repeat(strangers, len(first)), np.tile(first, len(strangers))
    parts = [Lists(*repeated, np.zeros(len(repeated[0]), np.float32))]
    for start in range(0, len(known), ranker.batch):
        places = known[start : start + ranker.batch]
        batch = audience._replace(users=audience.users[places])
        left, right = ranker.sides(batch, n_jobs)
        seen = batch.pick(data.pairs, lambda visitor: visitor.pairs)
        found = best_products(left, right, n, barred=seen, allowed=allowed, n_jobs=n_jobs, label="Ranking")
        parts.append(Lists.of(found).moved(places))
        if len(short := np.flatnonzero(found.sizes < n)):
            rest = _fallbacks(
                left.take(short), right, seen.take(short), n - found.sizes[short], popular, n, n_jobs
            )
            parts.append(rest.moved(places[short]))
    return Lists.merged(parts)


def _fallbacks(
    left: Rows, right: Rows, seen: Rows, wanted: np.ndarray, popular: np.ndarray, n: int, n_jobs: int | None
) -> Lists:
    """Unseen items without a score, the popular first; then those that the scores are least against."""
    parts = []
    # A user who has seen more needs more candidates; the number depends on that user alone.
    reaches = np.minimum(2 ** np.ceil(np.log2(seen.sizes + n + SPARE)).astype(int), len(popular))
    for reach in np.unique(reaches):
        candidates, alike = popular[:reach], np.flatnonzero(reaches == reach)
        narrow, step = right.narrowed(candidates), max(1, CELLS_AT_ONCE // max(reach, 1))
        for users in np.split(alike, range(step, len(alike), step)):
            scores, had = products(left.take(users), narrow, n_jobs), seen.take(users).narrowed(candidates)
            scores[had.owners(), had.columns] = np.inf
            order = np.argsort(np.where(scores > 0, np.inf, -scores), axis=1, kind="stable")[:, :n]
            scores = np.take_along_axis(scores, order, axis=1)
            kept = (scores <= 0) & (np.arange(order.shape[1]) < wanted[users, None])
            parts.append(
                Lists(users[np.nonzero(kept)[0]], candidates[order[kept]].astype(np.int32), scores[kept])
            )
    return Lists.merged(parts)


def popular_lists(data: Interactions, users: np.ndarray, n: int) -> Lists:
    """The baseline: for each known user, the most popular items that they have not seen."""
    seen = data.pairs.take(users)
    top = data.by_popularity[: n + int(seen.sizes.max(initial=0))]
    right = Rows.of(np.array([len(top)]), top, np.arange(len(top), 0, -1), seen.width)
    left = Rows.of(np.ones(len(users), int), np.zeros(len(users), int), np.ones(len(users)), 1)
    return Lists.of(best_products(left, right, n, barred=seen))


def list_scores(lists: Lists, relevant: Rows, totals: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Each user's NDCG and recall, given their `relevant` items and how many there are, unknown ones too."""
    hits = relevant.find(lists.places, lists.items) >= 0
    discounts = 1 / np.log2(np.arange(min(n, max(relevant.width, totals.max(initial=0)))) + 2)
    gains = np.bincount(lists.places, hits * discounts[lists.ranks()], len(totals))
    return gains / np.cumsum(discounts)[np.minimum(totals, n) - 1], np.bincount(
        lists.places, hits, len(totals)
    ) / totals
