"""The public index: checks what users give it, keeps the rows, and hands searches to the engine."""

import os
import threading
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np

from nearkin.metrics import Metric, Objects, Points, Role, make_metric, restore_metric
from nearkin.metrics.points import LAYOUTS
from nearkin.runtime.errors import InputError
from nearkin.runtime.threads import thread_count
from nearkin.search import driver
from nearkin.search.finders.cells import Cells, Stop
from nearkin.search.held import (
    Held,
    blanked,
    count_rows,
    cut,
    drawn_rows,
    extended,
    living_rows,
    points_of,
    segments_of,
)
from nearkin.search.job import Job, Plan
from nearkin.search.recall import MOST_TWINS, Truth, checked_recall
from nearkin.search.results import Matches, Neighbors
from nearkin.storage import State, write_model

MEASURING_QUERIES = 1000
PREPARED = (*LAYOUTS.values(), Objects)

_changing = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_changing.acquire, after_in_parent=_changing.release, after_in_child=_changing.release
    )


class Index:
    """Nearest-neighbour search over the rows of `data`. By default it is exact.

    Parameters
    ----------
    data : array, frame, sparse matrix, or list of strings or sets
        It is copied, unless it is a read-only memory map. Rows are numbered from 0.
    metric : str or callable
        The name of a distance, or a function of a query and a row.
    recall : float
        Below 1, `search` may stop early, and finds at least this share of the true neighbours on average.
    p : float
        The power, for "minkowski".
    feature_weights : sequence, or mapping by column name
        Factors on the columns.
    covariance : array of shape (columns, columns)
        For "mahalanobis". By default it is learned from `data`.
    method : str
        By default, whatever is fastest for the data and the queries. All methods give the same answers.
    n_jobs : int
        The number of threads. By default, every core that `OMP_NUM_THREADS` allows.
    options
        Any others that the metric takes, such as `ranges` for "gower".
    """

    def __init__(
        self,
        data: Any,
        metric: str | Callable[..., float] = "euclidean",
        recall: float = 1.0,
        *,
        p: float | None = None,
        feature_weights: Any = None,
        covariance: Any = None,
        method: str = "auto",
        n_jobs: int | None = None,
        **options: Any,
    ) -> None:
        if n_jobs is not None:
            thread_count(n_jobs)
        self.method, self.n_jobs, self.recall = method, n_jobs, checked_recall(recall)
        self._metric = make_metric(
            metric, p=p, feature_weights=feature_weights, covariance=covariance, **options
        )
        if getattr(data, "shape", (None,))[:1] == (0,) or (isinstance(data, list | tuple) and not data):
            raise InputError("The data has no rows. Give at least one.")
        # Replaced whole and never edited, so a search in another thread sees one state throughout.
        self._held: tuple[Held, ...] = cut(
            self._metric, self._metric.prepare(data, Role("data", True, n_jobs)), 0
        )

    @classmethod
    def over(cls, metric: Metric, points: Points, n_jobs: int | None = None, recall: float = 1.0) -> Self:
        """An index of points that `metric` has already prepared. Its queries may be prepared too."""
        index = cls.__new__(cls)
        index.method, index.n_jobs, index._metric = "auto", n_jobs, metric
        index.recall = checked_recall(recall)
        index._held = cut(metric, points, 0)
        return index

    @property
    def metric(self) -> Metric:
        """The distance, with its `name` and the `axioms` that it obeys."""
        return self._metric

    @property
    def rows(self) -> np.ndarray:
        """The numbers of the rows that the index holds, ascending."""
        return living_rows(self._held)

    def sample(self, size: int) -> Points:
        """Up to `size` rows at random, as the metric prepared them. They can serve as queries."""
        held = self._held
        return points_of(held, drawn_rows(held, size))

    def __len__(self) -> int:
        return count_rows(self._held, [held.alive for held in self._held])

    def __repr__(self) -> str:
        recall = f", recall={self.recall}" * (self.recall < 1)
        return f"Index({len(self):,} rows, metric={self._metric.name!r}{recall})"

    def search(self, queries: Any = None, k: int = 10, *, where: Any = None) -> Neighbors:
        """The `k` nearest rows of each query: arrays of shape (queries, k), ascending by (distance, row).

        Without queries, each of the index's rows is one, and is left out of its own neighbours.
        `where` is a boolean for every row number; only rows marked true are returned, and the
        search is exact.
        """
        _check_k(k)
        job, planner, available = self._job(queries, int(k), np.inf, where)
        if k > available:
            limits = "" if where is None else " that `where` allows"
            limits += " besides the query itself" if queries is None else ""
            remedy = f"Ask for at most {available}, or index more data." if available else "Index more data."
            raise InputError(
                f"Asked for {k} neighbours, but the index holds {available} rows{limits}. {remedy}"
            )
        return driver.nearest(job._replace(recall=self.recall if where is None else 1.0), planner)

    def measured_recall(self, k: int = 10, queries: Any = None) -> float:
        """The share of the true `k` nearest rows that `search` finds.

        It is measured on `queries`, or else on up to 1,000 of the index's rows, drawn apart from those that
        set where searches stop.
        """
        _check_k(k)
        if self.recall == 1:
            return 1.0
        if queries is None:
            own_rows = drawn_rows(self._held, MEASURING_QUERIES)
            job, planner, available = self._job(points_of(self._held, own_rows), int(k), np.inf, None)
            job, available = job._replace(own_rows=own_rows), available - 1
        else:
            job, planner, available = self._job(queries, int(k), np.inf, None)
        if available < 1 or not job.queries.n_rows:
            return 1.0
        k = min(job.k, available)
        plans = planner(job._replace(k=k, recall=self.recall))
        for finder, source in plans:
            # A row that placed a centre is nearer it than a new query would be.
            if isinstance(finder, Cells) and finder.stop != Stop():
                job = job.take(np.flatnonzero(~np.isin(job.own_rows, finder.shaping + source.first_row)))
        deep = driver.nearest(job._replace(k=min(k + MOST_TWINS * (queries is None), available)), planner)
        truth = Truth.past_twins(deep, k, self.recall)
        return float(truth.shares_in(driver.nearest(job._replace(k=truth.depth), lambda _: plans)).mean())

    def within(
        self, queries: Any = None, radius: Any = None, *, k: int | None = None, where: Any = None
    ) -> Matches:
        """The rows at most `radius` from each query, nearest first; with `k`, at most that many.

        `radius` is one number, or one for each query. The rest is as in `search`.
        """
        radii = np.asarray(radius)
        if radii.dtype.kind not in "iuf" or radii.ndim > 1 or not (radii >= 0).all():
            raise InputError(
                f"The radius is {radius!r}. Give a distance of 0 or more, or one for each query."
            )
        if k is not None:
            _check_k(k)
        job, planner, available = self._job(queries, 0, radii, where)
        return driver.inside(job._replace(k=min(available + 1, int(k or available + 1))), planner)

    def add(self, data: Any) -> np.ndarray:
        """Add rows, and return their numbers, which follow the highest so far."""
        with _changing:
            points = self._metric.prepare(data, Role("rows to add", True, self.n_jobs))
            first = self._held[-1].span.stop
            self._held = extended(self._metric, self._held, points)
        return np.arange(first, first + points.n_rows)

    def remove(self, rows: Any) -> None:
        """Remove rows by number. The others keep their numbers, and none is used again."""
        numbers = np.array(list(rows) if isinstance(rows, set | frozenset) else rows).ravel()
        if numbers.size and numbers.dtype.kind not in "iu":
            raise InputError("Give the numbers of the rows to remove. For a mask, pass np.flatnonzero(mask).")
        with _changing:
            for row in numbers[(numbers < 0) | (numbers >= self._held[-1].span.stop)]:
                raise InputError(
                    f"There is no row {row}. Rows are numbered from 0 to {self._held[-1].span.stop - 1}."
                )
            changed = []
            for held in self._held:
                inside = numbers[(numbers >= held.span.start) & (numbers < held.span.stop)] - held.span.start
                if len(inside):
                    alive = held.mask.copy()
                    for row in inside[~alive[inside]]:
                        raise InputError(f"Row {row + held.span.start} has been removed already.")
                    alive[inside] = False
                    held = held._replace(alive=alive)
                changed.append(held)
            self._held = tuple(changed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index to a file that `nearkin.load` opens. Removed rows are not written."""
        write_model(path, "Index", self.to_state(), self)

    def to_state(self) -> State:
        held = self._held
        return {
            "metric": self._metric.to_state(),
            "layout": type(held[0].segment.points).__name__,
            "segments": [{"points": blanked(part)._asdict(), "alive": part.alive} for part in held],
            "method": self.method,
            "recall": self.recall,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        index = cls.__new__(cls)
        index.method, index.n_jobs, index._metric = state["method"], None, restore_metric(state["metric"])
        index.recall = state["recall"]
        parts = [LAYOUTS[state["layout"]](**part["points"]) for part in state["segments"]]
        held = zip(segments_of(index._metric, parts, 0), state["segments"], strict=True)
        index._held = tuple(Held(segment, part["alive"]) for segment, part in held)
        return index

    def _job(self, queries: Any, k: int, radii: Any, where: Any) -> tuple[Job, driver.Planner, int]:
        """The search, how to plan it, and the number of rows that any of its queries may get."""
        held = self._held
        masks = [part.alive for part in held]
        if where is not None:
            where = _checked_mask(where, held[-1].span.stop)
            masks = [where[part.span] & part.mask for part in held]
        available = count_rows(held, masks)
        if queries is None:
            own_rows = living_rows(held)
            points, available = points_of(held, own_rows), max(available - 1, 0)
        else:
            role = Role("queries", False, self.n_jobs)
            is_prepared = isinstance(queries, PREPARED)
            points = queries if is_prepared else self._metric.prepare(queries, role)
            own_rows = np.full(points.n_rows, -1)
        if np.ndim(radii) and len(radii) != points.n_rows:
            raise InputError(
                f"There are {len(radii)} radii for {points.n_rows} queries. Give one, or one for each."
            )

        def planner(job: Job) -> list[Plan]:
            plans = (part.segment.plan(job, mask) for part, mask in zip(held, masks, strict=True))
            return [plan for plan in plans if plan]

        n_jobs = (
            1 if isinstance(points, Objects) else self.n_jobs
        )  # A user's function may not expect threads.
        return (
            Job(points, k, np.full(points.n_rows, radii, float), own_rows, n_jobs, self.method),
            planner,
            available,
        )


def _check_k(k: Any) -> None:
    if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
        raise InputError(f"k is {k!r}. Give a whole number of neighbours, at least 1.")


def _checked_mask(where: Any, n_rows: int) -> np.ndarray:
    mask = np.asarray(where)
    if mask.dtype != bool or mask.shape != (n_rows,):
        raise InputError(
            f"`where` must be {n_rows} booleans, one for each row number, but it has the shape {mask.shape} "
            f"and the type {mask.dtype}."
        )
    return mask
