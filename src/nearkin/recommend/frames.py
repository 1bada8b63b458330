"""Results as frames that speak in the user's own ids and titles."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd
lazy import polars as pl

from nearkin.recommend.model import Model
from nearkin.recommend.names import UNKNOWN
from nearkin.recommend.ratings import Reason

FEW_ROWS = 1000  # Up to here, writing out every cell beats a gather by the frame library.


class Picked(NamedTuple):
    """A column given as `values[numbers]`, with a gap for UNKNOWN, so that each text is converted once."""

    values: np.ndarray
    numbers: np.ndarray

    def compact(self) -> Picked:
        """With no more values than rows, so that a large model's ids are not all converted."""
        values, numbers = self
        if len(numbers) >= len(values):
            return self
        return Picked(values[numbers], np.where(numbers == UNKNOWN, UNKNOWN, np.arange(len(numbers))))


Columns = dict[str, np.ndarray | Picked]


def frame(columns: Columns, library: str) -> Any:
    """A pandas frame if that is the `library` and it is installed; otherwise a Polars frame."""
    if library == "pandas" and find_spec("pandas"):
        return pd.DataFrame({name: _pandas_column(column) for name, column in columns.items()}, copy=False)

    return pl.DataFrame([_polars_column(name, column) for name, column in columns.items()])


def _pandas_column(column: np.ndarray | Picked) -> Any:
    if not isinstance(column, Picked):
        return column
    values, numbers = column.compact()
    if values.dtype == object:
        return pd.Series(values).array.take(numbers, allow_fill=True)
    has_gaps = (numbers == UNKNOWN).any()
    return pd.array(values, "Int64").take(numbers, allow_fill=True) if has_gaps else values[numbers]


def _polars_column(name: str, column: np.ndarray | Picked) -> Any:
    if not isinstance(column, Picked):
        return pl.Series(name, column, nan_to_null=True)
    kind = pl.String if column.values.dtype == object else pl.Int64
    if len(column.numbers) <= FEW_ROWS:
        cells = column.values[column.numbers].astype(object)
        cells[column.numbers == UNKNOWN] = None
        return pl.Series(name, cells.tolist(), kind)
    values, numbers = column.compact()
    known = pl.Series(name, values.tolist() if kind == pl.String else values, kind)
    return known.extend_constant(None, 1).gather(numbers)  # UNKNOWN, as -1, picks that gap.


def labelled(labels: Sequence[str], numbers: np.ndarray) -> Picked:
    return Picked(np.array(labels, object), numbers.astype(np.int32))


def item_columns(model: Model, items: np.ndarray) -> dict[str, Picked]:
    titles = {"title": Picked(model.catalogue.labels, items)} if model.read.titles else {}
    return {"item": Picked(model.data.items.ids, items), **titles}


def reason_columns(model: Model, reasons: list[Reason], visitor: Any) -> Columns:
    data = model.data
    users, items = (np.array([reason[j] for reason in reasons], np.int64) for j in (1, 2))
    columns: Columns = {
        "source": labelled([reason.source for reason in reasons], np.arange(len(reasons))),
        "user": Picked(data.users.ids, users),
        **item_columns(model, items),
    }
    if data.values is not None:
        values, rated = np.full(len(reasons), np.nan), (users != UNKNOWN) & (items != UNKNOWN)
        values[rated] = data.values[data.pairs.find(users[rated], items[rated])]
        if visitor is not None:
            values[~rated] = visitor.values[np.searchsorted(visitor.pairs.columns, items[~rated])]
        columns["rating" if data.kind == "ratings" else "count"] = values
    weights, contributions = (np.array([reason[j] for reason in reasons], np.float64) for j in (3, 4))
    return columns | {"weight": weights, "contribution": contributions}


def in_words(model: Model, reasons: list[Reason], most: int = 3) -> str:
    """The main reasons for a score, as a phrase."""
    reasons = [reason for reason in reasons if reason.contribution > 0]
    if reasons and reasons[0].source == "user":
        return "liked by users like you: " + "; ".join(
            str(model.data.users.ids[r.user]) for r in reasons[:most]
        )
    # A dislike can speak for an item too, through a negative weight.
    liked = [reason.item for reason in reasons if reason.weight > 0]
    items = (liked or [reason.item for reason in reasons])[:most]
    verb = "chose" if model.data.kind != "ratings" else "liked" if liked else "disliked"
    return f"because you {verb} " + "; ".join(
        model.catalogue.labels[j] or str(model.data.items.ids[j]) for j in items
    )
