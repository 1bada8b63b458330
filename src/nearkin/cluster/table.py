"""A table to cluster: which of its columns count, and the space that its rows are compared in."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearkin.cluster.scaling import MANY_MEASUREMENTS, automatic_scale
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.search.forms import Worded
from nearkin.search.space import Geometry, Space, is_auto, read_rows
from nearkin.storage import State
from nearkin.tables import Cells, Conventions, Encoder, Schema

WORDLESS_METRICS = ("correlation", "mahalanobis")


@dataclass(eq=False)
class Table:
    space: Space
    cells: Cells

    @classmethod
    def learn(cls, X: Any, options: Any, takes_words: bool) -> Self:
        """`options` is the estimator. Words make rows sparse, which not every method takes."""
        metric, stated = options.metric, Conventions(options.decimal, options.day_first)
        schema, cells = read_rows(X, metric, options.ids, options.features, stated)
        if is_auto(options.ids) and options.features is None and (name := _lone_label(schema, cells, metric)):
            note(f"Column {name!r} is taken for the names of the rows, and plays no part in clustering.")
            ids = [column.name for column in schema.columns if column.kind == "identifier"]
            schema, cells = read_rows(X, metric, [*ids, name], None, stated)
        takes_words = takes_words and not callable(metric) and metric not in WORDLESS_METRICS
        compared = cells if takes_words else _without_texts(schema, cells)
        scale = automatic_scale(compared, options) if is_auto(options.scale) else options.scale
        geometry = Geometry(metric, options.feature_weights, getattr(options, "p", None))
        return cls(Space.learn(schema, compared, scale, geometry), cells)

    @classmethod
    def of_numbers(cls, values: np.ndarray) -> Self:
        schema, cells = Schema.learn_and_read(values)
        return cls(Space.learn(schema, cells, None, Geometry()), cells)

    @property
    def schema(self) -> Schema:
        return self.space.schema

    @cached_property
    def encoder(self) -> Encoder | None:
        """Of the numbers and categories, if any. For a metric that scales nothing, it only describes them."""
        form = self.space.form
        if isinstance(form, Encoder | Worded):
            return form if isinstance(form, Encoder) else form.encoder
        if not self.cells.numbers.size and not self.cells.codes.size:
            return None
        return Encoder.learn(self.schema, self.cells, scale=None)

    def metric_input(self, cells: Cells, metric: str) -> Any:
        if metric == "correlation":
            self._require_variation(cells)
        return self.space.points(cells, metric)

    def to_state(self) -> State:
        return {"space": self.space.to_state(), "cells": self.cells.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(Space.from_state(state["space"]), Cells.from_state(state["cells"]))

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


def _lone_label(schema: Schema, cells: Cells, metric: Any) -> str | None:
    """The one column of words beside many measurements, which is what the rows are called."""
    words = [column.name for column in schema.columns if column.kind in ("category", "text")]
    fewest = 2 if metric == "correlation" else MANY_MEASUREMENTS
    return words[0] if len(words) == 1 and cells.numbers.shape[1] >= fewest else None


def _without_texts(schema: Schema, cells: Cells) -> Cells:
    remedy = "To compare words, cluster by medoids or by average linkage, with the metric 'cosine'."
    for position in schema.positions("texts"):
        if not cells.numbers.size and not cells.codes.size:
            raise InputError(f"The only features are free text, which has no mean. {remedy}")
        note(f"Column {schema.columns[position].name!r} is free text, which plays no part here. {remedy}")
    return replace(cells, texts=cells.texts[:, :0])
