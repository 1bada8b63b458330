"""What one cell can mean: the spellings of gaps, truth values, categories, numbers and dates.

A number or a date is parsed into two readings, one for each convention. Its column chooses a side.
"""

import math
import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from nearkin.runtime.errors import InputError

POINT, COMMA = 0, 1  # The sides of a number: its decimal mark.
MONTH_FIRST, DAY_FIRST = 0, 1  # The sides of a date.

# The first group means "no value" anywhere. The second can also be a real category.
SURE_GAPS = frozenset(
    {"", "?", "n/a", "#n/a", "n.a.", "n.a", "nan", "null", "<na>", "nat", "\\n"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
GAP_WORDS = SURE_GAPS | {"na", "none", "-", "--", ".", "..", "\N{EN DASH}", "\N{EM DASH}"}
TRUTH = dict.fromkeys(("true", "yes", "y", "t"), True) | dict.fromkeys(("false", "no", "n", "f"), False)

EPOCH = datetime(1970, 1, 1)
MICROSECONDS_A_DAY = 86_400e6


@dataclass(frozen=True)
class Conventions:
    """The options that settle ambiguous cells. None leaves it to the evidence in the table."""

    decimal: str | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal is {self.decimal!r}. Give '.' or ',', the mark before the decimals.")
        if self.day_first not in (None, True, False):
            raise InputError(f"day_first is {self.day_first!r}. Give True or False.")

    def side(self, kind: str) -> int | None:
        if kind == "date":
            return None if self.day_first is None else int(self.day_first)
        return None if self.decimal is None else ".,".index(self.decimal)


UNSTATED = Conventions()


class Reading(NamedTuple):
    """A cell's value on each side, NaN where that convention cannot have written it."""

    sides: tuple[float, float]
    unit: str = ""

    @property
    def only_side(self) -> int | None:
        first, second = self.sides
        return 0 if second != second else 1 if first != first else None

    @property
    def ambiguous(self) -> bool:
        return self.sides[0] < self.sides[1] or self.sides[0] > self.sides[1]


def fold(text: str) -> str:
    """`text` without its differences of letter case, spacing, width and Unicode composition."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_null(value: object) -> bool:
    """Whether `value` is None, NaN, NaT or pandas' NA."""
    return value is None or (type(value).__name__ == "NAType") or bool(value != value)


_WHOLE = re.compile(r"([+-]?)0*([0-9]+)(?:\.0*)?")


def category_key(value: object) -> str:
    """The text that all spellings of one category share: 7, 7.0 and "007" agree, as do "Inc" and "inc.".

    A null gives "".
    """
    key = "" if is_null(value) else fold(str(value))
    if key.endswith(".") and key[-2:-1].isalpha():
        return key[:-1]
    whole = _WHOLE.fullmatch(key)
    return whole[1] + whole[2] if whole else key


_SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
MARKS = (".", ",")
GROUPERS = ("," + _SPACERS, "." + _SPACERS)
# Both Python and Polars run these. Groups of two are Indian lakhs and crores.
DIGITS = tuple(
    rf"(?:(?:[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}|[0-9]+)"
    rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for mark, group in zip(MARKS, GROUPERS, strict=True)
)
_DIGITS = tuple(map(re.compile, DIGITS))
_TO_PLAIN = tuple(str.maketrans(mark, ".", group) for mark, group in zip(MARKS, GROUPERS, strict=True))
# Full-width characters, and the dashes that word processors put for a minus.
_TO_ASCII = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | dict.fromkeys((0x2212, 0x2013), ord("-"))
_PLAIN = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_CURRENCY = r"[A-Z]{0,2}[$£¥₠-₿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?"
CURRENCY = re.compile(_CURRENCY)
_DRESSED = re.compile(
    rf"(?P<sign>[-+(]?)\s*(?P<before>{_CURRENCY})?\s*(?P<inner>[-+(]?)"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,{_SPACERS}]*[0-9])?\.?(?:[eE][+-]?[0-9]+)?)\s*"
    r"(?P<after>[%‰$£¥₠-₿]|°?[^\W\d_]{1,12}(?:[ /][^\W\d_]{1,8})?[23.]?|°)?\s*(?P<end>[-)]?)"
)


def parse_number(text: str) -> Reading | None:
    """Read a number with any thousands marks, sign, accountant's brackets, currency or unit."""
    text = text.strip()
    if _PLAIN.fullmatch(text):
        if "." not in text:
            return Reading((float(text), float(text)))
        if text[-4:-3] != ".":  # Only three decimals could be a group of thousands.
            return Reading((float(text), math.nan))
    found = _DRESSED.fullmatch(text.translate(_TO_ASCII))
    if not found or (found["before"] and found["after"]):
        return None
    sign = {"": 1, "+": 1, "-": -1, "()": -1}.get(found["sign"] + found["inner"] + found["end"])
    point, comma = (_digits(found["digits"], side) for side in (POINT, COMMA))
    if sign is None or (point != point and comma != comma):
        return None
    return Reading((sign * point, sign * comma), found["before"] or found["after"] or "")


def _digits(digits: str, side: int) -> float:
    plain = digits.translate(_TO_PLAIN[side])
    return float(plain) if _DIGITS[side].fullmatch(digits) and plain.count(".") < 2 else math.nan


_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_CLOCK = (
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<east>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_DAY, _NAME, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?", r"(?P<year>\d{4}|\d\d)"
_DATES = [
    re.compile(_WEEKDAY + layout + _CLOCK, re.ASCII)
    for layout in (
        r"(?P<year>\d{4})[-/. ](?P<month>\d\d?|[a-z]{3,9})[-/. ](?P<day>\d\d?)",
        rf"(?P<one>\d\d?)[-/](?P<other>\d\d?)[-/]{_YEAR}",
        rf"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(?P<one>\d\d?)\. ?(?P<other>\d\d?)\. ?{_YEAR}",  # Not 1.2.10.
        rf"{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        r"(?P<year>19\d\d|20\d\d)-(?P<month>\d\d)",
        rf"{_NAME}[- ](?P<year>\d{{4}})",
    )
]


def parse_date(text: str) -> Reading | None:
    """Read a date, with or without a time and zone, as days since 1970 (UTC)."""
    text = fold(text)
    found = next(filter(None, (layout.fullmatch(text) for layout in _DATES)), None)
    if not found:
        return None
    parts = found.groupdict()
    if "one" in parts:
        sides = _days(parts, parts["one"], parts["other"]), _days(parts, parts["other"], parts["one"])
    else:
        sides = (value := _days(parts, parts["month"], parts.get("day", "1")), value)
    return None if all(map(math.isnan, sides)) else Reading(sides)


def _days(parts: dict[str, str], month: str, day: str) -> float:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # The POSIX rule.
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    zone = timedelta(hours=int(parts["zone_hour"] or 0), minutes=int(parts["zone_minute"] or 0))
    seconds = timedelta(seconds=float((parts["second"] or "0").replace(",", ".")))
    try:
        moment = datetime(year, _MONTHS.get(month) or int(month), int(day), hour, int(parts["minute"] or 0))
        return days_since_1970(moment + seconds + (zone if parts["east"] == "-" else -zone))
    except ValueError, OverflowError:
        return math.nan


def days_since_1970(moment: date) -> float:
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    elif moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return (moment - EPOCH) // timedelta(microseconds=1) / MICROSECONDS_A_DAY


PARSERS = {"number": parse_number, "date": parse_date}
