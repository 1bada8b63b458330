"""Which column of a table holds the users, the items, the ratings or counts, the times and the titles."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.tables.inputs import Table, column_positions, find_column, placeholder
from nearkin.tables.spelling import fold
from nearkin.tables.survey import survey

# Within a role an earlier word wins, so a customer's history is preferred to one order's.
WORDS = {
    "user": "user customer member person visitor client account shopper buyer reviewer listener reader "
    "viewer player student critic uid basket order transaction invoice session cart receipt",
    "item": "item product movie film book artist song track album game article sku stock asin isbn iid "
    "anime show video recipe joke course business restaurant title description",
    "rating": "rating ratings stars score grade vote liked rate overall",
    "count": "count counts weight plays playcount quantity qty clicks views purchases listens frequency",
    "time": "timestamp time datetime date ts created createdat ratedat day",
    "title": "title name description",
}
_KEY_ENDINGS = ("id", "", "no", "number", "code", "key", "name", "title")
_QUALIFIED = frozenset({"rating", "count", "time", "title"})  # "Book-Rating" and "order_date" count too.


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))


def recognised(names: Sequence[str]) -> dict[str, int]:
    """The position of each role that a column's name gives away."""
    keys, found = [_key(name) for name in names], dict[str, int]()
    for role, text in WORDS.items():
        words = text.split()
        if role in _QUALIFIED:
            owners = (
                f"{WORDS['item']} {'' if role == 'title' else WORDS['user']} review play purchase".split()
            )
            wanted = words + [owner + word for word in words for owner in owners]
        else:
            wanted = [word + ending for word in words for ending in _KEY_ENDINGS]
        free = {key: j for j, key in reversed(list(enumerate(keys))) if j not in found.values()}
        if matches := [free[key] for key in wanted if key in free]:
            found[role] = matches[0]
    if "title" in found and keys[found["title"]] == "name":  # Whose name is anyone's guess.
        del found["title"]
    return found


def column_names(table: Table) -> list[str]:
    return table.names or [placeholder(j) for j in range(table.shape[1])]


def is_nameless(table: Table) -> bool:
    return all(re.fullmatch(r"column_\d+", name) for name in column_names(table))


def assign_roles(
    table: Table, stated: Mapping[str, Any], usual: Mapping[str, str], needs_values: bool
) -> dict[str, int]:
    """Each role's column: as `stated` (False for none), as `usual` for this model, by name, or by position.

    The role "value" is a number whose column does not say whether it is a rating or a count.
    """
    names = column_names(table)
    roles = {
        role: names.index(find_column(names, name)) for role, name in stated.items() if name is not False
    }
    if len(set(roles.values())) < len(roles):
        raise InputError("One column is named for two purposes. Name a different column for each.")
    if {"rating", "count"} <= roles.keys():
        raise InputError("Name a column of ratings or one of counts, not both.")
    remembered = dict(zip(usual, column_positions(names, list(usual.values())), strict=True))
    for role, j in (*remembered.items(), *recognised(names).items()):
        has_values = role in ("rating", "count") and roles.keys() & {"rating", "count"}
        if j is None or role in roles or role in stated or has_values or j in roles.values():
            continue
        if role != "time" or survey(table.column(j)).fits:
            roles[role] = j
    spare = [j for j in range(len(names)) if j not in roles.values()]
    wants_values = not (roles.keys() | stated.keys()) & {"rating", "count"}
    if missing := [role for role in ("user", "item") if role not in roles]:
        # Position decides only where the names leave no doubt about what is left.
        if len(spare) < len(missing) or (len(spare) > 4 if len(missing) == 2 else len(spare) > 1):
            shown = ", ".join(map(repr, names[:12])) + ", ..." * (len(names) > 12)
            raise InputError(
                f"There is no {missing[0]} column among {shown}. Add one, or name it with --{missing[0]} "
                f"(in Python, {missing[0]}=)."
            )
        roles |= zip(missing, spare, strict=False)
        for j in spare[len(missing) :]:
            role = _role_by_content(table, j) or "value" * needs_values
            if role and role not in roles and role not in stated and (role == "time" or wants_values):
                roles[role] = j
        if table.names is not None:
            taken = (f"{names[j]!r} as the {role}" for role, j in roles.items())
            note(f"Took {', '.join(taken)}. If that is wrong, name the columns: --user, --item, --rating.")
    elif wants_values and len(spare) == 1 and _role_by_content(table, spare[0]) == "value":
        note(f"Did not use the column {names[spare[0]]!r}. To use it, name it with --rating or --count.")
    return roles


def _role_by_content(table: Table, j: int) -> str:
    found = survey(head := table.column(j)[:2000])
    if not found.fits:
        return ""
    numbers = head if isinstance(head, np.ndarray) else [_plain(value) for value in head]
    return "time" if found.kind == "date" or np.median(np.nan_to_num(numbers)) > 1e7 else "value"


def _plain(value: Any) -> float:
    return float(value) if re.fullmatch(r"\d+(\.\d*)?", str(value)) else 0.0
