"""How one row is written in JSON for each kind of data, and its way to what the model takes."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from nearkin.metrics import Metric
from nearkin.runtime.errors import InputError
from nearkin.search.matrices import MatrixSchema
from nearkin.search.space import STRING_METRICS
from nearkin.server.fields import LONGEST_ECHO, array, bounded, field_name, record, scalar
from nearkin.server.limits import Limits, Refusal
from nearkin.tables import Cells, Column, Schema

ANY_CELL = ("string", "number", "boolean", "null")
CELL_TYPES = {"number": ("number", "string", "null"), "date": ("string", "null"), "text": ("string", "null")}
REMEDIES = {"date": "Write it as 2024-12-31", "number": "Give a plain number"}


class Form(NamedTuple):
    row: Any
    """The type of one row."""
    read: Callable[[list[Any], str], Any]
    """From checked rows, and the name of their field, to the library's input."""
    example: Any
    """A made-up row."""


def schema_form(schema: Schema | MatrixSchema, limits: Limits) -> Form:
    """For a model that takes cells."""
    if isinstance(schema, Schema):
        table = _Table(schema, limits)
        return Form(table.row, table.cells, table.example)
    form = _sets(limits) if schema.of_sets else _sparse(schema.width)
    return form._replace(read=lambda rows, field: schema.read(form.read(rows, field)))


def metric_form(metric: Metric, limits: Limits) -> Form:
    """For a model that hands rows to its metric."""
    learned = metric.to_state()["fields"]
    if metric.name in STRING_METRICS or learned.get("of_strings"):
        string = scalar("string", longest=max(limits.string, learned.get("n_columns") or 0))
        return Form(string, lambda rows, _: rows, "a" * (learned.get("n_columns") or 5))
    if learned.get("layout"):
        table = _Table(Schema.from_state(learned["layout"]), limits)
        return Form(table.row, table.checked, table.example)
    if learned.get("elements") is not None:
        return _sets(limits)
    if learned["sparse"]:
        return _sparse(learned["n_columns"])
    symbols = scalar("string", "number", "boolean", longest=limits.string)
    return vectors(learned["n_columns"], learned["names"], symbols if metric.name == "hamming" else None)


def vectors(width: int, names: list[str] | None = None, symbol: Any = None) -> Form:
    """Rows of numbers, or of symbols, without gaps."""
    cell, example = symbol or scalar("number", "boolean"), [j % 2 for j in range(width)]

    def read(rows: list[Any], _: str) -> np.ndarray:
        listed = [[row[name] for name in names] for row in rows] if names else rows
        if symbol:
            return np.array(listed, object)
        # Whole numbers past 2**53 stay exact in int64. All others take one type, and so one kernel.
        matrix = np.array(listed)
        is_huge = matrix.dtype.kind in "iu" and np.abs(matrix).max() > 2**53
        return matrix if is_huge else matrix.astype(np.float64)

    if names:
        return Form(record(dict.fromkeys(names, cell)), read, dict(zip(names, example, strict=True)))
    return Form(array(cell, width, width), read, example)


def _sets(limits: Limits) -> Form:
    row = array(scalar("string", "number", longest=limits.string), None, 0, "The elements of a set.")
    return Form(row, lambda rows, _: list(map(set, rows)), ["a"])


def _sparse(width: int) -> Form:
    def read(rows: list[Any], field: str) -> Any:
        for i, row in enumerate(rows):
            if len(row["values"]) != len(row["indices"]):
                raise Refusal("Give one value for each index.", field_name(field, i, "values"))
        values, indices = ([each for row in rows for each in row[part]] for part in ("values", "indices"))
        ends = np.cumsum([0, *(len(row["values"]) for row in rows)])
        return csr_array(
            (np.array(values, np.float64), np.array(indices, np.int64), ends), (len(rows), width)
        )

    index, value = bounded(int, ge=0, lt=width), scalar("number")
    row = record({"indices": array(index, width, 0), "values": array(value, width, 0)})
    return Form(row, read, {"indices": [0], "values": [1]})


class _Table:
    """A row is an object if the columns have names. Otherwise it is an array, or a lone text."""

    def __init__(self, schema: Schema, limits: Limits) -> None:
        self.schema, columns = schema, schema.columns
        self.is_text = schema.names is None and [column.kind for column in columns] == ["text"]
        example = [_example(column, j) for j, column in enumerate(columns)]
        self.example: Any = example[0] if self.is_text else example
        if schema.names:
            cells = {column.name: _cell_type(column, limits) for column in columns}
            features = {column.name: cells.pop(column.name) for column in columns if column.is_feature}
            self.row, self.example = record(features, cells), dict(zip(schema.names, example, strict=True))
        elif len({column.kind for column in columns}) == 1:
            cell = _cell_type(columns[0], limits)
            self.row = cell if self.is_text else array(cell, schema.width, schema.width)
        else:
            self.row = array(scalar(*ANY_CELL, longest=limits.text), schema.width, schema.width)

    def cells(self, rows: list[Any], field: str) -> Cells:
        rows = [[row] for row in rows] if self.is_text else rows
        try:
            return self.schema.read(rows, strict=True)
        except InputError:
            # The library's message can quote the training table, as in "numbers up to 72".
            raise self._refusal(rows, field) from None

    def checked(self, rows: list[Any], field: str) -> list[Any]:
        self.cells(rows, field)
        return rows

    def _refusal(self, rows: list[Any], field: str) -> Refusal:
        """Bisects to the first cell with which the rows so far cannot be read."""
        columns, names = self.schema.columns, self.schema.names
        listed = [[row.get(name) for name in names] for row in rows] if names else rows

        def fails(row: int, column: int) -> bool:
            last = listed[row][: column + 1] + [None] * (len(columns) - column - 1)
            try:
                self.schema.read([*listed[:row], last], strict=True)
            except InputError:
                return True
            return False

        i = bisect_left(range(len(rows) - 1), True, key=lambda row: fails(row, len(columns) - 1))
        j = bisect_left(range(len(columns) - 1), True, key=lambda column: fails(i, column))
        kind, value = columns[j].kind, repr(listed[i][j])[:LONGEST_ECHO]
        remedy = REMEDIES.get(kind, "Correct it")
        return Refusal(
            f"{value} cannot be read as a {kind} of the training table. {remedy}, or null for a gap.",
            field_name(field, i, names[j] if names else j),
        )


def _cell_type(column: Column, limits: Limits) -> Any:
    """It tells the column's kind, and nothing of its categories or range."""
    longest = limits.text if column.kind in ("text", "unused") else limits.string
    about = f"A {column.kind}, or null for a gap." if column.is_feature else "Plays no part in the answer."
    return scalar(*CELL_TYPES.get(column.kind, ANY_CELL), longest=longest, about=about)


def _example(column: Column, position: int) -> Any:
    return {"number": position % 2, "date": "2024-12-31", "boolean": True}.get(column.kind, "a")
