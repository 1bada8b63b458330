"""Who has what: one entry for each pair of a user and an item, whatever the order of the input."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.recommend.names import Names
from nearkin.recommend.sparse import ONES, Rows, parts, tally
from nearkin.runtime.errors import InputError
from nearkin.runtime.kernels import kernel
from nearkin.storage import State

KINDS = ("ratings", "counts", "plain")
USER_DOUBT, ITEM_DOUBT = 5.0, 3.0  # A bias is shrunk as if by this many more ratings at the mean.
BIAS_ROUNDS = 10


class Events(NamedTuple):
    """Rows as they came. `values` is None for plain interactions, `times` where there are none."""

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray | None = None
    times: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Events:
        values, times = (None if column is None else _gathered(column, rows) for column in self[2:])
        return Events(_gathered(self.users, rows), _gathered(self.items, rows), values, times)


class Centre(NamedTuple):
    """What a rating is expected to be before any neighbour is asked: mean + users[u] + items[i]."""

    mean: float
    users: np.ndarray
    items: np.ndarray

    def at(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """An UNKNOWN user or item has no offset."""
        return (
            self.mean + np.where(users < 0, 0, self.users[users]) + np.where(items < 0, 0, self.items[items])
        )


@dataclass(frozen=True, eq=False)
class Interactions:
    kind: str
    users: Names
    items: Names
    pairs: Rows  # Users by items, all ones.
    values: np.ndarray | None  # float64, one for each pair.
    times: np.ndarray | None

    @classmethod
    def gather(cls, kind: str, users: Names, items: Names, events: Events) -> Interactions:
        """Of a pair's several ratings the latest holds; its counts add up; plain interactions count once."""
        order = np.arange(len(events.users), dtype=np.int32)
        for keys, count in ((events.items, len(items)), (events.users, len(users))):
            order = _sorted_by(keys, order, count)
        events = events.take(order)
        repeats = (events.users[1:] == events.users[:-1]) & (events.items[1:] == events.items[:-1])
        if repeats.any():
            events = _without_repeats(events, repeats, kind)
        pairs = Rows.of(np.bincount(events.users, minlength=len(users)), events.items, ONES, len(items))
        return cls(kind, users, items, pairs, events.values, events.times)

    def __len__(self) -> int:
        return len(self.pairs.columns)

    @property
    def numbers(self) -> np.ndarray:
        return np.ones(len(self)) if self.values is None else self.values

    def events(self) -> Events:
        return Events(self.pairs.owners(), self.pairs.columns, self.values, self.times)

    def keeping(self, mask: np.ndarray) -> Interactions:
        """Some of the pairs, under the same numbers."""
        values, times = (None if column is None else column[mask] for column in (self.values, self.times))
        return replace(self, pairs=self.pairs.keeping(mask), values=values, times=times)

    def of_users(self, users: np.ndarray) -> Interactions:
        """The pairs of some users, a row each in the order given, without the times."""
        values = None if self.values is None else self.pairs.picked(self.values, users)
        names = Names(self.users.ids[users])
        return Interactions(self.kind, names, self.items, self.pairs.take(users), values, None)

    def compacted(self) -> Interactions:
        """Without the users and items that have no pair."""
        sizes, has_users = self.pairs.sizes, self.item_sizes > 0
        if sizes.all() and has_users.all():
            return self
        columns = (np.cumsum(has_users, dtype=np.int32) - 1)[self.pairs.columns]
        pairs = Rows.of(sizes[sizes > 0], columns, ONES, int(has_users.sum()))
        return replace(
            self, users=Names(self.users.ids[sizes > 0]), items=Names(self.items.ids[has_users]), pairs=pairs
        )

    def joined(self, later: Interactions) -> Interactions:
        """As if the rows of `later` had followed these. Rows without a time count as the latest so far."""
        if self.kind == "ratings" and later.kind != "ratings":
            raise InputError("The model holds ratings, but the new rows have none. Add a rating column.")
        users, *user_numbers = self.users.joined(later.users)
        items, *item_numbers = self.items.joined(later.items)
        both = (self, later)
        times = None
        if self.times is not None:
            times = np.append(
                self.times, np.full(len(later), self.times.max()) if later.times is None else later.times
            )
        events = Events(
            np.concatenate([new[part.pairs.owners()] for new, part in zip(user_numbers, both, strict=True)]),
            np.concatenate([new[part.pairs.columns] for new, part in zip(item_numbers, both, strict=True)]),
            None if self.values is None else np.append(self.values, later.numbers),
            times,
        )
        return Interactions.gather(self.kind, users, items, events)

    @cached_property
    def item_sizes(self) -> np.ndarray:
        return self.pairs.column_sums(ONES).astype(np.int64)

    @cached_property
    def scale(self) -> tuple[float, float, float]:
        """The lowest, the mean and the highest value."""
        if self.values is None:
            return 1.0, 1.0, 1.0
        return float(self.values.min()), float(self.values.mean()), float(self.values.max())

    @cached_property
    def liked_from(self) -> float:
        """The least value that counts as liking: the median rating, or the next if that is the lowest."""
        if self.kind != "ratings":
            return -np.inf
        median, (lowest, _, highest) = float(np.median(self.numbers)), self.scale
        return float(self.numbers[self.numbers > lowest].min()) if median == lowest < highest else median

    @cached_property
    def by_popularity(self) -> np.ndarray:
        """The items, from the one that most users like; among equals, first the one that fewer do not."""
        is_rated = self.kind == "ratings"
        fans = self.pairs.column_sums(self.numbers >= self.liked_from) if is_rated else self.item_sizes
        return np.lexsort((self.item_sizes, -fans))

    @cached_property
    def biases(self) -> Centre:
        mean, pairs = self.scale[1], self.pairs
        user_totals, item_totals = pairs.sums(self.numbers - mean), pairs.column_sums(self.numbers - mean)
        users = np.zeros(pairs.height)
        for _ in range(BIAS_ROUNDS):
            items = (item_totals - pairs.column_sums(np.repeat(users, pairs.sizes))) / (
                self.item_sizes + ITEM_DOUBT
            )
            users = (user_totals - pairs.sums(items[pairs.columns])) / (pairs.sizes + USER_DOUBT)
        return Centre(mean, users, items)

    @cached_property
    def _mean_offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """How far each user's mean rating, and each item's, is from the mean of all."""
        pairs, rest = self.pairs, self.numbers - self.scale[1]
        users = pairs.sums(rest) / np.maximum(pairs.sizes, 1)
        return users, pairs.column_sums(rest) / np.maximum(self.item_sizes, 1)

    def centre(self, center: str | None) -> Centre:
        if center == "baseline":
            return self.biases
        users = self._mean_offsets[0] if center == "user" else np.zeros(self.pairs.height)
        items = self._mean_offsets[1] if center == "item" else np.zeros(self.pairs.width)
        return Centre(self.scale[1] if center else 0.0, users, items)

    def residuals(self, center: str | None, visitor: Interactions | None = None) -> Rows:
        """The ratings less their centre, in units of the scale's width: these users', or a visitor's."""
        data, (mean, users, items) = visitor or self, self.centre(center)
        rest = data.numbers - (mean + items)[data.pairs.columns]
        if visitor and center in ("user", "baseline"):
            users = np.array([rest.sum() / (len(rest) + USER_DOUBT * (center == "baseline"))])
        rest -= np.repeat(users[: data.pairs.height], data.pairs.sizes)
        rest /= self.unit
        rest[np.abs(rest) < 1e-12] = 0  # What rounding leaves of a rating at its mean has no direction.
        return data.pairs.holding(rest)

    @property
    def unit(self) -> float:
        """A power of two near the scale's width. Dividing by it is exact, and keeps float32 in range."""
        lowest, _, highest = self.scale
        return float(np.ldexp(1.0, np.frexp(highest - lowest)[1]))

    def strengths(self, neutral: float, emphasis: float, data: Interactions) -> Rows:
        """How much each pair of `data` speaks for its item on our scale: about 1, negative for a dislike."""
        lowest, mean, highest = self.scale
        if self.kind == "ratings" and lowest < highest:
            zero = lowest + neutral * (mean - lowest)
            return data.pairs.holding((data.numbers - zero) / (mean - zero))
        if self.kind == "counts" and emphasis:
            logs, sizes = np.log1p(data.numbers), data.pairs.sizes
            logs -= np.repeat(data.pairs.sums(logs) / np.maximum(sizes, 1), sizes)
            return data.pairs.holding(np.exp(emphasis * logs))
        return data.pairs

    def to_state(self) -> State:
        """The summaries are saved too, so that a loaded model answers without a pass over every pair."""
        return {
            "kind": self.kind,
            "users": self.users.to_state(),
            "items": self.items.to_state(),
            "pairs": self.pairs,
            "values": self.values,
            "times": self.times,
            "scale": self.scale,
            "by_popularity": self.by_popularity,
            "biases": self.biases if self.kind == "ratings" else None,
        }

    @classmethod
    def from_state(cls, state: State) -> Interactions:
        users, items = Names(state["users"]), Names(state["items"])
        data = cls(state["kind"], users, items, Rows(*state["pairs"]), state["values"], state["times"])
        vars(data).update(scale=tuple(state["scale"]), by_popularity=state["by_popularity"])
        if state["biases"]:
            vars(data).update(biases=Centre(*state["biases"]))
        return data


