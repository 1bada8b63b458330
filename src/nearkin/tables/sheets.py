"""Workbooks, which need the extra `excel` and are held in memory whole."""

import io
import zipfile
from typing import BinaryIO

lazy import polars as pl

from nearkin.runtime.errors import InputError, suggestion
from nearkin.runtime.progress import note
from nearkin.tables.batches import Shelf
from nearkin.tables.layout import HEAD_ROWS, find_layout, tidy
from nearkin.tables.limits import check_unpacked

SHEET_ROWS, SHEET_COLUMNS, SHEET_CELL = 1_048_575, 16_384, 32_767


def read_sheet(data: bytes, header: bool | str, sheet: str | None) -> pl.DataFrame:
    try:
        import fastexcel
    except ImportError:
        raise InputError("workbooks need an extra. Run: pip install 'nearkin[excel]'") from None
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_unpacked(sum(member.file_size for member in archive.infolist()), len(data))
    try:
        book = fastexcel.read_excel(data)
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"it has no sheet {sheet!r}. {suggestion(sheet, book.sheet_names)}")
        names = book.sheet_names if sheet is None else [sheet]
        heads = [
            book.load_sheet(name, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
            for name in names
        ]
        # The first sheet that holds a table, since a cover sheet has a few lines in one column.
        head = max(
            heads,
            key=lambda sheet: (sheet.visible == "visible", sheet.width > 1 < sheet.height, sheet.height > 0),
        )
        if sum(other.height > 0 for other in heads) > 1:
            note(
                f"Read the sheet {head.name!r}, one of {len(heads)}. "
                "Choose another with --sheet (in Python, sheet=)."
            )
        layout = find_layout([[cell or "" for cell in row] for row in head.to_polars().rows()], header)
        body = book.load_sheet(
            head.name, header_row=None, skip_rows=layout.start, schema_sample_rows=None
        ).to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"it is not a readable workbook ({str(error).splitlines()[0]}). Save it as xlsx or CSV."
        ) from None
    body = body.with_columns(pl.selectors.string().str.strip_chars().replace("", None))
    with Shelf(on_disk=False) as shelf:
        body = tidy([body], layout.header, shelf).whole()
    # A sheet has no integers and no plain dates, only values that happen to be whole.
    floats, moments = body.select(pl.selectors.float()), body.select(pl.selectors.datetime())
    return body.with_columns(
        *(
            cells.cast(pl.Int64)
            for cells in floats
            if ((cells == cells.round()) & (cells.abs() < 2**53)).all()
        ),
        *(cells.cast(pl.Date) for cells in moments if (cells == cells.dt.truncate("1d")).all()),
    )


def write_sheet(frame: pl.DataFrame, file: BinaryIO) -> None:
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
