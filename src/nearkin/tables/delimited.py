"""Split delimited text into cells.

The `csv` module defines the result, since it knows line numbers and hand-typed quoting. Polars
splits the long blocks that are regular enough for the two to agree.
"""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

lazy import polars as pl

from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.tables.batches import Batches, Shelf
from nearkin.tables.columns import counted
from nearkin.tables.dialects import Dialect, Record, find_dialect
from nearkin.tables.inputs import comma_separated
from nearkin.tables.layout import HEAD_ROWS, Layout, filled, find_layout, tidy
from nearkin.tables.limits import LONGEST_CELL
from nearkin.tables.sources import Text, matches
from nearkin.tables.survey import SAMPLE

BULK_LETTERS = 2**15

_SURE_DECIMAL = re.compile(r"[+-]?(?:0\.\d+|[1-9]\d*\.(?:\d\d?|\d{4,}))")
_UNSURE_DECIMAL = r"^[+-]?[$£]?[1-9][0-9]{0,2}\.[0-9]{3} ?[\p{L}%°/]*$"


def split_table(text: Text, shelf: Shelf, header: bool | str, separator: str | None, ragged: str) -> Batches:
    """The table in `text`, with every cell as trimmed text or null."""
    dialect = find_dialect(text, separator)
    head: list[Record] = []
    for record in dialect.records(text.rewound().lines()):
        if head or any(record.cells):
            head.append(record)
        if len(head) >= (HEAD_ROWS if len(record.cells) < 1000 else 12):
            break
    layout = find_layout([record.cells for record in head], header)
    skipped = head[layout.start].line - 1 if layout.start < len(head) else head[-1].end
    table = tidy(_bodies(text, dialect, _EvenRows(layout, ragged), skipped), layout.header, shelf)
    return _with_points_marked(table, head[layout.start :]) if dialect.separator == "," else table


def _bodies(text: Text, dialect: Dialect, even: _EvenRows, skipped: int) -> Iterator[pl.DataFrame]:
    """The rows after `skipped` lines, a block at a time."""
    schema = dict.fromkeys(map(str, range(even.width)), pl.String)
    lines = text.rewound().lines()
    done = sum(1 for _ in zip(range(skipped), lines, strict=False))
    is_empty = True
    for block in text.blocks():
        is_empty, end = False, done + block.count("\n") + (not block.endswith("\n"))
        is_long = len(block) >= BULK_LETTERS and not even.footer
        if is_long and (body := _split_in_bulk(block, dialect, schema)) is not None:
            done = end
            yield body
            continue
        rows: list[list[str | None]] = []
        for record in dialect.records(chain(io.StringIO(block), lines), done):
            rows += even.take(record)
            if (done := record.end) >= end:  # A quoted cell may have run on past the block.
                break
        yield pl.DataFrame(rows, schema, orient="row")
    if is_empty:
        yield pl.DataFrame(schema=schema)
    even.report()


def _with_points_marked(table: Batches, head: list[Record]) -> Batches:
    """Mark the columns of cells like 12.345, if no other number shows what the point means.

    Programs that group thousands with points separate cells with semicolons, so here it is decimal.
    The mark is a type, which leaves the text as it is: an option or a fitted model still overrules it.
    """
    if any(_SURE_DECIMAL.fullmatch(cell) for record in head for cell in record.cells):
        return table
    unsure = table.head(SAMPLE).select(pl.all().str.contains(_UNSURE_DECIMAL).any())
    marked = [column.name for column in unsure if column.item()]
    return table.map(lambda frame: frame.cast(dict.fromkeys(marked, comma_separated()))) if marked else table


class _EvenRows:
    """Gives rows the table's width. Cells beyond it must be blank, as must names that a row lacks."""

    def __init__(self, layout: Layout, ragged: str) -> None:
        self.width, self.ragged = layout.width, ragged
        self.least = (
            max(j + 1 for j, name in enumerate(layout.header) if name) if layout.header else self.width
        )
        self.odd = self.first_odd = 0
        self.footer: list[Record] = []
        """The remarks since the last row. They are below the table unless another row follows."""

    def take(self, record: Record) -> Iterable[list[str | None]]:
        """The record as a row, or nothing if it is left out."""
        cells = [cell.strip() or None for cell in record.cells]
        if not any(cells):
            return ()
        is_short = len(cells) < self.least and self.ragged != "fill"
        if is_short and cells[0] and _is_remark(record.cells, self.least):
            self.footer.append(record)
            return ()
        for remark in self.footer:
            if not remark.cells[0].startswith("#"):
                self._leave_out(remark)
        self.footer.clear()
        if is_short or any(cells[self.width :]):
            self._leave_out(record)
            return ()
        return (cells[: self.width] + [None] * (self.width - len(cells)),)

    def _leave_out(self, record: Record) -> None:
        if self.ragged != "skip":
            raise _ragged(record, self.least)
        self.odd, self.first_odd = self.odd + 1, self.first_odd or record.line

    def report(self) -> None:
        if self.odd:
            note(
                f"Left out {counted(self.odd, 'row')} of the wrong length, first on line {self.first_odd:,}."
            )
        if footer := self.footer:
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


def _split_in_bulk(block: str, dialect: Dialect, schema: dict[str, Any]) -> pl.DataFrame | None:
    """The rows in `block`, or None if it is not regular."""
    separator, quoted = dialect.separator, dialect.quoted and '"' in block
    if separator == " ":  # The `csv` module takes a run of spaces for one.
        return None
    mark = rf"\x{ord(separator):02x}"
    cell = rf'(?:(?:"[^"]*")+|[^"{mark}\n]*)'
    if quoted and not matches(block, rf"\A(?:{cell}[{mark}\n])*{cell}\z"):
        return None
    try:
        body = pl.read_csv(
            block.encode(),
            has_header=False,
            schema=schema,
            separator=separator,
            quote_char='"' if quoted else None,
        )
    except pl.exceptions.PolarsError:
        return None
    if body.to_series(-1).has_nulls():  # Polars fills short rows silently, so count the separators.
        inside = pl.all().str.count_matches(separator, literal=True).sum()
        between = block.count(separator) - (sum(body.select(inside).row(0)) if quoted else 0)
        if between != (body.width - 1) * body.height:
            blank = body.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
            empty = len(re.findall(r"\n(?=\n)", "\n" + block))
            if blank != empty or between != (body.width - 1) * (body.height - blank):
                return None
    if (pl.concat(body.get_columns()).str.len_bytes().max() or 0) > LONGEST_CELL:  # type: ignore[operator]
        return None
    if quoted or not block.isascii() or any(space in block for space in " \t\v\f" if space != separator):
        return body.select(pl.all().str.strip_chars().replace("", None))
    return body
