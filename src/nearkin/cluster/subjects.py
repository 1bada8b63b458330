"""The rows being clustered: how the user's input becomes points, and what the rows are called."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearkin.cluster.distances import Distances, Given, Measured, require_moderate
from nearkin.cluster.table import Table
from nearkin.metrics import Metric, Points, Role, make_metric, metric_names, restore_metric
from nearkin.metrics.inputs import column_names, is_sparse
from nearkin.metrics.points import LAYOUTS
from nearkin.runtime.errors import InputError, suggestion
from nearkin.search.space import STRING_METRICS, is_auto
from nearkin.storage import State
from nearkin.tables.inputs import library


@dataclass(eq=False)
class Subjects:
    metric: Metric | None  # None if the user gave the distances.
    points: Any  # None for a table from a file, whose points are made again only if they are needed.
    n_jobs: int | None = None
    learned: Table | None = None
    is_plain: bool = False  # An array used as it is, whose table is made only if somebody asks.
    given_names: list[str] | None = None

    @classmethod
    def read(cls, X: Any, options: Any, takes_words: bool) -> Self:
        """`options` is the estimator."""
        name = options.metric
        if not callable(name) and name not in (known := [*metric_names(), "precomputed"]):
            raise InputError(f"There is no metric {name!r}. {suggestion(name, known)}")
        if name == "precomputed":
            _refuse_given(options, "distances are used as they are", "scale", "p", "feature_weights")
            subjects = cls(None, Given.checked(X).points, given_names=column_names(X) or _index_names(X))
        elif is_sparse(X) or _holds_items(X, name):
            subjects = cls._of_items(X, options)
        else:
            subjects = cls._of_plain_array(X, options) or cls._of_table(X, options, takes_words)
        require_moderate(subjects.points)
        return subjects

    @classmethod
    def _of_items(cls, X: Any, options: Any) -> Self:
        _refuse_given(options, "that is only for tables", "scale")
        metric = make_metric(
            options.metric, p=getattr(options, "p", None), feature_weights=options.feature_weights
        )
        points = metric.prepare(X, Role("rows", True, options.n_jobs))
        if not points.n_rows:
            raise InputError("The data has no rows. Give at least one.")
        return cls(metric, points, options.n_jobs, given_names=None if is_sparse(X) else _item_names(X))

    @classmethod
    def _of_plain_array(cls, X: Any, options: Any) -> Self | None:
        is_unchanged = options.scale is None and options.feature_weights is None and options.features is None
        has_ids = not (options.ids is None or is_auto(options.ids))
        if is_unchanged and not has_ids and options.metric == "euclidean" and _is_plain(X):
            metric: Any = make_metric("euclidean", p=getattr(options, "p", None))
            with suppress(InputError):  # It has gaps, which a table may.
                points = metric.prepare(X, Role("rows", True, options.n_jobs))
                if not len(metric.origin):  # Else its integers are huge, and have been moved.
                    return cls(metric, points, options.n_jobs, is_plain=True)
        return None

    @classmethod
    def _of_table(cls, X: Any, options: Any, takes_words: bool) -> Self:
        table = Table.learn(X, options, takes_words)
        metric = make_metric(options.metric, **table.space.options)
        rows = table.metric_input(table.cells, metric.name)
        names = _index_names(X) or (rows.tolist() if rows.dtype == object else None)
        return cls(
            metric,
            metric.prepare(rows, Role("rows", True, options.n_jobs)),
            options.n_jobs,
            table,
            False,
            names,
        )

    def __len__(self) -> int:
        return len(self.learned.cells) if self.learned else self.points.n_rows

    @cached_property
    def distances(self) -> Distances:
        if self.metric is None:
            return Given(self.points)
        points = self.new_points(self.table.cells) if self.points is None else self.points
        return Measured(self.metric, points, self.n_jobs)

    @property
    def is_table(self) -> bool:
        return self.is_plain or self.learned is not None

    @cached_property
    def table(self) -> Table:
        return self.learned or Table.of_numbers(self.points.values)

    @cached_property
    def names(self) -> np.ndarray:
        """Each row's identifier, or else its number from 0."""
        if self.learned is not None and self.learned.cells.ids.size:
            ids = self.learned.cells.ids[:, 0]
            return np.where(np.equal(ids, None), np.arange(len(ids)).astype(object), ids)  # type: ignore[call-overload]
        return np.arange(len(self)) if self.given_names is None else np.array(self.given_names, object)

    def new_points(self, X: Any) -> Points:
        """Other rows, read as the training rows were."""
        if self.metric is None:
            return Given(self.points).new_points(X)
        role = Role("rows", False, self.n_jobs)
        if self.is_plain and _is_plain(X):
            with suppress(InputError):
                return self.metric.prepare(X, role)
        if self.is_table:
            X = self.table.metric_input(self.table.space.read(X), self.metric.name)
        return self.metric.prepare(X, role)

    def to_state(self) -> State:
        return {
            "metric": self.metric and self.metric.to_state(),
            "points": None if self.learned else [type(self.points).__name__, self.points._asdict()],
            "table": self.learned and self.learned.to_state(),
            "is_plain": self.is_plain,
            "names": self.given_names,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        metric, points, table = state["metric"], state["points"], state["table"]
        return cls(
            metric and restore_metric(metric),
            points and LAYOUTS[points[0]](**points[1]),
            learned=table and Table.from_state(table),
            is_plain=state["is_plain"],
            given_names=state["names"],
        )


def _refuse_given(options: Any, reason: str, *names: str) -> None:
    for name in names:
        if (value := getattr(options, name)) is not None and not is_auto(value):
            raise InputError(f"{name} is {value!r}, but {reason}. Leave it out.")


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "iuf"


def _holds_items(X: Any, metric: Any) -> bool:
    """Whether `X` is a list of strings, sets or a function's own objects, not of a table's rows."""
    if metric in STRING_METRICS:
        return len(column_names(X) or ()) < 2
    is_list = isinstance(X, list | tuple) or getattr(X, "ndim", len(getattr(X, "shape", ()))) == 1
    if not is_list:
        return False
    first = next(iter(X), None)
    if callable(metric):
        return not isinstance(first, list | tuple | np.ndarray)
    return isinstance(first, Set) or (isinstance(first, str) and metric == "hamming")


def _item_names(X: Any) -> list[str] | None:
    items = np.asarray(X, object).ravel().tolist()
    return items if all(isinstance(item, str) for item in items) else _index_names(X)


def _index_names(X: Any) -> list[str] | None:
    if library(X) != "pandas" or np.array_equal(X.index, np.arange(len(X))):
        return None
    return list(map(str, X.index))
