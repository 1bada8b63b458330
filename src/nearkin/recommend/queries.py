"""Read what a caller asks about: users, items, a visitor's history, a filter."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearkin.recommend.interactions import Events, Interactions
from nearkin.recommend.model import Model
from nearkin.recommend.names import UNKNOWN, Names, id_text, is_single
from nearkin.recommend.rankers import Audience
from nearkin.recommend.roles import recognised
from nearkin.recommend.values import off_scale, read_numbers
from nearkin.runtime.errors import InputError, suggestion
from nearkin.runtime.progress import note
from nearkin.search.best import ALL_ALLOWED
from nearkin.tables import Conventions
from nearkin.tables.columns import counted
from nearkin.tables.inputs import Raw, as_raw, library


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


def paired(users: Any, items: Any, user_numbers: np.ndarray, item_numbers: np.ndarray) -> list[np.ndarray]:
    """The numbers pair by pair; a single user or item goes with all of the others."""
    if len(user_numbers) != len(item_numbers) and not (is_single(users) or is_single(items)):
        raise InputError(
            f"Got {counted(len(user_numbers), 'user')} and {counted(len(item_numbers), 'item')}. "
            "Give one item for each user."
        )
    return list(np.broadcast_arrays(user_numbers, item_numbers))


def asked_pairs(model: Model, users: Any, items: Any) -> np.ndarray:
    """A mask over the pairs: all those of some users, all those of some items, or with both, those named."""
    pairs, mask = model.data.pairs, np.zeros(len(model.data), bool)
    who = np.array([] if users is None else [require_user(model, each) for each in listed(users)], np.int64)
    what = np.array([] if items is None else list(map(model.catalogue.require, listed(items))), np.int64)
    if users is None or items is None:
        return np.isin(pairs.columns, what) if users is None else np.isin(pairs.owners(), who)
    places = pairs.find(*paired(users, items, who, what))
    mask[places[places >= 0]] = True
    return mask


def asked_users(model: Model, users: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct users asked for, in the order asked: their ids, and their numbers or UNKNOWN."""
    known = model.data.users
    if users is None:
        return known.ids, np.arange(len(known))
    raw = as_column(users)
    numbers = known.numbers(raw)
    ids, keys = known.ids[numbers], numbers.copy()
    if len(strangers := np.flatnonzero(numbers == UNKNOWN)):
        texts = [id_text(raw[row]) for row in strangers.tolist()]
        if not all(texts):
            raise InputError(f"The user at position {strangers[texts.index('')]} is empty. Give an id.")
        names, places = Names.learn(as_raw(texts), keep_text=known.is_text)
        if names.is_text and not known.is_text:
            ids = ids.astype(str).astype(object)
        ids[strangers], keys[strangers] = names.ids[places], len(known) + places
    if len(ids) == 1:
        return ids, numbers
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    return ids[firsts], numbers[firsts]


def _is_keyed_by_item(history: Any) -> bool:
    """Whether `history` maps items to ratings. A pandas Series may do that, or merely list items."""
    if library(history) != "pandas" or history.ndim != 1:
        return isinstance(history, Mapping)
    index, own = history.index, recognised([str(history.name)]).keys()
    if own & {"item", "title"}:
        return False
    if own & {"rating", "count"} or "item" in recognised([str(index.name)]):
        return True
    if history.dtype.kind not in "iufb" or index.tolist() == list(range(len(index))):
        return False
    if index.inferred_type == "string":
        return True
    raise InputError(
        "The history is a Series that could hold items, or ratings with the items as its index. "
        "Give history.to_list() for the first, or history.to_dict() for the second."
    )


def visitor_audience(model: Model, history: Any) -> Audience:
    """A visitor from {item: rating or count}, or from items that they liked. Unknown items are left out."""
    data = model.data
    given = dict(history.items()) if _is_keyed_by_item(history) else dict.fromkeys(listed(history))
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
