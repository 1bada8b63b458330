"""The one way in for every file."""

import codecs
import gzip
import io
import json
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearkin.runtime.errors import InputError, suggestion
from nearkin.runtime.progress import note
from nearkin.tables.delimited import find_dialect, split_table
from nearkin.tables.inputs import as_table, comma_separated
from nearkin.tables.layout import HEAD_ROWS, find_layout, tidy
from nearkin.tables.learning import learn_columns
from nearkin.tables.limits import LONGEST_CELL, check_columns, check_unpacked, long_cell
from nearkin.tables.restoring import restore_column
from nearkin.tables.spelling import Conventions

if TYPE_CHECKING:
    import polars as pl

Source = str | os.PathLike[str]

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
RAGGED = ("error", "fill", "skip")
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*"')


def read_table(
    path: Source, *, decimal: str | None = None, day_first: bool | None = None, **options: Any
) -> "pl.DataFrame":
    """Read a CSV, TSV, xlsx, Parquet or JSON Lines file, gzipped or not, as a typed Polars frame.

    Columns of text are read as a model reads them: into numbers, dates, or text with one spelling
    for each category. `decimal` ("." or ",") and `day_first` settle ambiguous cells. The other
    options are those of `read_cells`: header, separator, encoding, sheet and ragged.
    """
    import polars as pl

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


def read_cells(
    path: Source,
    *,
    header: bool | str = "auto",
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    ragged: str = "error",
) -> "pl.DataFrame":
    """A file's table, with its header found and junk rows removed. Cells of text formats stay text.

    `path` "-" is standard input. Without a header, columns are named column_1, column_2 and so on.
    A row with the wrong number of cells is an "error", or `ragged` may "skip" it or "fill" it with gaps.
    """
    import polars as pl

    if ragged not in RAGGED:
        raise InputError(f"ragged is {ragged!r}. {suggestion(ragged, RAGGED)}")
    if header not in ("auto", True, False):
        raise InputError(f"header is {header!r}. Give True, False or 'auto'; title lines are skipped anyway.")
    with _reading(path) as data:
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _read_sheet(data, header, sheet)
        try:
            if data.startswith(b"PAR1") and b"\0" in data[:4096]:
                check_columns(len(pl.read_parquet_schema(io.BytesIO(data))))
                return pl.read_parquet(io.BytesIO(data))
            data = _as_utf8(data, encoding)
            if _JSON.match(data) or str(path).removesuffix(".gz").endswith((".jsonl", ".ndjson")):
                return _read_json(data.decode())
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"it is damaged ({str(error).splitlines()[0]}). Export it again.") from None
        return split_table(data, header, separator, ragged)


def read_lines(
    path: Source, *, split: bool = False, separator: str | None = None, encoding: str | None = None
) -> list[Any]:
    """The lines of a file that are not blank, trimmed: a list of words or names.

    With `split`, each line is a list of its cells, however many: a basket.
    """
    with _reading(path) as data:
        data = _as_utf8(data, encoding)
        if split:
            records = find_dialect(data, separator, ragged=True).records(data)
            lines: list[Any] = [
                [text for cell in record.cells if (text := cell.strip())] for record in records
            ]
        else:
            lines = [line.strip() for line in data.decode().split("\n")]
            if max(map(len, lines)) > LONGEST_CELL:
                raise long_cell("it")
        if not any(lines):
            raise InputError("it is empty.")
        return [line for line in lines if line]


@contextmanager
def _reading(path: Source) -> Iterator[bytes]:
    """Yield the unpacked bytes, and put the file's name in front of any complaint about them."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, but got a {type(path).__name__}.")
    is_piped = os.fspath(path) == "-"
    name = "standard input" if is_piped else path
    try:
        yield _unpacked(sys.stdin.buffer.read() if is_piped else Path(path).expanduser().read_bytes())
    except FileNotFoundError:
        hint = suggestion(Path(path).name, (other.name for other in Path(path).parent.glob("*")))
        raise InputError(
            f"There is no file {name}. {hint if hint.startswith('Did') else 'Check the path.'}"
        ) from None
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError(
            f"Cannot read {name}: it is damaged or cut short. Copy or export it again."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
    except InputError as error:
        raise InputError(f"Cannot read {name}: {error}") from None


def _unpacked(data: bytes) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    plain = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as file:
        while plain.write(file.read(2**24)):
            check_unpacked(plain.tell(), len(data))
    return plain.getvalue()


def _as_utf8(data: bytes, encoding: str | None) -> bytes:
    from charset_normalizer import from_bytes

    try:
        allowed = [codecs.lookup(encoding).name.removesuffix("-sig")] if encoding else ENCODINGS
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}. Give one such as 'cp1251'.") from None
    # Tables look like noise to a judge of prose, so no amount of "mess" rules an encoding out.
    match = from_bytes(data, cp_isolation=allowed, threshold=100, preemptive_behaviour=False).best()
    if match is not None:
        data = data.removeprefix(codecs.BOM_UTF8) if match.encoding == "utf_8" else str(match).encode()
    if match is None or data.count(b"\0", 0, 4096) * 10 > len(data[:4096]):
        expected = encoding or "UTF-8, UTF-16 or Windows-1252"
        raise InputError(f"it is not text in {expected}, nor xlsx or Parquet. Save it as CSV in UTF-8.")
    data = data.replace(b"\0", b"") if b"\0" in data else data  # Fixed-width exports pad with it.
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def _read_json(text: str) -> "pl.DataFrame":
    """Records, one a line or in one list. Unlike Polars, `json` takes the NaN that Python writes."""
    import polars as pl

    records: list[Any] = []
    for before, part in enumerate([text] if text.lstrip().startswith("[") else text.split("\n")):
        try:
            found = json.loads(part) if part.strip() else []
        except (ValueError, RecursionError) as error:
            line = before + getattr(error, "lineno", 1)
            raise InputError(f"line {line:,} is not valid JSON. Correct or remove it.") from None
        records += found if isinstance(found, list) else [found]
    if not records or not all(isinstance(record, dict) for record in records):
        raise InputError('it holds no table. Give one record a row, such as {"age": 31}.')
    names = list(dict.fromkeys(name for record in records for name in record))
    check_columns(len(names))
    return pl.DataFrame({name: _json_column([record.get(name) for record in records]) for name in names})


def _json_column(values: list[Any]) -> "pl.Series":
    """Numbers, truth values, or else text. A nested value stays as its JSON."""
    import polars as pl

    values = [None if value != value else value for value in values]
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({int}, {float}, {int, float}, {bool}):
        return pl.Series(values, dtype=pl.Float64 if float in kinds else None, strict=False)
    texts = (v if v is None or isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values)
    return pl.Series(list(texts), dtype=pl.String)


def _read_sheet(data: bytes, header: bool | str, sheet: str | None) -> "pl.DataFrame":
    import polars as pl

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
    body = tidy(body.with_columns(pl.selectors.string().str.strip_chars().replace("", None)), layout.header)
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
