"""The settings of the two jobs, and the check of those that a user fixes."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from nearkin.recommend.similarity import SIMILARITIES
from nearkin.runtime.errors import InputError, suggestion
from nearkin.search.space import is_auto

METHODS = ("user", "item", "rp3beta", "ease", "svd")
CENTERS = ("baseline", "user", "item", "mean", None)
ALL = 2**31 - 1
NEIGHBOURHOOD = ("similarity", "n_neighbors", "shrinkage", "center")


@dataclass(frozen=True)
class Ranking:
    """How items are ranked. docs/recommending.md gives each setting's place in the formulas."""

    method: str = "ease"
    similarity: str = "cosine"
    n_neighbors: int = 100
    shrinkage: float = 10.0
    center: str | None = None
    penalty: float = 200.0
    relax: float = 1.0
    rank: int = 32
    alpha: float = 1.0
    beta: float = 0.3
    neutral: float = 0.25
    emphasis: float = 0.25

    def in_use(self, kind: str) -> dict[str, Any]:
        """The settings that have a bearing on this method and kind of data."""
        own = {
            "ease": ("n_neighbors", "penalty", "beta", "relax"),
            "rp3beta": ("n_neighbors", "alpha", "beta"),
            "svd": ("n_neighbors", "rank", "beta"),
        }
        names = own.get(self.method, NEIGHBOURHOOD if kind == "ratings" else NEIGHBOURHOOD[:3])
        by_kind = {"ratings": ("neutral",), "counts": ("emphasis",), "plain": ()}
        return _written({name: getattr(self, name) for name in ("method", *names, *by_kind[kind])})


@dataclass(frozen=True)
class Predicting:
    """How a rating is predicted: the centre, and a share each of three estimates of what it leaves."""

    similarity: str = "cosine"
    n_neighbors: int = 40
    shrinkage: float = 100.0
    center: str | None = "baseline"
    damping: float = 0.1
    item_share: float = 0.5
    user_share: float = 0.3
    solved_share: float = 0.4

    def in_use(self) -> dict[str, Any]:
        return _written(asdict(self))


def _written(settings: dict[str, Any]) -> dict[str, Any]:
    return settings | ({"n_neighbors": "all"} if settings["n_neighbors"] == ALL else {})


def fixed_settings(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a Recommender's options fix for ranking and for predicting."""
    shared = {name: options[name] for name in ("method", *NEIGHBOURHOOD) if not is_auto(options[name])}
    shared = {name: _checked(name, value) for name, value in shared.items()}
    method = shared.pop("method", None)
    if shared.get("center") == "mean":
        shared["center"] = "item" if method == "item" else "user"
    ranking = shared | ({"method": method} if method else {}) | _own(options, "ranking", Ranking)
    predicting = dict(shared)
    if method in ("item", "user"):
        predicting |= {f"{side}_share": float(side == method) for side in ("item", "user", "solved")}
    elif method:  # A number of stored weights says nothing about how many ratings to average.
        predicting.pop("n_neighbors", None)
    return ranking, predicting | _own(options, "predicting", Predicting)


def _own(options: Mapping[str, Any], job: str, kind: Any) -> dict[str, Any]:
    given, known = options[job] or {}, [field.name for field in fields(kind)]
    if not isinstance(given, Mapping):
        raise InputError(f"{job} is {given!r}. Give a dict of settings, such as {{'n_neighbors': 50}}.")
    for name, value in given.items():
        if name not in known:
            raise InputError(f"There is no setting {name!r} for {job}. {suggestion(name, known)}")
        if name == "center" and value == "mean":
            raise InputError(f"In {job}, say whose mean to centre on: 'user' or 'item'.")
    return {name: _checked(name, value) for name, value in given.items() if not is_auto(value)}


def _checked(name: str, value: Any) -> Any:
    choices: dict[str, tuple[Any, ...]] = {"method": METHODS, "similarity": SIMILARITIES, "center": CENTERS}
    if name in choices:
        if value not in choices[name]:
            raise InputError(f"{name} is {value!r}. {suggestion(value, ['auto', *map(str, choices[name])])}")
        return value
    if name == "n_neighbors":
        return (
            ALL
            if isinstance(value, str) and value == "all"
            else min(whole_number(name, value, ", 'all' or 'auto'"), ALL)
        )
    if name == "rank":
        return whole_number(name, value)
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} is {value!r}. Give a number, 0 or more, or 'auto'.")
    if name == "neutral" and float(value) >= 1:
        raise InputError(
            f"neutral is {value!r}. Give a number from 0, the lowest rating, to below 1, the mean."
        )
    if name == "penalty" and float(value) < 0.01:
        raise InputError(f"{name} is {value!r}. Give at least 0.01, or the weights have no single solution.")
    if name in ("alpha", "beta", "emphasis", "relax") and float(value) > 2:
        raise InputError(f"{name} is {value!r}. Give a power from 0 to 2.")
    return float(value)


def whole_number(name: str, value: Any, alternatives: str = "") -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or value < 1:
        raise InputError(f"{name} is {value!r}. Give a whole number from 1{alternatives}.")
    return int(value)


def generator(seed: Any) -> np.random.Generator:
    """Only a plain seed will do, since a model file must hold it."""
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise InputError(f"random_state is {seed!r}. Give a whole number, 0 or more, or None.")
    return np.random.default_rng(None if seed is None else int(seed))
