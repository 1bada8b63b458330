"""Find the table among a file's rows: its header, and the rows around and inside it that are no data."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

lazy import polars as pl

from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.tables.batches import Batches, Shelf
from nearkin.tables.inputs import placeholder
from nearkin.tables.limits import check_columns
from nearkin.tables.spelling import GAP_WORDS, fold, parse_date, parse_number

HEAD_ROWS = 100  # The header is looked for among these.
_JUDGED_COLUMNS = 60
_TOTALS = ("total", "totals", "grand total", "sum")

Row = Sequence[str]


class Layout(NamedTuple):
    start: int
    """The first row of data."""
    header: list[str] | None
    width: int


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def find_layout(head: Sequence[Row], header: bool | str) -> Layout:
    """Skip title lines, and decide whether the table's first row holds names or data."""
    rows = [(i, row) for i, row in enumerate(head) if filled(row)]
    if not rows:
        raise InputError("it is empty.")
    rows = [(i, row) for i, row in rows if not _is_comment(row, rows[-1][1])] or rows
    fullest = max(filled(row) for _, row in rows[:20] if len(row) <= _usual_length(rows))
    # A saved index has no name, so a blank first cell counts as filled.
    sizes = [filled(row) + (not row[0].strip()) for _, row in rows]
    first = next(n for n, size in enumerate(sizes) if size * 2 > fullest or size == max(sizes))
    for n in range(first + 1, min(first + 10, len(rows))):  # A title can have several cells.
        below = [row for _, row in rows[n + 1 :]]
        apart = rows[n][0] > rows[n - 1][0] + 1 or len(rows[n][1]) == _usual_length(rows) > len(
            rows[first][1]
        )
        wordy = not any(map(_is_value, rows[n][1][:_JUDGED_COLUMNS]))
        if sizes[n] > max(sizes[first:n]) and wordy and below and (apart or _value_columns(below)):
            first = n
    at, row = rows[first]
    check_columns(len(row))
    if header == "auto":
        header = not _is_data(row, [row for _, row in rows[first + 1 :]])
        if not header:
            note("The first row looks like data, not names, so the columns are named column_1 and so on.")
    if not header:
        return Layout(at, None, len(row))
    if len(rows) > first + 3 and _is_units(rows[first + 1][1], [row for _, row in rows[first + 2 :]]):
        at = rows[first + 1][0]
        note("Left out the row below the header, which holds units or descriptions, not values.")
    return Layout(at + 1, [cell.strip() for cell in row], len(row))


def _is_units(row: Row, below: list[Row]) -> bool:
    """Whether a row has words where the rest have values, and neither a value nor an identity of its own."""
    if len(row) != len(below[0]) or any(
        parse_number(cell) or parse_date(cell) for cell in row[:_JUDGED_COLUMNS]
    ):
        return False
    if _value_columns(below) and not "".join(row).strip(" -\N{EN DASH}\N{EM DASH}"):  # Dashes for "no unit".
        return True
    words = {fold(row[j]) for j in _value_columns(below)} - GAP_WORDS
    return len(words) >= (1 if fold(row[0]) in GAP_WORDS else 2)


def _usual_length(rows: list[tuple[int, Row]]) -> int:
    lengths = Counter(len(row) for _, row in rows)
    return max(lengths, key=lambda length: (length > 1, lengths[length], length))


def _is_comment(row: Row, last: Row) -> bool:
    return row[0].startswith("# ") and filled(row) < filled(last)


def _is_value(cell: str) -> bool:
    number = parse_number(cell)
    return bool(
        (number and not number.unit.isalpha()) or parse_date(cell) or (cell and fold(cell) in GAP_WORDS)
    )


def _value_columns(rows: list[Row]) -> list[int]:
    """The columns that hold numbers or dates."""
    columns = []
    for j in range(min(len(rows[0]), _JUDGED_COLUMNS)):
        cells = [row[j] for row in rows[:30] if j < len(row) and fold(row[j]) not in GAP_WORDS]
        if cells and sum(map(_is_value, cells)) >= 0.8 * len(cells):
            columns.append(j)
    return columns


