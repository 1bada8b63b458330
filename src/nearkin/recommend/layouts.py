"""Tell apart the three shapes that people keep such data in: one row a pair, a grid, and baskets."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
lazy import polars as pl

from nearkin.recommend.roles import column_names, is_nameless, recognised
from nearkin.recommend.values import is_remarks
from nearkin.runtime.errors import InputError
from nearkin.tables import read_cells, read_lines
from nearkin.tables.inputs import Raw, Table, as_raw, as_table, distinct, library
from nearkin.tables.spelling import is_null, parse_number
from nearkin.tables.survey import survey

LAYOUTS = ("auto", "long", "grid", "baskets")
SEEN_ENOUGH = 100  # Among this many rows, a real first user or item nearly always comes up again.
JUDGED_ROWS = 200_000
_NO_BASKET = re.compile(r"# |```|sep=.?$")  # A comment, a Markdown fence or Excel's hint. "#sale" is an item.

Baskets = list[list[Any]]


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def open_source(
    source: Any, layout: str, named: bool, reading: Mapping[str, Any], after_baskets: bool
) -> tuple[str, Any]:
    """The layout, with a `Table` or with baskets. `named` says that the user has named columns."""
    layout = "long" if named and layout == "auto" else layout
    if after_baskets and layout == "auto" and (is_path(source) or isinstance(source, list | tuple)):
        # Two baskets of two look like a table, so only column names can make this one.
        layout, content = open_source(source, "baskets", named, reading, False)
        if not {"user", "item"} <= recognised(list(map(str, content[0]))).keys():
            return layout, content
        return "long", as_table([dict(zip(content[0], row, strict=False)) for row in content[1:]])
    if is_path(source):
        return _open_file(source, layout, named, reading)
    if isinstance(source, Mapping) and source and all(isinstance(row, Mapping) for row in source.values()):
        rows = [(user, item, rating) for user, rated in source.items() for item, rating in rated.items()]
        return "long", as_table([dict(zip(("user", "item", "rating"), row, strict=True)) for row in rows])
    if (
        isinstance(source, list | tuple)
        and source
        and all(isinstance(row, list | tuple | set) for row in source)
    ):
        is_uneven = len(set(map(len, source))) > 1 or isinstance(source[0], set)
        if layout == "baskets" or (layout == "auto" and (is_uneven or len(source[0]) < 2)):
            return "baskets", [list(row) for row in source]
    if library(source) == "pandas" and source.ndim == 2 and layout != "baskets":
        index = source.index
        has_users = "user" in recognised(list(map(str, source.columns))) or named
        is_pivot = source.columns.name is not None or layout == "grid"
        is_labelled = any(index.names) or index.inferred_type == "string" or is_pivot
        if is_labelled and not (
            has_users and (set(index.names) & set(source.columns) or not any(index.names))
        ):
            source, layout = source.reset_index(), "grid" if is_pivot and layout == "auto" else layout
    table = as_table(source)
    matrix = table.matrix() if table.names is None and layout in ("auto", "grid") else None
    if matrix is not None and (layout == "grid" or matrix.shape[1] > 4 or np.isnan(matrix[:, :2]).any()):
        return "grid", as_table(
            {"user": np.arange(len(matrix)), **{str(j): cells for j, cells in enumerate(matrix.T)}}
        )
    layout = _layout_of(table) if layout == "auto" else layout
    return layout, _rows_of(table) if layout == "baskets" else table


def _open_file(path: Any, layout: str, named: bool, reading: Mapping[str, Any]) -> tuple[str, Any]:
    def lines() -> Baskets:
        options = {name: reading.get(name) for name in ("separator", "encoding")}
        found = read_lines(path, split=True, **options)
        if not (baskets := [line for line in found if not _NO_BASKET.match(line[0])]):
            raise InputError(f"{path} holds only comments. Give a line of items for each basket.")
        return baskets

    is_workbook, is_stream = str(path).lower().endswith(".xlsx"), not Path(path).expanduser().is_file()
    if layout == "baskets" and is_workbook:
        return layout, _rows_of(as_table(read_cells(path, **{**reading, "header": False})))
    if layout == "baskets":
        return layout, lines()
    try:
        frame = read_cells(path, **reading)
    except InputError as error:
        if layout != "auto" or "--ragged" not in str(error):
            raise
        if not is_stream and _are_baskets(baskets := lines()):
            return "baskets", baskets
        raise InputError(f"{error} If each line is a basket, say so with --layout baskets.") from None
    table = as_table(frame)
    if layout == "auto" and frame.width == 1:
        raise InputError(
            "The input has one column, but users and items need two. If its separator was missed, give "
            "--separator. If each line is a basket, say so with --layout baskets."
        )
    if layout == "auto" and not {"user", "item"} <= recognised(frame.columns).keys() and _is_padded(table):
        if is_stream:
            raise InputError("The input looks like baskets, one a line. Say so with --layout baskets.")
        return _open_file(path, "baskets", named, reading)
    if layout != "grid" and not named and reading.get("header", "auto") == "auto" and _header_is_data(table):
        first = frame.clear(1).with_columns(_as_cell(name) for name in frame.columns)
        frame = first.vstack(frame.cast(first.schema))
        table = as_table(frame.rename({name: f"column_{j + 1}" for j, name in enumerate(frame.columns)}))
    return _layout_of(table) if layout == "auto" else layout, table


def _as_cell(name: str) -> Any:
    return pl.Series(name, [name])


def _are_baskets(lines: Baskets) -> bool:
    """Lines of many lengths, where a table with a few broken rows has one."""
    if {"user", "item"} <= recognised(lines[0]).keys():
        return False
    numbers = [sum(parse_number(cell) is not None for cell in line) for line in lines[:SEEN_ENOUGH]]
    cells = sum(map(len, lines[:SEEN_ENOUGH]))
    usual = Counter(map(len, lines)).most_common(1)[0][1]
    # Names beside numbers are ratings or a grid. Baskets hold all names or all numbers.
    if sum(numbers) < 0.2 * cells:
        return usual < 0.9 * len(lines)
    return sum(numbers) == cells and usual < 0.7 * len(lines)


def _rows_of(table: Table) -> Baskets:
    columns = [list(table.column(j)) for j in range(table.shape[1])]
    return [[cell for cell in row if not is_null(cell)] for row in zip(*columns, strict=True)]


def _is_padded(table: Table) -> bool:
    """Whether these are baskets of names, as a spreadsheet saves them or as lines of one length."""
    height, width = table.shape
    heads = [table.column(j)[:SEEN_ENOUGH] for j in range(min(width, 5))]
    if not height or width < 2 or any(survey(head).fits for head in heads):
        return False
    gaps = [sum(map(is_null, head)) for head in heads]
    first, second = set(heads[0]), set(heads[1])
    return (
        gaps == sorted(gaps)
        and not gaps[0]
        and (gaps[1] * 10 > len(heads[0]) or (width > 2 and bool(first & second)))
    )


def _header_is_data(table: Table) -> bool:
    """A first row such as "alice,Alien" passes for names, unless the rest of the file tells otherwise."""
    names = column_names(table)
    if is_nameless(table) or recognised(names).keys() - {"title"} or not 2 <= len(names) <= 4:
        return False
    if not table.shape[0] or any(name in distinct(table.column(j))[0] for j, name in enumerate(names[:2])):
        return True
    if table.shape[0] >= SEEN_ENOUGH or any(survey(table.column(j)).fits for j in range(len(names))):
        return False
    raise InputError(
        f"The first row, {', '.join(names)!r}, could be column names or data. "
        "Say which with --header or --no-header (in Python, header=True or False)."
    )


def grid_owner(table: Table) -> int:
    """The users' column in a grid: the first, unless that holds ratings and another is fitter."""
    first = table.column(0)[:JUDGED_ROWS]
    if not survey(first, ["number"]).fits or _could_name_rows(first):
        return 0
    if (named := recognised(column_names(table)).get("user")) is not None:
        return named
    heads = ((j, table.column(j)[:SEEN_ENOUGH]) for j in range(table.shape[1]))
    return next((j for j, head in heads if is_remarks(head) and _could_name_rows(head)), 0)


