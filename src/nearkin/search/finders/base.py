"""What a search method provides.

Costs are rough nanoseconds on one core. Only their ratios matter, and only for speed.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Metric, Points
from nearkin.metrics.bounds import Codes
from nearkin.search.best import PILED_FROM, Best, Source


class Rows(NamedTuple):
    """The rows that a method searches."""

    metric: Metric
    rule: Any
    points: Points
    numbers: np.ndarray  # Which of the points take part, ascending, as int32.
    measuring_cost: float

    @classmethod
    def of(cls, metric: Metric, points: Points, numbers: np.ndarray) -> Rows:
        return cls(metric, metric.rule(), points, numbers, metric.measuring_cost(points))


class Part(NamedTuple):
    """One of several equal shares of the rows."""

    number: int = 0
    parts: int = 1

    def of(self, total: int) -> tuple[int, int]:
        return total * self.number // self.parts, total * (self.number + 1) // self.parts


class Ordering(NamedTuple):
    """A better order in which to take some queries."""

    order: np.ndarray
    codes: Codes | None = None  # Theirs, if sorting them took that work.


class Finder:
    name: str
    divisible = True  # Whether `fill` can take a part of the rows.
    batch = 512  # The most queries worth passing at once.

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.n_rows = len(rows.numbers)
        self.is_built = True
        self._work = [0.0, 0.0]  # Forecast and done. Copies of this finder share it.

    @property
    def is_unbeatable(self) -> bool:
        """Whether the rows suit this method so well that not even an inexact one would be quicker."""
        return False

    def survey_cost(self) -> float:
        """Above zero if the method has no forecast until `survey` has been called."""
        return 0.0

    def survey(self, n_jobs: int | None) -> None:
        """Take a first look at the rows."""

    def build(self, k: int, n_jobs: int | None) -> None:
        """Make the structure that `fill` needs. Two threads may do so at once."""

    def build_cost(self) -> float:
        return 0.0

    def query_cost(self, k: int, n_queries: int) -> float:
        """The cost of each query in a batch."""
        raise NotImplementedError

    def ordering(self, queries: Points, n_jobs: int | None) -> Ordering | None:
        return None

    def given(self, codes: Codes) -> Finder:
        """This method for one batch of queries, whose codes `ordering` kept."""
        raise NotImplementedError

    def likely_radii(
        self, queries: Points, k: int, own_rows: np.ndarray, source: Source
    ) -> np.ndarray | None:
        """Radii that probably hold each query's k nearest rows and few more, if guessing them pays."""
        return None

    def fill(self, queries: Points, best: Best, source: Source, part: Part) -> None:
        """Offer to `best` every row of this part that could belong there."""
        raise NotImplementedError

    def observe(self, expected: float, done: float) -> None:
        """Record work that depends on the data, such as rows measured, beside its forecast."""
        self._work[:] = 0.9 * self._work[0] + expected, 0.9 * self._work[1] + done

    @property
    def surprise(self) -> float | None:
        """Recent work over its forecast, if any was observed."""
        expected, done = self._work
        return done / expected if expected else None


def improvements(k: int, n_rows: int) -> float:
    """How often the k best change while rows come in random order."""
    return min(k, n_rows) * (1 + math.log(max(n_rows / k, 1)))


def insertion_cost(k: int) -> float:
    return 12 + 0.06 * k if k < PILED_FROM else 25
