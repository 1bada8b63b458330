"""Look over a column: is it numbers or dates, in what unit, and which convention wrote it?"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
lazy import polars as pl

from nearkin.runtime.errors import InputError
from nearkin.tables.inputs import COMMA_SEPARATED, Raw, distinct, is_text
from nearkin.tables.spelling import (
    COMMA,
    CURRENCY,
    GAP_WORDS,
    PARSERS,
    POINT,
    Conventions,
    Reading,
    category_key,
)

SAMPLE = 500  # Distinct values that are parsed to judge a column with more of them.
THOROUGH_SAMPLE = 50_000
NUMBER_TYPES = (Real, Decimal, np.bool_, timedelta)
_PADDED = re.compile(r"0[0-9]+")
_THREE_DECIMALS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_GAP_SPELLINGS = ["", " ", "NA", "N/A", "#N/A", "?", "-", ".", "null", "NULL", "None"]

SETTLING = {
    "number": (
        "as either a decimal or thousands",
        "Say which mark starts the decimals: --decimal . or --decimal , (in Python, decimal=).",
    ),
    "date": (
        "with either the day or the month first",
        "Say which: --day-first or --month-first (in Python, day_first=True or False).",
    ),
}


@dataclass
class Survey:
    """What the cells of one column say when read as one kind, "number" or "date"."""

    kind: str
    fits: bool = True
    unit: str = ""
    evidence: dict[int, str] = field(default_factory=dict)
    """For each side, a cell that only that side can read."""
    ambiguous: str = ""
    """A cell that the two sides read differently."""
    leaning: int | None = None
    """The side that the ambiguous cells suggest when taken together."""
    padded: int = 0
    plain: np.ndarray | None = None
    """The column's values, if surveying it has already produced them."""

    @property
    def side(self) -> int | None:
        return next(iter(self.evidence)) if len(self.evidence) == 1 else None


def survey(raw: Raw, kinds: Sequence[str] = ("number", "date"), *, thorough: bool = False) -> Survey:
    """The first of `kinds` that fits the column, or else the first with `fits` false.

    Be `thorough` where a convention is imposed on the column, since one cell may contradict it.
    """
    if isinstance(raw, np.ndarray):
        return Survey("date" if raw.dtype.kind == "M" else "number", fits=raw.dtype.kind != "b")
    if is_text(raw) and "number" in kinds and (plain := _survey_plain(raw, thorough)):
        return plain
    cells, complete = _tally(raw, SAMPLE)
    surveys = []
    for kind in kinds:
        surveys.append(found := _survey_cells(cells, kind))
        if found.fits:
            undecided = not complete and (thorough or (found.ambiguous and not found.evidence))
            return _leant(_survey_cells(_tally(raw, THOROUGH_SAMPLE)[0], kind) if undecided else found, raw)
    return surveys[0]


