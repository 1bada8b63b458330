"""What every metric provides, and how one is found by name."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, NamedTuple

from nearkin.metrics.bounds import Screen
from nearkin.metrics.points import Points
from nearkin.runtime.errors import InputError, suggestion
from nearkin.storage import State

_METRICS: dict[str, type[Metric]] = {}


class Axioms(NamedTuple):
    """Which of the four laws of a distance hold, when no feature weight is zero."""

    non_negative: bool = True
    identity: bool = True  # Zero between equal points, and only between them.
    symmetry: bool = True
    triangle: bool = True


class Role(NamedTuple):
    """What some input is for."""

    name: str  # As error messages call it.
    kept: bool  # Kept input is copied, and may teach the metric new symbols.
    n_jobs: int | None = None


@dataclass(eq=False)
class Metric:
    """A distance. Its fields are its options and whatever it learns from the first data that it sees."""

    name: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()
    is_norm: ClassVar[bool] = False
    """Whether the rule's total grows with the gap in each column, so that a box of points bounds it."""
    is_additive: ClassVar[bool] = False
    """Whether the rule's total is a sum over columns, so that an inverted index can find it."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _METRICS[cls.name] = cls

    @property
    def axioms(self) -> Axioms:
        raise NotImplementedError

    def prepare(self, data: Any, role: Role) -> Points:
        """Check the user's data and lay it out for the rule."""
        raise NotImplementedError

    def rule(self) -> Any:
        """What kernels measure prepared points with."""
        raise NotImplementedError

    def screens(self, points: Points) -> list[Screen]:
        """The lower bounds on offer for these points."""
        return []

    def measuring_cost(self, points: Points) -> float:
        """Roughly the nanoseconds that one distance takes."""
        raise NotImplementedError

    def to_state(self) -> State:
        return {
            "name": self.name,
            "fields": {field.name: getattr(self, field.name) for field in fields(self)},
        }


@cache
def _known() -> dict[str, type[Metric]]:
    package = import_module("nearkin.metrics.distances")
    for module in pkgutil.iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")
    return _METRICS


def metric_names() -> list[str]:
    """The names of the built-in metrics."""
    return sorted(name for name in _known() if name != "callable")


def make_metric(metric: str | Callable[..., float], **options: Any) -> Metric:
    """A new metric from its name, or from the user's function. Options that are None count as not given."""
    given = {option: value for option, value in options.items() if value is not None}
    if callable(metric):
        metric, given = "callable", {**given, "function": metric}
    elif metric not in metric_names():
        raise InputError(f"There is no metric {metric!r}. {suggestion(metric, metric_names())}")
    kind = _known()[metric]
    for option in given.keys() - kind.options:
        takers = ", ".join(repr(name) for name in metric_names() if option in _known()[name].options)
        raise InputError(
            f"The metric {metric!r} takes no {option}. Leave it out"
            + f", or use {takers}" * bool(takers)
            + "."
        )
    return kind(**given)


def restore_metric(state: State) -> Metric:
    """The metric that `to_state` described."""
    return _known()[state["name"]](**state["fields"])
