"""The ways to rank items. Each scores a user as a sparse product: its row of weights times a matrix."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearkin.recommend import ease, svd
from nearkin.recommend.interactions import Interactions
from nearkin.recommend.names import UNKNOWN
from nearkin.recommend.products import best_products, products
from nearkin.recommend.ratings import Reason
from nearkin.recommend.settings import ALL, Ranking
from nearkin.recommend.similarity import Comparison
from nearkin.recommend.sparse import Rows
from nearkin.storage import State

TAIL_NEIGHBOURS = 100


class Audience(NamedTuple):
    """Those to be served: known users by their numbers, or one visitor."""

    users: np.ndarray
    visitor: Interactions | None = None

    @classmethod
    def of(cls, visitor: Interactions) -> Audience:
        return cls(np.array([UNKNOWN]), visitor)

    def history(self, data: Interactions) -> Interactions:
        """Their pairs, a row each."""
        return data.of_users(self.users) if self.visitor is None else self.visitor


@dataclass(eq=False)
class Ranker:
    data: Interactions
    setting: Ranking
    weights: Rows | None = None  # From each item to others.
    dual: ease.Dual | None = None

    @cached_property
    def strengths(self) -> Rows:
        return self._strengths(self.data)

    def _strengths(self, history: Interactions) -> Rows:
        return self.data.strengths(self.setting.neutral, self.setting.emphasis, history)

    def _profiles(self, visitor: Interactions | None) -> Rows:
        """The vectors by which users are compared: everyone's, or a visitor's."""
        if self.data.kind == "ratings":
            return self.data.residuals(self.setting.center, visitor)
        return self.strengths if visitor is None else self._strengths(visitor)

    @cached_property
    def users(self) -> Comparison:
        rows, setting = self._profiles(None), self.setting
        return Comparison(
            rows, rows.transposed(), setting.similarity, setting.shrinkage, self.data.kind == "ratings"
        )

    @property
    def batch(self) -> int:
        """How many users to serve at once, so that their rows of weights stay small."""
        if self.weights is not None:
            return 1 << 15
        return max(1, (1 << 21) // min(self.data.pairs.height, self.setting.n_neighbors))

    def sides(self, audience: Audience, history: Interactions, n_jobs: int | None) -> tuple[Rows, Rows]:
        """Two matrices whose product holds the scores of an audience with this history."""
        if self.setting.method == "user":
            users, visitor = audience
            profiles = self.users.rows.take(users) if visitor is None else self._profiles(visitor)
            return self.users.nearest(profiles, users, self.setting.n_neighbors, n_jobs), self.strengths
        strengths = self._strengths(history)
        if self.dual is not None:
            return self.dual.user_weights(strengths, n_jobs), self.dual.targets
        assert self.weights is not None
        return strengths, self.weights

    def reasons(self, audience: Audience, items: np.ndarray, most: int | None = None) -> list[list[Reason]]:
        """For each item, the terms that add up to one user's score, or the `most` largest of them."""
        user = int(audience.users[0])
        if user == UNKNOWN and audience.visitor is None:
            return [[] for _ in items]
        history = audience.history(self.data)
        if self.dual is not None:
            left = self._strengths(history)
            columns = self.dual.weights_to(items, left.columns)
        else:
            left, matrix = self.sides(audience, history, 1)
            part = matrix.take(left.columns).narrowed(items)
            columns = np.zeros((len(items), part.height))
            columns[part.columns, part.owners()] = part.numbers
        terms, is_by_users = left.numbers * columns, self.setting.method == "user"
        order = np.argsort(-terms, kind="stable")[:, :most]
        weights = left.numbers[order] if is_by_users else np.take_along_axis(columns, order, 1)
        parts = items, left.columns[order], weights, np.take_along_axis(terms, order, 1)
        return [
            [
                Reason("user", j, item, weight, term)
                if is_by_users
                else Reason("item", user, j, weight, term)
                for j, weight, term in zip(*row, strict=True)
                if term
            ]
            for item, *row in zip(*(part.tolist() for part in parts), strict=True)
        ]

    def to_state(self) -> State:
        return {"weights": self.weights, "dual": self.dual}

    @classmethod
    def from_state(cls, data: Interactions, setting: Ranking, state: State) -> Ranker:
        weights, dual = state["weights"], state["dual"]
        return cls(
            data,
            setting,
            weights and Rows(*weights),
            dual and ease.Dual(Rows(*dual[0]), dual[1], Rows(*dual[2])),
        )


