"""The training rows, held so that each query's neighbours come with every row tied at the last place."""

from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearkin.metrics import Metric, Role, make_metric
from nearkin.predict.neighbours import Groups, Neighbourhoods, Shortlist, settle_ties
from nearkin.predict.point_sets import distinct, magnitudes, stacked
from nearkin.runtime.progress import task
from nearkin.runtime.threads import run_chunks
from nearkin.search import Index, Neighbors
from nearkin.search.space import Space
from nearkin.storage import State

MOST_FOUND = 2_000_000  # Points that one search may return, over all its queries.
MOST_LISTED = 100_000  # Neighbourhoods that one thread lists at a time.
CROWD = 32  # With more copies of a point than this, copies among the queries are worth looking for.
PILOTED_FROM, PILOT_STRIDE = 512, 16  # From this many queries, one in so many goes first.

Decide = Callable[[Neighbourhoods, Any], np.ndarray]


@dataclass(eq=False)
class Lister:
    """Turns the nearest points into lists of rows. A subclass says how the points are found."""

    space: Space
    groups: Groups

    @property
    def n_points(self) -> int:
        return len(self.groups.starts) - 1

    @property
    def is_exact(self) -> bool:
        """Whether a query's nearest points are the same however many are asked for."""
        return True

    def answer(self, queries: Any, k: int | None, decide: Decide) -> np.ndarray:
        """Hand the queries' k nearest rows (None: all) and points to `decide` in batches; gather answers."""
        if not queries.shape[0]:
            return decide(Neighbourhoods.of_objects([]), queries)
        pieces: list[tuple[np.ndarray, np.ndarray]] = []

        def settle(batch: np.ndarray, shortlist: Shortlist, complete: np.ndarray) -> None:
            def work(start: int, stop: int) -> None:
                chosen = complete[start:stop]
                pieces.append((batch[chosen], decide(shortlist.neighbours(chosen), queries[batch[chosen]])))

            step = max(1, MOST_LISTED // int(shortlist.sizes.max()))
            run_chunks(work, len(complete), step, self.space.n_jobs, "Voting")
            advance(len(complete))

        with task("Predicting", queries.shape[0]) as advance:
            for found in self._shortlists(queries, k):
                settle(*found)
        if len(pieces) == 1:
            return pieces[0][1]
        places, answers = map(np.concatenate, zip(*pieces, strict=True))
        ordered = np.empty_like(answers)
        ordered[places] = answers
        return ordered

    def lists(self, queries: Any, k: int | None) -> Neighbourhoods:
        """All that `answer` would hand to `decide`, in one piece."""
        return Neighbourhoods.of_objects(self.answer(queries, k, lambda found, _: found.as_objects()))

    def nearest_distances(self, queries: Any) -> np.ndarray:
        count = queries.shape[0]
        return self._nearest(queries, np.arange(count), 1).distances[:, 0] if count else np.empty(0)

    def _shortlists(self, queries: Any, k: int | None) -> Iterator[tuple[np.ndarray, Shortlist, np.ndarray]]:
        """Yield a batch of queries, its shortlist, and which of the batch have their whole tie in it."""
        numbers, width = (
            np.arange(queries.shape[0]),
            self.n_points if k is None else first_width(k, self.n_points),
        )
        if k is not None and len(numbers) >= PILOTED_FROM and self.is_exact:
            # Ties call for more points than k, and copies for fewer. Some of the queries show how many.
            is_pilot, needs = numbers % PILOT_STRIDE == 0, []
            for batch, shortlist, complete in self._widening(queries, numbers[is_pilot], k, width):
                needs.append(shortlist.ends[complete])
                yield batch, shortlist, complete
            numbers, width = numbers[~is_pilot], int(np.quantile(np.concatenate(needs), 0.97)) + 1
        yield from self._widening(queries, numbers, k, min(width, self.n_points))

    def _widening(
        self, queries: Any, pending: np.ndarray, k: int | None, width: int
    ) -> Iterator[tuple[np.ndarray, Shortlist, np.ndarray]]:
        count = self.n_points
        while True:
            unfinished = []
            step = max(1, MOST_FOUND // width)
            for start in range(0, len(pending), step):
                batch = pending[start : start + step]
                own = queries if len(batch) == queries.shape[0] else queries[batch]
                shortlist = self._shortlist(own, batch, k, width)
                complete = (shortlist.ends < width) | (width == count)
                if complete.any():
                    yield batch, shortlist, complete.nonzero()[0]
                if not complete.all():
                    unfinished.append(batch[~complete])
            if not unfinished:
                return
            pending, width = np.concatenate(unfinished), next_width(width, count)

    def _shortlist(self, queries: Any, numbers: np.ndarray, k: int | None, width: int) -> Shortlist:
        assert k is not None
        distances, points = self._nearest(queries, numbers, width)
        settle_ties(distances, magnitudes(queries))
        return Shortlist.cut(distances, points.astype(np.int64, copy=False), self.groups, k)

    def _nearest(self, queries: Any, numbers: np.ndarray, width: int) -> Neighbors:
        """The nearest points of `queries`, which have these `numbers` among all that were asked about."""
        raise NotImplementedError


@dataclass(eq=False)
class Memory(Lister):
    """Indexes each distinct point once, with the rows that lie at it, so copies cost the search nothing."""

    metric: Any
    index: Index
    crowded: bool
    points: Any = None  # Kept only where every row votes.

    @classmethod
    def of(
        cls, space: Space, points: Any, metric: Any, all_vote: bool, recall: float, measure: Metric | None
    ) -> Self:
        points, groups = distinct(points)
        # Another model's is copied, since it may learn symbols from these rows.
        measure = make_metric(metric, **space.options) if measure is None else deepcopy(measure)
        index = Index.over(
            measure, measure.prepare(points, Role("data", True, space.n_jobs)), space.n_jobs, recall
        )
        return cls(space, groups, metric, index, _has_crowd(groups), points if all_vote else None)

    @property
    def is_exact(self) -> bool:
        return self.index.recall == 1

    def joined(self, points: Any) -> Self:
        """A memory with more rows. A copy of an earlier point is indexed again, and simply ties with it."""
        points, groups = distinct(points)
        index = copy(self.index)  # Shares what is built so far, which `add` never edits.
        index.add(points)
        return replace(
            self,
            groups=self.groups.joined(groups),
            index=index,
            crowded=self.crowded or _has_crowd(groups),
            points=None if self.points is None else stacked(self.points, points),
        )

    def answer(self, queries: Any, k: int | None, decide: Decide) -> np.ndarray:
        if not self.crowded or queries.shape[0] <= 1:
            return super().answer(queries, k, decide)
        unique, copies = distinct(queries)
        source = np.empty(queries.shape[0], np.int64)
        source[copies.rows] = np.arange(unique.shape[0]).repeat(np.diff(copies.starts))
        return super().answer(unique, k, decide)[source]

    def to_state(self) -> State:
        return {"groups": self.groups, "index": self.index.to_state(), "crowded": self.crowded}

    @classmethod
    def from_state(cls, state: State, space: Space, metric: Any) -> Self:
        return cls(
            space, Groups(*state["groups"]), metric, Index.from_state(state["index"]), state["crowded"]
        )

    def _shortlist(self, queries: Any, numbers: np.ndarray, k: int | None, width: int) -> Shortlist:
        if k is None:
            return Shortlist.of_everyone(self.space.pairwise(queries, self.points, self.metric), self.groups)
        return super()._shortlist(queries, numbers, k, width)

    def _nearest(self, queries: Any, numbers: np.ndarray, width: int) -> Neighbors:
        return self.index.search(queries, k=width)


def first_width(k: int, n_points: int) -> int:
    """How many points to ask for, so that a tie at the k-th place seldom runs past them."""
    return min(n_points, k + 2 + k // 4)


def next_width(width: int, n_points: int) -> int:
    return min(n_points, 4 * width + 16)


def _has_crowd(groups: Groups) -> bool:
    return len(groups.rows) >= len(groups.starts) + CROWD - 1 and bool(np.diff(groups.starts).max() > CROWD)
