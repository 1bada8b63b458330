"""Codes for Gower's capped gaps, whose Manhattan distance is at most the rule's total.

A number is clipped to a window 1 wide, so no gap passes the cap. A category marks one of a few buckets
with a half. A column in which some row has a gap is left out, and a query's gap counts as error.
"""

from functools import partial

import numpy as np

from nearkin.metrics.bounds import Codes, Screen, SearchCost, even
from nearkin.metrics.points import Dense
from nearkin.runtime.tiles import GapSum, Tile

BUCKETS = 8
TOTAL_WEIGHT = 16_000  # In the codes' units.


class MixedCoder:
    def __init__(self, values: np.ndarray, weights: np.ndarray, sample: Dense, cost: SearchCost) -> None:
        self.lows, highs = values.min(axis=0), values.max(axis=0)
        wide = np.flatnonzero(highs - self.lows > 1)
        self.categories = wide[(values[:, wide] % 1 == 0).all(axis=0)]
        self.numbers = np.setdiff1d(np.flatnonzero(~np.isnan(highs)), self.categories)
        buckets = np.minimum((highs - self.lows)[self.categories] + 1, BUCKETS).astype(int)
        self.buckets, self.starts = buckets, len(self.numbers) + np.cumsum(buckets) - buckets
        self.width = even(max(len(self.numbers) + int(buckets.sum()), 1))
        self.tile: Tile = GapSum(TOTAL_WEIGHT / float(weights.sum()))
        self.gains = weights * self.tile.gain

    def encode(self, points: Dense, rows: np.ndarray) -> Codes:
        values = points.take(rows).values
        codes = np.zeros((len(rows), self.width), np.int16)
        numbers, gains = (
            np.clip(values[:, self.numbers] - self.lows[self.numbers], 0, 1),
            self.gains[self.numbers],
        )
        codes[:, : len(gains)] = np.rint(np.nan_to_num(numbers) * gains)
        errors = np.einsum("ij,j->i", np.isnan(numbers), gains) + 0.501 * len(gains)
        levels, gains = values[:, self.categories], self.gains[self.categories]
        is_level = levels % 1 == 0
        places = self.starts + (np.where(is_level, levels, 0) % self.buckets).astype(int)
        np.put_along_axis(codes, places, np.floor(gains / 2).astype(np.int16), axis=1)
        return Codes.exact(codes)._replace(errors=errors + np.einsum("ij,j->i", ~is_level, gains))


def mixed_screen(points: Dense, weights: np.ndarray) -> Screen:
    width = even(len(weights))
    return Screen(
        "screen", partial(MixedCoder, points.values, weights), width, 30 + 6 * width, has_means=True
    )
