"""From a frame, a sparse matrix, baskets or a file to interactions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from nearkin.recommend.interactions import KINDS, Events, Interactions
from nearkin.recommend.layouts import LAYOUTS, flattened, grid_owner, is_path, open_source
from nearkin.recommend.names import UNKNOWN, Names, id_text, is_single
from nearkin.recommend.roles import assign_roles, column_names, is_nameless, recognised
from nearkin.recommend.sparse import ONES, Rows
from nearkin.recommend.values import check_counts, check_scale, is_remarks, kind_of, read_numbers
from nearkin.runtime.errors import InputError, suggestion
from nearkin.runtime.progress import note
from nearkin.tables import Conventions, read_cells
from nearkin.tables.columns import counted
from nearkin.tables.inputs import Table, as_raw, as_table, library
from nearkin.tables.spelling import fold, is_null


@dataclass(frozen=True)
class Reading:
    """The keywords that say how to read data. A column is found by its name if None, and unused if False."""

    user: Any = None
    item: Any = None
    rating: Any = None
    count: Any = None
    time: Any = None
    title: Any = None
    layout: str = "auto"
    kind: str = "auto"
    decimal: str | None = None
    day_first: bool | None = None
    header: bool | str = "auto"
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    ragged: str = "error"

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Reading:
        known = [each.name for each in fields(cls)]
        for name in options.keys() - known:
            raise InputError(f"There is no option {name!r}. {suggestion(name, known)}")
        reading = cls(**options)
        for name, choices in (("layout", LAYOUTS), ("kind", ("auto", *KINDS))):
            if (value := getattr(reading, name)) not in choices:
                raise InputError(f"{name} is {value!r}. {suggestion(value, choices)}")
        return reading

    def picked(self, names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names.split() if getattr(self, name) is not None}


@dataclass(frozen=True)
class Habits:
    """What the first data showed, by which later rows are read."""

    kind: str = "auto"
    layout: str = "long"
    columns: dict[str, str] = field(default_factory=dict)
    decimal: str | None = None
    day_first: bool | None = None


class Read(NamedTuple):
    data: Interactions
    titles: dict[str, str]
    habits: Habits


def read_data(source: Any, reading: Reading, earlier: Read | None = None) -> Read:
    """The interactions in `source`. After `earlier` data, its kind and column names are expected again."""
    habits = earlier.habits if earlier else Habits()
    kind = habits.kind if reading.kind == "auto" else reading.kind
    day_first = habits.day_first if reading.day_first is None else reading.day_first
    conventions = Conventions(reading.decimal or habits.decimal, day_first)
    columns, titles = dict[str, str](), dict[str, str]()
    # A file has no types, so its ids are integers if they spell them. In a frame they stay as given.
    keep_text = not is_path(source)
    if hasattr(source, "tocsr"):
        layout, data = "long", _from_matrix(source, kind)
    else:
        stated = reading.picked("user item rating count time title")
        is_named = any(stated.get(role) for role in ("item", "rating", "count"))
        layout, content = open_source(
            source,
            reading.layout,
            is_named,
            reading.picked("header separator encoding sheet ragged"),
            habits.layout == "baskets",
        )
        if layout == "baskets":
            users, items = flattened(content, _next_basket(earlier))
            data = _gathered("plain", Names.learn(users), Names.learn(items, keep_text=keep_text), None, None)
        elif layout == "grid":
            data = _from_grid(content, kind, conventions, keep_text)
        else:
            roles = assign_roles(content, stated, habits.columns, kind == "ratings")
            data, titles = _from_rows(content, roles, kind, conventions, keep_text)
            columns = {
                role: column_names(content)[j] for role, j in roles.items() if not is_nameless(content)
            }
            columns.pop("value", None)
    if data.kind == "ratings" and reading.kind == "auto":
        check_scale(data, earlier.data if earlier else None)
    return Read(data, titles, Habits(data.kind, layout, columns, conventions.decimal, conventions.day_first))


def _next_basket(earlier: Read | None) -> int:
    names = [] if earlier is None else earlier.data.users.ids.tolist()
    return max((int(name) + 1 for name in names if isinstance(name, int) or name.isdecimal()), default=0)


def _from_rows(
    table: Table, roles: dict[str, int], kind: str, conventions: Conventions, keep_text: bool
) -> tuple[Interactions, dict[str, str]]:
    names = column_names(table)
    raws = {role: table.column(j) for role, j in roles.items()}

    def place(row: int) -> str:
        # Rows of a file count from 1, as in an editor; those of a frame from 0, as in Python.
        user, item = (id_text(raws[role][row]) for role in ("user", "item"))
        return f"Row {row + (not keep_text):,} (user {user!r}, item {item!r})"

    def numbers(role: str, what: str) -> np.ndarray:
        return read_numbers({names[roles[role]]: raws[role]}, what, conventions, place)[0]

    role = next((role for role in ("rating", "count", "value") if role in roles), None)
    values = None
    if role is None and kind == "ratings":
        raise InputError(
            f"There is no rating column among {', '.join(map(repr, names[:12]))}. "
            "Add one, or name it with --rating (in Python, rating=)."
        )
    if role is None or kind == "plain":
        kind = "plain"
    else:
        kind = {"rating": "ratings", "count": "counts"}.get(role, kind) if kind == "auto" else kind
        values = numbers(role, "count" if kind == "counts" else "rating")
        kind = kind_of(values) if kind == "auto" else kind
        check_counts(kind, values, place)
    users, items = (Names.learn(raws[role], keep_text=keep_text) for role in ("user", "item"))
    titles = {}
    if "title" in roles:
        numbered, firsts = np.unique(items[1], return_index=True)
        rows = firsts[numbered != UNKNOWN].tolist()
        titles = _titles(items[0].ids.tolist(), [raws["title"][row] for row in rows])
    return _gathered(kind, users, items, values, numbers("time", "time") if "time" in roles else None), titles


def _from_grid(table: Table, kind: str, conventions: Conventions, keep_text: bool) -> Interactions:
    raws = {name: table.column(j) for j, name in enumerate(column_names(table))}
    owners = raws.pop(column_names(table)[grid_owner(table)])
    for name in [name for name, raw in raws.items() if is_remarks(raw)]:
        note(f"Left out the column {name!r}, which holds words and no ratings.")
        del raws[name]
    if not raws:
        raise InputError("A grid needs a column of users, then a column for each item.")

    def place(row: int) -> str:
        return f"The row of user {id_text(owners[row])!r}"

    grid = np.column_stack(read_numbers(raws, "rating", conventions, place))
    is_full = not np.isnan(grid).any()
    if is_full and kind != "ratings" and (np.isin(grid, (0, 1)).all() or (grid == 0).mean() > 0.5):
        note(
            "The grid has no empty cell, so its zeros are taken for gaps. "
            "If they are ratings, say --kind ratings."
        )
        grid[grid == 0] = np.nan
    rows, columns = np.nonzero(~np.isnan(grid))
    values = grid[rows, columns]
    kind = kind_of(values) if kind == "auto" else kind
    check_counts(kind, values, lambda entry: place(int(rows[entry])))
    users, user_numbers = Names.learn(owners, keep_text=keep_text)
    items, item_numbers = Names.learn(as_raw(list(raws)), keep_text=False)
    return _gathered(kind, (users, user_numbers[rows]), (items, item_numbers[columns]), values, None)


def _from_matrix(source: Any, kind: str) -> Interactions:
    """Users are rows and items columns, each named by its position. Only stored entries count."""
    if source.ndim != 2 or source.dtype.kind not in "iufb":
        raise InputError(
            "A sparse matrix must hold real numbers, with a row for each user and a column for each item."
        )
    users, items = (Names(np.arange(count)) for count in source.shape)
    is_ordered = source.format == "csr" and source.has_canonical_format
    cells = source if is_ordered else source.tocoo()
    values = cells.data
    lowest, highest = (float(values.min()), float(values.max())) if len(values) else (np.nan, np.nan)
    if is_ordered and lowest == 1 == highest and kind in ("auto", "plain"):
        pairs = Rows.of(np.diff(source.indptr), source.indices.astype(np.int32), ONES, len(items))
        return Interactions("plain", users, items, pairs, None, None).compacted()
    cells = cells.tocoo()

    def place(entry: int) -> str:
        return f"Row {cells.row[entry]:,}, column {cells.col[entry]:,}"

    (values,) = read_numbers({"data": values}, "rating", Conventions(), place)
    kind = "plain" if source.dtype == bool and kind == "auto" else kind_of(values) if kind == "auto" else kind
    check_counts(kind, values, place)
    return _gathered(
        kind, (users, cells.row.astype(np.int32)), (items, cells.col.astype(np.int32)), values, None
    )


def _gathered(
    kind: str, users: tuple[Names, np.ndarray], items: tuple[Names, np.ndarray], values: Any, times: Any
) -> Interactions:
    """Leave out the rows that say nothing, each sort with a note, and order the rest."""
    if times is not None and (gaps := np.isnan(times)).any():
        times = None if gaps.all() else np.where(gaps, np.nanmax(times), times)
    events = Events(users[1], items[1], None if kind == "plain" else values, times)
    faults = {"no user": events.users == UNKNOWN, "no item": events.items == UNKNOWN}
    if values is not None:
        faults["no rating" if kind == "ratings" else "no count"] = np.isnan(values)
        if kind != "ratings":
            faults["a count of 0"] = values == 0
    kept = np.ones(len(events.users), bool)
    for fault, rows in faults.items():
        if count := int((rows & kept).sum()):
            note(f"Left out {counted(count, 'row')} with {fault}.")
            kept &= ~rows
    if not kept.any():
        raise InputError(
            f"The data has no row with a user and an item{'' if values is None else ' and a number'}."
        )
    return Interactions.gather(
        kind, users[0], items[0], events if kept.all() else events.take(np.flatnonzero(kept))
    ).compacted()


def _titles(items: Any, titles: Any) -> dict[str, str]:
    pairs = zip(map(id_text, items), titles, strict=True)
    return {
        item: text for item, title in pairs if item and not is_null(title) and (text := str(title).strip())
    }


def read_titles(source: Any) -> dict[str, str]:
    """Titles by the text of their item's id, from a dict, a pandas Series, or a table or file of the two."""
    if source is None:
        return {}
    is_pairs = isinstance(source, Mapping) and all(map(is_single, islice(source.values(), 2)))
    if is_pairs or (library(source) == "pandas" and source.ndim == 1):
        pairs = dict(source.items())
        return _titles(pairs, pairs.values())
    table = as_table(read_cells(source) if is_path(source) else source)
    if table.shape[1] < 2:
        raise InputError("The titles need two columns: the item's id, then its title.")
    names = [fold(name) for name in column_names(table)]
    title = next((names.index(name) for name in ("title", "name") if name in names), None)
    roles = recognised([name if j != title else "" for j, name in enumerate(names)])
    title = roles.get("title") if title is None else title
    item = names.index("id") if "id" in names else roles.get("item", int(title == 0))
    return _titles(table.column(item), table.column(int(item == 0) if title is None else title))
