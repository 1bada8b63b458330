"""Results as frames that speak in the user's own ids and titles."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from nearkin.recommend.model import Model
from nearkin.recommend.names import UNKNOWN
from nearkin.recommend.ratings import Reason


class Picked(NamedTuple):
    """A column given as `values[numbers]`, with a gap for UNKNOWN, so that each text is converted once."""

    values: np.ndarray
    numbers: np.ndarray


Columns = dict[str, np.ndarray | Picked]


def frame(columns: Columns, library: str) -> Any:
    """A pandas frame if that is the `library` and it is installed; otherwise a Polars frame."""
    if library == "pandas" and find_spec("pandas"):
        import pandas as pd

        def array(column: Picked) -> Any:
            has_gaps = column.values.dtype != object and (column.numbers == UNKNOWN).any()
            values = pd.array(column.values, "Int64") if has_gaps else pd.Series(column.values).array
            return values.take(column.numbers, allow_fill=True)

        return pd.DataFrame({name: array(c) if isinstance(c, Picked) else c for name, c in columns.items()})
    import polars as pl

    def series(column: Picked) -> pl.Series:
        values, numbers = column
        if len(numbers) < len(values):
            values, numbers = values[numbers], np.where(numbers == UNKNOWN, UNKNOWN, np.arange(len(numbers)))
        known = pl.Series(values.tolist(), dtype=pl.String) if values.dtype == object else pl.Series(values)
        return known.extend_constant(None, 1).gather(numbers)  # UNKNOWN, as -1, picks that gap.

    return pl.DataFrame(
        {
            name: series(c) if isinstance(c, Picked) else pl.Series(c, nan_to_null=True)
            for name, c in columns.items()
        }
    )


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
