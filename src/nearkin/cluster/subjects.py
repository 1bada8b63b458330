"""The rows being clustered: how the user's input becomes points, and what the rows are called."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearkin.cluster.distances import Distances, Given, Measured, require_moderate
from nearkin.cluster.scaling import MANY_MEASUREMENTS, automatic_scale
from nearkin.metrics import Dense, Metric, Points, Role, make_metric, metric_names, restore_metric
from nearkin.metrics.inputs import column_names, is_sparse
from nearkin.metrics.points import LAYOUTS
from nearkin.runtime.errors import InputError, suggestion
from nearkin.runtime.progress import note
from nearkin.search.forms import Verbatim
from nearkin.search.space import STRING_METRICS, is_auto
from nearkin.storage import State
from nearkin.tables import Cells, Conventions, Encoder, Schema
from nearkin.tables.inputs import library
from nearkin.tables.traits import EncodedTable


class Table(EncodedTable):
    @classmethod
    def learn(cls, X: Any, options: Any) -> Self:
        stated = Conventions(options.decimal, options.day_first)
        schema, cells = Schema.learn_and_read(
            X, ids=options.ids, features=options.features, conventions=stated
        )
        if (
            is_auto(options.ids)
            and options.features is None
            and (name := _lone_label(schema, cells, options))
        ):
            note(f"Column {name!r} is taken for the names of the rows, and plays no part in clustering.")
            ids = [column.name for column in schema.columns if column.kind == "identifier"]
            schema, cells = Schema.learn_and_read(X, ids=[*ids, name], conventions=stated)
        for position in schema.positions("texts"):
            note(f"Column {schema.columns[position].name!r} is free text, which plays no part in clustering.")
        scale = automatic_scale(cells, options) if is_auto(options.scale) else options.scale
        weights = None if options.metric == "gower" else options.feature_weights
        return cls(schema, cells, Encoder.learn(schema, cells, scale=scale, feature_weights=weights))

    @property
    def is_unchanged(self) -> bool:
        """Whether the points are the table's own numbers."""
        is_flat = len(self.encoder.owners) == self.cells.numbers.shape[1]
        return is_flat and self.encoder.scaler.scale is None and self.encoder.weights is None

    def metric_input(self, cells: Cells, metric: Metric) -> Any:
        if metric.name == "gower":
            return self.schema.restore(cells).select(c.name for c in self.schema.columns if c.is_feature)
        if metric.name in ("hamming", "haversine"):
            return Verbatim.learn(self.schema, metric.name).points(cells)
        if metric.name == "correlation":
            self._require_variation(cells)
        return self.encoder.points(cells, metric.name, getattr(metric, "p", None))

    def _require_variation(self, cells: Cells) -> None:
        def called(row: int) -> str:
            return f"Row {row}" + (f" ({cells.ids[row, 0]!r})" if cells.ids.size else "")

        for row, column in np.argwhere(np.isnan(cells.numbers))[:1]:
            name = self.schema.columns[int(self.schema.positions("numbers")[column])].name
            raise InputError(
                f"{called(row)} has no value for {name!r}, so its correlation is unknown. Fill the gap, "
                "leave out the row or the column, or use the metric 'euclidean', which allows gaps."
            )
        if cells.numbers.size and not cells.codes.size:
            for row in np.flatnonzero(np.ptp(cells.numbers, axis=1) == 0)[:1]:
                raise InputError(
                    f"{called(row)} is constant, so it has no correlation with anything. "
                    "Leave it out, or use the metric 'euclidean'."
                )


