"""Choose what the user left open, on rows held out from a sample of the data.

The search starts from settings that suit most data, and leaves them only for a gain larger than its
own standard error: a small validation set would otherwise choose by noise.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np
lazy from scipy.optimize import nnls

from nearkin.recommend.factors import Factors
from nearkin.recommend.interactions import Interactions
from nearkin.recommend.lists import list_scores, top_lists
from nearkin.recommend.rankers import Audience, Workshop
from nearkin.recommend.ratings import Rater, damped_mean, neighbour_sums
from nearkin.recommend.settings import ALL, NEIGHBOURHOOD, Predicting, Ranking

Trials = list[dict[str, Any]]

FEWEST_ROWS, FEWEST_USERS = 500, 20  # With less there is nothing to validate on.
MOST_ROWS, MOST_STEPS = 2_000_000, 1e9  # Of the sample.
JUDGES, JUDGING_STEPS = 2500, 2e8  # Users whose lists are scored, and the work that it may take.
BLOCK_ROWS = 150_000  # Ratings among which those to predict are drawn.
TUNING_SIDE = 1500
AFFORDABLE_STEPS = 3e9  # Comparing users is left out of "auto" where it would take more.
TOP = 10

LADDERS: dict[str, tuple[Any, ...]] = {
    "penalty": (2.0, 5.0, 12.0, 30.0, 80.0, 200.0, 500.0, 1250.0, 3000.0, 8000.0, 20000.0),
    "rank": (3, 5, 8, 12, 16, 24, 32, 48, 64, 96),
    "relax": (0.0, 1.0),
    "beta": (0.0, 0.3, 0.6, 0.9),
    "alpha": (0.3, 0.6, 1.0, 1.4),
    "neutral": (0.25, 0.55, 0.85),
    "emphasis": (0.0, 0.25, 0.5),
    "shrinkage": (0.0, 10.0, 100.0, 1000.0),
    "n_neighbors": (10, 30, 100, 300, 1000),
}
CHOICES: dict[str, tuple[Any, ...]] = {
    "similarity": ("cosine", "jaccard", "pearson"),
    "center": (None, "baseline"),
}


@dataclass
class Sample:
    data: Interactions
    rng: np.random.Generator

    @cached_property
    def small(self) -> Interactions:
        """All the data, or as many whole users as can be tuned on quickly."""
        data, sizes = self.data, self.data.pairs.sizes
        share = min(MOST_ROWS / len(data), max(MOST_STEPS / float(sizes @ sizes), 1000 / len(sizes)))
        if share >= 1:
            return data
        return data.keeping(
            np.repeat(self.rng.permutation(len(sizes)) < share * len(sizes), sizes)
        ).compacted()


def _is_better(challenger: np.ndarray, holder: np.ndarray, errors: float = 1) -> bool:
    gains = challenger - holder
    return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)))


def _climb[Setting: (Ranking, Predicting)](
    setting: Setting, names: Iterable[str], merit: Callable[[Setting], np.ndarray]
) -> Setting:
    """Improve one setting at a time: along its ladder while that pays, or to the best of its choices."""
    for name in names:
        if name in CHOICES:
            for other in (replace(setting, **{name: value}) for value in CHOICES[name]):
                setting = other if _is_better(merit(other), merit(setting)) else setting
            continue
        start = getattr(setting, name)
        for rungs in ([v for v in LADDERS[name] if v > start], [v for v in LADDERS[name][::-1] if v < start]):
            last = setting
            for other in (replace(setting, **{name: value}) for value in rungs):
                if merit(other).mean() <= merit(last).mean():
                    break
                last = other
                setting = other if _is_better(merit(other), merit(setting)) else setting
            if getattr(setting, name) != start:
                break
    return setting


def _can_compare_users(data: Interactions) -> bool:
    return float(data.item_sizes @ data.item_sizes) <= AFFORDABLE_STEPS


def _starts(data: Interactions, fixed: dict[str, Any]) -> list[Ranking]:
    """The usual settings of each method that the user's options leave open."""
    neighbourly = ["item", "user"][: 1 + _can_compare_users(data)]
    if "method" in fixed:
        methods = [fixed["method"]]
    elif fixed.keys() & {"similarity", "shrinkage", "center"}:
        methods = neighbourly
    else:  # Similarities over co-rated items ignore who rated what, which is most of what ranking needs.
        methods = ["ease", "svd", "rp3beta", *(neighbourly if data.kind != "ratings" else [])]
    dense = ALL if data.pairs.width <= 1000 else 300
    neighbours = {"ease": ALL if Workshop(data, None).has_few_users else dense, "svd": dense}
    shrinkage = 100.0 if data.kind == "ratings" else 10.0
    usual = [
        Ranking(method, shrinkage=shrinkage, n_neighbors=neighbours.get(method, 100)) for method in methods
    ]
    # The rank must stay well below the size of the data, or the weights only copy what was seen.
    ranks = [rank for rank in LADDERS["rank"] if rank <= min(32, data.pairs.width / 8, data.pairs.height / 8)]
    usual = [replace(setting, rank=max(ranks, default=2)) for setting in usual]
    return [replace(setting, **fixed) for setting in usual]


