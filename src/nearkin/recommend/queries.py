"""Read what a caller asks about: users, items, a visitor's history, a filter."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nearkin.recommend.interactions import Events, Interactions
from nearkin.recommend.model import Model
from nearkin.recommend.names import UNKNOWN, Names, id_text
from nearkin.recommend.rankers import Audience
from nearkin.recommend.values import off_scale, read_numbers
from nearkin.runtime.errors import InputError, suggestion
from nearkin.runtime.progress import note
from nearkin.search.best import ALL_ALLOWED
from nearkin.tables import Conventions
from nearkin.tables.inputs import Raw, as_raw


def is_single(given: Any) -> bool:
    return isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0


def as_column(given: Any) -> Raw:
    """One id or many, as a column."""
    if is_single(given):
        return as_raw([given.item() if isinstance(given, np.ndarray | np.generic) else given])
    if len(getattr(given, "shape", ())) > 1:
        raise InputError("Expected ids, but got a table. Give one column of it.")
    if not hasattr(given, "shape"):
        given = list(given)
    return as_raw(given) if len(given) else np.empty(0, np.int64)


def listed(given: Any) -> list[Any]:
    """One id or many, as Python values."""
    return [value.item() if isinstance(value, np.generic) else value for value in as_column(given)]


def require_user(model: Model, user: Any) -> int:
    users = model.data.users
    if (number := users.number(user)) == UNKNOWN:
        hint = suggestion(user, users.ids[:50_000]) if users.is_text else ""
        raise InputError(
            f"There is no user {user!r}. {hint if hint.startswith('Did') else 'Give an id from the data.'}"
        )
    return number


def asked_users(model: Model, users: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct users asked for, in the order asked: their ids, and their numbers or UNKNOWN."""
    known = model.data.users
    if users is None:
        return known.ids, np.arange(len(known))
    raw = as_column(users)
    numbers = known.numbers(raw)
    ids = known.ids[numbers]
    if len(strangers := np.flatnonzero(numbers == UNKNOWN)):
        texts = [id_text(raw[row]) for row in strangers.tolist()]
        if not all(texts):
            raise InputError(f"The user at position {strangers[texts.index('')]} is empty. Give an id.")
        names, places = Names.learn(as_raw(texts), keep_text=known.is_text)
        if names.is_text and not known.is_text:
            ids = ids.astype(str).astype(object)
        ids[strangers] = names.ids[places]
    firsts = np.sort(np.unique(ids, return_index=True)[1])
    return ids[firsts], numbers[firsts]


def visitor_audience(model: Model, history: Any) -> Audience:
    """A visitor from {item: rating or count}, or from items that they liked. Unknown items are left out."""
    data = model.data
    if isinstance(history, Mapping) or (
        hasattr(history, "items") and history.index.inferred_type == "string"
    ):
        given = dict(history.items())
    else:
        given = dict.fromkeys(listed(history))
    names = list(given)
    items = np.array([model.catalogue.number(name) for name in names], np.int32)
    for place in np.flatnonzero(items == UNKNOWN)[:3]:
        note(f"{model.catalogue.why_unknown(names[place])} It is left out of the history.")
    if (items == UNKNOWN).all():
        return Audience(np.array([UNKNOWN]))
    what = "rating" if data.kind == "ratings" else "count"
    raw = as_raw(list(given.values()))
    (values,) = read_numbers({"history": raw}, what, Conventions("."), lambda row: f"The item {names[row]!r}")
    lowest, _, highest = data.scale if data.kind == "ratings" else (0, 1, np.inf)
    values = np.where(np.isnan(values), highest if data.kind == "ratings" else 1, values)
    if (wrong := off_scale(values, lowest, highest) if data.kind == "ratings" else values < 0).any():
        bounds = f"from {lowest:g} to {highest:g}" if data.kind == "ratings" else "of 0 or more"
        raise InputError(
            f"The item {names[wrong.argmax()]!r} has the {what} {values[wrong.argmax()]:g}. "
            f"Give one {bounds}, as in the data."
        )
    events = Events(np.zeros(len(items), np.int32), items, None if data.kind == "plain" else values)
    return Audience.of(
        Interactions.gather(data.kind, Names([""]), data.items, events.take(np.flatnonzero(items != UNKNOWN)))
    )


def allowed_items(model: Model, among: Any, exclude: Any) -> np.ndarray:
    """A mask over the items, or ALL_ALLOWED. A stock list may name items that nobody has rated."""
    if among is None and exclude is None:
        return ALL_ALLOWED
    allowed = np.full(len(model.data.items), among is None)
    for given, verdict in ((among, True), (exclude, False)):
        if given is not None:
            items = model.catalogue.numbers(raw := as_column(given))
            allowed[items[items != UNKNOWN]] = verdict
            if len(unknown := np.flatnonzero(items == UNKNOWN)):
                why = model.catalogue.why_unknown(listed(raw[int(unknown[0])])[0])
                note(f"The filter names {len(unknown):,} of {len(items):,} items that the model lacks. {why}")
    return allowed
