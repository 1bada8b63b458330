"""The list that a prediction is made from, and how rows tied at the last place share it."""

from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.metrics.points import offsets_of
from nearkin.predict.growing import appended
from nearkin.runtime.kernels import helper, kernel

# Scaling rounds the coordinates, so distances that were equal in the user's units come out a little
# apart. They count as tied if they differ by less than both of these parts.
BLUR_OF_COORDINATES = 1e-13
BLUR_OF_DISTANCE = 1e-8


class Neighbourhoods(NamedTuple):
    """Each query's neighbours, end to end: query `i` owns `offsets[i]:offsets[i + 1]`, never empty.

    Only the ratios between one query's weights matter.
    """

    offsets: np.ndarray
    rows: np.ndarray
    distances: np.ndarray
    weights: np.ndarray

    def per_query(self, reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduce one value a neighbour to one a query."""
        return reduction.reduceat(values, self.offsets[:-1])

    def per_neighbour(self, values: np.ndarray) -> np.ndarray:
        """Hand each query's value to all of its neighbours."""
        return values.repeat(self.offsets[1:] - self.offsets[:-1])

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut one value a neighbour into one array a query."""
        return np.split(values, self.offsets[1:])[:-1]

    def of_query(self, query: int) -> Self:
        start, stop = self.offsets[query : query + 2]
        return type(self)(np.array([0, stop - start]), *(part[start:stop] for part in self[1:]))

    def first(self, k: int) -> Self:
        """From ascending lists of at least `k` rows, those that a search for `k` would give, unweighted."""
        edges = self.per_neighbour(self.distances[self.offsets[:-1] + k - 1])
        kept, is_last = self.distances <= edges, self.distances == edges
        offsets, tied = offsets_of(kept)[self.offsets], self.per_query(np.add, is_last)
        last_shares = (k - (offsets[1:] - offsets[:-1] - tied)) / tied
        weights = np.where(is_last, self.per_neighbour(last_shares), 1.0)
        return type(self)(offsets, self.rows[kept], self.distances[kept], weights[kept])

    def tidied(self) -> Self:
        """Each query's neighbours ascending by (distance, row), with weights that sum to 1."""
        order = np.lexsort((self.rows, self.distances, self.per_neighbour(np.arange(len(self.offsets) - 1))))
        weights = self.weights / self.per_neighbour(self.per_query(np.add, self.weights))
        return type(self)(self.offsets, self.rows[order], self.distances[order], weights[order])

    def as_objects(self) -> np.ndarray:
        """One (rows, distances, weights) a query, in an array that can be reordered like any answers."""
        return np.fromiter(zip(*map(self.split, self[1:]), strict=True), object)

    @classmethod
    def of_objects(cls, lists: Any) -> Self:
        offsets = np.cumsum([0, *(len(rows) for rows, _, _ in lists)])
        nothing = (np.empty(0, np.int64), np.empty(0), np.empty(0))
        return cls(offsets, *map(np.concatenate, zip(nothing, *lists, strict=True)))


class Groups(NamedTuple):
    """Rows by the point they lie at: point `i` has `rows[starts[i]:starts[i + 1]]`."""

    starts: np.ndarray
    rows: np.ndarray

    @classmethod
    def of_one(cls, rows: np.ndarray) -> Self:
        return cls(np.arange(len(rows) + 1), rows)

    def joined(self, *later: Self) -> Self:
        """These groups followed by the `later` ones, whose rows are numbered after ours."""
        starts, rows = self
        for part in later:
            starts, rows = (
                appended(starts, part.starts[1:] + len(rows)),
                appended(rows, part.rows + len(rows)),
            )
        return type(self)(starts, rows)

    def take(self, points: np.ndarray) -> Self:
        sizes = self.starts[points + 1] - self.starts[points]
        starts = offsets_of(sizes)
        return type(self)(
            starts, self.rows[np.arange(starts[-1]) + (self.starts[points] - starts[:-1]).repeat(sizes)]
        )


class Shortlist(NamedTuple):
    """The points found for each query, and where its k nearest rows end among them."""

    distances: np.ndarray  # (queries, points found)
    points: np.ndarray
    groups: Groups
    ends: np.ndarray  # How many of the points hold neighbours.
    sizes: np.ndarray  # How many rows lie at those points: k, or more if there is a tie.
    last_shares: np.ndarray  # The part of a vote that each row at the last place gets.

    @classmethod
    def cut(cls, distances: np.ndarray, points: np.ndarray, groups: Groups, k: int) -> Self:
        """Find the k-th place in each row of `distances`, which ascend, with their ties settled."""
        ends, sizes = np.empty((2, len(points)), np.int64)
        last_shares = np.empty(len(points))
        _cut(distances, points, groups.starts, k, ends, sizes, last_shares)
        return cls(distances, points, groups, ends, sizes, last_shares)

    @classmethod
    def of_everyone(cls, distances: np.ndarray, groups: Groups) -> Self:
        """Every row is a neighbour. `distances` has a column for each point, in any order of size."""
        count, width = distances.shape
        points = np.tile(np.arange(width), (count, 1))
        ends, sizes = np.full(count, width), np.full(count, len(groups.rows))
        return cls(distances, points, groups, ends, sizes, np.ones(count))

    def neighbours(self, queries: np.ndarray) -> Neighbourhoods:
        """List the neighbours of these queries. A weight is, so far, the row's share of a vote."""
        offsets = np.zeros(len(queries) + 1, np.int64)
        self.sizes[queries].cumsum(out=offsets[1:])
        rows, (distances, shares) = np.empty(offsets[-1], np.int64), np.empty((2, offsets[-1]))
        found = (self.distances, self.points, *self.groups, self.ends, self.last_shares)
        _list_rows(*found, queries, rows, distances, shares)
        return Neighbourhoods(offsets, rows, distances, shares)


@kernel
def settle_ties(distances: np.ndarray, magnitudes: np.ndarray) -> None:
    """Make ascending distances that differ only by rounding equal, given each query's largest coordinate."""
    for query in range(distances.shape[0]):
        for place in range(1, distances.shape[1]):
            level = distances[query, place - 1]
            gap = distances[query, place] - level
            if gap <= BLUR_OF_DISTANCE * level and gap <= BLUR_OF_COORDINATES * (magnitudes[query] + level):
                distances[query, place] = level


@kernel
def _cut(
    distances: np.ndarray,
    points: np.ndarray,
    starts: np.ndarray,
    k: int,
    ends: np.ndarray,
    sizes: np.ndarray,
    last_shares: np.ndarray,
) -> None:
    for query in range(points.shape[0]):
        nearer = 0  # The rows strictly nearer than the current place.
        size = 0
        end = 0
        while end < points.shape[1]:
            if end > 0 and distances[query, end] > distances[query, end - 1]:
                if size >= k:
                    break
                nearer = size
            size += starts[points[query, end] + 1] - starts[points[query, end]]
            end += 1
        ends[query] = end
        sizes[query] = size
        last_shares[query] = (k - nearer) / (size - nearer) if size > k else 1.0


@kernel
def _list_rows(
    found_distances: np.ndarray,
    points: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    ends: np.ndarray,
    last_shares: np.ndarray,
    queries: np.ndarray,
    rows: np.ndarray,
    distances: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Tied rows are listed in their own order, so that sums do not depend on how the points were indexed."""
    at = 0
    for query in queries:
        last, tie_start = found_distances[query, ends[query] - 1], at
        for place in range(ends[query]):
            point, distance = points[query, place], found_distances[query, place]
            for member in range(starts[point], starts[point + 1]):
                rows[at] = members[member]
                distances[at] = distance
                shares[at] = last_shares[query] if distance == last else 1.0
                at += 1
            if place + 1 == ends[query] or found_distances[query, place + 1] != distance:
                if at - tie_start > starts[point + 1] - starts[point]:  # One point's rows ascend already.
                    _sort(rows, tie_start, at)
                tie_start = at


@helper
def _sort(values: np.ndarray, start: int, stop: int) -> None:
    """Shell's sort, which compiles in a fraction of the time of Numba's own."""
    gap = stop - start
    while gap > 1:
        gap = max(gap * 5 // 11, 1) if gap > 8 else 1
        for at in range(start + gap, stop):
            value, place = values[at], at
            while place - gap >= start and values[place - gap] > value:
                values[place] = values[place - gap]
                place -= gap
            values[place] = value
