"""One view of every kind of table that users pass, without importing the library that made it."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
lazy import narwhals as nw
lazy import polars as pl

from nearkin.runtime.errors import InputError, suggestion
from nearkin.tables.spelling import fold, is_null

Raw = Any
"""One column: a NumPy array of numbers, truth values or times, a Polars Series of text, or a list."""

FEW_ROWS = 8  # Up to here, going cell by cell beats setting up work on whole columns.
LONG = 2_000  # From here, text is worth handing to Polars.
COMMA_SEPARATED = "nearkin: comma-separated"
"""Names the categorical type, and then the `Raw`, of text whose file suggests that its points are decimal."""


def library(X: object) -> str:
    """ "pandas" or "polars" for their frames and series, subclasses included; otherwise ""."""
    homes = (kind.__module__.partition(".")[0] for kind in type(X).__mro__)
    return next((home for home in homes if home in ("pandas", "polars")), "")


def is_text(raw: Raw) -> bool:
    return not isinstance(raw, list | np.ndarray)


def comma_separated() -> Any:
    return pl.Categorical(pl.Categories(COMMA_SEPARATED))


def placeholder(position: int) -> str:
    """The name of a column that has none."""
    return f"column_{position + 1}"


class Table:
    """Rows and columns, whatever holds them. `names` is None when columns go by position."""

    names: list[str] | None = None
    shape: tuple[int, int]
    column: Callable[[int], Raw]

    def matrix(self) -> np.ndarray | None:
        """The whole table, if it holds numbers only. It may be the caller's own array."""
        return None

    def few_rows(self) -> Sequence[Sequence[object]] | None:
        """The rows as Python values, if there are few and they are cheap to get."""
        return None


class _Array(Table):
    def __init__(self, array: np.ndarray) -> None:
        self.array, self.shape = array, (array.shape[0], array.shape[1])
        self.column = lambda j: as_raw(array[:, j])

    def matrix(self) -> np.ndarray | None:
        return self.array if self.array.dtype.kind in "iufb" else None


class _Rows(Table):
    def __init__(self, rows: Sequence[Sequence[object]], names: list[str] | None) -> None:
        self.rows, self.names, self.shape = rows, names, (len(rows), len(rows[0]))
        self.column = lambda j: as_raw([row[j] for row in rows])

    def few_rows(self) -> Sequence[Sequence[object]] | None:
        return self.rows if len(self.rows) <= FEW_ROWS else None


class _Columns(Table):
    def __init__(self, columns: Mapping[Any, Any]) -> None:
        raws = [as_raw(values) for values in columns.values()]
        if len({len(raw) for raw in raws}) > 1:
            raise InputError("The columns differ in length. Give every column one value a row.")
        self.names, self.shape = list(map(str, columns)), (len(raws[0]), len(raws))
        self.column = raws.__getitem__


class _Polars(Table):
    def __init__(self, frame: Any) -> None:
        self.frame, self.names, self.shape = frame, frame.columns, frame.shape
        self.column = lambda j: as_raw(frame.to_series(j))

    def matrix(self) -> np.ndarray | None:
        numeric = all(kind.is_float() or kind.is_integer() for kind in self.frame.dtypes)
        return self.frame.to_numpy() if numeric else None

    def few_rows(self) -> Sequence[Sequence[object]] | None:
        return self.frame.rows() if self.shape[0] <= FEW_ROWS else None


class _Pandas(Table):
    def __init__(self, frame: Any) -> None:
        self.frame, self.shape = frame, frame.shape
        names = frame.columns.tolist()
        self.names = None if names == list(range(len(names))) else list(map(str, names))
        self.column = lambda j: as_raw(frame.iloc[:, j])

    def matrix(self) -> np.ndarray | None:
        kinds = set(self.frame.dtypes.tolist())
        numeric = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in kinds)
        return self.frame.to_numpy() if numeric else None

    def few_rows(self) -> Sequence[Sequence[object]] | None:
        if self.shape[0] > FEW_ROWS:
            return None
        rows = [self.frame.iloc[i].to_numpy() for i in range(self.shape[0])]
        # A row of numbers comes as floats, which would round a long identifier.
        if any(
            row.dtype.kind in "Mm" or (row.dtype.kind == "f" and (abs(row) >= 2**53).any()) for row in rows
        ):
            return None
        return [row.tolist() for row in rows]


