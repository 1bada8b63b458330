"""The schema: what each column of the training table means, and the reading of any table by it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
lazy import polars as pl

from nearkin.runtime.errors import InputError, suggestion
from nearkin.storage import State
from nearkin.tables.batches import Batches
from nearkin.tables.cells import Cells
from nearkin.tables.columns import HOMES, Column, Columns, counted
from nearkin.tables.identifiers import is_key_name
from nearkin.tables.inputs import Table, as_table, column_positions, placeholder
from nearkin.tables.learning import each_column, learn_columns
from nearkin.tables.readers import Doubt, Reader, Strays, reader_for
from nearkin.tables.reading import TableReading
from nearkin.tables.restoring import restore_column, restore_values
from nearkin.tables.roles import column_position, column_roles, require_features
from nearkin.tables.spelling import MARKS, POINT, UNSTATED, Conventions

_DTYPES = {"numbers": np.float64, "codes": np.int32, "texts": object, "ids": object}


class Schema:
    """Made by `learn`. It never changes afterwards, so threads may share it.

    A table of plain numbers is described by arrays alone, since thousands of `Column` objects would
    cost more than the rest of a fit.
    """

    def __init__(self, width: int, names: list[str] | None, columns: list[Column] | None, plain: Any) -> None:
        self.width = width
        self.names = names
        """The training table's column names; None if it had none."""
        self._columns, self._plain = columns, plain
        self._matched: tuple[list[str] | None, int, list[int | None]] = (None, 0, [])

    @classmethod
    def learn(
        cls, X: Any, *, ids: Any = "auto", features: Any = None, conventions: Conventions = UNSTATED
    ) -> Schema:
        """Decide each column's kind.

        `ids` is "auto", None, or the columns that name rows. `features` is None for all the others,
        or the only columns to use.
        """
        return cls.learn_and_read(X, ids=ids, features=features, conventions=conventions)[0]

    @classmethod
    def learn_and_read(
        cls, X: Any, *, ids: Any = "auto", features: Any = None, conventions: Conventions = UNSTATED
    ) -> tuple[Schema, Cells]:
        """`learn`, with the cells that `read` would give for the same table, at no further cost."""
        table = as_table(X)
        rows, width = table.shape
        if rows == 0:
            raise InputError(f"The table has no rows: 0 sample(s) (shape={table.shape}). Give at least one.")
        if table.names and len(set(table.names)) < width:
            twice = Counter(table.names).most_common(1)[0][0]
            raise InputError(f"Two columns are named {twice!r}. Rename or drop one.")
        guess = isinstance(ids, str) and ids == "auto"
        matrix = table.matrix() if features is None and (guess or ids is None) else None
        if matrix is not None and not (guess and table.names and _may_hold_ids(table.names, matrix)):
            numbers = np.array(matrix, np.float64)
            schema = cls(width, table.names, None, None)
            cells = schema._plain_cells(numbers, strays := Strays())
            strays.report()
            gaps = np.isnan(numbers)
            counts = gaps.sum(0) if gaps.any() else np.zeros(width)
            schema._plain = np.array([counts, np.fmax.reduce(numbers, 0)])
            return schema, cells

        names = table.names or [placeholder(j) for j in range(width)]
        roles = column_roles(names, ids, features, table.names is not None)
        learned = learn_columns(table, names, roles, conventions)
        if "auto" in roles and not any(column.is_feature for column, _ in learned):  # Never the only ones.
            guessed = [j for j, role in enumerate(roles) if role == "auto" and learned[j][1] is not None]
            for j in [j for j in guessed if not (learned[j][0].whole or is_key_name(names[j]))] or guessed:
                roles[j] = "feature"
            learned = learn_columns(table, names, roles, conventions)
        require_features([column for column, _ in learned])
        schema = cls(width, table.names, [column for column, _ in learned], None)
        values = [learned[j][1] for j in schema._used]
        learned.clear()
        return schema, schema._assemble(values, rows)

    @cached_property
    def columns(self) -> Columns:
        """Every column of the training table, with its kind and the reason for it."""
        if self._columns is not None:
            return Columns(self._columns)
        return Columns(
            Column(self._name(j), "number", "holds numbers", int(gaps), side=POINT, largest=largest)
            for j, (gaps, largest) in enumerate(self._plain.T.tolist())
        )

    @property
    def conventions(self) -> Conventions:
        """The conventions on which all the columns agree."""

        def side(kind: str) -> int | None:
            sides = {column.side for column in self._columns or [] if column.kind == kind} - {None}
            return sides.pop() if len(sides) == 1 else None

        mark, order = side("number"), side("date")
        return Conventions(None if mark is None else MARKS[mark], None if order is None else bool(order))

    def _name(self, position: int) -> str:
        return self.names[position] if self.names else placeholder(position)

    def positions(self, home: str) -> np.ndarray:
        """The input column behind each column of "numbers", "codes", "texts" or "ids" in `Cells`."""
        if self._columns is None:
            return np.arange(self.width if home == "numbers" else 0)
        return np.array([j for j, c in enumerate(self._columns) if HOMES.get(c.kind) == home], np.intp)

    def position(self, wanted: object) -> int:
        """The place of a column given by name or by number."""
        return column_position([column.name for column in self.columns], wanted)

    @cached_property
    def _used(self) -> list[int]:
        """The columns that are read, in the order in which `Cells` holds them."""
        return [j for home in _DTYPES for j in self.positions(home).tolist()]

    @cached_property
    def _spans(self) -> list[tuple[slice, Any]]:
        ends = np.cumsum([0] + [len(self.positions(home)) for home in _DTYPES]).tolist()
        return [(slice(ends[i], ends[i + 1]), dtype) for i, dtype in enumerate(_DTYPES.values())]

    @cached_property
    def _readers(self) -> list[Reader]:
        return [reader_for(self.columns[j]) for j in self._used]

    def read(self, X: Any, *, conventions: Conventions = UNSTATED, strict: bool = False) -> Cells:
        """Read a table as the training table was read.

        `conventions` are those of this table, if they differ from training. A stray word in a number
        or date column is a gap and gets a note; with `strict` it is an error.
        """
        table = as_table(X)
        if (
            conventions == UNSTATED
            and (rows := table.few_rows())
            and (self._columns is not None or table.matrix() is None)
            and (cells := self._read_rows(rows, self._match(table)))
        ):
            return cells
        (cells,) = self.read_batches([table], conventions=conventions, strict=strict)
        return cells

    def read_batches(
        self, batches: Batches | list[Any], *, conventions: Conventions = UNSTATED, strict: bool = False
    ) -> Iterator[Cells]:
        """What `read` would give for the whole table, a batch at a time. Notes come after the last."""
        reading = None
        strays = Strays()
        for table in map(as_table, batches):
            places = self._match(table)
            if self._columns is None and (matrix := table.matrix()) is not None:
                in_order = table.names is None or table.names == self.names
                numbers = np.array(matrix if in_order else matrix[:, np.array(places)], np.float64)
                yield self._plain_cells(numbers, strays)
                continue
            if reading is None:
                columns = [self.columns[j] for j in self._used]
                reading = TableReading(columns, self._readers, places, batches, conventions, strays)
            yield self._assemble(reading.values(table), table.shape[0])
        if reading is not None:
            reading.check_kinds()
        if strict and strays.found:
            raise InputError(f"{strays.describe()[0]}. Correct it, or leave it empty.")
        strays.report()

    def _plain_cells(self, numbers: np.ndarray, strays: Strays) -> Cells:
        if (infinite := np.isinf(numbers)).any():
            for j in np.flatnonzero(infinite.any(0)).tolist():
                strays.clear(numbers[:, j], Column(self._name(j), "number"), numbers[:, j])
        nothing = np.empty((len(numbers), 0), object)
        return Cells(numbers, np.empty((len(numbers), 0), np.int32), nothing, nothing)

    def _read_rows(self, rows: Sequence[Sequence[object]], places: list[int | None]) -> Cells | None:
        """The quick way for a few rows. None if a cell needs more than its reader."""
        pairs = list(zip(self._readers, places, strict=True))
        try:
            read = [[None if j is None else reader.cell(row[j]) for reader, j in pairs] for row in rows]
        except Doubt:
            return None
        cells = Cells(*[np.array([row[span] for row in read], dtype) for span, dtype in self._spans])
        return None if np.count_nonzero(np.isinf(cells.numbers)) else cells

    def _assemble(self, values: list[Any], rows: int) -> Cells:
        """Gather the columns, emptying `values` on the way, so that a long table is not held twice."""
        arrays = [np.empty((span.stop - span.start, rows), dtype) for span, dtype in self._spans]
        lines = [line for array in arrays for line in array]

        def move(i: int) -> None:
            lines[i][:], values[i] = values[i], None

        each_column(move, len(lines), rows)
        return Cells(*(array.T for array in arrays))

    def _match(self, table: Table) -> list[int | None]:
        """Where `table` has each column that is read. Only identifiers may be absent."""
        names, width, places = self._matched
        if table.names != names or table.shape[1] != width:  # Requests repeat one layout.
            named = self._by_name(table.names) if self.names and table.names else None
            places = named or self._by_position(table.shape[1])
            self._matched = table.names, table.shape[1], places
        return places

    def _by_name(self, names: list[str]) -> Any:
        wanted = [self._name(j) for j in self._used]
        places = column_positions(names, wanted)
        features = self._spans[-1][0].start
        missing = [name for name, j in zip(wanted[:features], places, strict=False) if j is None]
        if not missing:
            return places
        if any(
            listed == [placeholder(j) for j in range(len(listed))] for listed in (names, self.names or [])
        ):
            return None  # One of the two files had no header.
        spare = [name for j, name in enumerate(names) if j not in set(places)]
        hint = suggestion(missing[0], spare)
        listed = ", ".join(map(repr, missing[:8])) + f" and {len(missing) - 8} more" * (len(missing) > 8)
        raise InputError(
            f"The table lacks {counted(len(missing), 'column')} that the model needs: {listed}. "
            + (hint.replace("Did you mean", "Is it named") + " " if hint.startswith("Did") else "")
            + "Add or rename it; its cells may be empty."
        )

    def _by_position(self, width: int) -> Any:
        if width == self.width:
            return self._used if self._columns is not None else list(range(width))
        features = [j for j, column in enumerate(self.columns) if column.is_feature]
        if width != len(features):
            raise InputError(
                f"X has {width} features, but nearkin is expecting {self.width} features as input. "
                "Give the columns of the training table, in their order."
            )
        places = {j: place for place, j in enumerate(features)}
        return [places.get(j) for j in self._used]

    def restore(self, cells: Cells) -> pl.DataFrame:
        """The rows in the user's names, spellings and units, without the unused columns."""
        return pl.DataFrame([restore_column(*pair) for pair in self._by_column(cells)])

    def records(self, cells: Cells) -> list[dict[str, Any]]:
        """What `restore` gives, as one dict a row."""
        named = {column.name: restore_values(column, values) for column, values in self._by_column(cells)}
        return [dict(zip(named, row, strict=True)) for row in zip(*named.values(), strict=True)]

    def _by_column(self, cells: Cells) -> list[tuple[Column, np.ndarray]]:
        """In the table's order."""
        values = dict(
            zip(self._used, (column for home in _DTYPES for column in getattr(cells, home).T), strict=True)
        )
        return [(column, values[j]) for j, column in enumerate(self.columns) if j in values]

    def to_state(self) -> State:
        columns = None if self._columns is None else [asdict(column) for column in self._columns]
        return {"width": self.width, "names": self.names, "columns": columns, "plain": self._plain}

    @classmethod
    def from_state(cls, state: State) -> Schema:
        columns = None if state["columns"] is None else [Column(**column) for column in state["columns"]]
        return cls(state["width"], state["names"], columns, state["plain"])


def _may_hold_ids(names: list[str], matrix: np.ndarray) -> bool:
    """Whether a table of numbers has a column that deserves a closer look, by its name or its values."""
    head = matrix[:200]
    whole = ((head == np.rint(head)) | np.isnan(head)).all(0)
    ordered = np.sort(head[:, whole], axis=0)
    unrepeated = (ordered[1:] == ordered[:-1]).sum(0) <= 0.1 * len(head)
    return bool(unrepeated.any()) or any(is_key_name(names[j]) for j in np.flatnonzero(whole))
