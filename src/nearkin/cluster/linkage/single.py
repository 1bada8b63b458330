"""Single linkage, as the edges of a minimum spanning tree. No matrix of distances is kept."""

import numpy as np

from nearkin.cluster.distances import Distances, Measured
from nearkin.cluster.linkage.boxes import Boxes, suits_boxes
from nearkin.cluster.linkage.merges import Merges, unite
from nearkin.cluster.linkage.partners import Field, Screened, Seekers
from nearkin.runtime.progress import task

BOX_GROWTH = 2.3


def spanning_tree(distances: Distances, rows: np.ndarray) -> Merges:
    """The edges, between places in `rows`."""
    if isinstance(distances, Measured) and distances.metric.screens(distances.points):
        return _in_rounds(distances, rows)
    return _row_by_row(distances, rows)


def _in_rounds(distances: Measured, rows: np.ndarray) -> Merges:
    """Borůvka's method: in each round, every group takes its shortest edge to another."""
    n, points = len(rows), distances.points.take(rows)
    finder = (
        Boxes(distances.rule, distances.n_jobs)
        if distances.metric.is_norm and suits_boxes(points, BOX_GROWTH)
        else Screened(distances.rule, distances.metric.screens(points), points, distances.n_jobs)
    )
    field = Field(points, groups := np.arange(n), np.ones(n))
    shuffled = np.random.default_rng(0).permutation(n)
    ranks, order = np.argsort(shuffled), shuffled if isinstance(finder, Screened) else np.arange(n)
    partners, lengths = np.arange(n), np.zeros(n)  # Without a partner elsewhere, a length is a lower bound.
    rounds: list[Merges] = []
    with task("Merging", n - 1) as advance:
        while groups.any():
            if isinstance(finder, Screened):
                order = order[np.argsort(ranks[groups[order]], kind="stable")]
            is_known, shortest = groups[partners] != groups, np.full(n, np.inf)
            np.minimum.at(shortest, groups[is_known], lengths[is_known])
            seeking = order[(~is_known & (lengths < shortest[groups]))[order]]
            if len(seeking):
                seekers = Seekers(seeking, seeking.copy(), shortest[groups[seeking]])
                finder.find_partners(field, order, seekers)
                partners[seeking], lengths[seeking] = seekers.partners, seekers.limits
            known = np.flatnonzero(groups[partners] != groups)
            np.minimum.at(shortest, groups[known], lengths[known])
            ends = known[lengths[known] == shortest[groups[known]]]
            # Of a group's tied edges, only one is sure to be in the tree.
            ends = ends[np.unique(groups[ends], return_index=True)[1]]
            unite(groups, ends, partners[ends], is_new := np.empty(len(ends), bool))
            rounds.append(Merges(ends[is_new], partners[ends[is_new]], lengths[ends[is_new]]))
            advance(int(is_new.sum()))
    return Merges.joined(rounds)


def _row_by_row(distances: Distances, rows: np.ndarray) -> Merges:
    """Prim's method: the tree takes in the row nearest to it, and the rest are measured from that row."""
    n = len(rows)
    edges, newest = Merges(np.arange(1, n), np.zeros(n - 1, np.int64), np.full(n - 1, np.inf)), 0
    outside, line = rows[1:].copy(), np.empty(n)
    with task("Merging", n - 1) as advance:
        for count in range(n - 1, 0, -1):  # The edges from `count` on are final.
            distances.fill(
                distances.points.take(rows[newest : newest + 1]), outside[:count], line[None, :count]
            )
            nearer = np.flatnonzero(line[:count] < edges.heights[:count])
            edges.right[nearer], edges.heights[nearer] = newest, line[nearer]
            best = edges.heights[:count].argmin()
            newest = edges.left[best]
            for part in (*edges, outside):
                part[best], part[count - 1] = part[count - 1], part[best]
            advance(1)
    return edges
