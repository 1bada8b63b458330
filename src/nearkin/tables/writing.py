"""Write a table whole or not at all, so that no spreadsheet takes its text for a formula."""

import codecs
import gzip
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from nearkin.runtime.errors import InputError
from nearkin.storage import replacing

if TYPE_CHECKING:
    import polars as pl

_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^\s*(?:-+|\+|[-+][$£€¥]?[0-9.,' ]*[0-9](?:[eE][-+]?[0-9]+)? ?[%$£€¥]?)\s*$"
SHEET_ROWS, SHEET_COLUMNS, SHEET_CELL = 1_048_575, 16_384, 32_767


def write_table(frame: "pl.DataFrame", path: str | os.PathLike[str] | None = None) -> None:
    """Write CSV, or what the extension asks for: tsv, parquet, jsonl, json, xlsx, any with .gz after it.

    None or "-" is CSV on standard output.
    """
    if path is None or os.fspath(path) == "-":
        text = _defused(frame).write_csv()
        sys.stdout.flush()
        if hasattr(sys.stdout, "buffer"):  # UTF-8, whatever the console's code page.
            sys.stdout.buffer.write(text.encode())
        else:
            sys.stdout.write(text)
        sys.stdout.flush()
        return
    name = Path(path).name.lower()
    kind = Path(name.removesuffix(".gz")).suffix
    if kind in (".xls", ".ods", ".zip", ".bz2", ".xz", ".feather", ".kin"):
        raise InputError(f"Cannot write a table as {kind}. Name it .csv, .tsv, .xlsx, .parquet or .jsonl.")
    with replacing(path) as file:
        if name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                _write(frame, kind, packed, marked=False)  # type: ignore[arg-type]
        else:
            _write(frame, kind, file, marked=kind in (".csv", ".tsv"))


def _write(frame: "pl.DataFrame", kind: str, file: BinaryIO, *, marked: bool) -> None:
    if kind == ".xlsx":
        _write_sheet(_flat(frame), file)
    elif kind in (".parquet", ".pq"):
        frame.write_parquet(file)
    elif kind in (".jsonl", ".ndjson", ".json"):
        file.write((frame.write_json() if kind == ".json" else frame.write_ndjson()).encode())
    else:
        text = _defused(frame).write_csv(separator="\t" if kind in (".tsv", ".tab") else ",")
        if marked and not text.isascii():  # Without the mark, Excel garbles UTF-8.
            file.write(codecs.BOM_UTF8)
        file.write(text.encode())


def _flat(frame: "pl.DataFrame") -> "pl.DataFrame":
    """The frame with text in place of what a cell cannot hold."""
    import polars as pl

    return frame.with_columns(
        pl.Series(cells.name, [None if value is None else str(value) for value in cells.to_list()], pl.String)
        for cells in frame
        if cells.dtype.is_nested()
        or cells.dtype.base_type() in (pl.Categorical, pl.Enum, pl.Object, pl.Binary, pl.Duration)
    )


def _defused(frame: "pl.DataFrame") -> "pl.DataFrame":
    """An apostrophe before each name and text that would start a formula. Signed numbers stay as they are."""
    import polars as pl

    def defuse(cells: pl.Series) -> pl.Series:
        risky = cells.str.contains(_FORMULA)
        if not risky.any():
            return cells
        return ("'" + cells).zip_with(risky & ~cells.str.contains(_HARMLESS), cells).alias(cells.name)

    frame = _flat(frame)
    frame = frame.with_columns(defuse(cells) for cells in frame if cells.dtype == pl.String)
    return frame.rename(
        dict(zip(frame.columns, defuse(pl.Series(frame.columns, dtype=pl.String)), strict=True))
    )


def _write_sheet(frame: "pl.DataFrame", file: BinaryIO) -> None:
    import polars as pl

    try:
        from xlsxwriter import Workbook
    except ImportError:
        raise InputError("Writing xlsx needs an extra. Run: pip install 'nearkin[excel]'") from None
    longest = max(
        (cells.str.len_chars().max() or 0 for cells in frame if cells.dtype == pl.String), default=0
    )
    if frame.height > SHEET_ROWS or frame.width > SHEET_COLUMNS or longest > SHEET_CELL:  # type: ignore[operator]
        raise InputError(
            f"A sheet holds {SHEET_ROWS:,} rows, {SHEET_COLUMNS:,} columns and {SHEET_CELL:,} characters "
            "a cell, and this table has more. Write .csv or .parquet."
        )
    timed = any(kind == pl.Datetime for kind in frame.dtypes)
    options = {
        "default_date_format": "yyyy-mm-dd hh:mm:ss" if timed else "yyyy-mm-dd",
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "in_memory": True,
    }
    with Workbook(file, options) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(
            str, lambda sheet, row, column, text, *_: sheet.write_string(row, column, text)
        )
        sheet.write_row(0, 0, frame.columns)
        for row, cells in enumerate(frame.fill_nan(None).iter_rows(), 1):
            sheet.write_row(row, 0, cells)
        sheet.autofit()
