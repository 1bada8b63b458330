"""Numbers for the symbols in categories and sets, in a form that a model file can hold."""

import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from nearkin.metrics.base import Role


def number_symbols(symbols: Iterable[Hashable], known: dict[str, int], role: Role) -> dict[Any, int]:
    """Each symbol's number. New ones get new numbers, which join `known` only if their rows are kept."""
    new = known if role.kept else {}
    first_new = 0 if role.kept else len(known)
    numbers = {}
    for symbol in symbols:
        key = spelling(symbol)
        numbers[symbol] = known[key] if key in known else new.setdefault(key, first_new + len(new))
    return numbers


def spelling(symbol: Any) -> str:
    """Text that is equal for equal symbols: 1, 1.0 and np.int64(1) are one, and "1" is another."""
    if isinstance(symbol, str):
        return "'" + unicodedata.normalize("NFC", symbol)
    if isinstance(symbol, np.generic):
        return spelling(symbol.item())
    if isinstance(symbol, int) or (isinstance(symbol, float) and symbol.is_integer()):
        return str(int(symbol))
    if isinstance(symbol, tuple):
        return repr(tuple(map(spelling, symbol)))
    if isinstance(symbol, frozenset):
        return repr(sorted(map(spelling, symbol)))
    return repr(symbol)
