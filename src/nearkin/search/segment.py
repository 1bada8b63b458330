"""A run of an index's rows, and the choice of method for searching them."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Metric, Points
from nearkin.runtime.errors import InputError, suggestion
from nearkin.search.best import ALL_ALLOWED, NO_COPIES, Best, Source
from nearkin.search.copies import link_copies
from nearkin.search.finders import Finder, Rows, structured_finders, unstructured_finders
from nearkin.search.finders.base import Part

SMALL_JOB = 4e5  # Nanoseconds. Nothing is worth building for less.
TRIAL_QUERIES = 16
TRIAL_FROM = 256  # Fewer queries than this are their own trial.


class Job(NamedTuple):
    """One search, as every part of the engine sees it."""

    queries: Points
    k: int
    radii: np.ndarray  # One a query: no farther row is wanted.
    own_rows: np.ndarray  # One a query: the row that it must not get, or -1.
    n_jobs: int | None
    method: str = "auto"
    appends: bool = False  # Whether lists that overflow are thrown away, so that none need be kept in order.

    def take(self, picked: Any) -> "Job":
        return self._replace(
            queries=self.queries.take(picked), radii=self.radii[picked], own_rows=self.own_rows[picked]
        )


class Plan(NamedTuple):
    finder: Finder
    source: Source


class Segment:
    """Points that never change. Structures for searching them are built when the queries make them pay."""

    def __init__(
        self, metric: Metric, points: Points, first_row: int, numbers: np.ndarray | None = None
    ) -> None:
        self.metric, self.points, self.first_row = metric, points, first_row
        self._rows = Rows.of(metric, points, np.arange(points.n_rows) if numbers is None else numbers)
        self._plain = unstructured_finders(self._rows)
        self._structured: tuple[np.ndarray, list[Finder]] | None = None
        self._queries_seen = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Segment, (self.metric, self.points, self.first_row)

    def plan(self, job: Job, allowed: np.ndarray | None) -> Plan | None:
        """How to search the rows that `allowed` marks, or None if there are none."""
        if allowed is None:
            finder, next_copy = self._choose(job)
            return Plan(finder, Source(self.points, self.first_row, ALL_ALLOWED, next_copy))
        count = np.count_nonzero(allowed)
        if count == 0:
            return None
        if count * 64 < len(allowed) or (count * 2 < len(allowed) and job.queries.n_rows >= TRIAL_FROM):
            # Structures over all the rows would mostly turn up barred ones.
            return Segment(self.metric, self.points, self.first_row, np.flatnonzero(allowed)).plan(job, None)
        finder, next_copy = self._choose(job)
        return Plan(finder, Source(self.points, self.first_row, allowed, next_copy))

    def _choose(self, job: Job) -> tuple[Finder, np.ndarray]:
        """The cheapest method, built, and the links between copies that it relies on.

        A structure's price is spread over all the queries seen so far, so one that would have paid for
        itself by now is built even for a single query.
        """
        count, k = (
            job.queries.n_rows,
            min(job.k, 100) if job.appends else job.k,
        )  # Long lists cost no more then.
        self._queries_seen += count

        def cost(finder: Finder) -> float:
            return finder.query_cost(k, count) + (
                0 if finder.is_built else finder.build_cost() / self._queries_seen
            )

        plain = min(self._plain, key=cost)
        if job.method == "auto" and cost(plain) * self._queries_seen < SMALL_JOB:
            return plain, NO_COPIES
        next_copy, finders = self._structured = self._structured or self._offer_structures(job.n_jobs)
        if job.method != "auto":
            finders = [self._named(job.method, finders)]
        tried = set()
        while True:
            finder = min(finders, key=cost)
            if not finder.is_built:
                finder.build(k, job.n_jobs)
            # How well a structure prunes depends on the data, so a few queries try it before the rest commit.
            if (
                count < TRIAL_FROM
                or finder.surprise is not None
                or finder in tried
                or not finder.build_cost()
            ):
                return finder, NO_COPIES if finder in self._plain else next_copy
            tried.add(finder)
            trial = job.take(np.arange(TRIAL_QUERIES) * (count // TRIAL_QUERIES))
            best = Best.vacant(job.k, trial.radii, trial.own_rows, trial.appends)
            finder.fill(
                trial.queries.as_queries(),
                best,
                Source(self.points, self.first_row, ALL_ALLOWED, next_copy),
                Part(),
            )

    def _offer_structures(self, n_jobs: int | None) -> tuple[np.ndarray, list[Finder]]:
        distinct, next_copy = link_copies(self.points, self._rows.numbers, n_jobs)
        rows = self._rows._replace(numbers=distinct)
        over_distinct = unstructured_finders(rows)[:1] if len(next_copy) else []
        return next_copy, [*over_distinct, *self._plain, *structured_finders(rows)]

    def _named(self, method: str, finders: list[Finder]) -> Finder:
        for finder in finders:
            if finder.name == method:
                return finder
        names = dict.fromkeys(["auto", *(finder.name for finder in finders)])
        raise InputError(
            f"The method {method!r} does not apply to this data and metric. {suggestion(method, names)}"
        )
