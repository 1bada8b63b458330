"""Split delimited text into cells.

The `csv` module defines the result, since it knows line numbers and hand-typed quoting. Polars
splits the long files that are regular enough for the two to agree.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.tables.columns import counted
from nearkin.tables.inputs import comma_separated
from nearkin.tables.layout import HEAD_ROWS, Layout, filled, find_layout, tidy
from nearkin.tables.limits import LONGEST_CELL, check_columns, long_cell
from nearkin.tables.survey import SAMPLE

if TYPE_CHECKING:
    import polars as pl

SEPARATORS = "\t;|,"  # A tie goes to the earlier, since cells hold commas more often than tabs.
NO_SEPARATOR = "\x1f"
HEAD_BYTES = 2**16
BULK_BYTES = 2**18
BATCH_CELLS = 2**20
_QUOTED_CELL = re.compile(rb'(?<![^\t\n]) *"[^"]*(?:""[^"]*)*" *(?![^\t\r\n])')

_SURE_DECIMAL = re.compile(r"[+-]?(?:0\.\d+|[1-9]\d*\.(?:\d\d?|\d{4,}))")
_UNSURE_DECIMAL = r"^[+-]?[$£]?[1-9][0-9]{0,2}\.[0-9]{3} ?[\p{L}%°/]*$"


class Record(NamedTuple):
    line: int
    end: int
    """The last line, which is later than `line` if a quoted cell holds a line break."""
    cells: list[str]


class Dialect(NamedTuple):
    separator: str
    quoted: bool

    @classmethod
    def of(cls, data: bytes, separator: str) -> "Dialect":
        return cls(separator, separator != "\t" or _tabs_are_quoted(data))

    def records(self, data: bytes, *, checked: bool = True) -> Iterator[Record]:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
        lines: list[str] = []

        def remembered() -> Iterator[str]:
            for line in io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""):
                lines.append(line)
                yield line

        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        reader = csv.reader(remembered(), delimiter=self.separator, skipinitialspace=True, quoting=quoting)
        first = 1
        try:
            for cells in reader:
                if checked and cells and (len(lines) > 1 or cells[-1].endswith("\n")):
                    self._check_quotes(lines, first)
                yield Record(first, reader.line_num, cells)
                first = reader.line_num + 1
                lines.clear()
        except csv.Error:
            if checked:
                raise (_open_quote(first) if len(lines) > 1 else long_cell(f"line {first:,}")) from None

    def _check_quotes(self, lines: list[str], first: int) -> None:
        """A cell may span lines only if its quotes are in order; otherwise it has swallowed rows."""
        closed = (re.sub(rf'" +(?=[{re.escape(self.separator)}\r\n])', '"', line) for line in lines)
        try:
            next(csv.reader(closed, delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error:
            raise _open_quote(first) from None


def _open_quote(line: int) -> InputError:
    return InputError(f'line {line:,} opens a quote (") that is not closed. Close it, or remove it.')


def _tabs_are_quoted(data: bytes) -> bool:
    """Spreadsheets quote tab files as they do CSV. Most programs never do, and their quotes are text."""
    if b'"' not in data:
        return False
    rest = _QUOTED_CELL.sub(b"", data)
    if b'"' in rest:
        return False
    swallows_rows = rest.count(b"\n") < data.count(b"\n") and rest.count(b"\t") < data.count(b"\t")
    return not swallows_rows or len({line.count(b"\t") for line in data.splitlines() if line}) > 1


def _head(data: bytes) -> bytes:
    """The first lines, whole: at least ten however long they are."""
    end = 0
    for line in range(HEAD_ROWS):
        end = data.find(b"\n", end) + 1
        if end == 0 or (line >= 10 and end > HEAD_BYTES):
            break
    return data[:end] if end else data


def find_dialect(data: bytes, separator: str | None, *, ragged: bool = False) -> Dialect:
    """The separator that splits most of the first lines into the same number of cells."""
    if separator is not None:
        separator = "\t" if separator in ("\\t", "tab") else separator
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise InputError(f"the separator is {separator!r}. Give one character, such as ';'.")
        return Dialect.of(data, separator)
    head = _head(data)
    scores = {NO_SEPARATOR: 0.0}
    for candidate in SEPARATORS:
        if candidate.encode() in head:
            records = Dialect.of(head, candidate).records(head, checked=False)
            rows = [record.cells for record in records if any(record.cells)]
            scores[candidate] = _score(rows, candidate, ragged)
    return Dialect.of(data, max(scores, key=scores.__getitem__))


def _score(rows: list[list[str]], separator: str, ragged: bool) -> float:
    split = [len(row) for row in rows if len(row) > 1]
    if not split or ragged:
        return len(split) if len(split) * 10 >= len(rows) else 0
    check_columns(min(split))
    if len(rows[0]) == 1:  # A title, or else the name of the only column.
        after = rows[next(i for i, row in enumerate(rows) if len(row) > 1) :]
        numbers = all(re.fullmatch(r"\W*\d[\d.]*(,\d+)*\W*", ",".join(row)) for row in after)
        if len(split) < max(2, 0.7 * len(after)) or (separator == "," and numbers):
            return 0
    width, count = Counter(split).most_common(1)[0]
    return count + 0.5 * (len(rows[0]) == width)


def split_table(data: bytes, header: bool | str, separator: str | None, ragged: str) -> "pl.DataFrame":
    """The table in some UTF-8 text, with every cell as trimmed text or null."""
    import polars as pl

    dialect = find_dialect(data, separator)
    head: list[Record] = []
    for record in dialect.records(data):
        if head or any(record.cells):
            head.append(record)
        if len(head) >= (HEAD_ROWS if len(record.cells) < 1000 else 12):
            break
    layout = find_layout([record.cells for record in head], header)
    skipped = head[layout.start].line - 1 if layout.start < len(head) else head[-1].end
    body = _split_in_bulk(data, dialect, layout, skipped) if len(data) >= BULK_BYTES else None
    if body is None:
        records = (record for record in dialect.records(data) if record.line > skipped)
        rows, batches = _even_rows(records, layout, ragged), []
        schema = dict.fromkeys(map(str, range(layout.width)), pl.String)
        while batch := list(islice(rows, max(BATCH_CELLS // layout.width, 100))):
            batches.append(pl.DataFrame(batch, schema, orient="row"))
        body = pl.concat(batches) if batches else pl.DataFrame(schema=schema)
    table = tidy(body, layout.header)
    return _with_points_marked(table, head[layout.start :]) if dialect.separator == "," else table


def _with_points_marked(table: "pl.DataFrame", head: list[Record]) -> "pl.DataFrame":
    """Mark the columns of cells like 12.345, if no other number shows what the point means.

    Programs that group thousands with points separate cells with semicolons, so here it is decimal.
    The mark is a type, which leaves the text as it is: an option or a fitted model still overrules it.
    """
    import polars as pl

    if any(_SURE_DECIMAL.fullmatch(cell) for record in head for cell in record.cells):
        return table
    unsure = table.head(SAMPLE).select(pl.all().str.contains(_UNSURE_DECIMAL).any())
    return table.cast({column.name: comma_separated() for column in unsure if column.item()})


def _even_rows(records: Iterator[Record], layout: Layout, ragged: str) -> Iterator[list[str | None]]:
    """The rows, each of the table's width. Cells beyond it must be blank, as must names that a row lacks."""
    width = layout.width
    least = max(j + 1 for j, name in enumerate(layout.header) if name) if layout.header else width
    odd: list[Record] = []
    footer: list[Record] = []
    for record in records:
        cells = [cell.strip() or None for cell in record.cells]
        if not any(cells):
            continue
        if len(cells) < least and ragged != "fill" and cells[0] and _is_remark(record.cells, least):
            footer.append(record)
            continue
        odd += [remark for remark in footer if not remark.cells[0].startswith("#")]
        footer.clear()
        if any(cells[width:]) or (len(cells) < least and ragged != "fill"):
            odd.append(record)
        else:
            yield cells[:width] + [None] * (width - len(cells))
        if odd and ragged != "skip":
            raise _ragged(odd[0], least)
    if odd:
        note(f"Left out {counted(len(odd), 'row')} of the wrong length, first on line {odd[0].line:,}.")
    if footer:
        note(f"Left out {counted(len(footer), 'line')} below the table, from line {footer[0].line:,}.")


