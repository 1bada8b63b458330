"""How a delimited file separates and quotes its cells, and its records as the `csv` module reads them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from nearkin.runtime.errors import InputError
from nearkin.tables.layout import HEAD_ROWS
from nearkin.tables.limits import LONGEST_CELL, check_columns, long_cell
from nearkin.tables.sources import Text

SEPARATORS = "\t;|,"  # A tie goes to the earlier, since cells hold commas more often than tabs.
NO_SEPARATOR = "\x1f"
HEAD_LETTERS = 2**16
_QUOTED_CELL = re.compile(r'(?<![^\t\n]) *"[^"]*(?:""[^"]*)*" *(?![^\t\n])')


class Record(NamedTuple):
    line: int
    end: int
    """The last line, which is later than `line` if a quoted cell holds a line break."""
    cells: list[str]


class Dialect(NamedTuple):
    separator: str
    quoted: bool

    @classmethod
    def of(cls, blocks: Iterable[str], separator: str) -> Dialect:
        return cls(separator, separator != "\t" or _tabs_are_quoted(blocks))

    def records(self, source: Iterable[str], before: int = 0, *, checked: bool = True) -> Iterator[Record]:
        """The records in lines that follow `before` others. No line is taken before it is needed."""
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
        lines: list[str] = []

        def remembered() -> Iterator[str]:
            for line in source:
                lines.append(line)
                yield line

        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        reader = csv.reader(remembered(), delimiter=self.separator, skipinitialspace=True, quoting=quoting)
        first = before + 1
        try:
            for cells in reader:
                if checked and cells and (len(lines) > 1 or cells[-1].endswith("\n")):
                    self._check_quotes(lines, first)
                yield Record(first, before + reader.line_num, cells)
                first = before + reader.line_num + 1
                lines.clear()
        except csv.Error:
            if checked:
                raise (_open_quote(first) if len(lines) > 1 else long_cell(f"line {first:,}")) from None

    def _check_quotes(self, lines: list[str], first: int) -> None:
        """A cell may span lines only if its quotes are in order; otherwise it has swallowed rows."""
        closed = (re.sub(rf'" +(?=[{re.escape(self.separator)}\n])', '"', line) for line in lines)
        try:
            next(csv.reader(closed, delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error:
            raise _open_quote(first) from None


def _open_quote(line: int) -> InputError:
    return InputError(f'line {line:,} opens a quote (") that is not closed. Close it, or remove it.')


def _tabs_are_quoted(blocks: Iterable[str]) -> bool:
    """Spreadsheets quote tab files as they do CSV. Most programs never do, and their quotes are text."""
    has_quotes = hides_lines = hides_tabs = False
    widths: set[int] = set()
    for block in blocks:
        if '"' in block:
            rest = _QUOTED_CELL.sub("", block)
            if '"' in rest:
                return False
            has_quotes = True
            hides_lines |= rest.count("\n") < block.count("\n")
            hides_tabs |= rest.count("\t") < block.count("\t")
        if len(widths) < 2:
            widths |= {line.count("\t") for line in block.split("\n") if line}
    return has_quotes and (not (hides_lines and hides_tabs) or len(widths) > 1)


def _head(text: Text) -> str:
    """The first lines: at least ten however long they are."""
    head = ""
    for count, line in enumerate(islice(text.rewound().lines(), HEAD_ROWS)):
        head += line
        if count >= 10 and len(head) > HEAD_LETTERS:
            break
    return head


def find_dialect(text: Text, separator: str | None, *, ragged: bool = False) -> Dialect:
    """The separator that splits most of the first lines into the same number of cells."""
    if separator is not None:
        separator = "\t" if separator in ("\\t", "tab") else separator
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise InputError(f"the separator is {separator!r}. Give one character, such as ';'.")
        return Dialect.of(text.rewound().blocks(), separator)
    head = _head(text)
    scores = {NO_SEPARATOR: 0.0}
    for candidate in SEPARATORS:
        if candidate in head:
            records = Dialect.of([head], candidate).records(io.StringIO(head), checked=False)
            rows = [record.cells for record in records if any(record.cells)]
            scores[candidate] = _score(rows, candidate, ragged)
    return Dialect.of(text.rewound().blocks(), max(scores, key=scores.__getitem__))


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
