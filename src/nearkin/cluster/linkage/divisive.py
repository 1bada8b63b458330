"""DIANA, Kaufman and Rousseeuw's divisive analysis.

A cluster's most distant member starts a splinter group. The member that is most nearer to the group
than to the rest, on average, follows it, until none is nearer. A split's height is the cluster's diameter.
"""

from typing import NamedTuple

import numpy as np

from nearkin.cluster.distances import Distances, among, require_memory
from nearkin.cluster.linkage.merges import Merges
from nearkin.runtime.progress import task

CHUNK_VALUES = 1 << 20


class Group(NamedTuple):
    rows: np.ndarray
    sums: np.ndarray  # Of each member's distances to the others.
    reaches: np.ndarray  # At least each member's largest distance to another.
    summed: float  # The largest sum when they were last added up afresh.


def divide(distances: Distances) -> Merges:
    n = len(distances)
    require_memory(n * n, n, "use the linkage 'ward' or 'single', which keep no distances")
    table = among(distances, np.arange(n))
    splits, waiting = list[tuple[int, int, float]](), [_measured(table, np.arange(n))]
    with task("Dividing", n - 1) as advance:
        while waiting:
            group, done = waiting.pop(), len(splits)
            rows, diameter = group.rows, _diameter(table, group)
            if diameter == 0 or len(rows) == 2:
                splits += [(row, rows[-1], diameter) for row in rows[:-1]]
            else:
                stays, to_splinter = _splinter(table, group)
                splits.append((rows[~stays][0], rows[stays][0], diameter))
                rest = Group(
                    rows[stays], (group.sums - to_splinter)[stays], group.reaches[stays], group.summed
                )
                # Subtracting keeps a long run of small splits quick, but only so many digits may cancel.
                is_precise = rest.sums.max() > group.summed / 2
                waiting += [
                    rest if is_precise else _measured(table, rest.rows),
                    _measured(table, rows[~stays]),
                ]
            advance(len(splits) - done)
    return Merges(*map(np.array, zip(*reversed(splits), strict=True))) if splits else Merges.vacant(0)


def _measured(table: np.ndarray, rows: np.ndarray) -> Group:
    sums, reaches, step = np.empty(len(rows)), np.empty(len(rows)), CHUNK_VALUES // len(rows) + 1
    for start in range(0, len(rows), step):
        block = table[rows[start : start + step, None], rows]
        sums[start : start + step], reaches[start : start + step] = block.sum(axis=1), block.max(axis=1)
    return Group(rows, sums, reaches, sums.max())


def _diameter(table: np.ndarray, group: Group) -> float:
    """Tighten the largest reach until it stays the largest."""
    while True:
        member = group.reaches.argmax()
        bound, group.reaches[member] = group.reaches[member], table[group.rows[member]].take(group.rows).max()
        if group.reaches[member] == bound:
            return float(bound)


def _splinter(table: np.ndarray, group: Group) -> tuple[np.ndarray, np.ndarray]:
    """Which members stay, and the sum of each member's distances to those that leave."""
    size = len(group.rows)
    stays, to_splinter, mover = np.ones(size, bool), np.zeros(size), group.sums.argmax()
    for gone in range(1, size):
        stays[mover] = False
        to_splinter += table[group.rows[mover]].take(group.rows)
        if gone == size - 1:
            break
        pulls = np.where(stays, (group.sums - to_splinter) / (size - gone - 1) - to_splinter / gone, 0)
        mover = pulls.argmax()
        if pulls[mover] <= 0:
            break
    return stays, to_splinter
