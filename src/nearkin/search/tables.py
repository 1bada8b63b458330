"""The nearest rows of one table for each row of another, as a table."""

from typing import Any

import numpy as np
lazy import polars as pl

from nearkin.search.results import Matches
from nearkin.search.space import UNSCALED_METRICS, Geometry, Space, is_auto, read_rows, suited_metrics
from nearkin.tables import Conventions


def match_rows(
    data: pl.DataFrame,
    queries: pl.DataFrame | None,
    *,
    k: int,
    cutoff: float | None,
    scale: str | None,
    geometry: Geometry,
    ids: Any,
    features: Any,
    conventions: Conventions,
) -> tuple[pl.DataFrame, str]:
    """One line for each query and match, and the metric used. Without queries, each row of `data` is one.

    A query with nothing within `cutoff` gets one line that says "no match". Rows count from 1.
    """
    metric = geometry.metric
    schema, cells = read_rows(data, None if is_auto(metric) else metric, ids, features, conventions)
    if is_auto(metric) and [column.kind for column in schema.columns if column.is_feature] == ["category"]:
        metric = "edit"  # A lone column of names.
        schema, cells = read_rows(data, metric, ids, features, conventions)
    if is_auto(metric):
        metric = "minkowski" if geometry.p is not None else suited_metrics(schema, cells)[0]
    if is_auto(scale):
        scale = None if metric in UNSCALED_METRICS else "standard"
    space = Space.learn(schema, cells, scale, geometry._replace(metric=metric))
    index = space.build_index(space.points(cells, metric), metric)
    points = None if queries is None else space.points(schema.read(queries, conventions=conventions), metric)
    if cutoff is None:
        distances, rows = index.search(points, k)
        matches = Matches(distances.ravel(), rows.ravel(), np.arange(len(rows) + 1) * k)
    else:
        matches = index.within(points, cutoff, k=k)
    shown = [j for j, column in enumerate(schema.columns) if column.kind != "unused"]
    return _as_table(
        matches, data if queries is None else queries, data[:, shown], cutoff is not None
    ), metric


def _as_table(matches: Matches, queries: pl.DataFrame, data: pl.DataFrame, may_miss: bool) -> pl.DataFrame:
    lines = np.maximum(matches.counts, 1)
    query = np.arange(len(matches)).repeat(lines)
    is_match = (matches.counts > 0)[query]

    def where_matched(values: np.ndarray) -> pl.Series:
        return pl.Series(values).gather(
            pl.Series(np.cumsum(is_match) - 1).scatter(np.flatnonzero(~is_match), None)
        )

    rows = where_matched(matches.rows)
    columns = {"query_row": pl.Series(query + 1)}
    columns |= _prefixed("query", queries[query])
    if may_miss:
        columns["result"] = pl.Series(np.where(is_match, "match", "no match"))
    ranks = np.arange(len(matches.rows)) - matches.offsets[:-1].repeat(matches.counts) + 1
    distances = where_matched(matches.distances)
    whole = (matches.distances % 1 == 0).all() and (matches.distances < 2**53).all()
    columns |= {
        "rank": where_matched(ranks),
        "distance": distances.cast(pl.Int64) if whole else distances,
        "match_row": rows + 1,
    }
    return pl.DataFrame(columns | _prefixed("match", data.select(pl.all().gather(rows))))


def _prefixed(side: str, table: pl.DataFrame) -> dict[str, Any]:
    """A lone column is called by its side. One that is named "row" must not hide the row number."""
    if table.width == 1:
        return {side: table.to_series()}
    names = {name: f"{side}_{name}" for name in table.columns}
    while f"{side}_row" in names.values():
        names = {name: given + "_" * given.startswith(f"{side}_row") for name, given in names.items()}
    return {names[column.name]: column for column in table}
