"""The user's own ids and titles, and the numbers that stand for them inside."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.tables.inputs import Raw, as_raw, distinct, is_text
from nearkin.tables.spelling import fold, is_null

UNKNOWN = -1
MOST_OFFERED = 5
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_WHOLE_FLOAT = re.compile(r"(0|[1-9][0-9]*)\.0")
_CODE = re.compile(r"[a-z][A-Z]")
_NO_ID = frozenset({"", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N"})
_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_BRACKETED, _ARTICLE = re.compile(r"\s*\([^)]*\)"), re.compile(r"^(?:the|an?) |, (?:the|an?)$")


def _loose(text: str) -> str:
    """`text` without its differences of letter case, spacing and typographic punctuation."""
    return fold(text if text.isascii() else text.translate(_TYPED))


def id_text(value: Any) -> str:
    """The text that 1, 1.0 and " 1" share. "01" is another id, and a gap gives ""."""
    if not isinstance(value, str):
        if is_null(value):
            return ""
        if isinstance(value, float | np.floating) and float(value).is_integer():
            return str(int(value))
    text = unicodedata.normalize("NFC", str(value).strip())
    if text.endswith(".0") and _WHOLE_FLOAT.fullmatch(text):
        return text[:-2]
    return "" if text in _NO_ID else text


def is_single(given: Any) -> bool:
    return isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0


def _is_integer(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text)) and abs(int(text)) < 2**63


def _spelled_integers(raw: Raw) -> Raw:
    """A column of text as integers, if writing them out again gives every cell back."""
    if not is_text(raw):
        return raw
    integers = raw.str.to_integer(strict=False)
    return raw if integers.has_nulls() or not (integers.cast(str) == raw).all() else integers.to_numpy()


class Names:
    """Distinct ids in ascending order, so that their numbers do not depend on the order of the rows."""

    def __init__(self, ids: np.ndarray | list[str]) -> None:
        self.ids = ids if isinstance(ids, np.ndarray) else np.array(ids, object)  # int64, or str objects.

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def is_text(self) -> bool:
        return self.ids.dtype == object

    @classmethod
    def learn(cls, raw: Raw, *, keep_text: bool = True) -> tuple[Names, np.ndarray]:
        """The names in a column, and each row's number; UNKNOWN for a gap.

        With `keep_text`, ids that were given as text stay text even if they all spell integers.
        """
        raw = raw if keep_text else _spelled_integers(raw)
        if isinstance(raw, np.ndarray) and raw.dtype.kind in "iu" and len(raw) and raw.max() < 2**63:
            return cls._learn_integers(raw)
        values, places = distinct(raw)
        texts = _one_spelling(list(map(id_text, values)), places)
        present = set(texts) - {""}
        was_text = keep_text and all(isinstance(value, str) or is_null(value) for value in values)
        if not was_text and all(map(_is_integer, present)):
            names = cls(np.array(sorted(map(int, present)), np.int64))
        else:
            names = cls(sorted(present))
        return names, np.array([names._exact.get(text, UNKNOWN) for text in texts], np.int32)[places]

    @classmethod
    def _learn_integers(cls, raw: np.ndarray) -> tuple[Names, np.ndarray]:
        if raw.min() < 0 or raw.max() > 4 * len(raw) + 10**6:
            ids = np.unique(raw)
            return cls(ids.astype(np.int64)), np.searchsorted(ids, raw).astype(np.int32)
        used = np.zeros(int(raw.max()) + 1, bool)
        used[raw] = True
        return cls(np.flatnonzero(used)), (np.cumsum(used, dtype=np.int32) - 1)[raw]

    def joined(self, other: Names) -> tuple[Names, np.ndarray, np.ndarray]:
        """The names of both, and the new numbers of each one's."""
        own = self.ids.tolist()
        added = list(map(str, other.ids.tolist())) if self.is_text else other.ids.tolist()
        names, numbers = Names.learn(as_raw(own + added))
        return names, numbers[: len(own)], numbers[len(own) :]

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {str(name): number for number, name in enumerate(self.ids.tolist())}

    @cached_property
    def _folded(self) -> dict[str, int]:
        return (
            {} if _are_codes(self._exact) else {_loose(text): number for text, number in self._exact.items()}
        )

    def number(self, name: Any) -> int:
        text = id_text(name)
        if not self.is_text:
            if not _is_integer(text):
                return UNKNOWN
            place = int(self.ids.searchsorted(int(text)))
            return place if place < len(self) and self.ids[place] == int(text) else UNKNOWN
        found = self._exact.get(text, UNKNOWN)
        return self._folded.get(_loose(text), UNKNOWN) if found == UNKNOWN else found

    def numbers(self, raw: Raw) -> np.ndarray:
        if self.is_text:
            return _each_distinct(self.number, raw)
        raw = _spelled_integers(raw)
        if not isinstance(raw, np.ndarray) or raw.dtype.kind != "i":
            return _each_distinct(self.number, raw)
        places = np.minimum(self.ids.searchsorted(raw), len(self) - 1)
        return np.where(self.ids[places] == raw, places, UNKNOWN)

    def to_state(self) -> Any:
        return self.ids.tolist() if self.is_text else self.ids