@dataclass
class Workshop:
    """Fits rankers to one set of data. With `tuning_side`, systems are smaller and steps are kept."""

    data: Interactions
    n_jobs: int | None
    tuning_side: int | None = None
    _kept: dict[str, tuple[Any, Any]] = field(default_factory=dict)

    @property
    def has_few_users(self) -> bool:
        pairs = self.data.pairs
        return pairs.height < pairs.width and pairs.height <= ease.MOST_USERS

    def fit(self, setting: Ranking) -> Ranker:
        ranker = Ranker(self.data, setting)
        if setting.method == "item":
            items = ranker.users.turned
            ranker.weights = items.nearest(
                items.rows, np.arange(items.rows.height), setting.n_neighbors, self.n_jobs
            )
        elif setting.method == "rp3beta":
            ranker.weights = self._walks(ranker.strengths, setting, np.arange(self.data.pairs.width))
        elif setting.method == "svd" or (setting.method == "ease" and not self.has_few_users):
            ranker.weights = self._solved(ranker.strengths, setting)
        elif setting.method == "ease":
            ridge = ease.penalties(self.data.item_sizes, setting.penalty, setting.beta)
            dual = ease.Dual.solve(
                ranker.strengths, ranker.strengths.transposed(), ridge, setting.relax, self.n_jobs
            )
            if setting.n_neighbors == ALL:
                ranker.dual = dual
            else:
                ranker.weights = dual.pruned(self.data.item_sizes, setting.n_neighbors, self.n_jobs)
        return ranker

    def _walks(self, strengths: Rows, setting: Ranking, items: np.ndarray) -> Rows:
        """RP3beta: the chance of walking from an item through a user to another, less so to a popular one."""
        liked = strengths.keeping(strengths.values > 0) if len(strengths.values) else strengths

        def chances(rows: Rows) -> np.ndarray:
            totals = np.repeat(rows.sums(rows.numbers).astype(np.float32), rows.sizes)
            return (rows.numbers / totals) ** np.float32(setting.alpha)

        by_item = liked.transposed()
        discounts = (np.maximum(by_item.sizes, 1) ** -setting.beta).astype(np.float32)
        by_item = by_item if len(items) == by_item.height else by_item.take(items)
        left, right = (
            by_item.holding(chances(by_item)),
            liked.holding(chances(liked) * discounts[liked.columns]),
        )
        return best_products(left, right, setting.n_neighbors, own=items, n_jobs=self.n_jobs)

    def _remembered(self, step: str, key: Any, make: Callable[[], Any]) -> Any:
        if self.tuning_side is None:
            return make()
        if self._kept.get(step, (None,))[0] != key:
            self._kept[step] = key, make()
        return self._kept[step][1]

    def _dense_weights(
        self, strengths: Rows, setting: Ranking, core: np.ndarray
    ) -> Callable[[slice], np.ndarray]:
        """A function that gives any rows of the weights among the items of `core`."""
        ridge = ease.penalties(self.data.item_sizes[core], setting.penalty, setting.beta)
        view = setting.neutral, setting.emphasis

        def make_gram() -> np.ndarray:
            rows = strengths.narrowed(core) if len(core) < strengths.width else strengths
            return products(rows.transposed(), rows, self.n_jobs)

        gram = self._remembered("gram", view, make_gram)
        if setting.method == "svd":
            scales, count = (
                np.sqrt(ridge / setting.penalty, dtype=np.float32),
                max(setting.rank, svd.LEAST_DIRECTIONS),
            )
            found = self._remembered(
                "svd", (view, setting.beta, count), lambda: svd.directions(gram, scales, count, self.n_jobs)
            )
            sources, targets = found[:, : setting.rank] / scales[:, None], found[:, : setting.rank].T * scales
            return lambda rows: sources[rows] @ targets
        key = view, setting.penalty, setting.beta
        inverse = self._remembered(
            "inverse",
            key,
            lambda: ease.inverse_with(gram.copy() if self.tuning_side else gram, ridge, self.n_jobs),
        )
        return ease.weights_from(inverse, ridge, setting.relax)

    def _solved(self, strengths: Rows, setting: Ranking) -> Rows:
        sizes, width = self.data.item_sizes, self.data.pairs.width
        order = np.argsort(-sizes, kind="stable")
        side = min(self.tuning_side or ease.MOST_ITEMS, ease.MOST_ITEMS)
        core, tail = np.sort(order[:side]), np.sort(order[side:])

        weights_of = self._dense_weights(strengths, setting, core)
        weights = ease.pruned_weights(weights_of, core, sizes, setting.n_neighbors, self.n_jobs)
        del weights_of
        if not len(tail):
            return weights
        # The other items take RP3beta's weights, scaled to agree on the least popular solved items.
        edge = np.sort(order[side - max(1, side // 20) : side])
        walkers = np.union1d(edge, tail)
        walk = replace(setting, alpha=1.0, beta=0.3, n_neighbors=min(setting.n_neighbors, TAIL_NEIGHBOURS))
        key = walk.neutral, walk.emphasis, walk.n_neighbors
        walks = self._remembered("walks", key, lambda: self._walks(strengths, walk, walkers)).placed(
            walkers, width
        )
        ratio = _strongest(weights.placed(core, width).take(edge)) / (_strongest(walks.take(edge)) or 1.0)
        walks = walks.take(tail)
        both = Rows.stacked([weights, walks.holding(walks.values * (ratio or 1.0))])
        return both.take(np.argsort(np.append(core, tail)))


def _strongest(rows: Rows) -> float:
    """The sum of the rows' highest weights."""
    return float(np.maximum.reduceat(rows.values, rows.starts[:-1][rows.sizes > 0]).clip(0).sum())
