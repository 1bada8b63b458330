"""Clusters' centres in the user's own units."""

from typing import Any

import numpy as np

from nearkin.cluster.subjects import Subjects
from nearkin.tables import UNSEEN, Cells, Schema
from nearkin.tables.members import means_by_cluster, membership


def centres_in_units(subjects: Subjects, labels: np.ndarray, weights: Any, scaled: np.ndarray | None) -> Any:
    """The `scaled` centres with the scaling undone or, where it cannot be, the members' means and modes."""
    if subjects.is_plain:
        return scaled.copy()  # type: ignore[union-attr]
    schema, cells, encoder = subjects.table.schema, subjects.table.cells, subjects.table.space.form
    members, scaler = membership(labels, weights), encoder.scaler
    if scaled is None or scaler.scale == "quantile" or scaler.gappy.any() or encoder.weights is not None:
        numbers = means_by_cluster(members, cells.numbers)
    else:
        numbers = scaled[:, : cells.numbers.shape[1]].copy()
        numbers = (
            numbers if scaler.scale is None else (numbers * scaler.spread + scaler.centre) / scaler.shrink
        )
    modes = np.empty((len(numbers), cells.codes.shape[1]), np.int32)
    for mode, codes in zip(modes.T, cells.codes.T, strict=True):
        mode[:] = (members @ membership(codes - UNSEEN).T).argmax(axis=1) + UNSEEN
    blanks = (np.full((len(numbers), part.shape[1]), None) for part in (cells.texts, cells.ids))
    return as_given(schema, Cells(numbers, modes, *blanks), ("number", "date", "boolean", "category"))


def as_given(schema: Schema, cells: Cells, kinds: tuple[str, ...]) -> Any:
    """The columns of some `kinds`: an array if all hold numbers, else a frame."""
    columns = [column for column in schema.columns if column.kind in kinds]
    if all(column.kind == "number" for column in columns):
        return cells.numbers
    return schema.restore(cells).select(column.name for column in columns)
