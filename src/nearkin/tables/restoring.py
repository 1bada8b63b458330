"""From read values back to a column as the user knows it."""

from typing import Any

import numpy as np
lazy import polars as pl

from nearkin.tables.columns import Column
from nearkin.tables.spelling import MICROSECONDS_A_DAY


def restore_column(column: Column, values: np.ndarray) -> pl.Series:
    """Numbers in their own unit, dates as dates, categories as spelled. Gaps and unseen levels are null."""
    if column.kind in ("boolean", "category"):
        levels = pl.Series(column.name, [*column.levels, None], pl.String)
        return levels.gather(np.where(values < 0, len(column.levels), values))
    if column.kind in ("identifier", "text"):
        integers = column.whole and str not in set(map(type, values))
        return pl.Series(column.name, values.tolist(), pl.Int64 if integers else pl.String, strict=False)
    series = pl.Series(column.name, values, nan_to_null=True)
    whole = _are_whole(column, values)
    if column.kind == "date":
        moments = (series * MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime("us"))
        return moments.cast(pl.Date) if whole else moments
    if whole and column.padded:
        return series.cast(pl.Int64).cast(pl.String).str.zfill(column.padded)
    return series.cast(pl.Int64) if whole else series


def restore_values(column: Column, values: np.ndarray) -> list[Any]:
    """The same as a list. For a few rows, making a series would cost more than all the rest."""
    if column.kind in ("boolean", "category"):
        return [None if code < 0 else column.levels[code] for code in values.tolist()]
    if column.kind != "number" or column.padded:
        return restore_column(column, values).to_list()
    kind = int if _are_whole(column, values) else float
    return [None if value != value else kind(value) for value in values.tolist()]


def _are_whole(column: Column, values: np.ndarray) -> bool:
    return column.whole and not ((values % 1 > 0) | (np.abs(values) > 2**53)).any()
