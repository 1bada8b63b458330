"""Decide the kind of each column of a training table, reading it on the way."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nearkin.runtime.threads import each
from nearkin.tables.cells import GAP
from nearkin.tables.columns import Column, counted
from nearkin.tables.identifiers import is_key_name, why_numbers_name_rows, why_text_names_rows
from nearkin.tables.inputs import Raw, Table, distinct, is_text
from nearkin.tables.readers import Strays, ValueReader, commonest_spellings, reader_for
from nearkin.tables.spelling import GAP_WORDS, POINT, SURE_GAPS, TRUTH, Conventions
from nearkin.tables.survey import Survey, settle, survey

CODE_WIDTH = (
    5  # Zero-padded numbers this wide are codes, such as postcodes; narrower ones are months or hours.
)
THREADED_ROWS = 50_000

Learned = tuple[Column, np.ndarray | None]


def each_column(work: Callable[[int], Any], count: int, rows: int) -> list[Any]:
    """`work(j)` for every column, on several threads if the columns are long."""
    if rows < THREADED_ROWS:
        return [work(j) for j in range(count)]
    return each(work, range(count), None, "Reading columns")


def learn_columns(
    table: Table, names: Sequence[str], roles: Sequence[str], conventions: Conventions
) -> list[Learned]:
    """Each column with its values.

    A role is "feature", "identifier" or "unused" where the user has decided, "auto" for a feature
    or an identifier, and "spare" for an identifier or nothing.
    """
    rows, strays = table.shape[0], Strays()
    thorough = conventions.decimal == ","
    raws = [None if role == "unused" else table.column(j) for j, role in enumerate(roles)]
    surveys = each_column(
        lambda j: None if raws[j] is None else survey(raws[j], thorough=thorough), len(raws), rows
    )
    for found, role in zip(surveys, roles, strict=True):
        if found and role in ("spare", "identifier") and found.ambiguous:
            found.fits = False  # A column that is no feature is no reason to refuse the table.
    valued = [j for j, found in enumerate(surveys) if found and found.fits]
    sides = dict(zip(valued, settle([(names[j], surveys[j]) for j in valued], conventions), strict=True))

    def learn(j: int) -> Learned:
        if roles[j] == "unused":
            return Column(names[j], "unused", "not among the features"), None
        if j in sides:
            column, values = _values(names[j], raws[j], surveys[j], sides[j], roles[j], strays)
        else:
            column, values = _words(names[j], raws[j], roles[j])
        if roles[j] == "spare" and column.kind != "identifier":
            strays.found.pop(names[j], None)
            return Column(names[j], "unused", "not among the features"), None
        return column, values

    learned = each_column(learn, len(raws), rows)
    strays.report()
    return learned


def read_values(column: Column, raw: Raw, found: Survey, strays: Strays) -> np.ndarray:
    """The numbers or dates of a column that has been surveyed and given its side and unit."""
    if found.plain is not None and (column.side == POINT or not found.evidence):
        values = found.plain if found.plain.flags.writeable else found.plain.copy()
    else:
        values = ValueReader(column, surveyed=True).column(raw)
    strays.clear(values, column, raw)
    return values


def describe_values(column: Column, values: np.ndarray) -> np.ndarray:
    """Fill in what the values of a number or date column show, and return those present."""
    gaps = np.isnan(values)
    column.gaps = int(gaps.sum())
    present = values[~gaps] if column.gaps else values
    if not len(present):
        column.reason = "empty"
        return present
    low, high = present.min(), present.max()
    column.largest = float(high)
    column.whole = all((part == np.rint(part)).all() for part in (present[:64], present))
    if column.kind == "date":
        first, last = (str(np.datetime64(int(day // 1), "D")) for day in (low, high))
        column.reason = f"dates from {first} to {last}"
        return present
    if column.side is None and not column.whole:
        column.side = POINT
    first, last = (f"{end:,.0f}" if 1e4 <= abs(end) < 1e15 else f"{end:.5g}" for end in (low, high))
    column.reason = f"always {first}" if low == high else f"numbers from {first} to {last}"
    column.reason += f", in {column.unit}" if column.unit else ""
    return present


def _values(name: str, raw: Raw, found: Survey, side: int | None, role: str, strays: Strays) -> Learned:
    column = Column(name, found.kind, unit=found.unit, side=side, padded=found.padded)
    own_strays = Strays()
    values = read_values(column, raw, found, own_strays)
    present = describe_values(column, values)
    integers = column.kind == "number" and column.whole and not column.unit
    exact = integers and not column.padded and not own_strays.found
    if role == "identifier":
        return _identifier(name, raw, "given in ids", exact)
    if not len(present):
        strays.found |= own_strays.found
        return Column(name, "unused", "empty", column.gaps), None
    if integers and role != "feature" and (reason := why_numbers_name_rows(name, present)):
        return _identifier(name, raw, reason, exact)
    if integers and (column.padded >= CODE_WIDTH or (role == "auto" and is_key_name(name))):
        column, codes = _words(name, raw, role)
        if column.kind == "category":
            column.reason += ": codes, not quantities"
        return column, codes
    strays.found |= own_strays.found
    return column, values


def _identifier(name: str, raw: Raw, reason: str, whole: bool = False) -> Learned:
    return _read_objects(Column(name, "identifier", reason, whole=whole), raw)


def _read_objects(column: Column, raw: Raw) -> Learned:
    values = reader_for(column).column(raw)
    column.gaps = values.tolist().count(None) if not values.all() else 0
    return column, values


def _words(name: str, raw: Raw, role: str) -> Learned:
    """A column of neither numbers nor dates: free text, an identifier, a boolean or a category."""
    if role == "identifier":
        return _identifier(name, raw, "given in ids")
    # Counting through Polars spares making a Python string of each of a million identifiers.
    if is_text(raw):
        different = raw.unique().drop_nulls()
        present, count = raw.count(), len(different)
        words = different.str.count_matches(r"\S+").mean() or 0
    else:
        values, places = distinct(raw)
        texts = [str(value) for value in values if value is not None]
        present = len(raw) - (np.count_nonzero(places == values.index(None)) if None in values else 0)
        count, words = len(texts), sum(len(text.split()) for text in texts) / max(len(texts), 1)
    reason = why_text_names_rows(name, count, present) if role != "feature" and present * 2 > len(raw) else ""
    if reason and (words < 5 or reason.startswith("named")):
        return _identifier(name, raw, reason)
    if words >= 5 and count * 2 > present and present >= 10:
        return _read_objects(Column(name, "text", f"free text, about {words:.0f} words a cell"), raw)
    return _category(name, raw)


def _category(name: str, raw: Raw) -> Learned:
    values, places = distinct(raw)
    spellings = commonest_spellings(values, np.bincount(places, minlength=len(values)).tolist())
    meant = {key: str(spelling) for key, spelling in spellings.items() if key not in GAP_WORDS}
    if meant.keys() <= TRUTH.keys() and len({TRUTH[key] for key in meant}) == 2:
        no, yes = (next(meant[key] for key in meant if TRUTH[key] == truth) for truth in (False, True))
        column = Column(name, "boolean", f"{yes} or {no}", levels=[no, yes])
    else:
        levels = [str(spelling) for key, spelling in spellings.items() if key not in SURE_GAPS]
        if not levels:
            return Column(name, "unused", "empty", len(raw)), None
        shown = ", ".join(level[:24] for level in levels[:3]) + ", ..." * (len(levels) > 3)
        column = Column(name, "category", f"{counted(len(levels), 'level')} ({shown})", levels=levels)
    reader = reader_for(column)
    codes = np.array([reader.cell(value) for value in values], np.int32)[places]
    column.gaps = int(np.count_nonzero(codes == GAP))
    return column, codes