def _could_name_rows(cells: Raw) -> bool:
    values = distinct(cells)[0]
    return len(values) == len(cells) and not any(map(is_null, values))


def _layout_of(table: Table) -> str:
    """A grid has one row for each user, and otherwise numbers."""
    width, names = table.shape[1], column_names(table)
    roles = recognised(names).keys()
    if (
        width < 3
        or {"user", "item"} <= roles
        or (width <= 4 and (is_nameless(table) or roles & {"rating", "count", "time"}))
    ):
        return "long"
    owner = grid_owner(table)
    if (
        owner and width <= 4 and "user" not in roles
    ):  # More likely a few rows of a user, an item and a rating.
        return "long"
    users = table.column(owner)[:JUDGED_ROWS]
    if len(distinct(users)[0]) < len(users) * (1 if width <= 4 else 0.9):
        return "long"
    columns = [table.column(j) for j in range(min(width, 20)) if j != owner]
    worded = sum(not survey(cells, ["number"]).fits and not all(map(is_null, cells)) for cells in columns)
    return "grid" if worded * 4 <= len(columns) else "long"


def flattened(baskets: Baskets, first: int) -> tuple[np.ndarray, Any]:
    """A column of basket numbers from `first`, and a column of their items."""
    numbers = np.repeat(np.arange(first, first + len(baskets)), [len(basket) for basket in baskets])
    return numbers, as_raw([item for basket in baskets for item in basket])
