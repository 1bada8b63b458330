"""Ward's linkage in rounds: all pairs that are each other's nearest merge at once.

A merged cluster is never nearer to a third than both its parts were, so the tree is the one that
merging the closest pair first would give, and only clusters whose partner has merged must search again.
"""

import numpy as np

from nearkin.cluster.linkage.boxes import Boxes, suits_boxes
from nearkin.cluster.linkage.merges import Merges
from nearkin.cluster.linkage.merging import merge_by_centroids
from nearkin.cluster.linkage.partners import Field, Screened, Seekers
from nearkin.metrics import Dense
from nearkin.metrics.bounds.grid import grid_screens
from nearkin.metrics.rules import Squares
from nearkin.runtime.progress import task

BOX_GROWTH = 3.2
FEWEST_CLUSTERS, FEWEST_PAIRS = 600, 6  # Below either, merging one pair at a time is quicker.


def merge_by_ward(centroids: np.ndarray, sizes: np.ndarray, n_jobs: int | None) -> Merges:
    """`centroids` is overwritten."""
    n, rule = len(sizes), Squares(np.ones(centroids.shape[1]), 2.0)
    field = Field(Dense(centroids), np.arange(n), sizes := sizes.copy())
    finder = (
        Boxes(rule, n_jobs)
        if suits_boxes(field.points, BOX_GROWTH)
        else Screened(rule, grid_screens(rule, field.points), field.points, n_jobs)
    )
    # In their own order, evenly spaced rows would each prefer the one before, and no two each other.
    living = np.random.default_rng(0).permutation(n)
    partners, heights, formed_at = np.full(n, -1), np.empty(n), np.zeros(n)
    seeking, rounds = living, list[Merges]()
    with task("Merging", n) as advance:
        while len(living) > FEWEST_CLUSTERS and (not rounds or len(rounds[-1].left) >= FEWEST_PAIRS):
            living = living[np.argsort(-sizes[living], kind="stable")]
            seekers = Seekers(seeking, np.full(len(seeking), -1), np.full(len(seeking), np.inf))
            finder.find_partners(field, living, seekers)
            partners[seeking], heights[seeking] = seekers.partners, seekers.limits
            gone = living[(partners[partners[living]] == living) & (living < partners[living])]
            kept = partners[gone]
            # Rounding must not put a merge below one that it builds on.
            formed_at[kept] = np.maximum(heights[gone], np.maximum(formed_at[gone], formed_at[kept]))
            rounds.append(Merges(gone, kept, formed_at[kept]))
            sizes[kept] += sizes[gone]
            centroids[kept] += (centroids[gone] - centroids[kept]) * (sizes[gone] / sizes[kept])[:, None]
            sizes[gone], has_merged = 0, np.zeros(n, bool)
            has_merged[gone] = has_merged[kept] = True
            living = living[sizes[living] > 0]
            seeking = living[has_merged[partners[living]]]
            advance(len(gone))
    rest = merge_by_centroids(centroids[living], sizes[living], "ward").renamed(living)
    floors = np.maximum(formed_at[rest.left], formed_at[rest.right])
    return Merges.joined(
        [*rounds, rest._replace(heights=np.maximum.accumulate(np.maximum(rest.heights, floors)))]
    )