def choose_ranking(sample: Sample, fixed: dict[str, Any], n_jobs: int | None) -> tuple[Ranking, Trials]:
    data, rng = sample.data, sample.rng
    starts = _starts(data, fixed)

    def open_names(setting: Ranking) -> list[str]:
        names = [
            name for name in (*CHOICES, *LADDERS) if name in setting.in_use(data.kind).keys() - fixed.keys()
        ]
        if setting.method in ("item", "user"):
            return names if set(names) & set(NEIGHBOURHOOD) else []
        return [name for name in names if name != "n_neighbors" or setting.n_neighbors != ALL]

    if len(starts) == 1 and not open_names(starts[0]):
        return starts[0], []
    small = sample.small
    sizes = small.pairs.sizes
    count = max(500, JUDGING_STEPS / len(small)) if Workshop(small, None).has_few_users else JUDGES
    judged = np.zeros(len(sizes), bool)
    judged[rng.permutation(np.flatnonzero(sizes > 1))[: int(min(count, JUDGES))]] = True
    held = np.repeat(judged, sizes) & (rng.random(len(small)) < 0.2)
    train, relevant = small.keeping(~held), small.pairs.keeping(held & (small.numbers >= small.liked_from))
    judges = np.flatnonzero((relevant.sizes > 0) & (train.pairs.sizes > 0))
    if len(small) < FEWEST_ROWS or len(judges) < FEWEST_USERS:
        # A similarity says something from the first shared item on; a penalised fit needs more.
        return next((setting for setting in starts if setting.method == "item"), starts[0]), []
    relevant, workshop, trials = relevant.take(judges), Workshop(train, n_jobs, TUNING_SIDE), []

    @cache
    def merit(setting: Ranking) -> np.ndarray:
        lists = top_lists(workshop.fit(setting), Audience(judges), TOP, n_jobs=n_jobs)
        ndcg = list_scores(lists, relevant, relevant.sizes, TOP)[0]
        trials.append({"job": "ranking", **setting.in_use(data.kind), "ndcg": float(ndcg.mean())})
        return ndcg

    best = _climb(starts[0], open_names(starts[0]), merit)
    if len(starts) > 1:
        rival = max(starts[1:], key=lambda setting: merit(setting).mean())
        if merit(rival).mean() > 0.9 * merit(best).mean():
            rival = _climb(rival, open_names(rival), merit)
            best = rival if _is_better(merit(rival), merit(best)) else best
    return best, trials


def choose_predicting(sample: Sample, fixed: dict[str, Any], n_jobs: int | None) -> tuple[Predicting, Trials]:
    data, rng, fixed = sample.data, sample.rng, dict(fixed)
    if fixed.get("center", "") is None or fixed.keys() >= {*NEIGHBOURHOOD, "item_share"}:
        # The textbook has no damping, and without a centre it would pull towards 0.
        fixed.setdefault("damping", 0.0)
    if fixed.keys() & {"similarity", "n_neighbors"} or fixed.get("center", "") is None:
        fixed.setdefault("solved_share", 0.0)
    if not _can_compare_users(data):
        fixed.setdefault("user_share", 0.0)
    if fixed.get("center", "") is None:  # Uncentred estimates cannot be added up.
        fixed.setdefault("item_share", 0.0 if fixed.get("user_share") else 1.0)
        fixed.setdefault("user_share", 0.0)
    start = replace(Predicting(), **fixed)
    if fixed.keys() >= start.in_use().keys() or len(data) < FEWEST_ROWS:
        return start, []
    small = sample.small
    # Held-out ratings share few users and items, since the work is by the user and by the item.
    share = (BLOCK_ROWS / len(small)) ** 0.5
    users, items = small.pairs.owners(), small.pairs.columns
    held = (rng.random(small.pairs.height) < share)[users] & (rng.random(small.pairs.width) < share)[items]
    held &= rng.random(len(small)) < 0.15
    trial = _RatingTrial(small.keeping(~held), users[held], items[held], small.numbers[held], fixed, n_jobs)
    # The shares of a blend make up for a similarity that is a little off; a single method has no such help.
    names = [] if start.solved_share else ["similarity", "shrinkage"]
    best = _climb(
        start, [name for name in names if name not in fixed], lambda setting: trial.finish(setting)[1]
    )
    return trial.finish(best)[0], trial.trials