def _sorted_by(keys: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """`order`, stably sorted by its rows' keys, which are below `count`."""
    sizes, result = tally(keys, ONES, count).astype(np.int64), np.empty_like(order)
    places = np.cumsum(sizes) - sizes
    for part in parts(len(order)):
        _deal(keys, order[part], places, result)
    return result


@kernel
def _deal(keys: np.ndarray, rows: np.ndarray, places: np.ndarray, result: np.ndarray) -> None:
    for row in rows:
        result[places[keys[row]]] = row
        places[keys[row]] += 1


def _gathered(column: np.ndarray, rows: np.ndarray) -> np.ndarray:
    result = np.empty(len(rows), column.dtype)
    for part in parts(len(rows)):
        result[part] = column[rows[part]]
    return result


def _without_repeats(events: Events, repeats: np.ndarray, kind: str) -> Events:
    """`events` are sorted by pair, then row; `repeats` marks each one whose successor has the same pair."""
    firsts = np.flatnonzero(np.append(True, ~repeats))
    candidates = np.arange(len(events.users))
    if events.times is not None:
        latest = np.repeat(np.maximum.reduceat(events.times, firsts), np.diff(firsts, append=len(candidates)))
        candidates[events.times < latest] = -1
    kept = events.take(np.maximum.reduceat(candidates, firsts))
    if kind == "counts" and events.values is not None:
        return kept._replace(values=np.add.reduceat(events.values, firsts))
    return kept
