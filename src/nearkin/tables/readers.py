"""Read cells as their column's kind. `cell` defines the meaning; `column` gets the same result in bulk."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import numpy as np
lazy import polars as pl

from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.tables.cells import GAP, UNSEEN
from nearkin.tables.columns import Column, counted
from nearkin.tables.inputs import LONG, Raw, distinct, is_text
from nearkin.tables.spelling import (
    COMMA,
    DAY_FIRST,
    DIGITS,
    GAP_WORDS,
    GROUPERS,
    MARKS,
    MICROSECONDS_A_DAY,
    MONTH_FIRST,
    PARSERS,
    POINT,
    SURE_GAPS,
    TRUTH,
    category_key,
    days_since_1970,
    is_null,
)
from nearkin.tables.survey import NUMBER_TYPES, SETTLING, same_unit

BULK_NUMBERS = 32  # From this many cells, Polars reads numbers sooner than Python does.
STRAY = math.inf  # Marks a cell that is neither a value nor a gap, until it is counted and made a gap.


class Doubt(Exception):
    """A cell is not spelled as in training, so the table needs a survey before it can be read."""


@dataclass
class Strays:
    """The cells of each column that were not of its kind and became gaps."""

    found: dict[str, tuple[int, str, str]] = field(default_factory=dict)

    def clear(self, values: np.ndarray, column: Column, raw: Raw) -> None:
        if (stray := np.isinf(values)).any():
            first = 0, column.kind, str(raw[int(stray.argmax())])[:40]
            count, kind, example = self.found.get(column.name, first)
            self.found[column.name] = count + int(stray.sum()), kind, example
            values[stray] = np.nan

    def describe(self) -> list[str]:
        return [
            f"Column {name!r} has {counted(count, 'cell')} with no {kind}, such as {example!r}"
            for name, (count, kind, example) in sorted(self.found.items())
        ]

    def report(self) -> None:
        sentences = self.describe()
        for sentence in sentences[:10]:
            note(f"{sentence}: read as gaps.")
        if len(sentences) > 10:
            note(f"The same goes for {counted(len(sentences) - 10, 'more column')}.")


class Reader:
    """Reads free text, and is the pattern for the other kinds."""

    dtype: Any = object

    def cell(self, value: Any) -> Any:
        return None if is_null(value) else str(value).strip() or None

    def column(self, raw: Raw) -> np.ndarray:
        if is_text(raw):
            return raw.str.strip_chars().replace("", None).to_numpy()
        return self._by_distinct(raw)

    def _by_distinct(self, raw: Raw) -> np.ndarray:
        values, places = distinct(raw)
        return np.array([self.cell(value) for value in values], self.dtype)[places]


class IdentifierReader(Reader):
    """Keeps identifiers as they are spelled, but "7" and 7.0 are the integer 7 in a column of integers."""

    _INTEGER = re.compile(r"0|[1-9][0-9]{0,17}")

    def __init__(self, column: Column) -> None:
        self.whole = column.whole

    def cell(self, value: Any) -> Any:
        text = super().cell(int(value) if isinstance(value, float) and value.is_integer() else value)
        return int(text) if self.whole and text and self._INTEGER.fullmatch(text) else text

    def column(self, raw: Raw) -> np.ndarray:
        if not self.whole:
            return super().column(raw)
        if is_text(raw) and not raw.has_nulls() and raw.str.contains(f"^(?:{self._INTEGER.pattern})$").all():
            raw = raw.cast(int).to_numpy()
        return (
            raw.astype(object)
            if isinstance(raw, np.ndarray) and raw.dtype.kind == "i"
            else self._by_distinct(raw)
        )


class CategoryReader(Reader):
    dtype = np.int32

    def __init__(self, column: Column) -> None:
        self.by_key = dict.fromkeys(GAP_WORDS if column.kind == "boolean" else SURE_GAPS, GAP)
        if column.kind == "boolean":
            self.by_key |= {word: int(truth) for word, truth in TRUTH.items()} | {"0": 0, "1": 1}
        self.by_key |= {category_key(level): code for code, level in enumerate(column.levels)}
        self.by_spelling = {level: code for code, level in enumerate(column.levels)}

    def cell(self, value: Any) -> int:
        if type(value) is str and (code := self.by_spelling.get(value)) is not None:
            return code
        key = category_key(value)
        return self.by_key.get(key, GAP if key in GAP_WORDS else UNSEEN)

    def column(self, raw: Raw) -> np.ndarray:
        return self._by_distinct(raw)


def commonest_spellings(values: list[Any], counts: list[int]) -> dict[str, Any]:
    """Each category's key with its commonest spelling, in the order of the keys."""
    tally: Counter[tuple[str, Any]] = Counter()
    for value, count in zip(values, counts, strict=True):
        tally[category_key(value), value.strip() if isinstance(value, str) else value] += count
    spellings: dict[str, Any] = {}
    for key, value in sorted(tally, key=lambda entry: (entry[0], -tally[entry], str(entry[1]))):
        spellings.setdefault(key, value)
    return spellings


