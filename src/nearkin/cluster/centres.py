"""Clusters' centres in the user's own units."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.search.space import Space
from nearkin.tables import UNSEEN, Cells, Schema
from nearkin.tables.members import membership


class Totals(NamedTuple):
    """The members of each cluster, in a form that adds up over parts of a table."""

    sums: np.ndarray  # (clusters, numbers)
    present: np.ndarray  # The weight of the rows that have each number.
    by_level: list[Any]  # For each category, sparse: (clusters, codes from UNSEEN up).

    @classmethod
    def of(cls, cells: Cells, labels: np.ndarray, schema: Schema, count: int, weights: Any = None) -> Self:
        members, present = membership(labels, weights, count), ~np.isnan(cells.numbers)
        sizes = [len(schema.columns[j].levels) - UNSEEN for j in schema.positions("codes").tolist()]
        by_level = [
            members @ membership(codes - UNSEEN, count=size).T
            for codes, size in zip(cells.codes.T, sizes, strict=True)
        ]
        return cls(members @ np.where(present, cells.numbers, 0), members @ present, by_level)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        sums, present, by_level = zip(*parts, strict=True)
        levels = [sum(column) for column in zip(*by_level, strict=True)]
        return cls(np.sum(sums, axis=0), np.sum(present, axis=0), levels)


def centres_in_units(
    space: Space, centres: np.ndarray, is_euclidean: bool, count_up: Callable[[], Totals]
) -> Any:
    """The `centres` with the scaling undone or, where it cannot be, the members' means and modes."""
    schema, scaler = space.schema, space.form.scaler
    width, has_categories = len(scaler.gappy), len(space.form.starts) > 0
    is_linear = scaler.scale != "quantile" and not scaler.gappy.any() and space.form.weights is None
    if is_linear and scaler.scale is None and not has_categories and not is_euclidean:
        return centres.copy()  # Directions, which have no units.
    totals = cache(count_up)  # A pass over the rows, which scaled numbers alone do not need.
    if not (is_linear and is_euclidean):
        with np.errstate(invalid="ignore"):
            numbers = totals().sums / totals().present
    elif scaler.scale is None:
        numbers = centres[:, :width].copy()
    else:
        numbers = (centres[:, :width] * scaler.spread + scaler.centre) / scaler.shrink
    by_level = totals().by_level if has_categories else []
    modes = np.array([counts.argmax(axis=1) + UNSEEN for counts in by_level], np.int32)
    blanks = (np.full((len(centres), len(schema.positions(home))), None) for home in ("texts", "ids"))
    cells = Cells(numbers, modes.reshape(-1, len(centres)).T, *blanks)
    return as_given(schema, cells, ("number", "date", "boolean", "category"))


def as_given(schema: Schema, cells: Cells, kinds: tuple[str, ...]) -> Any:
    """The columns of some `kinds`: an array if all hold numbers, else a frame."""
    columns = [column for column in schema.columns if column.kind in kinds]
    if all(column.kind == "number" for column in columns):
        return cells.numbers
    return schema.restore(cells).select(column.name for column in columns)