def as_table(X: Any) -> Table:
    """View an array, a list of rows, dicts or texts, one dict, or a pandas or Polars frame as a table."""
    table = _view(X)
    if table.shape[1] == 0:
        raise InputError(
            f"The table has no columns: 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    return table


def _view(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if isinstance(X, Mapping):
        if X and all(
            isinstance(values, list | tuple | range) or getattr(values, "shape", ()) for values in X.values()
        ):
            return _Columns(X)
        return _Rows([list(X.values())], list(map(str, X)))
    if isinstance(X, list | tuple):
        return _from_list(X)
    if not isinstance(X, np.ndarray) and (home := library(X)):
        if type(X).__name__ == "LazyFrame":
            X = X.collect()
        if len(X.shape) == 1:
            is_row = home == "pandas" and not isinstance(X.name, str) and X.index.inferred_type == "string"
            return _view(X.to_dict() if is_row else X.to_frame())
        return _Pandas(X) if home == "pandas" else _Polars(X)
    if hasattr(X, "tocsr"):
        raise InputError("Sparse input is not supported as a table. Pass X.toarray().")
    if isinstance(X, str) or hasattr(X, "__fspath__"):
        raise InputError(f"Expected a table, but got {str(X)[:60]!r}. Read a file with nearkin.read_table.")
    return _from_array(_unmasked(X))


def _unmasked(X: Any) -> np.ndarray:
    array = np.asarray(X)
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported. Give the real and imaginary parts a column each.")
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.array(np.nan if array.dtype.kind in "iuf" else None), array)
    return array


def _from_array(array: np.ndarray) -> Table:
    if array.ndim == 1 and array.dtype.names:
        return _Columns({name: array[name] for name in array.dtype.names})
    if array.ndim == 1 and array.size and all(isinstance(value, str) or value is None for value in array):
        array = array[:, None]
    if array.ndim != 2:
        raise InputError(
            f"Expected a table of rows and columns, but got shape {array.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row."
        )
    return _Array(array)


def _from_list(rows: Sequence[Any]) -> Table:
    if not rows:
        raise InputError("The table has no rows.")
    if all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))
        return _Rows([[row.get(name) for name in names] for row in rows], list(map(str, names)))
    if not all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        return _from_array(np.array(rows, dtype=object))
    for i, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise InputError(
                f"Row {i} has {len(row)} values, but row 0 has {len(rows[0])}. Give None for gaps."
            )
    if all(isinstance(value, int | float | np.number) for row in rows for value in row):
        return _from_array(_unmasked(rows))
    return _Rows(rows, None)


def as_raw(values: Any) -> Raw:
    """One column, from any sequence or series, in one of the three forms of `Raw`."""
    home = "" if isinstance(values, list | np.ndarray) else library(values)
    if home == "polars":
        return _from_polars(values)
    if home == "pandas":
        if getattr(values.dtype, "tz", None):
            values = values.array.tz_convert(None)
        plain = (
            isinstance(getattr(values.dtype, "numpy_dtype", values.dtype), np.dtype)
            and not values.isna().any()
        )
        typed = plain or isinstance(values.dtype, np.dtype) or values.dtype.kind == "M"
        values = values.to_numpy() if typed else np.where(values.isna(), None, values.astype(object))
    if not isinstance(values, list | tuple):
        values = _unmasked(values)
        if values.dtype.kind in "iufbMm":
            return values
        values = (values.astype(str) if values.dtype.kind == "S" else values).tolist()
    kinds = set(map(type, values))
    if kinds <= {int, float, np.float64, np.int64} and (array := np.array(values)).dtype.kind in "if":
        return array
    if len(values) >= LONG and str in kinds and kinds <= {str, type(None), float}:
        if float in kinds:  # pandas marks gaps in text with NaN.
            values = [None if value != value else value for value in values]
        if float not in kinds or not any(type(value) is float for value in values):
            return pl.Series(values, dtype=pl.String)
    if any(kind.__hash__ is None for kind in kinds):
        return [str(value) if type(value).__hash__ is None else value for value in values]
    return list(values)