class ValueReader(Reader):
    """Reads numbers or dates. Until the table has been `surveyed`, an unexpected spelling raises Doubt."""

    dtype = np.float64

    def __init__(self, column: Column, *, surveyed: bool) -> None:
        self.name, self.kind, self.side, self.unit = column.name, column.kind, column.side, column.unit
        self.surveyed, self.parse = surveyed, PARSERS[column.kind]

    def cell(self, value: Any) -> float:
        if isinstance(value, str):
            return self._text(value)
        if self.kind == "number" and isinstance(value, (float, int, *NUMBER_TYPES)):
            if isinstance(value, timedelta | np.timedelta64):
                return float(np.timedelta64(value) / np.timedelta64(1, "s"))
            return STRAY if type(value) is int and value.bit_length() > 1023 else float(value)
        if is_null(value):
            return math.nan
        if self.kind == "date" and isinstance(value, date | np.datetime64):
            return days_since_1970(value if isinstance(value, date) else value.astype("M8[us]").item())
        return STRAY

    def _text(self, text: str) -> float:
        reading = self.parse(text)
        if reading is None:
            key = category_key(text)
            if self.kind == "number" and key in ("true", "false"):
                return float(TRUTH[key])
            return math.nan if key in GAP_WORDS else STRAY
        side = self.side or 0
        value = reading.sides[side]
        if (
            value == value
            and same_unit(reading.unit, self.unit)
            and not (self.side is None and reading.ambiguous)
        ):
            return value
        if not self.surveyed:
            raise Doubt
        if not same_unit(reading.unit, self.unit):
            return STRAY
        if value == value:  # Only a sampled survey can have missed an ambiguous cell.
            either, remedy = SETTLING[self.kind]
            raise InputError(f"In column {self.name!r}, {text!r} can be read {either}. {remedy}")
        return reading.sides[1 - side]

    def column(self, raw: Raw) -> np.ndarray:
        if isinstance(raw, np.ndarray):
            if raw.dtype.kind == "m":
                raw = raw / np.timedelta64(1, "s")
            if (raw.dtype.kind == "M") != (self.kind == "date"):
                return np.where(raw != raw, np.nan, STRAY)
            if raw.dtype.kind == "M":
                return (
                    (raw.astype("M8[us]") - np.datetime64(0, "us"))
                    / np.timedelta64(1, "us")
                    / MICROSECONDS_A_DAY
                )
            return raw.astype(np.float64)
        if not is_text(raw) or len(raw) < (BULK_NUMBERS if self.kind == "number" else LONG):
            return self._by_distinct(raw)
        bulk = self._bulk_numbers(raw) if self.kind == "number" else self._bulk_dates(raw)
        values = bulk.to_numpy(writable=True)
        if bulk.null_count() > raw.null_count():
            left = bulk.is_null() & raw.is_not_null()
            values[left.to_numpy()] = self._by_distinct(raw.filter(left))
        return values

    def _bulk_numbers(self, text: Any) -> Any:
        """The cells in the column's usual spelling, read by Polars; null for the rest."""
        plain = pl.Float64 if self.side == POINT else pl.Int64
        if not self.unit:
            numbers = text.cast(plain, strict=False)
            if numbers.null_count() - text.null_count() <= max(len(text) // 50, BULK_NUMBERS // 2):
                return numbers.cast(pl.Float64)
        digits = "[0-9]+" if self.side is None else DIGITS[self.side]
        unit = rf"(?:{pl.escape_regex(self.unit)})?"
        in_front = self.parse(self.unit + "1") is not None
        shapes = [rf"{digits} ?{unit}", *[rf"{unit} ?{digits}"] * in_front]
        usual = text.str.contains(rf"^ *-?(?:{'|'.join(shapes)}) *$")
        side = self.side or POINT
        bare = text.str.replace(self.unit, "", literal=True) if self.unit else text
        bare = bare.str.replace_many(
            dict.fromkeys(GROUPERS[side], "") | ({MARKS[COMMA]: "."} if side else {})
        )
        return pl.select(pl.when(usual).then(bare.cast(pl.Float64, strict=False))).to_series()

    def _bulk_dates(self, text: Any) -> Any:
        """Timestamps, which are mostly distinct, in the first layout that agrees with `cell` on the head."""
        head = text.drop_nulls().head(32)
        expected = self._by_distinct(head)
        order = {None: [], MONTH_FIRST: ["%m/%d/%Y"], DAY_FIRST: ["%d/%m/%Y", "%d.%m.%Y"]}[self.side]

        def days(cells: Any, layout: str) -> np.ndarray:
            moments = cells.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
            # Polars takes "20" for the year 20, so such cells are left to `cell`.
            return np.where(moments.dt.year().to_numpy() >= 1000, self.column(moments.to_numpy()), np.nan)

        for day in ("%Y-%m-%d", *order):
            for clock in (
                " %H:%M:%S",
                "T%H:%M:%S",
                " %H:%M",
                " %H:%M:%S%.f",
                "T%H:%M:%S%.f",
                "T%H:%M:%S%.fZ",
            ):
                if (days(head, day + clock) == expected).sum() * 2 > len(head):
                    return pl.Series(days(text, day + clock), nan_to_null=True)
        return pl.repeat(None, len(text), dtype=pl.Float64, eager=True)


def reader_for(column: Column) -> Reader:
    if column.kind in PARSERS:
        return ValueReader(column, surveyed=False)
    if column.kind in ("boolean", "category"):
        return CategoryReader(column)
    return IdentifierReader(column) if column.kind == "identifier" else Reader()
