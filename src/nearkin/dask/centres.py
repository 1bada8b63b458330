"""The centres of clusters whose members are on the workers, in the table's own units."""

from typing import Any

import numpy as np
from dask.delayed import Delayed
from scipy.sparse import csr_array

from nearkin.dask.tasks import call, folded
from nearkin.search.space import Space
from nearkin.tables import UNSEEN, Cells


def centres_in_units(
    space: Space, centres: np.ndarray, is_euclidean: bool, cells: list[Delayed], labels: list[Delayed]
) -> Any:
    """The `centres` with the scaling undone or, where it cannot be, the members' means and modes."""
    schema, scaler = space.schema, space.form.scaler
    columns, width = (
        [column for column in schema.columns if column.is_feature and column.kind != "text"],
        len(scaler.gappy),
    )
    is_linear = scaler.scale != "quantile" and not scaler.gappy.any() and space.form.weights is None
    is_unchanged = is_linear and scaler.scale is None and centres.shape[1] == width
    are_numbers = all(column.kind == "number" for column in columns)
    if is_unchanged and (are_numbers or not is_euclidean):
        return centres.copy()
    sizes = [len(schema.columns[j].levels) - UNSEEN for j in schema.positions("codes").tolist()]
    parts = [
        call(_totals, *pair, count=len(centres), sizes=sizes) for pair in zip(cells, labels, strict=True)
    ]
    sums, present, *by_level = folded(_summed, parts).compute()
    if is_linear and is_euclidean:
        numbers = centres[:, :width].copy()
        numbers = (
            numbers if scaler.scale is None else (numbers * scaler.spread + scaler.centre) / scaler.shrink
        )
    else:
        numbers = np.divide(sums, present, out=np.full(sums.shape, np.nan), where=present > 0)
    if are_numbers:
        return numbers
    modes = np.array([counts.argmax(axis=1) + UNSEEN for counts in by_level], np.int32).reshape(
        -1, len(centres)
    )
    blanks = (np.full((len(centres), len(schema.positions(home))), None) for home in ("texts", "ids"))
    return schema.restore(Cells(numbers, modes.T, *blanks)).select(column.name for column in columns)


def _totals(cells: Cells, labels: np.ndarray, count: int, sizes: list[int]) -> list[Any]:
    """By cluster: each number's sum, how many rows have it, and the rows at each level of each category."""
    ones, present = np.ones(len(labels)), ~np.isnan(cells.numbers)
    members = csr_array((ones, (labels, np.arange(len(labels)))), (count, len(labels)))
    by_level = (
        csr_array((ones, (labels, codes - UNSEEN)), (count, size))
        for codes, size in zip(cells.codes.T, sizes, strict=True)
    )
    return [members @ np.where(present, cells.numbers, 0), members @ present, *by_level]


def _summed(parts: list[list[Any]]) -> list[Any]:
    return [sum(totals) for totals in zip(*parts, strict=True)]
