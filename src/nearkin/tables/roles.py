"""What the user's `ids` and `features` ask of each column."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.runtime.errors import InputError
from nearkin.tables.columns import Column
from nearkin.tables.inputs import find_column


def column_roles(names: list[str], ids: Any, features: Any, is_named: bool) -> list[str]:
    """The roles that `learn_columns` takes. Only a table with names of its own has its ids guessed."""

    def chosen(given: Any) -> set[int]:
        if given is None or given is False:
            return set()
        return {column_position(names, one) for one in ([given] if isinstance(given, str | int) else given)}

    is_open = isinstance(ids, str) and ids == "auto"
    identifiers, kept, guess = chosen(None if is_open else ids), chosen(features), is_open and is_named
    if both := identifiers & kept:
        raise InputError(f"Column {names[min(both)]!r} is in both ids and features. Take it out of one.")
    rest = ("auto" if guess else "feature") if features is None else ("spare" if guess else "unused")
    return ["identifier" if j in identifiers else "feature" if j in kept else rest for j in range(len(names))]


def column_position(names: list[str], wanted: object) -> int:
    """The place of a column given by name or by number."""
    if isinstance(wanted, int | np.integer) and str(wanted) not in names:
        if not -len(names) <= wanted < len(names):
            raise InputError(f"There is no column {wanted}: the table has {len(names)}, counted from 0.")
        return int(wanted) % len(names)
    return names.index(find_column(names, wanted))


def require_features(columns: Sequence[Column]) -> None:
    if not any(column.is_feature for column in columns):
        raise InputError(
            "No column is left to compare rows by: each is empty, an identifier or left out. "
            "Name the columns to use in features."
        )