def _is_remark(cells: list[str], width: int) -> bool:
    """A comment, or a lone cell of words such as "Source: survey of 2024"."""
    return cells[0].startswith(("#", "```")) or (
        len(cells) * 2 <= width and filled(cells) == 1 and " " in cells[0].strip()
    )


def _ragged(record: Record, width: int) -> InputError:
    count = len(record.cells)
    remedy = (
        "Put quotes around any cell that holds the separator, or leave such rows out with --ragged skip"
        if count > width
        else "Complete it, add gaps with --ragged fill, or leave it out with --ragged skip"
    )
    return InputError(
        f"line {record.line:,} has {counted(count, 'cell')}, but the table has {counted(width, 'column')}. "
        f"{remedy} (in Python, ragged=)."
    )


def _split_in_bulk(data: bytes, dialect: Dialect, layout: Layout, skipped: int) -> "pl.DataFrame | None":
    """The rows after `skipped` lines, or None if the text is not regular."""
    import polars as pl

    separator = dialect.separator.encode()
    start = 0
    for _ in range(skipped):
        start = data.find(b"\n", start) + 1
    quoted = dialect.quoted and b'"' in data
    if (skipped and not start) or (quoted and re.search(rb'"(?<=[\n%b] ")' % re.escape(separator), data)):
        return None
    try:
        body = pl.read_csv(
            data,
            has_header=False,
            infer_schema=False,
            separator=dialect.separator,
            quote_char='"' if quoted else None,
            skip_lines=skipped,
        )
    except pl.exceptions.PolarsError:
        return None
    if body.width != layout.width:
        return None
    if body.to_series(-1).has_nulls():  # Polars fills short rows silently, so count the separators.
        inside = pl.all().str.count_matches(dialect.separator, literal=True).sum()
        between = data.count(separator, start) - (sum(body.select(inside).row(0)) if quoted else 0)
        blank = body.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
        if between not in ((body.width - 1) * rows for rows in (body.height, body.height - blank)):
            return None
    cells = pl.all().str
    if max(size or 0 for size in body.select(cells.len_bytes().max()).row(0)) > LONGEST_CELL:
        return None
    padded = body.select((cells.starts_with(" ") | cells.ends_with(" ") | (cells.len_bytes() == 0)).any())
    return body.with_columns(
        pl.col(column.name).str.strip_chars().replace("", None) for column in padded if column.item()
    )