def _from_polars(series: Any) -> Raw:
    kind = series.dtype
    if isinstance(kind, pl.Categorical) and kind == comma_separated():
        return series.cast(pl.String).alias(COMMA_SEPARATED)
    if isinstance(kind, pl.String | pl.Categorical | pl.Enum):
        return series.cast(pl.String)
    if kind.is_decimal():
        return series.cast(pl.Float64).to_numpy()
    if kind.is_float() or kind in (pl.Date, pl.Datetime, pl.Duration):
        return series.to_numpy()
    if kind.is_integer() or kind == pl.Boolean:
        exact = not series.has_nulls() or (kind.is_integer() and (series.abs().max() or 0) < 2**53)
        if exact:
            return series.to_numpy()
    return as_raw(series.to_list())


def distinct(raw: Raw) -> tuple[list[Any], np.ndarray]:
    """The distinct values of a column, and each row's place among them."""
    if is_text(raw):
        values = raw.unique().drop_nulls()
        places = raw.cast(pl.Enum(values)).to_physical().cast(pl.Int32).fill_null(len(values))
        return values.to_list() + [None] * raw.has_nulls(), places.to_numpy()
    if isinstance(raw, np.ndarray):
        found, inverse = np.unique(
            raw.astype("M8[us]") if raw.dtype.kind == "M" else raw, return_inverse=True
        )
        return found.tolist(), inverse
    seen: dict[Any, int] = {}
    order = [seen.setdefault(None if is_null(value) else value, len(seen)) for value in raw]
    return list(seen), np.array(order, np.intp)


def column_positions(names: Sequence[str], wanted: Sequence[object]) -> list[int | None]:
    """Where each wanted name is: as spelled, or else in any letter case and spacing."""
    exact = {name: j for j, name in reversed(list(enumerate(names)))}
    asked = [str(name) for name in wanted]
    loose: dict[str, list[int]] = {}
    if absent := [name for name in asked if name not in exact]:
        claimed = set(asked)
        for j, name in enumerate(names):
            if name not in claimed:
                loose.setdefault(_name_key(name), []).append(j)
    for name in absent:
        matches = loose.get(_name_key(name), [])
        if len(matches) > 1:
            both = " or ".join(repr(names[j]) for j in matches)
            raise InputError(f"The column {name!r} could be {both}. Spell it exactly, or rename one.")
        exact.update((name, j) for j in matches)
    return [exact.get(name) for name in asked]


def _name_key(name: str) -> str:
    return re.sub(r"[ _]", "", fold(name))


def find_column(names: Sequence[str], wanted: object) -> str:
    """The one of `names` that the user means by `wanted`."""
    texts = list(map(str, names))
    (position,) = column_positions(texts, [wanted])
    if position is None:
        raise InputError(f"There is no column {wanted!r}. {suggestion(wanted, texts)}")
    return list(names)[position]


def like_input(X: Any, values: Any, name: str = "prediction") -> Any:
    """One result a row of `X`, in the kind of container that `X` is.

    `values` is an array, or a dict of named columns. pandas keeps its index. For other inputs an
    array stays as it is, and named columns stand side by side in one array.
    """
    home = "" if isinstance(X, np.ndarray | dict | list) else library(X)
    is_column = not isinstance(values, Mapping) and np.ndim(values) == 1
    if not home:
        return np.column_stack(list(values.values())) if isinstance(values, Mapping) else values

    package = nw.Implementation.from_string(home).to_native_namespace()
    if home == "pandas":
        index = X.index if X.ndim == 2 or len(X) == len(values) else None
        return package.Series(values, index, name=name) if is_column else package.DataFrame(values, index)

    def series(title: object, column: Any) -> Any:
        is_objects = getattr(column, "dtype", None) == np.dtype(object)
        return package.Series(str(title), column.tolist() if is_objects else column, strict=False)

    if is_column:
        return series(name, values)
    columns = values.items() if isinstance(values, Mapping) else enumerate(values.T)
    return package.DataFrame([series(title, column) for title, column in columns])


def take_rows(X: Any, rows: Any) -> Any:
    """The rows of `X` at the given positions, or under a mask, in the kind of container that `X` is."""
    rows = np.asarray(rows)
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp)
    if isinstance(X, Mapping):
        if isinstance(_view(X), _Columns):
            return {name: take_rows(values, rows) for name, values in X.items()}
        X = [X]
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    home = library(X)
    return X.iloc[rows] if home == "pandas" else X[rows] if home else np.asanyarray(X)[rows]
