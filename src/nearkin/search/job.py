"""A search, and how one segment will serve it."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Points
from nearkin.search.best import Source
from nearkin.search.finders import Finder


class Job(NamedTuple):
    """One search, as every part of the engine sees it."""

    queries: Points
    k: int
    radii: np.ndarray  # One a query: no farther row is wanted.
    own_rows: np.ndarray  # One a query: the row that it must not get, or -1.
    n_jobs: int | None
    method: str = "auto"
    may_overflow: bool = False  # Whether full lists are thrown away, so that none need be kept in order.
    recall: float = 1.0

    def take(self, picked: Any) -> Job:
        return self._replace(
            queries=self.queries.take(picked), radii=self.radii[picked], own_rows=self.own_rows[picked]
        )


class Plan(NamedTuple):
    finder: Finder
    source: Source