def _each_distinct(number: Callable[[Any], int], raw: Raw) -> np.ndarray:
    values, places = distinct(raw)
    return np.array([number(value) for value in values], np.int64)[places]


def _are_codes(texts: Iterable[str]) -> bool:
    """Whether letter case tells these ids apart, as in "dQw4w9", where in names it is only a slip."""
    mixed = [bool(_CODE.search(text)) for text in texts]
    return sum(mixed) * 10 > len(mixed)


def _one_spelling(texts: list[str], places: np.ndarray) -> list[str]:
    """Ids that differ only in letter case or spacing, all in their commonest spelling, else the first."""
    keys = list(map(_loose, texts))
    if len(set(keys)) == len(set(texts)) or _are_codes(texts):
        return texts
    spellings: dict[str, str] = {}
    used, firsts, counts = np.unique(places, return_index=True, return_counts=True)
    for place in used[np.lexsort((firsts, -counts))]:
        spellings.setdefault(keys[place], texts[place])
    merged = [spellings[key] for key in keys]
    slip, kept = min((text, kept) for text, kept in zip(texts, merged, strict=True) if text != kept)
    note(f"Spellings such as {slip!r} and {kept!r} count as one id.")
    return merged


def _short(title: str) -> str:
    """ "Matrix, The (1999)" and "the matrix" agree."""
    return _ARTICLE.sub("", _loose(_BRACKETED.sub("", title)))


class Catalogue:
    """Finds an item by its id or title. Titles need not be distinct, and need not all have been rated."""

    def __init__(self, items: Names, titles: Mapping[str, str]) -> None:
        self.items, self.titles = items, titles

    @cached_property
    def labels(self) -> np.ndarray:
        """Each item's title, or None."""
        labels, numbers = np.full(len(self.items), None), self.items.numbers(as_raw(list(self.titles)))
        labels[numbers[numbers != UNKNOWN]] = np.array(list(self.titles.values()), object)[numbers != UNKNOWN]
        return labels

    @cached_property
    def _by_title(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        whole: dict[str, list[int]] = {}
        short: dict[str, list[int]] = {}
        for number, (name, title) in enumerate(zip(self.items.ids.tolist(), self.labels, strict=True)):
            if title is not None:
                whole.setdefault(_loose(title), []).append(number)
            if title is not None or self.items.is_text:
                short.setdefault(_short(title or name), []).append(number)
        return whole, short

    def number(self, item: Any) -> int:
        """An id comes before a title. A title that several items share is an error."""
        if (found := self.items.number(item)) != UNKNOWN or not isinstance(item, str):
            return found
        whole, short = self._by_title
        # A year that was typed must match, so only a title without one is looked up by its short form.
        plain = not _BRACKETED.search(item) and not _are_codes([item] * (not self.titles))
        matches = whole.get(_loose(item)) or (short.get(_short(item), []) if plain else [])
        if len(matches) > 1:
            raise InputError(f"{item!r} could be {self._listed(matches)}. Give the id of the one you mean.")
        return matches[0] if matches else UNKNOWN

    def numbers(self, raw: Raw) -> np.ndarray:
        return self.items.numbers(raw) if isinstance(raw, np.ndarray) else _each_distinct(self.number, raw)

    def with_own_ids(self, items: Names) -> Names:
        """`items` of new rows, with each whole title of a known item replaced by its id."""
        if not items.is_text or not self.titles:
            return items
        ids, titled = self.items.ids, self._by_title[0]
        return Names([str(ids[self.number(name)]) if _loose(name) in titled else name for name in items.ids])

    def require(self, item: Any) -> int:
        if (found := self.number(item)) == UNKNOWN:
            raise InputError(self.why_unknown(item))
        return found

    def why_unknown(self, item: Any) -> str:
        if id_text(item) in self.titles or item in self.titles.values():
            return f"The item {item!r} has a title, but nobody in the data has it."
        short, key = self._by_title[1], _short(str(item))
        close = sorted((title for title in short if len(key) > 3 and f" {key}" in f" {title}"), key=len)
        if not close and isinstance(item, str):
            close = get_close_matches(key, short, n=1, cutoff=0.75)
        offered = [number for title in close for number in short[title]]
        hint = f"Did you mean {self._listed(offered)}?" if offered else "Give an id or a title from the data."
        return f"There is no item {item!r}. {hint}"

    def _listed(self, numbers: list[int]) -> str:
        shown = numbers[:MOST_OFFERED]
        pairs = zip(self.items.ids[shown].tolist(), self.labels[shown], strict=True)
        return " or ".join(repr(name) if title is None else f"{title!r} (id {name})" for name, title in pairs)
