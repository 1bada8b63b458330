"""Read a new table's columns, in one batch or many, by conventions that hold for all of it."""

from typing import Any

import numpy as np

from nearkin.tables.batches import Batches
from nearkin.tables.columns import HOMES, Column
from nearkin.tables.inputs import Raw, Table, as_table
from nearkin.tables.learning import each_column
from nearkin.tables.readers import Doubt, Reader, Strays
from nearkin.tables.respelling import check_kind, respelled_readers
from nearkin.tables.spelling import UNSTATED, Conventions


class TableReading:
    """`columns`, of which numbers and dates come first, are found at `places` in each batch."""

    def __init__(
        self,
        columns: list[Column],
        readers: list[Reader],
        places: list[int | None],
        batches: Batches | list[Any],
        conventions: Conventions,
        strays: Strays,
    ) -> None:
        self.columns, self.readers, self.places = columns, readers, places
        self.batches, self.conventions, self.strays = batches, conventions, strays
        self.valued = sum(HOMES[column.kind] == "numbers" for column in columns)
        self.blank = set(range(self.valued))
        """The columns that have given no value so far."""
        self.misfits: dict[int, Raw] = {}
        """For those of them that have strays, the first batch with any."""
        # A doubt in the last batch changes how the first is read. A lone batch can simply be read again.
        if conventions != UNSTATED or (len(batches) > 1 and self._has_doubts()):
            self._respell()

    def values(self, table: Table) -> list[Any]:
        raws = self._raws(table, len(self.columns))
        try:
            values = self._read(raws, table)
        except Doubt:
            self._respell()
            values = self._read(raws, table)
        for i, column in enumerate(self.columns[: self.valued]):
            self.strays.clear(values[i], column, raws[i])
            if i in self.blank and not np.isnan(values[i]).all():
                self.blank.remove(i)
                self.misfits.pop(i, None)
            elif i in self.blank and column.name in self.strays.found:
                self.misfits.setdefault(i, raws[i])
        return values

    def check_kinds(self) -> None:
        for i in sorted(self.misfits):
            check_kind(self.columns[i], self.misfits[i], self.strays)

    def _raws(self, table: Table, count: int) -> list[Raw]:
        return [None if j is None else table.column(j) for j in self.places[:count]]

    def _read(self, raws: list[Raw], table: Table) -> list[Any]:
        def read(i: int) -> Any:
            return None if raws[i] is None else self.readers[i].column(raws[i])

        return each_column(read, len(raws), table.shape[0])

    def _has_doubts(self) -> bool:
        try:
            for table in map(as_table, self.batches if self.valued else []):
                self._read(self._raws(table, self.valued), table)
        except Doubt:
            return True
        return False

    def _respell(self) -> None:
        parts = (self._raws(as_table(batch), self.valued) for batch in self.batches)
        readers = respelled_readers(self.columns[: self.valued], parts, self.conventions)
        self.readers = readers + self.readers[self.valued :]
