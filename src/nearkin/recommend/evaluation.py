"""Score a recommender on held-out rows, beside popularity and bias baselines."""

from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np
lazy from scipy.special import stdtrit

from nearkin.recommend.interactions import Interactions
from nearkin.recommend.lists import Lists, list_scores, popular_lists, top_lists
from nearkin.recommend.model import Model
from nearkin.recommend.names import UNKNOWN
from nearkin.recommend.rankers import Audience
from nearkin.recommend.reading import Reading, read_data
from nearkin.recommend.recommender import Recommender
from nearkin.recommend.settings import generator, whole_number
from nearkin.recommend.sparse import ONES, Rows
from nearkin.runtime.errors import InputError
from nearkin.tables.columns import counted
from nearkin.tables.threads import within_n_jobs

Scores = dict[str, dict[str, float]]
"""By contender ("model", "popularity", "bias"), then by measure."""


@dataclass(frozen=True)
class Group:
    """The held-out rows of users who have training rows, or of those who have none."""

    users: int
    rows: int
    scores: Scores
    margins: dict[str, float]  # Half the width of a 95% interval over users, for the model's scores.


@dataclass(frozen=True)
class Evaluation:
    """`scores["model"]["ndcg"]` and the like are those of known users. Print it for a table."""

    split: str  # "time" or "random".
    n: int
    training_rows: int
    known_users: Group
    new_users: Group
    settings: dict[str, Any]

    @property
    def scores(self) -> Scores:
        return self.known_users.scores

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        held = self.known_users.rows + self.new_users.rows
        which = f"the latest {held:,}" if self.split == "time" else f"{held:,} drawn at random"
        parts = [f"Fitted on {counted(self.training_rows, 'row')} and scored on {which}."]
        for group, noun, remark in (
            (self.known_users, "known user", ""),
            (self.new_users, "new user", ", who get the fallbacks"),
        ):
            if group.rows:
                heading = f"{counted(group.users, noun)}{remark} ({counted(group.rows, 'row')}):"
                parts.append(f"{heading}\n{self._table(group)}")
        return "\n\n".join(parts)

    def _table(self, group: Group) -> str:
        scores = {"model": group.scores["model"], "± (95%)": group.margins} | group.scores
        titles = {
            "rmse": "RMSE",
            "mae": "MAE",
            "ndcg": f"NDCG@{self.n}",
            "recall": f"Recall@{self.n}",
            "coverage": "Coverage",
        }
        lines = [" " * 12 + "".join(f"{name.capitalize():>12}" for name in scores)]
        for measure, title in titles.items():
            if measure in scores["model"]:
                style = ".1%" if measure == "coverage" else ".4f"
                cells = (format(each[measure], style) if measure in each else "" for each in scores.values())
                lines.append(f"  {title:<10}{''.join(f'{cell:>12}' for cell in cells)}".rstrip())
        return "\n".join(lines)


@within_n_jobs
def evaluate(
    recommender: Recommender,
    data: Any,
    *,
    n: int = 10,
    holdout: float = 0.2,
    random_state: int | None = 0,
    **reading: Any,
) -> Evaluation:
    """Fit a copy of `recommender`, tuning included, on all but the `holdout` share of the rows.

    The latest rows are held out if there is a time column, and with time=False or without one a random share.
    """
    n = whole_number("n", n)
    if not isinstance(holdout, Real) or not 0 < holdout < 1:
        raise InputError(f"holdout is {holdout!r}. Give a share between 0 and 1, such as 0.2.")
    copy = Recommender(**recommender.get_params())
    copy._checked_options()
    read = read_data(data, Reading.of(reading))
    split, held = _held_out(read.data, holdout, generator(random_state))
    train = read.data.keeping(~held)
    model = copy._tune(read._replace(data=train.compacted()))
    test, is_new = read.data.keeping(held), (train.pairs.sizes == 0)[read.data.pairs.owners()[held]]
    known, new = (_score(model, test, rows, n, copy.n_jobs) for rows in (~is_new, is_new))
    return Evaluation(split, n, len(train), known, new, copy.settings())


def _held_out(data: Interactions, share: float, rng: np.random.Generator) -> tuple[str, np.ndarray]:
    count = round(share * len(data))
    if not 0 < count < len(data):
        raise InputError(
            f"With {counted(len(data), 'row')}, a share of {share:g} leaves none to fit or none to score. "
            "Give more data."
        )
    if data.times is None or (earliest := data.times.min()) == data.times.max():
        return "random", rng.permutation(len(data)) < count
    cut = np.partition(data.times, -count)[-count]  # Rows of the same moment stay on one side.
    return "time", data.times >= cut if cut > earliest else data.times > cut


def _score(model: Model, test: Interactions, rows: np.ndarray, n: int, n_jobs: int | None) -> Group:
    if not rows.any():
        return Group(0, 0, {}, {})
    train, test = model.data, test.keeping(rows).compacted()
    users, items = (
        train.users.numbers(test.users.ids),
        train.items.numbers(test.items.ids)[test.pairs.columns],
    )
    scores: Scores = {"model": {}, "popularity": {}}
    influences = {}  # What each user adds to the error of a score, to first order.
    if model.rater is not None:
        raters, (lowest, _, highest) = users[test.pairs.owners()], train.scale
        baseline = train.biases.at(raters, items).clip(lowest, highest)
        for name, ratings in (("model", model.rater.predict(raters, items, n_jobs)[0]), ("bias", baseline)):
            errors = ratings - test.numbers
            scores[name] = {
                "rmse": float(np.sqrt(np.square(errors).mean())),
                "mae": float(np.abs(errors).mean()),
            }
            if name == "model":
                rmse, mae = scores[name].values()
                influences["rmse"] = test.pairs.sums(errors**2 - rmse**2) / (2 * rmse * len(test) or 1)
                influences["mae"] = test.pairs.sums(np.abs(errors) - mae) / len(test)
    liked = test.numbers >= train.liked_from
    totals = test.pairs.sums(liked).astype(np.int64)
    if len(judges := np.flatnonzero(totals)):
        # An item that training never saw cannot be recommended, but still counts as one that was missed.
        relevant = Rows(test.pairs.starts, items.astype(np.int32), ONES, len(train.items))
        relevant = relevant.keeping(liked & (items != UNKNOWN)).take(judges)
        audience = Audience(users[judges])
        ours = top_lists(model.ranker, audience, n, n_jobs=n_jobs)
        usual: Lists = ours if users[0] == UNKNOWN else popular_lists(train, audience.users, n, n_jobs)
        for name, lists in (("model", ours), ("popularity", usual)):
            ndcg, recall = list_scores(lists, relevant, totals[judges], n)
            coverage = len(np.unique(lists.items)) / len(train.items)
            scores[name] |= {"ndcg": float(ndcg.mean()), "recall": float(recall.mean()), "coverage": coverage}
            if name == "model":
                for measure, each in (("ndcg", ndcg), ("recall", recall)):
                    influences[measure] = (each - each.mean()) / len(each)
    margins = {measure: _margin(each) for measure, each in influences.items() if len(each) > 1}
    return Group(len(users), len(test), scores, margins)


def _margin(influences: np.ndarray) -> float:
    count = len(influences)
    return float(stdtrit(count - 1, 0.975) * np.sqrt(influences @ influences * count / (count - 1)))
