"""Build a k-d tree whose nodes are as wide as a few vector registers.

Median splits put the points in an order where each run of WIDTH is a compact leaf, each run of WIDTH
leaves a compact node, and so on up. Splits fall on powers of two, so every node but the last of its
level is full and no pointers are needed.
"""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.threads import run_chunks

WIDTH = 32
CACHED_VALUES = 1 << 16  # A subtree this small is copied together and finished by one thread.
SPREAD_SAMPLE = 16


class Splits(NamedTuple):
    """The binary splits, numbered as in a heap: node i has the children 2i and 2i + 1."""

    columns: np.ndarray
    values: np.ndarray


class KDTree(NamedTuple):
    leaves: np.ndarray  # (leaves, columns, WIDTH).
    numbers: np.ndarray  # The point at each place in the leaves.
    boxes: np.ndarray  # (nodes, 2, columns, WIDTH): the low and high corners of each node's children.
    level_starts: (
        np.ndarray
    )  # Each level's first node, root first; then where the leaves would start and end.


def build_tree(
    placed: np.ndarray, numbers: np.ndarray, weights: np.ndarray, n_jobs: int | None
) -> tuple[KDTree, Splits]:
    n, columns = placed.shape
    n_leaves = -(-n // WIDTH)
    full_span = WIDTH << (n_leaves - 1).bit_length()
    splits = Splits(np.zeros(full_span // WIDTH, np.int64), np.full(full_span // WIDTH, np.inf))
    order, keys = np.arange(n), np.empty(n)
    span = full_span

    def split_node(node: int, _: int) -> None:
        run = slice(node * span, (node + 1) * span)
        _split(placed, weights, order[run], keys[run], full_span // span + node, span, span, splits)

    while span * columns > CACHED_VALUES:
        run_chunks(split_node, -(-n // span), 1, n_jobs, "Indexing")
        span //= 2

    leaves, corners = np.empty((n_leaves, columns, WIDTH)), np.empty((n_leaves, 2, columns))

    def finish_subtree(node: int, _: int) -> None:
        run, first_leaf = slice(node * span, (node + 1) * span), node * span // WIDTH
        points = placed.take(order[run], axis=0)
        local = np.arange(len(points))
        _split(points, weights, local, keys[run], full_span // span + node, span, 2 * WIDTH, splits)
        _fill_leaves(points, local, leaves[first_leaf:], corners[first_leaf:])
        order[run] = numbers[order[run][local]]

    run_chunks(finish_subtree, -(-n // span), 1, n_jobs, "Indexing")
    levels: list[np.ndarray] = []
    while not levels or len(corners) > 1:
        padded = np.concatenate([corners, corners[-1:].repeat(-len(corners) % WIDTH, axis=0)])
        levels.insert(0, np.ascontiguousarray(np.moveaxis(padded.reshape(-1, WIDTH, 2, columns), 1, 3)))
        corners = np.stack([levels[0][:, 0].min(axis=2), levels[0][:, 1].max(axis=2)], axis=1)
    level_starts = np.cumsum([0, *map(len, levels), n_leaves])
    return KDTree(leaves, order, np.concatenate(levels), level_starts), splits


@kernel
def _split(
    points: np.ndarray, weights: np.ndarray, order: np.ndarray, keys: np.ndarray, node: int, span: int,
    last_span: int, splits: Splits,
) -> None:  # fmt: skip
    """Halve the node that `order` lists, then its halves, and so on through nodes of `last_span` points."""
    while span >= last_span:
        half = span // 2
        for start in range(0, len(order) - half, span):
            rows, values = order[start : start + span], keys[start : start + span]
            column = _widest_column(points, weights, rows)
            for i in range(len(rows)):
                values[i] = points[np.uint64(rows[i]), np.uint64(column)]
            _select(values, rows, half)
            splits.columns[node + start // span], splits.values[node + start // span] = column, values[half]
        span, node = half, 2 * node


@helper
def _widest_column(points: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> int:
    widest, widest_spread = 0, -1.0
    step = len(rows) // (SPREAD_SAMPLE if len(rows) < 1024 else 4 * SPREAD_SAMPLE)
    for column in range(points.shape[1]):
        low = high = points[rows[0], column]
        for i in range(step, len(rows), step):
            value = points[np.uint64(rows[i]), column]
            low, high = (value if value < low else low), (value if value > high else high)
        if (high - low) * weights[column] > widest_spread:
            widest, widest_spread = column, (high - low) * weights[column]
    return widest


@helper
def _partition(
    values: np.ndarray, rows: np.ndarray, low: int, high: int, pivot: float, or_equal: bool
) -> int:
    """Move the values below the pivot to the front, without branching, and return where they end."""
    end = np.uint64(low)
    for i in range(np.uint64(low), np.uint64(high)):
        value, row = values[i], rows[i]
        values[i], rows[i] = values[end], rows[end]
        values[end], rows[end] = value, row
        end += np.uint64(value <= pivot if or_equal else value < pivot)
    return int(np.int64(end))


@helper
def _select(values: np.ndarray, rows: np.ndarray, place: int) -> None:
    """Quickselect: leave nothing before `place` that is greater than anything from there on."""
    low, high, seed = 0, len(values), 12345
    while low < place:
        # A median of three, from places that sorted or periodic data cannot line up with.
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        third = (high - low) // 3
        at = low + (seed * third >> 31)
        a, b, c = values[at], values[at + third], values[at + 2 * third]
        pivot = max(min(a, b), min(max(a, b), c))
        end = _partition(values, rows, low, high, pivot, False)
        if end == low:
            end = _partition(values, rows, low, high, pivot, True)
            if end > place:
                return
        low, high = (end, high) if end <= place else (low, end)
    least = place
    for i in range(place + 1, high):  # The split value is the least of the upper half.
        least = i if values[i] < values[least] else least
    values[place], values[least], rows[place], rows[least] = (
        values[least],
        values[place],
        rows[least],
        rows[place],
    )


@kernel
def _fill_leaves(points: np.ndarray, order: np.ndarray, leaves: np.ndarray, corners: np.ndarray) -> None:
    """Copy points into leaves column by column, padding the last with its last point, and box each leaf."""
    for leaf in range((len(order) + WIDTH - 1) // WIDTH):
        for column in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for place in range(WIDTH):
                value = points[np.uint64(order[min(leaf * WIDTH + place, len(order) - 1)]), column]
                leaves[leaf, column, place] = value
                low, high = (value if value < low else low), (value if value > high else high)
            corners[leaf, 0, column], corners[leaf, 1, column] = low, high
