"""Write a table whole or not at all, so that no spreadsheet takes its text for a formula."""

import codecs
import gzip
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

lazy import polars as pl
lazy from polars.io.plugins import register_io_source

from nearkin.runtime.errors import InputError
from nearkin.storage import replacing
from nearkin.tables.batches import BATCH_ROWS, Batches
from nearkin.tables.sheets import SHEET_ROWS, write_sheet

_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^\s*(?:-+|\+|[-+][$£€¥]?[0-9.,' ]*[0-9](?:[eE][-+]?[0-9]+)? ?[%$£€¥]?)\s*$"


def write_table(
    table: pl.DataFrame | Batches, path: str | os.PathLike[str] | None = None, *, as_json: bool = False
) -> None:
    """Write CSV, or what the extension asks for: tsv, parquet, jsonl, json, xlsx, any with .gz after it.

    None or "-" is standard output, which gets CSV or, with `as_json`, a list of records.
    """
    batches = table if isinstance(table, Batches) else Batches.of(table)
    if path is None or os.fspath(path) == "-":
        sys.stdout.flush()
        for text in _texts(batches, ".json" if as_json else ".csv"):
            if hasattr(sys.stdout, "buffer"):  # UTF-8, whatever the console's code page.
                sys.stdout.buffer.write(text.encode())
            else:
                sys.stdout.write(text)
        sys.stdout.flush()
        return
    kind = output_kind(path)
    with replacing(path) as file:
        if Path(path).name.lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                _write(batches, kind, packed)  # type: ignore[arg-type]
        else:
            if kind in (".csv", ".tsv") and not all(map(_is_ascii, batches)):
                file.write(codecs.BOM_UTF8)  # Without the mark, Excel garbles UTF-8.
            _write(batches, kind, file)


def output_kind(path: str | os.PathLike[str]) -> str:
    """The extension that sets the format."""
    kind = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if kind in (".xls", ".ods", ".zip", ".bz2", ".xz", ".feather", ".kin"):
        raise InputError(f"Cannot write a table as {kind}. Name it .csv, .tsv, .xlsx, .parquet or .jsonl.")
    return kind


def _write(batches: Batches, kind: str, file: BinaryIO) -> None:
    if kind == ".xlsx":
        write_sheet(_flat(batches.head(SHEET_ROWS + 1)), file)
    elif kind in (".parquet", ".pq") and len(batches) == 1:
        batches.whole().write_parquet(file)
    elif kind in (".parquet", ".pq"):
        source = register_io_source(lambda *_: iter(batches), schema=batches.last().schema)
        source.sink_parquet(file, row_group_size=BATCH_ROWS)
    else:
        for text in _texts(batches, kind):
            file.write(text.encode())


def _texts(batches: Batches, kind: str) -> Iterator[str]:
    parts = (
        frame.slice(at, BATCH_ROWS) for frame in batches for at in range(0, frame.height or 1, BATCH_ROWS)
    )
    for place, frame in enumerate(parts):
        if kind == ".json":
            yield ("," if place else "[") + frame.write_json()[1:-1]
        elif kind in (".jsonl", ".ndjson"):
            yield frame.write_ndjson()
        else:
            separator = "\t" if kind in (".tsv", ".tab") else ","
            yield _defused(frame).write_csv(separator=separator, include_header=not place)
    if kind == ".json":
        yield "]\n"


def _is_ascii(frame: pl.DataFrame) -> bool:
    texts = pl.selectors.string().str
    found = _flat(frame).select((texts.len_bytes() > texts.len_chars()).any())
    return "".join(frame.columns).isascii() and not any(column.item() for column in found)


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with text in place of what a cell cannot hold."""
    return frame.with_columns(
        pl.Series(cells.name, [None if value is None else str(value) for value in cells.to_list()], pl.String)
        for cells in frame
        if cells.dtype.is_nested()
        or cells.dtype.base_type() in (pl.Categorical, pl.Enum, pl.Object, pl.Binary, pl.Duration)
    )


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe before each name and text that would start a formula. Signed numbers stay as they are."""

    def defuse(cells: pl.Series) -> pl.Series:
        risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)
        return ("'" + cells).zip_with(risky, cells).alias(cells.name)

    frame = _flat(frame)
    suspects = frame.select(pl.selectors.string().str.contains(_FORMULA).any())
    frame = frame.with_columns(defuse(frame[found.name]) for found in suspects if found.item())
    return frame.rename(
        dict(zip(frame.columns, defuse(pl.Series(frame.columns, dtype=pl.String)), strict=True))
    )
