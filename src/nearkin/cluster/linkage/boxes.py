"""Partners among clusters with few columns, found by ruling out boxes around runs of near ones.

The runs are the leaves of a k-d tree, in which node i has the children 2i and 2i + 1. Unlike a search's
tree, a node knows its clusters' group and least size.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.cluster.linkage.merging import ward_factor
from nearkin.cluster.linkage.partners import Field, Seekers
from nearkin.metrics import Dense, Points
from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.threads import run_chunks
from nearkin.search.finders.tree_build import WIDTH, build_tree

CHUNK_SEEKERS = 2048
MIXED = -1
FEWEST_ROWS = 500


def suits_boxes(points: Points, growth: float) -> bool:
    """Whether boxes beat a screen, under a norm. Each column makes a search `growth` times the work."""
    is_placed = isinstance(points, Dense) and not len(points.scales)
    return is_placed and points.n_rows * growth**-points.row_length >= FEWEST_ROWS


class Nodes(NamedTuple):
    lows: np.ndarray
    highs: np.ndarray
    least_sizes: np.ndarray  # inf where there is no cluster.
    groups: np.ndarray  # That of all the node's clusters, or MIXED.


class Boxes:
    def __init__(self, rule: Any, n_jobs: int | None) -> None:
        self.rule, self.n_jobs, self.by_place = rule, n_jobs, np.empty(0, np.int64)

    def find_partners(self, field: Field, order: np.ndarray, seekers: Seekers) -> None:
        """As `Screened.find_partners`. A seeker's limit may also fall to what another of its group found."""
        ranks, asks = np.full((2, len(field.sizes)), -1)
        ranks[order], asks[seekers.rows] = np.arange(len(order)), np.arange(len(seekers.rows))
        if len(order) != len(self.by_place):  # Clusters move only when some merge into others.
            rows = np.flatnonzero(ranks >= 0)
            self.by_place = build_tree(
                field.points.take(rows).placed(), rows, self.rule.weights, self.n_jobs
            )[0].numbers
        rows = self.by_place
        placed = Field(field.points.take(rows).as_queries(), field.groups[rows], field.sizes[rows])
        count = 2 << ((len(rows) - 1) // WIDTH).bit_length()
        corners = np.full((count, placed.points.values.shape[1]), np.inf)
        nodes = Nodes(corners, -corners, np.full(count, np.inf), np.full(count, MIXED))
        _draw_boxes(placed, nodes)
        ranks, asks = ranks[rows], asks[rows]
        places = np.flatnonzero(asks >= 0)

        def seek(start: int, stop: int) -> None:
            stack = np.empty(128, np.int64), np.empty(128)
            _seek(self.rule, placed, nodes, rows, ranks, asks, places[start:stop], seekers, *stack)

        run_chunks(seek, len(places), CHUNK_SEEKERS, self.n_jobs, "Merging")


@helper
def _widen(nodes: Any, node: int, lows: np.ndarray, highs: np.ndarray, size: float, group: int) -> None:
    if size < np.inf:
        is_alike = nodes.least_sizes[node] == np.inf or nodes.groups[node] == group
        nodes.groups[node] = group if is_alike else MIXED
        nodes.least_sizes[node] = min(nodes.least_sizes[node], size)
        for j in range(len(lows)):
            nodes.lows[node, j] = min(nodes.lows[node, j], lows[j])
            nodes.highs[node, j] = max(nodes.highs[node, j], highs[j])


@kernel
def _draw_boxes(field: Any, nodes: Any) -> None:
    for place in range(len(field.sizes)):
        point, leaf = field.points.values[place], len(nodes.groups) // 2 + place // WIDTH
        _widen(nodes, leaf, point, point, field.sizes[place], field.groups[place])
    for node in range(len(nodes.groups) - 1, 1, -1):
        _widen(
            nodes, node // 2, nodes.lows[node], nodes.highs[node], nodes.least_sizes[node], nodes.groups[node]
        )


@helper
def _total_to_box(rule: Any, nodes: Any, node: int, point: np.ndarray) -> float:
    total = 0.0
    for j in range(len(point)):
        nearest = min(max(point[j], nodes.lows[node, j]), nodes.highs[node, j])
        total = rule.merge(total, rule.term(nearest, point[j], rule.weights[j]))
    return total


@kernel
def _seek(
    rule: Any, field: Any, nodes: Any, rows: np.ndarray, ranks: np.ndarray, asks: np.ndarray,
    places: np.ndarray, seekers: Any, waiting: np.ndarray, totals: np.ndarray,
) -> None:  # fmt: skip
    """From its own leaf up, each seeker searches the subtrees beside its path, the nearer child first."""
    first_leaf, group, limit = len(nodes.groups) // 2, MIXED, np.inf
    for place in places:
        ask, point, size = asks[place], field.points.values[place], field.sizes[place]
        limit = min(limit, seekers.limits[ask]) if field.groups[place] == group else seekers.limits[ask]
        group, rank, path = field.groups[place], -1, first_leaf + place // WIDTH
        waiting[0], totals[0], depth = path, 0.0, 1
        while depth or path > 1:
            if depth:
                depth -= 1
                node, total = waiting[depth], totals[depth]
            else:
                node, total, path = path ^ 1, _total_to_box(rule, nodes, path ^ 1, point), path // 2
            least = nodes.least_sizes[node]
            if total > rule.cutoff(limit) or nodes.groups[node] == group or least == np.inf:
                continue
            cutoff = rule.cutoff(limit / ward_factor(size, least) if size * least > 1 else limit)
            if total > cutoff:
                continue
            if node < first_leaf:
                left = _total_to_box(rule, nodes, 2 * node, point)
                right = _total_to_box(rule, nodes, 2 * node + 1, point)
                waiting[depth], totals[depth] = 2 * node + (left <= right), max(left, right)
                waiting[depth + 1], totals[depth + 1] = 2 * node + (left > right), min(left, right)
                depth += 2
                continue
            for other in range((node - first_leaf) * WIDTH, min((node - first_leaf + 1) * WIDTH, len(rows))):
                if field.groups[other] != group:
                    distance = rule.distance(field.points, other, field.points, place, cutoff)
                    if distance <= limit:
                        distance *= ward_factor(size, field.sizes[other])
                        if distance < limit or (distance == limit and ranks[other] < rank):
                            seekers.partners[ask], limit, rank = rows[other], distance, ranks[other]
        seekers.limits[ask] = limit
