"""Tell a column that names rows from a feature whose values happen to be distinct."""

import re

import numpy as np


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_KEYS = _vocabulary("id pid uid uuid guid sku isbn ssn rowid rownames idx")
_THINGS = _vocabulary(
    "account case client customer employee invoice item member movie obs observation order passenger "
    "patient person product record respondent row sample serial student subject ticket transaction user"
)
_TAGS = _vocabulary("no nr num number code key ref index")
_NAMES = _vocabulary("name names surname email url phone filename")
_QUANTITIES = _vocabulary(
    "age amount cost count date day days depth distance dose epoch height hour hours income length level "
    "minute month period price quarter rank salary score second size step t temp temperature time "
    "timestamp total value week weight width x y year years yr z"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|#")


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)] or [""]


def is_key_name(name: str) -> bool:
    """Whether the name leaves no doubt: "id", "customerID", "id_user", "PID", "Invoice No"."""
    words = _words(name)
    if words[-1] in _KEYS or (words[-1].endswith("id") and words[-1][:-2] in _THINGS):
        return True
    if words[0] == "id":
        return _QUANTITIES.isdisjoint(words)
    return len(words) > 1 and words[-1] in _TAGS | {"#"} and words[0] in _THINGS


def _is_suggestive(name: str) -> bool:
    words = _words(name)
    return words == ["unnamed"] or set(words) <= _THINGS | _TAGS | {"#"}


def nearly_all(different: int, present: int) -> bool:
    """Distinct but for the few rows that real files repeat."""
    return present > 1 and different >= 0.9 * present


def why_text_names_rows(name: str, different: int, present: int) -> str:
    """The reason to take a column of short texts for an identifier, or ""."""
    if not nearly_all(different, present):
        return ""
    if is_key_name(name) or _is_suggestive(name) or _words(name)[-1] in _NAMES:
        return "named like an identifier, and its values are distinct"
    return "nearly every row has its own value" if present >= 20 and different >= 0.95 * present else ""


def why_numbers_name_rows(name: str, values: np.ndarray) -> str:
    """The reason to take these whole numbers, without gaps, for an identifier, or "".

    Being distinct is not enough, since prices are too. It takes a name that says so, or a count of
    rows: distinct values packed more tightly than chance could pack them.
    """
    rows, low = len(values), values.min()
    span = values.max() - low + 1
    keyed, suggestive = is_key_name(name), _is_suggestive(name)
    if not keyed and not (0.9 * rows <= span <= (100 if suggestive else 2) * rows):
        return ""
    different = 1 + int(np.count_nonzero(np.diff(np.sort(values))))
    if keyed:
        return "named like an identifier, and its values are distinct" if nearly_all(different, rows) else ""
    if different < 0.98 * rows or not _QUANTITIES.isdisjoint(_words(name)):
        return ""
    unbroken = span == different
    if suggestive:
        counts = rows >= 3 if unbroken else rows * rows >= 20 * span
    elif 0 <= low <= (1 if unbroken else 10):  # A sample of the rows may lack the first few.
        counts = rows >= (10 if unbroken else 50)
    else:  # A run that starts higher could be measurements unless it is long, or years.
        counts = unbroken and low > 0 and rows >= 200 and not 1900 < low + span < 2110
    return "numbers the rows" if counts else ""