class _RatingTrial:
    """One search for neighbours scores every number of them, every damping and every blend."""

    def __init__(
        self,
        train: Interactions,
        users: Any,
        items: Any,
        ratings: Any,
        fixed: dict[str, Any],
        n_jobs: int | None,
    ) -> None:
        self.users, self.items, self.fixed, self.n_jobs = users, items, fixed, n_jobs
        start = replace(Predicting(), **fixed)
        self.rater = rater = Rater(train, start)
        self.rest = (ratings - rater.centre.at(users, items)) / train.unit
        self.fallback = (train.biases.at(users, items) - rater.centre.at(users, items)) / train.unit
        self.solved = np.zeros(len(users))
        if start.solved_share:
            self.solved = Factors.learn(rater.users.rows, rater.users.columns, n_jobs).predict(users, items)
        self.trials: Trials = []
        self.ks = [fixed["n_neighbors"]] if "n_neighbors" in fixed else [10, 20, 40, 80]
        self.finish = cache(self._finish)

    def _sums(self, similarity: str, shrinkage: float) -> np.ndarray:
        """`neighbour_sums` among items, then among users."""
        users = replace(self.rater.users, similarity=similarity, shrinkage=shrinkage)
        sums = np.zeros((2, len(self.rest), len(self.ks), 2))
        if self.rater.setting.item_share:
            sums[0] = neighbour_sums(users.turned, self.items, self.users, self.ks, self.n_jobs)
        if self.rater.setting.user_share:
            sums[1] = neighbour_sums(users, self.users, self.items, self.ks, self.n_jobs)
        return sums

    def _finish(self, setting: Predicting) -> tuple[Predicting, np.ndarray]:
        """`setting` with the best of the cheap choices, and its negated squared errors."""
        dampings = [self.fixed["damping"]] if "damping" in self.fixed else [0.01, 0.1, 0.3, 1.0]
        sums = self._sums(setting.similarity, setting.shrinkage)
        results, start = [], self.rater.setting
        for (place, k), damping in product(enumerate(self.ks), dampings):
            estimates = np.vstack([damped_mean(sums[:, :, place], damping), self.solved])
            shares = self._shares(estimates, setting)
            informed = sums[:, :, place, 1].any(0) | bool(setting.solved_share)
            errors = np.square(
                self.rest - np.where(informed, np.dot(list(shares.values()), estimates), self.fallback)
            )
            results.append((replace(setting, n_neighbors=k, damping=damping, **shares), -errors))
        usual = min(
            results,
            key=lambda r: (abs(r[0].n_neighbors - start.n_neighbors), abs(r[0].damping - start.damping)),
        )
        best, merits = max(results, key=lambda result: result[1].mean())
        best, merits = (best, merits) if _is_better(merits, usual[1], 2) else usual
        rmse = float(np.sqrt(-merits.mean())) * self.rater.data.unit
        self.trials.append({"job": "predicting", **best.in_use(), "rmse": rmse})
        return best, merits

    def _shares(self, estimates: np.ndarray, setting: Predicting) -> dict[str, Any]:
        """Non-negative least squares for the open shares, drawn a little towards the usual ones."""
        names = ("item_share", "user_share", "solved_share")
        shares = np.array([getattr(setting, name) for name in names])
        if (free := np.array([name not in self.fixed for name in names])).any():
            pull = np.sqrt(10 * np.square(self.rest).mean()) + 1e-9
            target = np.append(self.rest - shares[~free] @ estimates[~free], pull * shares[free])
            shares[free] = nnls(np.vstack([estimates[free].T, pull * np.eye(free.sum())]), target)[0].round(3)
        return dict(zip(names, shares.tolist(), strict=True))