def _is_data(row: Row, below: list[Row]) -> bool:
    """Whether the first row is like those below it. Years, item numbers and 0, 1, 2 can be names too."""
    if not below:
        return all(map(_is_value, row))
    columns = [j for j in _value_columns(below) if j < len(row)]
    if not columns or not row[0].strip() or not all(_is_value(row[j]) or not row[j].strip() for j in columns):
        return False
    if len(columns) > 2 and all(parse_date(row[j]) for j in columns):
        return any(parse_date(cell) for cell in below[0][1:_JUDGED_COLUMNS])
    numbers = {j: _number(row[j]) for j in columns}
    steps = {b - a for a, b in pairwise(numbers.values())}
    if not steps or not all(step > 0 for step in steps):
        return True
    body = {j: [n for other in below if j < len(other) and (n := _number(other[j])) == n] for j in columns}
    fractions = any(n % 1 for column in body.values() for n in column)
    if steps == {1} and (
        len(columns) > 3 or (fractions and all(row[j].strip().isdecimal() for j in columns))
    ):
        return False
    outside = [
        not min(body[j]) / 2 <= numbers[j] <= 2 * max(body[j])
        for j in columns
        if body[j] and min(body[j]) >= 0
    ]
    years = all(row[j].strip().isdecimal() and 1900 <= numbers[j] <= 2100 for j in columns)
    return not (
        years or (len(outside) > 1 and all(outside) and (len(below) > 4 or min(numbers.values()) >= 100))
    )


def _number(cell: str) -> float:
    reading = parse_number(cell)
    return float("nan") if reading is None else reading.sides[reading.only_side or 0]


def tidy(bodies: Iterable[pl.DataFrame], header: list[str] | None, shelf: Shelf) -> Batches:
    """Name the columns, and drop blank rows, repeated headers, a row of totals and empty nameless columns."""
    given = dict(enumerate(header or []))
    used: set[int] = set()

    def data_rows(body: pl.DataFrame) -> pl.DataFrame:
        gaps = [column.null_count() for column in body.get_columns()]
        used.update(j for j, count in enumerate(gaps) if given.get(j) or count < body.height)
        if all(gaps):
            body = body.filter(pl.any_horizontal(pl.all().is_not_null()))
        return _without_headers(body, header or [])

    batches = shelf.keep(map(data_rows, bodies))
    if not (kept := sorted(used)):
        raise InputError("it is empty.")
    names = _distinct_names([given.get(j, "") for j in kept])

    def named(body: pl.DataFrame) -> pl.DataFrame:
        body = body.clone() if len(kept) == body.width else body[:, kept]
        body.columns = names
        return body

    return _without_totals(batches.map(named))


def _without_headers(body: pl.DataFrame, header: list[str]) -> pl.DataFrame:
    titled = ((cells, title) for cells, title in zip(body.iter_columns(), header, strict=False) if title)
    named = list(islice(titled, _JUDGED_COLUMNS))
    if len(named) < 2 or any(cells.dtype != pl.String for cells, _ in named):
        return body
    suspects = (named[0][0].str.len_chars() == len(named[0][1])).arg_true()
    for cells, title in named:
        suspects = suspects.filter(cells.gather(suspects).str.contains(f"(?i)^{pl.escape_regex(title)}$"))
        if not len(suspects):
            return body
    return body.filter(~pl.int_range(pl.len()).is_in(suspects.implode()))


def _without_totals(batches: Batches) -> Batches:
    last = batches.last()
    label, *rest = last.row(-1) if last.height else [None]
    is_total = isinstance(label, str) and fold(label).rstrip(":") in _TOTALS
    if (
        is_total
        and rest
        and all(_is_value(str(cell)) for cell in rest)
        and batches.head(3).height == 3
        and sum((body.to_series() == label).sum() for body in batches) == 1
    ):
        note(f"Left out the last row, {label!r}, which sums up the others.")
        return batches.without_last_row()
    return batches


def _distinct_names(given: list[str]) -> list[str]:
    names: dict[str, None] = {}
    taken, copies = set(given), Counter[str]()
    for j, title in enumerate(given):
        name = base = title or placeholder(j)
        while name in names or (name != title and name in taken):
            copies[base] += 1
            name = f"{base}_{copies[base] + 1}"
        names[name] = None
    if twice := [title for title in copies if title in taken]:
        note(f"More than one column is named {twice[0]!r}. The next is now {twice[0]}_2.")
    return list(names)
