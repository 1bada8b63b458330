"""A run of an index's rows, and the choice of method for searching them."""

from typing import Any

import numpy as np

from nearkin.metrics import Metric, Points
from nearkin.runtime.errors import InputError, suggestion
from nearkin.search import driver
from nearkin.search.best import ALL_ALLOWED, NO_COPIES, Best, Source
from nearkin.search.copies import link_copies
from nearkin.search.finders import Cells, Finder, Rows, structured_finders, unstructured_finders
from nearkin.search.finders.base import Part
from nearkin.search.job import Job, Plan
from nearkin.search.recall import calibrate, calibration_rows
from nearkin.search.results import Neighbors

SMALL_JOB = 4e5  # Nanoseconds. Nothing is worth building for less.
SURVEY_SHARE = 0.04  # Of the work so far, what may be spent on a look that may be in vain.
TRIAL_QUERIES = 16
TRIAL_FROM = 256  # Fewer queries than this are their own trial.
STOPS_FROM, STOPS_ROWS_A_NEIGHBOUR = 8192, 64  # With fewer rows, stopping early saves nothing.
STOPS_ALLOWED_SHARE = 0.9  # With more rows removed, the calibration no longer describes the rest.


class Segment:
    """Points that never change. Structures for searching them are built when the queries make them pay.

    `numbers` are the points that take part. A `lean` segment holds only one structure, of a byte a value.
    """

    def __init__(
        self, metric: Metric, points: Points, first_row: int, numbers: np.ndarray, lean: bool = False
    ) -> None:
        self.metric, self.points, self.first_row, self.lean = metric, points, first_row, lean
        self._rows = Rows.of(metric, points, numbers)
        self._plain = unstructured_finders(self._rows)
        self._structured: tuple[np.ndarray, list[Finder]] | None = None
        self._stopping: dict[tuple[int, float], Finder | None] = {}
        self._queries_seen = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Segment, (self.metric, self.points, self.first_row, self._rows.numbers)

    def plan(self, job: Job, allowed: np.ndarray | None) -> Plan | None:
        """How to search the rows that `allowed` marks, or None if there are none."""
        share = 1.0 if allowed is None else np.count_nonzero(allowed) / len(allowed)
        if share == 0:
            return None
        marks = ALL_ALLOWED if allowed is None else allowed
        may_stop = job.recall < 1 and job.method in ("auto", "cells") and share >= STOPS_ALLOWED_SHARE
        if may_stop and (finder := self._stopping_early(job)):
            return Plan(finder, Source(self.points, self.first_row, marks, self._offers(job)[0]))
        if share < 1 / 64 or (share < 1 / 2 and job.queries.n_rows >= TRIAL_FROM and not self.lean):
            # Structures over all the rows would mostly turn up barred ones.
            numbers = np.flatnonzero(marks).astype(np.int32)
            few = Segment(self.metric, self.points, self.first_row, numbers, self.lean)
            return few.plan(job._replace(recall=1.0), None)
        finder, next_copy = self._choose(job)
        return Plan(finder, Source(self.points, self.first_row, marks, next_copy))

    def _choose(self, job: Job) -> tuple[Finder, np.ndarray]:
        """The cheapest exact method, built, and the links between copies that it relies on.

        A structure's price is spread over all the queries seen so far, so one that would have paid for
        itself by now is built even for a single query.
        """
        count = job.queries.n_rows
        k = min(job.k, 100) if job.may_overflow else job.k  # Long lists cost no more then.
        self._queries_seen += count

        def cost(finder: Finder) -> float:
            return finder.query_cost(k, count) + (
                0 if finder.is_built else finder.build_cost() / self._queries_seen
            )

        plain = min(self._plain, key=cost)
        if job.method == "auto" and cost(plain) * self._queries_seen < SMALL_JOB:
            return plain, NO_COPIES
        tried = set()
        while True:
            next_copy, finders = self._offers(job)
            if job.method != "auto":
                finder = self._named(job.method, finders)
            else:
                finder = min((finder for finder in finders if not finder.survey_cost()), key=cost)
                spare = 0 if finder.is_unbeatable else SURVEY_SHARE * cost(finder) * self._queries_seen
                if unknown := next((other for other in finders if 0 < other.survey_cost() < spare), None):
                    unknown.survey(job.n_jobs)
                    continue
            self._build(finder, k, job.n_jobs)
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
            best = Best.vacant(job.k, trial.radii, trial.own_rows, trial.may_overflow)
            source = Source(self.points, self.first_row, ALL_ALLOWED, next_copy)
            finder.fill(trial.queries.as_queries(), best, source, Part())

    def _stopping_early(self, job: Job) -> Finder | None:
        """Cells calibrated for the job's k and recall, or None where an exact method is as quick.

        This decides the answers, so it depends on neither the queries nor what has been built before.
        """
        key = job.k, job.recall
        if key not in self._stopping:
            self._stopping[key] = self._calibrated(job) if self.points.n_rows >= STOPS_FROM else None
        return self._stopping[key]

    def _calibrated(self, job: Job) -> Finder | None:
        next_copy, finders = self._offers(job)
        cells = next((finder for finder in finders if isinstance(finder, Cells)), None)
        if cells is None or cells.n_rows < max(STOPS_FROM, STOPS_ROWS_A_NEIGHBOUR * job.k):
            return None
        if any(finder.is_unbeatable for finder in finders):
            return None
        self._build(cells, job.k, job.n_jobs)
        sample = calibration_rows(cells, job.recall, job.k)
        trial = Job(self.points.take(sample), job.k, np.full(len(sample), np.inf), sample, job.n_jobs)
        source = Source(self.points, 0, ALL_ALLOWED, next_copy)

        def search(finder: Finder, k: int) -> Neighbors:
            return driver.nearest(trial._replace(k=k), lambda _: [Plan(finder, source)])

        stop = calibrate(cells, trial.queries, search, job.k, job.recall)
        return None if stop == cells.stop else cells.stopping_at(stop)

    def _build(self, finder: Finder, k: int, n_jobs: int | None) -> None:
        if finder.is_built:
            return
        if self.lean and isinstance(finder, Cells):  # They serve every search that a scan's codes did.
            self._structured = NO_COPIES, [*self._plain, finder]
        finder.build(k, n_jobs)

    def _offers(self, job: Job) -> tuple[np.ndarray, list[Finder]]:
        """The links between copies, and every method that suits the rows."""
        if self._structured is None:
            numbers, lean = self._rows.numbers, self.lean and job.method in ("auto", "bytes", "cells")
            distinct, next_copy = (
                (numbers, NO_COPIES) if lean else link_copies(self.points, numbers, job.n_jobs)
            )
            rows = self._rows._replace(numbers=distinct)
            over_distinct = unstructured_finders(rows)[:1] if len(next_copy) else []
            self._structured = next_copy, [*over_distinct, *self._plain, *structured_finders(rows, lean)]
        return self._structured

    def _named(self, method: str, finders: list[Finder]) -> Finder:
        for finder in finders:
            if finder.name == method:
                return finder
        names = dict.fromkeys(["auto", *(finder.name for finder in finders)])
        raise InputError(
            f"The method {method!r} does not apply to this data and metric. {suggestion(method, names)}"
        )
