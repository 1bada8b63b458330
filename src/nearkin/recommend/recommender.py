"""The Recommender: checks what it is asked, delegates, and answers in the user's own ids."""

import os
from dataclasses import replace
from typing import Any, Self

import numpy as np

from nearkin.recommend import frames, queries
from nearkin.recommend.frames import Picked
from nearkin.recommend.lists import Lists, top_lists
from nearkin.recommend.model import Model
from nearkin.recommend.names import UNKNOWN
from nearkin.recommend.rankers import Audience
from nearkin.recommend.ratings import Rater
from nearkin.recommend.reading import Read, Reading, read_data, read_titles
from nearkin.recommend.settings import fixed_settings, whole_number
from nearkin.recommend.similarity import Comparison
from nearkin.recommend.sparse import Rows
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.runtime.threads import thread_count
from nearkin.storage import State, write_model
from nearkin.tables.columns import counted
from nearkin.tables.inputs import library
from nearkin.tables.threads import within_n_jobs

OPTIONS = (
    "method",
    "similarity",
    "n_neighbors",
    "shrinkage",
    "center",
    "ranking",
    "predicting",
    "random_state",
)


class Recommender:
    """Recommends items from ratings, counts, plain interactions or baskets, and says why.

    method: "user", "item", "rp3beta", "ease" or "svd".
    similarity: "cosine", "pearson" or "jaccard".
    n_neighbors: a number, or "all".
    shrinkage: how far to distrust a similarity that rests on few shared ratings.
    center: what to subtract from ratings first: "baseline", "user", "item", "mean" or None.
    ranking, predicting: dicts that fix any setting for one job alone, as `settings()` gives them.

    What is left at "auto" is chosen on held-out rows, separately for ranking and for predicting.
    Results are pandas frames after fitting on one, and otherwise Polars frames; `frames_` says which.
    """

    def __init__(
        self,
        method: str = "auto",
        similarity: str = "auto",
        n_neighbors: int | str = "auto",
        shrinkage: float | str = "auto",
        center: str | None = "auto",
        *,
        ranking: dict[str, Any] | None = None,
        predicting: dict[str, Any] | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.method, self.similarity, self.n_neighbors = method, similarity, n_neighbors
        self.shrinkage, self.center, self.ranking, self.predicting = shrinkage, center, ranking, predicting
        self.random_state, self.n_jobs = random_state, n_jobs
        self._model: Model | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*OPTIONS, "n_jobs")}

    def __repr__(self) -> str:
        usual = Recommender().get_params()
        changed = (f"{name}={value!r}" for name, value in self.get_params().items() if value != usual[name])
        return f"Recommender({', '.join(changed)})"

    @within_n_jobs
    def fit(self, data: Any, *, titles: Any = None, **reading: Any) -> Self:
        """Learn from a frame, a sparse matrix of users by items, a list of baskets, or a file.

        `titles` is a dict, frame or file of ids and titles. Columns are found by their names, or given as
        user=, item=, rating= or count=, time= and title=. layout= ("long", "grid", "baskets"), kind=
        ("ratings", "counts", "plain") and the options of `read_table` settle anything ambiguous.
        """
        self._checked_options()
        read = read_data(data, Reading.of(reading))
        model = self._tune(read._replace(titles=read.titles | read_titles(titles)))
        if titles is not None and not any(model.catalogue.labels):
            note("No item has a title. Give the titles beside the same ids as in the data.")
        self.frames_ = library(data) or "polars"
        return self

    def _checked_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        thread_count(self.n_jobs)
        return fixed_settings(self.get_params())

    def _tune(self, read: Read) -> Model:
        self._model = Model.tune(read, self._checked_options(), self.random_state, self.n_jobs)
        return self._model

    @within_n_jobs
    def partial_fit(self, data: Any, *, titles: Any = None, **reading: Any) -> Self:
        """Add rows, without tuning again: the result is that of fitting all rows with `settings()`."""
        if (model := self._model) is None:
            return self.fit(data, titles=titles, **reading)
        read = read_data(data, Reading.of(reading), model.read)
        later = replace(read.data, items=model.catalogue.with_own_ids(read.data.items))
        all_titles = model.read.titles | read.titles | read_titles(titles)
        self._model = model.refitted(model.data.joined(later), all_titles, self.n_jobs)
        return self

    def remove(self, *, user: Any = None, item: Any = None) -> Self:
        """Forget users or items, one or many, and what was learned from them.

        With both, only their pairs go, matched one by one as in `predict`.
        """
        model = self._fitted()
        if user is None and item is None:
            raise InputError("Say what to remove: user=, item= or both.")
        data, doomed = model.data, queries.asked_pairs(model, user, item)
        if doomed.all():
            raise InputError("That would remove all the data. Delete the model instead.")
        if user is not None and item is not None and not doomed.any():
            raise InputError(
                f"The user {user!r} does not have the item {item!r}, so there is nothing to remove."
            )
        self._model = model.refitted(data.keeping(~doomed).compacted(), model.read.titles, self.n_jobs)
        return self

    @within_n_jobs
    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        history: Any = None,
        among: Any = None,
        exclude: Any = None,
        why: bool = False,
    ) -> Any:
        """The best n unseen items for one user, many, or all: a frame of user, item, score and source.

        For a visitor who is not in the data, give `history`: {item: rating}, or a list of liked items.
        `among` and `exclude` limit the items. `why` adds the main reasons in words. The source is
        "popular" where the neighbours had nothing to offer, as for an unknown user.
        """
        model, n = self._fitted(), whole_number("n", n)
        if history is None:
            ids, numbers = queries.asked_users(model, users)
            audience = Audience(numbers)
        elif users is None:
            ids, audience = np.array(["visitor"], object), queries.visitor_audience(model, history)
        else:
            raise InputError(
                "Give users or a history, not both. To add to a user's history, use partial_fit."
            )
        lists = top_lists(
            model.ranker, audience, n, queries.allowed_items(model, among, exclude), self.n_jobs
        )
        columns: frames.Columns = {
            "user": Picked(ids, lists.places),
            **frames.item_columns(model, lists.items),
            "score": lists.scores.astype(np.float64),
            "source": frames.labelled([model.ranker.setting.method, "popular"], lists.scores <= 0),
        }
        if why:
            columns["why"] = frames.labelled(
                _reasons_in_words(model, audience, lists), np.arange(len(lists.items))
            )
        return frames.frame(columns, self.frames_)

    @within_n_jobs
    def predict(self, users: Any, items: Any, *, details: bool = False) -> Any:
        """An array of ratings, pair by pair; one user or item goes with all of the others.

        With `details`, a frame of prediction and source: "neighbours", or "baseline" for a fallback.
        """
        model = self._fitted()
        rater = _rater_of(model)
        who = model.data.users.numbers(queries.as_column(users))
        what = model.catalogue.numbers(queries.as_column(items))
        who, what = queries.paired(users, items, who, what)
        ratings, informed = rater.predict(who, what, self.n_jobs)
        if details:
            sources = frames.labelled(["baseline", "neighbours"], informed)
            return frames.frame({"prediction": ratings, "source": sources}, self.frames_)
        if not informed.all():
            note(
                f"{(~informed).sum():,} of {counted(len(ratings), 'prediction')} fell back on the baseline, "
                "for an unknown user or item or for lack of neighbours. details=True says which."
            )
        return ratings

    def similar_items(self, item: Any, n: int = 10) -> Any:
        """The items most like one, given by id or title: a frame of item and similarity."""
        model = self._fitted()
        found = self._nearest(self._comparison(model).turned, model.catalogue.require(item), n)
        columns: frames.Columns = {
            **frames.item_columns(model, found.columns),
            "similarity": found.values.astype(np.float64),
        }
        return frames.frame(columns, self.frames_)

    def similar_users(self, user: Any, n: int = 10) -> Any:
        """The users most like one: a frame of user and similarity. None has nothing in common with them."""
        model = self._fitted()
        found = self._nearest(self._comparison(model), queries.require_user(model, user), n)
        columns: frames.Columns = {
            "user": Picked(model.data.users.ids, found.columns),
            "similarity": found.values.astype(np.float64),
        }
        return frames.frame(columns, self.frames_)

    def _comparison(self, model: Model) -> Comparison:
        return model.association if self.similarity == "auto" else model.ranker.users

    def _nearest(self, comparison: Comparison, number: int, n: int) -> Rows:
        own = np.array([number])
        found = comparison.nearest(comparison.rows.take(own), own, whole_number("n", n), self.n_jobs)
        return found.holding(np.minimum(found.values, 1))  # Rounding can pass 1 by a hair.

    @within_n_jobs
    def explain(self, user: Any = None, item: Any = None, *, history: Any = None, of: str = "score") -> Any:
        """The terms that add up to the score in `recommend`, or with of="rating" to `predict`.

        Each row is one rating or interaction (user, item) with its weight and its contribution.
        """
        model = self._fitted()
        if of not in ("score", "rating"):
            raise InputError(f"of is {of!r}. Give 'score' or 'rating'.")
        if item is None or (user is None) == (history is None) or (of == "rating" and user is None):
            raise InputError(
                "Give an item and a user; or, to explain a visitor's score, an item and a history."
            )
        number = model.catalogue.require(item)
        audience = (
            Audience(np.array([model.data.users.number(user)]))
            if history is None
            else queries.visitor_audience(model, history)
        )
        if of == "rating":
            reasons = _rater_of(model).reasons(int(audience.users[0]), number)
        else:
            reasons = model.ranker.reasons(audience, np.array([number]))[0]
        return frames.frame(frames.reason_columns(model, reasons, audience.visitor), self.frames_)

    def has_item(self, item: Any) -> bool:
        """Whether an item has this id or title. A title that several have is an error."""
        return self._fitted().catalogue.number(item) != UNKNOWN

    def find_item(self, item: Any) -> Any:
        """The id of the item with this id or title. If there is none, the error offers the closest."""
        model = self._fitted()
        return model.data.items.ids[[model.catalogue.require(item)]].tolist()[0]

    def settings(self) -> dict[str, Any]:
        """What is in use. `Recommender(**settings)` fits the same model without tuning."""
        model = self._fitted()
        ranking = model.ranker.setting.in_use(model.data.kind)
        if self.similarity != "auto":  # Then these shape `similar_items` under any method.
            ranking |= {name: getattr(model.ranker.setting, name) for name in ("shrinkage", "center")}
        predicting = model.rater.setting.in_use() if model.rater else None
        return {"similarity": self.similarity, "ranking": ranking, "predicting": predicting}

    def summary(self) -> dict[str, Any]:
        """The kind and size of the data, and the settings of each job."""
        data, settings = self._fitted().data, self.settings()
        scale = {"scale": list(data.scale[::2])} if data.kind == "ratings" else {}
        sizes = {"users": len(data.users), "items": len(data.items), "pairs": len(data)}
        return {"data": data.kind, **sizes, **scale} | {
            job: settings[job] for job in ("ranking", "predicting") if settings[job]
        }

    @property
    def users_(self) -> np.ndarray:
        return self._fitted().data.users.ids.copy()

    @property
    def items_(self) -> np.ndarray:
        return self._fitted().data.items.ids.copy()

    @property
    def cv_results_(self) -> list[dict[str, Any]]:
        """Every setting tried, with its score on the rows that chose among them: no estimate for new rows."""
        return self._fitted().trials

    def _fitted(self) -> Model:
        if self._model is None:
            raise NotFitted("This Recommender is not fitted yet. Call fit first.")
        return self._model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `nearkin.load` opens. It holds the ratings and the users' ids."""
        write_model(path, "Recommender", self.to_state(), self)

    def to_state(self) -> State:
        options = {name: getattr(self, name) for name in OPTIONS}
        return {"model": self._fitted().to_state(), "options": options, "frames": self.frames_}

    @classmethod
    def from_state(cls, state: State) -> Self:
        recommender = cls(**state["options"])
        recommender._model, recommender.frames_ = Model.from_state(state["model"]), state["frames"]
        return recommender


class NotFitted(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr(recommender, "users_")` is false before fitting."""


def _rater_of(model: Model) -> Rater:
    if model.rater is None:
        raise InputError("The model was fitted without ratings, so it cannot predict one. Use recommend.")
    return model.rater


def _reasons_in_words(model: Model, audience: Audience, lists: Lists) -> list[str]:
    words = ["popular"] * len(lists.items)
    scored = np.flatnonzero(lists.scores > 0)
    for rows in np.split(scored, np.flatnonzero(np.diff(lists.places[scored])) + 1) if len(scored) else []:
        one = audience._replace(users=audience.users[lists.places[rows[:1]]])
        for row, reasons in zip(rows, model.ranker.reasons(one, lists.items[rows], 10), strict=True):
            words[row] = frames.in_words(model, reasons)
    return words
