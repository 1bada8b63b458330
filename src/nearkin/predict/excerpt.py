"""The part of a model that one batch of queries needs, for models whose rows are held in several places.

Each place gives an excerpt. Merged, they stand in for the whole model, and give the very same answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.metrics.points import offsets_of
from nearkin.predict.design import Design
from nearkin.predict.examples import Examples
from nearkin.predict.fitted import Fitted
from nearkin.predict.matches import as_matches, filtered_matches, merged_matches
from nearkin.predict.memory import MOST_FOUND, Lister, Memory, first_width, next_width
from nearkin.predict.neighbours import BLUR_OF_DISTANCE, Groups
from nearkin.search import Matches, Neighbors
from nearkin.tables import Cells

REACH = 1 + 2 * BLUR_OF_DISTANCE  # No point beyond this many times the k-th distance can tie with it.


class Excerpt(NamedTuple):
    """Rows keep their order, since that is the order in which tied neighbours are summed."""

    near: Matches  # Of each query: the points that hold its k nearest rows, or may tie with the last.
    groups: Groups
    examples: Examples
    row_weights: np.ndarray | None
    places: np.ndarray
    trend_values: np.ndarray

    @classmethod
    def of(cls, fitted: Fitted, queries: Any, k: int, with_cells: bool = False) -> Self:
        memory, examples = fitted.memory, fitted.examples
        if not with_cells:
            examples = examples._replace(cells=blank_cells(len(examples.targets)))
        near = _candidates(memory, queries, k)
        whole = cls(near, memory.groups, examples, fitted.row_weights, fitted.places, fitted.trend_values)
        return whole._cut(k)

    @classmethod
    def merged(cls, parts: Sequence[Self], k: int) -> Self:
        """From the excerpts of consecutive runs of rows, in their order."""
        near, groups, examples, *by_row = zip(*parts, strict=True)
        first_points = offsets_of([len(part.starts) - 1 for part in groups])
        renumbered = [
            Matches(part.distances, part.rows + first, part.offsets)
            for part, first in zip(near, first_points, strict=False)
        ]
        return cls(
            merged_matches(renumbered),
            groups[0].joined(*groups[1:]),
            Examples.concatenate(examples),
            *(None if arrays[0] is None else np.concatenate(arrays) for arrays in by_row),  # type: ignore[arg-type]
        )._cut(k)

    def as_fitted(self, design: Design) -> Fitted:
        """A model that answers this excerpt's queries, all together and in their order, and no others."""
        memory: Any = _Found(design.space, self.groups, self.near)
        return Fitted(design, self.examples, self.row_weights, memory, self.places, self.trend_values, {})

    def _cut(self, k: int) -> Self:
        """Without the points past each query's k-th row, and the rows that no query has left."""
        near = self.near
        reaches = _reaches(near, self.groups, k)
        near = filtered_matches(near, near.distances <= reaches.repeat(near.counts))
        points, renumbered = np.unique(near.rows, return_inverse=True)
        groups = self.groups.take(points)
        rows, members = np.unique(groups.rows, return_inverse=True)
        by_row = (self.row_weights, self.places, self.trend_values)
        return type(self)(
            Matches(near.distances, renumbered, near.offsets),
            Groups(groups.starts, members),
            self.examples.take(rows),
            *(array if array is None or not len(array) else array[rows] for array in by_row),  # type: ignore[arg-type]
        )


@dataclass(eq=False)
class _Found(Lister):
    """A memory whose search is already done."""

    near: Matches

    def _nearest(self, queries: Any, numbers: np.ndarray, width: int) -> Neighbors:
        offsets = self.near.offsets
        places = offsets[numbers, None] + np.arange(width)
        distances, points = (part.take(places, mode="clip") for part in (self.near.distances, self.near.rows))
        distances[places >= offsets[numbers + 1, None]] = np.inf
        return Neighbors(distances, points)


def blank_cells(n_rows: int) -> Cells:
    """Rows without columns, for where only the targets matter."""
    return Cells(*[np.empty((n_rows, 0))] * 4)


def _reaches(near: Matches, groups: Groups, k: int) -> np.ndarray:
    """How far each query's neighbours can lie, by its k-th row, or by its last if it has fewer."""
    rows_so_far = offsets_of(groups.starts[near.rows + 1] - groups.starts[near.rows])
    ends = rows_so_far.searchsorted(rows_so_far[near.offsets[:-1]] + k)
    return near.distances[np.minimum(ends, near.offsets[1:]) - 1] * REACH


def _candidates(memory: Memory, queries: Any, k: int) -> Matches:
    """Each query's nearest points, from a search that widens until it has passed the query's reach."""
    count, pieces = queries.shape[0], []
    pending, width = np.arange(count), first_width(k, memory.n_points)
    while len(pending):
        unfinished, step = [], max(1, MOST_FOUND // width)
        for batch in np.split(pending, range(step, len(pending), step)):
            found = memory.index.search(queries[batch], width)
            is_done = found.distances[:, -1] > _reaches(as_matches(found), memory.groups, k)
            is_done |= width == memory.n_points
            counts = np.bincount(batch[is_done], minlength=count) * width
            distances, points = (part[is_done].ravel() for part in found)
            pieces.append(Matches(distances, points, offsets_of(counts)))
            unfinished.append(batch[~is_done])
        pending, width = np.concatenate(unfinished), next_width(width, memory.n_points)
    return pieces[0] if len(pieces) == 1 else merged_matches(pieces)