class RunningSurvey:
    """A thorough survey of a column that comes in parts. Where the parts are cut makes no difference."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.first: Raw = None
        self.sample: Any = None
        """The distinct cells with the lowest hashes, and their counts."""
        self.witnesses: list[Any] = []
        """An ambiguous number and one with a sure decimal point, which a sample could miss."""

    def add(self, raw: Raw) -> None:
        self.first = raw if self.first is None else self.first
        if not is_text(raw):
            return

        cells = raw.drop_nulls().rename("cell")
        if self.kind == "number":
            pointed = cells.filter(cells.str.contains(".", literal=True))
            pointed = pointed.filter(pointed.cast(pl.Float64, strict=False).is_not_null())
            pointed = pl.concat([pointed, pl.Series("cell", self.witnesses, pl.String)])
            unsure = pointed.str.contains(_THREE_DECIMALS)
            self.witnesses = [cell for part in (unsure, ~unsure) if (cell := pointed.filter(part).min())]
        if self.sample is not None and self.sample.height == THOROUGH_SAMPLE:
            cells = cells.filter(cells.hash() <= self.sample["cell"].hash().sort().tail(1))
        counts = cells.value_counts().cast({"count": pl.Int64})
        if self.sample is not None:
            counts = pl.concat([self.sample, counts]).group_by("cell").sum()
        self.sample = counts.bottom_k(THOROUGH_SAMPLE, by=pl.col("cell").hash())

    def result(self) -> Survey:
        if self.sample is None:
            return survey(self.first, [self.kind], thorough=True)

        counts = dict.fromkeys(self.witnesses, 1) | dict(self.sample.sort("cell").rows())
        plain = self.kind == "number" and _survey_plain(pl.Series(list(counts), dtype=pl.String), True)
        return (
            replace(plain, plain=None)
            if plain
            else _leant(_survey_cells(counts.items(), self.kind), self.first)
        )


def _leant(found: Survey, raw: Raw) -> Survey:
    """`found`, leaning to decimal points if nothing else tells and the file had commas between its cells."""
    if found.kind == "number" and found.leaning is None and is_text(raw) and raw.name == COMMA_SEPARATED:
        found.leaning = POINT
    return found


def _survey_plain(text: Any, thorough: bool) -> Survey | None:
    """The shortcut for the usual column, where Polars reads every cell as a number or it is a gap."""
    head = text.head(64)
    if head.cast(pl.Float64, strict=False).count() * 2 <= head.count():
        return None
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        if not text.filter(numbers.is_null()).is_in(_GAP_SPELLINGS).all():
            return None
        text = text.filter(numbers.is_not_null())
    values = numbers.to_numpy()
    found = Survey("number", plain=values)
    if not thorough:  # The first cells nearly always settle it, which spares a wide table many calls.
        for cell in text.head(16).to_list():
            if cell and "." in cell and not re.match(_THREE_DECIMALS, cell):
                found.evidence[POINT] = cell
                return found
    for part in [text] if thorough else [text.head(SAMPLE), text]:
        pointed = part.filter(part.str.contains(".", literal=True))
        unsure = pointed.str.contains(_THREE_DECIMALS)
        found.ambiguous = pointed.filter(unsure).first() or ""
        if not unsure.all():
            found.evidence[POINT] = pointed.filter(~unsure).first()
            return found
    if found.ambiguous:
        return None
    zeros = text.filter(text.str.starts_with("0")).str.len_bytes()
    found.padded = width if (width := zeros.max() or 0) > 1 else 0
    return found


def _tally(raw: Raw, most: int) -> tuple[list[tuple[Any, int]], bool]:
    """Up to `most` distinct values with their counts, chosen without regard to row order."""
    if not is_text(raw):
        values, places = distinct(raw)
        return sorted(zip(values, np.bincount(places).tolist(), strict=True), key=str), True

    cells = raw.drop_nulls().rename("cell")
    share = most * 2 / max(cells.approx_n_unique(), 1)
    if share < 1:  # Sampling by hash keeps every copy of a value or none, so the counts stay true.
        cells = cells.filter(cells.hash() < pl.Series([int(share * 2**64)], dtype=pl.UInt64))
    return cells.value_counts().sort("cell").rows(), share >= 1


def _survey_cells(cells: Iterable[tuple[Any, int]], kind: str) -> Survey:
    parse, types = PARSERS[kind], NUMBER_TYPES if kind == "number" else (date, np.datetime64)
    readings: list[tuple[str, Reading, int]] = []
    typed: list[int] = []
    strays: list[int] = []
    for value, count in cells:
        if isinstance(value, str) and (reading := parse(value)):
            readings.append((value.strip(), reading, count))
        elif category_key(value) not in GAP_WORDS:
            (typed if isinstance(value, types) and not isinstance(value, bool) else strays).append(count)

    found = Survey(kind, unit=_shared_unit(readings))
    strays += [count for _, reading, count in readings if not same_unit(reading.unit, found.unit)]
    readings = [entry for entry in readings if same_unit(entry[1].unit, found.unit)]
    found.fits = _few(strays, typed + [count for _, _, count in readings])
    for text, reading, _ in readings:
        if reading.ambiguous:
            found.ambiguous = found.ambiguous or text
        elif (side := reading.only_side) is not None:
            found.evidence.setdefault(side, text)
        elif _PADDED.fullmatch(text):
            found.padded = max(found.padded, len(text))
    if found.ambiguous and kind == "number":
        found.leaning = _leaning([(text, reading) for text, reading, _ in readings], found.unit)
    return found


def same_unit(unit: str, shared: str) -> bool:
    return not unit or unit.casefold() == shared.casefold()


def _shared_unit(readings: list[tuple[str, Reading, int]]) -> str:
    """The commonest unit, if it is a currency or most cells carry it: one "5k" is a stray."""
    units: Counter[str] = Counter()
    for _, reading, count in readings:
        units[reading.unit] += count
    bare = units.pop("", 0)
    unit, count = units.most_common(1)[0] if units else ("", 0)
    return unit if count > bare or CURRENCY.fullmatch(unit) else ""


def _few(strays: list[int], values: list[int]) -> bool:
    """Whether the stray words are slips in a column of values, not levels of a category like 1, 2, 3+."""
    if not values or not strays:
        return bool(values)
    share = sum(strays) / (sum(strays) + sum(values))
    if len(values) > 10:
        return share <= (0.5 if len(strays) <= 3 else 0.1)
    return share <= 0.02 or (sum(strays) == 1 and len(values) >= 3 and share <= 0.2)


def _leaning(readings: list[tuple[str, Reading]], unit: str) -> int | None:
    """The side under which the mark groups thousands, where nobody would have meant decimals."""
    marked = [text for text, reading in readings if reading.ambiguous]
    commas = sum("," in text for text in marked)
    if 0 < commas < len(marked):
        return None
    zeros = [bool(re.search(r"[.,]\d\d0", text)) for text in marked]
    bare = [abs(reading.sides[0]) for _, reading in readings if not reading.ambiguous]
    # Beside "950", the "1.200" of a decimal would have been "1.2".
    if any(zeros) and bare and 100 <= max(bare) < 1000:
        return POINT if commas else COMMA
    if commas and (unit in ("$", "£", "¥") or all(",000" in text for text in marked)):
        return POINT
    return None


def settle(surveys: Sequence[tuple[str, Survey]], conventions: Conventions) -> list[int | None]:
    """Each named column's side: as stated, or else from its own cells, or else from the other columns."""
    witnessed = {
        kind: {s for _, found in surveys if found.kind == kind for s in found.evidence} for kind in PARSERS
    }
    sides = []
    for name, found in surveys:
        stated, (either, remedy) = conventions.side(found.kind), SETTLING[found.kind]
        others = next(iter(witnessed[found.kind])) if len(witnessed[found.kind]) == 1 else None
        if found.ambiguous and len(found.evidence) == 2 and stated is None:
            raise InputError(
                f"Column {name!r} mixes two conventions ({found.evidence[0]!r} and {found.evidence[1]!r}), "
                f"so {found.ambiguous!r} can be read {either}. {remedy}"
            )
        if stated is not None and found.side == 1 - stated:
            if found.ambiguous:
                raise InputError(
                    f"Column {name!r} holds {found.evidence[1 - stated]!r}, which contradicts the stated "
                    f"convention, so {found.ambiguous!r} would be misread. Change the option or leave it out."
                )
            stated = None
        side = next((s for s in (stated, found.side, others, found.leaning) if s is not None), None)
        if side is None and found.ambiguous:
            raise InputError(f"In column {name!r}, {found.ambiguous!r} can be read {either}. {remedy}")
        sides.append(side)
    return sides
