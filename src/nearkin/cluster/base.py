"""What the clusterers share: their rows, their description, their pictures and their file."""

import os
from dataclasses import asdict
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError
lazy from matplotlib.figure import Figure

from nearkin.cluster.choosing import Choice
from nearkin.cluster.description import Description, describe
from nearkin.cluster.subjects import Subjects
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.runtime.threads import thread_count
from nearkin.storage import State, write_model
from nearkin.storage.options import packed, unpacked
from nearkin.tables import Columns, Schema, like_input
from nearkin.tables.threads import within_n_jobs

Destination = str | os.PathLike[str]


class Clusterer(ClusterMixin, BaseEstimator):
    """The base of `KMeans`, `KMedoids` and `Hierarchy`."""

    kind: ClassVar[str]
    learned: ClassVar[tuple[str, ...]]
    """The attributes that a model file holds, besides the rows, the labels and the choice."""
    n_clusters: Any
    metric: Any
    random_state: Any
    n_jobs: int | None
    labels_: np.ndarray
    choice_: Choice | None

    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> Any:
        return like_input(X, self.fit(X, **options).labels_.copy(), "cluster")

    @within_n_jobs
    def predict(self, X: Any) -> Any:
        """The cluster of each new row."""
        points = self.subjects_.new_points(X)
        return like_input(X, self._assign(points) if points.n_rows else np.empty(0, np.int64), "cluster")

    @within_n_jobs
    def describe(self) -> Description:
        """Each cluster's size, members and most typical member, and what sets it apart."""
        return describe(self.subjects_, self.labels_, self.choice_, self._typical_rows())

    def plot(self, path: Destination | None = None) -> Figure:
        """A map of the rows, coloured by cluster. With a `path`, it is saved in the extension's format."""
        from nearkin.report.clusters import cluster_map

        return cluster_map(self.subjects_, self.labels_, path)

    def plot_choice(self, path: Destination | None = None) -> Figure:
        """The curves behind the number of clusters that "auto" chose."""
        from nearkin.report.clusters import choice_curves

        if not (self.subjects_ and self.choice_ and self.choice_.counts):
            raise InputError("No numbers of clusters were compared. Fit enough rows with n_clusters='auto'.")
        return choice_curves(self.choice_, path)

    def report(self, path: Destination, title: str = "Clusters") -> None:
        """Write the description and the pictures as one HTML file."""
        from nearkin.report.clusters import cluster_page

        cluster_page(self, title).save(path)

    def save(self, path: Destination) -> None:
        """Write a file that `nearkin.load` opens. It holds the training rows."""
        write_model(path, self.kind, self.to_state(), self)

    @property
    def subjects_(self) -> Subjects:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._subjects

    @property
    def schema_(self) -> Schema:
        if not self.subjects_.is_table:
            raise AttributeError("The model was not fitted on a table.")
        return self.subjects_.table.schema

    @property
    def columns_(self) -> Columns:
        """What became of each input column, and why."""
        return self.schema_.columns

    @property
    def n_features_in_(self) -> int:
        subjects = self.subjects_
        if subjects.learned:
            return self.schema_.width
        width = len(subjects) if self.metric == "precomputed" else subjects.metric.n_columns  # type: ignore[union-attr]
        if width is None:
            raise AttributeError("The rows have no columns.")
        return width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.subjects_.learned is None or self.schema_.names is None:
            raise AttributeError("The training table had no column names.")
        return np.array(self.schema_.names, object)

    @property
    def n_samples_fit_(self) -> int:
        return len(self.subjects_)

    def settings(self) -> dict[str, Any]:
        """The settings in force, whether given or chosen."""
        table = self.subjects_.learned
        return {
            "n_clusters": self.n_clusters_,
            "metric": getattr(self.metric, "__name__", self.metric),
            "scale": table and table.space.scale,
        }

    def to_state(self) -> State:
        options = self.get_params(deep=False) | {"n_jobs": None} | self._unsaved_options()
        return {
            "subjects": self.subjects_.to_state(),
            "options": {name: packed(name, value) for name, value in options.items()},
            "labels": self.labels_,
            "choice": self.choice_ and asdict(self.choice_),
            "learned": {name: getattr(self, name) for name in self.learned},
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(**{name: unpacked(value) for name, value in state["options"].items()})
        for name in cls.learned:
            setattr(model, name, state["learned"][name])
        choice = state["choice"] and Choice(**state["choice"])
        return model._hold(Subjects.from_state(state["subjects"]), state["labels"], choice)

    def __sklearn_is_fitted__(self) -> bool:
        return "_subjects" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.allow_nan = tags.input_tags.string = not tags.input_tags.pairwise
        tags.input_tags.sparse = self._takes_sparse() and not tags.input_tags.pairwise
        return tags

    def _takes_sparse(self) -> bool:
        return True

    def _read(self, X: Any) -> Subjects:
        thread_count(self.n_jobs)
        return Subjects.read(X, self, takes_words=self._takes_sparse())

    def _assign(self, points: Any) -> np.ndarray:
        raise NotImplementedError

    def _typical_rows(self) -> np.ndarray | None:
        """The member nearest each cluster's centre, if the model has centres of its own."""
        return None

    def _unsaved_options(self) -> dict[str, Any]:
        return {} if isinstance(self.random_state, Integral) else {"random_state": None}

    def _wanted(self, n_rows: int) -> int | None:
        """The number of clusters asked for, or None to choose it."""
        if isinstance(self.n_clusters, str) and self.n_clusters == "auto":
            return None
        return checked_count(self.n_clusters, n_rows, ", or 'auto'")

    def _rng(self) -> np.random.Generator:
        try:
            return np.random.default_rng(self.random_state)
        except TypeError, ValueError:
            raise InputError(
                f"random_state is {self.random_state!r}. Give a whole number, 0 or more."
            ) from None

    def _hold(self, subjects: Subjects, labels: np.ndarray, choice: Choice | None) -> Self:
        self._subjects, self.labels_, self.choice_ = subjects, labels.astype(np.int64), choice
        self.n_clusters_ = int(labels.max()) + 1
        return self


def chosen_count(choice: Choice) -> int:
    if choice.verdict == "none":
        note(str(choice))
    return choice.n_clusters


def whole_number(name: str, value: Any, otherwise: str = "") -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or value < 1:
        raise InputError(f"{name} is {value!r}. Give a whole number from 1 up{otherwise}.")
    return int(value)


def checked_count(count: Any, n_rows: int, otherwise: str = "") -> int:
    if whole_number("n_clusters", count, otherwise) > n_rows:
        raise InputError(
            f"Asked for {count} clusters, but there are only {n_rows} rows (n_samples={n_rows}). "
            f"Ask for at most {n_rows}."
        )
    return int(count)


def largest_first(sizes: np.ndarray) -> np.ndarray:
    return np.argsort(-sizes, kind="stable")
