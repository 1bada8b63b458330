"""The one way in for every file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, Any

lazy import polars as pl

from nearkin.runtime.errors import InputError, suggestion
from nearkin.tables import batches
from nearkin.tables.batches import Batches, Shelf
from nearkin.tables.delimited import split_table
from nearkin.tables.dialects import find_dialect
from nearkin.tables.inputs import as_table, comma_separated
from nearkin.tables.learning import learn_columns
from nearkin.tables.limits import LONGEST_CELL, check_columns, long_cell
from nearkin.tables.records import read_records
from nearkin.tables.restoring import restore_column
from nearkin.tables.sheets import read_sheet
from nearkin.tables.sources import Source, Text, first_bytes, opened
from nearkin.tables.spelling import Conventions

RAGGED = ("error", "fill", "skip")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


def read_table(
    path: Source, *, decimal: str | None = None, day_first: bool | None = None, **options: Any
) -> pl.DataFrame:
    """Read a CSV, TSV, xlsx, Parquet or JSON Lines file, gzipped or not, as a typed Polars frame.

    Columns of text are read as a model reads them: into numbers, dates, or text with one spelling
    for each category. `decimal` ("." or ",") and `day_first` settle ambiguous cells. The other
    options are those of `read_cells`: header, separator, encoding, sheet and ragged.
    """
    conventions = Conventions(decimal, day_first)
    frame = read_cells(path, **options)
    text = frame.select(pl.selectors.string() | pl.selectors.by_dtype(comma_separated()))
    if text.is_empty():
        return frame
    typed = []
    for column, values in learn_columns(as_table(text), text.columns, ["auto"] * text.width, conventions):
        cells = text[column.name].cast(pl.String)
        if values is not None and column.kind == "boolean" and column.levels[1].lower() == "true":
            typed.append(restore_column(column, values) == column.levels[1])
        elif values is None or column.padded:
            typed.append(cells.clear(len(cells)) if values is None else cells)
        elif column.kind == "category" and cells.str.contains(r"^(0|[1-9][0-9]{0,17})$").all():
            typed.append(cells.cast(pl.Int64))
        else:
            typed.append(restore_column(column, values))
    return frame.with_columns(typed)


def read_cells(path: Source, **options: Any) -> pl.DataFrame:
    """A file's table, with its header found and junk rows removed. Cells of text formats stay text.

    The options are those of `read_batches`: header, separator, encoding, sheet and ragged.
    """
    with Shelf(on_disk=False) as shelf:
        return read_batches(path, shelf, **options).whole()


def read_batches(
    path: Source,
    shelf: Shelf,
    *,
    header: bool | str = "auto",
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    ragged: str = "error",
) -> Batches:
    """The table of `read_cells` in batches, which last as long as `shelf`.

    `path` "-" is standard input. Without a header, columns are named column_1, column_2 and so on.
    A row with the wrong number of cells is an "error", or `ragged` may "skip" it or "fill" it with gaps.
    """
    if ragged not in RAGGED:
        raise InputError(f"ragged is {ragged!r}. {suggestion(ragged, RAGGED)}")
    if header not in ("auto", True, False):
        raise InputError(f"header is {header!r}. Give True, False or 'auto'; title lines are skipped anyway.")
    with opened(path, shelf) as file:
        start = first_bytes(file)
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return shelf.keep([read_sheet(file.read(), header, sheet)])
        if start.startswith(b"PAR1") and b"\0" in start:
            return shelf.keep(_read_parquet(file, in_batches=shelf.on_disk))
        text = Text(file, encoding)
        if _JSON.match(text.start) or str(path).removesuffix(".gz").endswith((".jsonl", ".ndjson")):
            return read_records(text, shelf)
        return split_table(text, shelf, header, separator, ragged)


def read_lines(
    path: Source, *, split: bool = False, separator: str | None = None, encoding: str | None = None
) -> list[Any]:
    """The lines of a file that are not blank, trimmed: a list of words or names.

    With `split`, each line is a list of its cells, however many: a basket.
    """
    with Shelf(on_disk=False) as shelf, opened(path, shelf) as file:
        text = Text(file, encoding)
        if split:
            records = find_dialect(text, separator, ragged=True).records(text.rewound().lines())
            lines: list[Any] = [[word for cell in row.cells if (word := cell.strip())] for row in records]
        else:
            lines = [line.strip() for line in "".join(text.rewound().blocks()).split("\n")]
            if max(map(len, lines)) > LONGEST_CELL:
                raise long_cell("it")
        if not any(lines):
            raise InputError("it is empty.")
        return [line for line in lines if line]


@contextmanager
def _plain(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """The same file in the one form that Polars does not copy into memory.

    The two share a position. Polars starts from it, and `file` has read ahead and expects it unchanged.
    """
    with open(file.fileno(), "rb", closefd=False) as plain:
        position = os.lseek(file.fileno(), 0, os.SEEK_CUR)
        plain.seek(0)
        try:
            yield plain
        finally:
            os.lseek(file.fileno(), position, os.SEEK_SET)


def _read_parquet(file: IO[bytes], *, in_batches: bool) -> Iterator[pl.DataFrame]:
    try:
        with _plain(file) if in_batches else nullcontext(file) as plain:
            table = pl.scan_parquet(plain)
            check_columns(len(table.collect_schema()))
            if in_batches:
                yield table.clear().collect()
                yield from table.collect_batches(chunk_size=batches.BATCH_ROWS)
            else:
                yield table.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"it is damaged ({str(error).splitlines()[0]}). Export it again.") from None