@dataclass(eq=False)
class Subjects:
    distances: Distances
    learned: Table | None = None
    is_plain: bool = False  # An array used as it is, whose table is made only if somebody asks.
    given_names: list[str] | None = None

    @classmethod
    def read(cls, X: Any, options: Any) -> Self:
        """`options` is the estimator."""
        name, n_jobs, weights = options.metric, options.n_jobs, options.feature_weights
        if not callable(name) and name not in (known := [*metric_names(), "precomputed"]):
            raise InputError(f"There is no metric {name!r}. {suggestion(name, known)}")
        if name == "precomputed":
            return cls(Given.checked(X), given_names=column_names(X) or _index_names(X))
        is_items = name in STRING_METRICS or is_sparse(X) or _holds_items(X, name)
        own_weights = weights if is_items or name == "gower" else None
        metric = make_metric(name, p=getattr(options, "p", None), feature_weights=own_weights)
        role = Role("rows", True, n_jobs)
        if is_items:
            if not (is_auto(options.scale) or options.scale is None):
                raise InputError(f"scale is {options.scale!r}, but only tables can be scaled. Leave it out.")
            points = metric.prepare(X, role)
            if not points.n_rows:
                raise InputError("The data has no rows. Give at least one.")
            return cls(Measured(metric, points, n_jobs), given_names=None if is_sparse(X) else _item_names(X))
        unchanged = options.scale is None and weights is None and options.features is None
        if (
            unchanged
            and name == "euclidean"
            and _is_plain(X)
            and (options.ids is None or is_auto(options.ids))
        ):
            with suppress(InputError):  # It has gaps, which a table may.
                return cls(Measured(metric, metric.prepare(X, role), n_jobs), is_plain=True)
        table = Table.learn(X, options)
        points = metric.prepare(table.metric_input(table.cells, metric), role)
        return cls(Measured(metric, points, n_jobs), table, given_names=_index_names(X))

    def __post_init__(self) -> None:
        require_moderate(self.distances.points)

    def __len__(self) -> int:
        return len(self.distances)

    @property
    def is_table(self) -> bool:
        return self.is_plain or self.learned is not None

    @cached_property
    def table(self) -> Table:
        if self.learned is not None:
            return self.learned
        schema, cells = Schema.learn_and_read(self.distances.points.values)
        return Table(schema, cells, Encoder.learn(schema, cells, scale=None))

    @cached_property
    def names(self) -> np.ndarray:
        """Each row's identifier, or else its number from 0."""
        if self.learned is not None and self.learned.cells.ids.size:
            ids = self.learned.cells.ids[:, 0]
            return np.where(np.equal(ids, None), np.arange(len(ids)).astype(object), ids)  # type: ignore[call-overload]
        return np.arange(len(self)) if self.given_names is None else np.array(self.given_names, object)

    def new_points(self, X: Any) -> Points:
        """Other rows, read as the training rows were."""
        if isinstance(self.distances, Given):
            return self.distances.new_points(X)
        metric, role = self.distances.metric, Role("rows", False, self.distances.n_jobs)
        if self.is_plain and _is_plain(X):
            with suppress(InputError):
                return metric.prepare(X, role)
        if self.is_table:
            X = self.table.metric_input(X if isinstance(X, Cells) else self.table.schema.read(X), metric)
        return metric.prepare(X, role)

    def to_state(self) -> State:
        points, table = self.distances.points, self.learned
        return {
            "metric": None if isinstance(self.distances, Given) else self.distances.metric.to_state(),
            "layout": type(points).__name__,
            "points": None if table else points._asdict(),  # A table's are made again from its cells.
            "table": table and [part.to_state() for part in table],
            "is_plain": self.is_plain,
            "names": self.given_names,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        if state["metric"] is None:
            return cls(Given(Dense(**state["points"])), given_names=state["names"])
        metric, table = restore_metric(state["metric"]), None
        if state["table"]:
            schema, cells, encoder = state["table"]
            table = Table(Schema.from_state(schema), Cells.from_state(cells), Encoder.from_state(encoder))
            points = metric.prepare(table.metric_input(table.cells, metric), Role("rows", False))
        else:
            points = LAYOUTS[state["layout"]](**state["points"])
        return cls(Measured(metric, points, None), table, state["is_plain"], state["names"])


def _is_plain(X: Any) -> bool:
    return (
        type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in (np.float32, np.float64, np.uint8)
    )


def _holds_items(X: Any, metric: Any) -> bool:
    """Whether `X` is a list of strings, sets or a function's own objects, not of a table's rows."""
    is_list = isinstance(X, list | tuple) or getattr(X, "ndim", len(getattr(X, "shape", ()))) == 1
    if not is_list or not (callable(metric) or metric in ("hamming", "jaccard")):
        return False
    first = next(iter(X), None)
    return isinstance(first, str | Set) or (
        callable(metric) and not isinstance(first, list | tuple | np.ndarray)
    )


def _item_names(X: Any) -> list[str] | None:
    items = np.asarray(X, object).ravel().tolist()
    return items if all(isinstance(item, str) for item in items) else _index_names(X)


def _index_names(X: Any) -> list[str] | None:
    if library(X) != "pandas" or np.array_equal(X.index, np.arange(len(X))):
        return None
    return list(map(str, X.index))


def _lone_label(schema: Schema, cells: Cells, options: Any) -> str | None:
    """The one column of words beside many measurements, which is what the rows are called."""
    words = [*schema.positions("codes").tolist(), *schema.positions("texts").tolist()]
    fewest = 2 if options.metric == "correlation" else MANY_MEASUREMENTS
    return schema.columns[words[0]].name if len(words) == 1 and cells.numbers.shape[1] >= fewest else None
