"""The training rows, held so that each query's neighbours come with every row tied at the last place."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, Self

import numpy as np

from nearkin.predict.neighbours import Neighbourhoods, Shortlist, settle_ties
from nearkin.predict.point_sets import distinct, magnitudes, stacked
from nearkin.runtime.progress import task
from nearkin.runtime.threads import run_chunks
from nearkin.search.space import Space

MOST_FOUND = 2_000_000  # Points that one search may return, over all its queries.
MOST_LISTED = 100_000  # Neighbourhoods that one thread lists at a time.
CROWD = 32  # With more copies of a point than this, copies among the queries are worth looking for.


class Memory:
    """Indexes each distinct point once, with the rows that lie at it, so copies cost the search nothing."""

    def __init__(self, space: Space, points: Any, metric: Any) -> None:
        self.space, self.metric = space, metric
        self.points, self.groups = distinct(points)
        self.index = space.build_index(self.points, metric)
        self.crowded = self._has_crowd()

    def joined(self, points: Any) -> Self:
        """A memory with more rows. A copy of an earlier point is indexed again, and simply ties with it."""
        points, groups = distinct(points)
        grown = copy(self)
        grown.index = copy(self.index)  # Shares what is built so far, which `add` never edits.
        grown.index.add(points)
        grown.points, grown.groups = stacked(self.points, points), self.groups.joined(groups)
        grown.crowded = grown._has_crowd()
        return grown

    def answer(
        self, queries: Any, k: int | None, decide: Callable[[Neighbourhoods, Any], np.ndarray]
    ) -> np.ndarray:
        """Hand the queries' k nearest rows (None: all) and points to `decide` in batches; gather answers."""
        if not queries.shape[0]:
            return decide(Neighbourhoods.of_objects([]), queries)
        if not self.crowded or queries.shape[0] == 1:
            return self._answer(queries, k, decide)
        unique, copies = distinct(queries)
        source = np.empty(queries.shape[0], np.int64)
        source[copies.rows] = np.arange(unique.shape[0]).repeat(np.diff(copies.starts))
        return self._answer(unique, k, decide)[source]

    def _has_crowd(self) -> bool:
        return (
            len(self.groups.rows) >= self.points.shape[0] + CROWD
            and np.diff(self.groups.starts).max() > CROWD
        )

    def _answer(
        self, queries: Any, k: int | None, decide: Callable[[Neighbourhoods, Any], np.ndarray]
    ) -> np.ndarray:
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

    def _shortlists(self, queries: Any, k: int | None) -> Iterator[tuple[np.ndarray, Shortlist, np.ndarray]]:
        """Yield a batch of queries, its shortlist, and which of the batch have their whole tie in it."""
        count = self.points.shape[0]
        width = count if k is None else min(count, k + 2 + k // 4)
        pending = np.arange(queries.shape[0])
        while True:
            unfinished = []
            step = max(1, MOST_FOUND // width)
            for start in range(0, len(pending), step):
                batch = pending[start : start + step]
                shortlist = self._search(
                    queries if len(batch) == queries.shape[0] else queries[batch], k, width
                )
                complete = (shortlist.ends < width) | (width == count)
                if complete.any():
                    yield batch, shortlist, complete.nonzero()[0]
                if not complete.all():
                    unfinished.append(batch[~complete])
            if not unfinished:
                return
            pending, width = np.concatenate(unfinished), min(count, 4 * width + 16)

    def _search(self, queries: Any, k: int | None, width: int) -> Shortlist:
        if k is None:
            return Shortlist.of_everyone(self.space.pairwise(queries, self.points, self.metric), self.groups)
        distances, points = self.index.search(queries, k=width)
        settle_ties(distances, magnitudes(queries))
        return Shortlist.cut(distances, points.astype(np.int64, copy=False), self.groups, k)
