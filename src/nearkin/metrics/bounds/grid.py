"""Codes for norms: centre, scale, clip and round to a grid.

Clipping to a box or a ball never moves two points apart, so it costs no error, and an outlier
blunts the screen only for queries near it. Rounding does, and its size is kept.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from nearkin.metrics.bounds import Codes, Screen, SearchCost, even
from nearkin.metrics.bounds.components import component_screens
from nearkin.metrics.points import LANES, Dense
from nearkin.runtime.kernels import kernel
from nearkin.runtime.tiles import Dot, GapMax, GapSum, Tile
from nearkin.runtime.vectors import (
    absolute,
    lane_sum,
    load_first,
    maximum,
    minimum,
    nearest_whole,
    prefetch,
    splat,
    store,
    widen,
)

BALL = 32_000  # The longest Euclidean code before rounding.
WIDE_BOX, BYTE_BOX = 16_383, 127
UNSATURATED_SUM = 60_000
SAMPLE_VALUES = 1 << 16
FETCHED_VALUES = 512  # How far fetching runs ahead of rounding.


class GridCoder:
    """Codes for the norm of `order` 1, 2 or inf, which bounds the rule's own norm."""

    def __init__(self, rule: Any, order: float, box: int, sample: Dense) -> None:
        self.rule, self.order, self.box = rule, order, box
        placed = sample.placed()
        columns = placed.shape[1]
        self.width = even(columns)
        # A median is a value that occurs, so a column's commonest value, often 0, rounds without error.
        few = np.ascontiguousarray(placed[:: len(placed) // 128 + 1].T)
        self.centre = np.partition(few, few.shape[1] // 2, axis=1)[:, few.shape[1] // 2].copy()
        with np.errstate(all="ignore"):
            placed -= self.centre
            placed *= rule.weights
            scale = min(self._scale(np.abs(placed, out=placed)), 1e300 / max(rule.weights.max(), 1))
        self.gains = rule.weights * scale
        # Any gap x has |x|_order <= columns ** (1/order - 1/p) * |x|_p, or just <= |x|_p if p is the lower.
        gain = float(scale * columns ** max(0, 1 / order - 1 / rule.p))
        self.tile: Tile = {1: GapSum, 2: Dot, math.inf: GapMax}[order](gain)

    def _scale(self, gaps: np.ndarray) -> float:
        """The factor that fits nearly all rows into the codes' range, leaving room for queries."""
        widest = gaps.max(axis=1)
        extents = widest / self.box
        if self.box != BYTE_BOX and self.order != math.inf:
            gaps /= np.maximum(widest, 1e-300)[:, None]
            lengths = (
                gaps.sum(axis=1) / UNSATURATED_SUM
                if self.order == 1
                else np.sqrt(np.vecdot(gaps, gaps)) / BALL
            )
            extents = np.maximum(extents, widest * lengths)
        extents = np.sort(extents[(extents > 0) & (extents < np.inf)])
        if not len(extents):
            return 1.0
        typical, high = extents[len(extents) // 2], extents[len(extents) * 99 // 100]
        return 1 / (high if self.box == BYTE_BOX else min(2 * extents[-1], max(2 * high, 8 * typical)))

    def encode(self, points: Dense, rows: np.ndarray) -> Codes:
        count = len(rows)
        values = np.empty(count * self.width + LANES, np.int16)  # The last store runs past the end.
        sizes, errors = np.empty(count, np.int32), np.empty(count)
        ball = BALL if self.order == 2 else np.inf
        _round(
            points,
            rows,
            self.centre,
            self.gains,
            float(self.box),
            float(ball),
            float(self.order),
            values,
            sizes,
            errors,
        )
        return Codes(values[:-LANES].reshape(count, self.width), sizes, errors)


@kernel
def _round(
    points: Any, rows: np.ndarray, centre: np.ndarray, gains: np.ndarray, box: float, ball: float,
    order: float, codes: np.ndarray, sizes: np.ndarray, errors: np.ndarray,
) -> None:  # fmt: skip
    columns = len(centre)
    width = columns + columns % 2
    ahead = 1 + FETCHED_VALUES // columns
    for i in range(len(rows)):
        row, later = rows[i], rows[min(i + ahead, len(rows) - 1)]
        row_scale = points.scales[row] if len(points.scales) else 1.0
        shrink = 1.0
        while True:  # Twice for a row outside the ball.
            length = size = squared_error = summed_error = splat(0.0, LANES)
            for j in range(0, columns, LANES):
                prefetch(points.values, later * columns + j)
                value = widen(load_first(points.values, row * columns + j, columns - j, LANES)) * row_scale
                value = (value - load_first(centre, j, columns - j, LANES)) * load_first(
                    gains, j, columns - j, LANES
                )
                value = minimum(maximum(value, -box), box) * shrink
                code = nearest_whole(value)
                store(codes, i * width + j, code)
                error = absolute(value - code)
                length, size = length + value * value, size + code * code
                squared_error, summed_error = squared_error + error * error, summed_error + error
            if shrink < 1 or lane_sum(length) <= ball * ball:
                break
            shrink = ball / math.sqrt(lane_sum(length)) * (1 - 1e-15)
        sizes[i] = lane_sum(size) / 2 if order == 2 else 0.0
        rounding = (
            math.sqrt(lane_sum(squared_error))
            if order == 2
            else lane_sum(summed_error)
            if order == 1
            else 0.5
        )
        errors[i] = rounding + 1e-7 * columns  # The floats' own rounding is far smaller than this.


def grid_screens(rule: Any, points: Dense) -> list[Screen]:
    """The screens for a norm, on the grid of whichever of the orders 1, 2 and inf is nearest its own."""
    order = 1 if rule.p < 1.4 else 2 if rule.p < 6 else math.inf
    columns = points.values.shape[1]

    def learn(box: int, sample: Dense, cost: SearchCost) -> GridCoder:
        return GridCoder(rule, order, box, sample)

    # The longer the rows, the more alike their lengths, and so the fewer it takes to find the scale.
    sample_rows = min(max(SAMPLE_VALUES // columns, 48), 512)
    plain = Screen("screen", partial(learn, WIDE_BOX), even(columns), 8 + 0.5 * columns)._replace(
        fixed_cost=1e5 + 3 * sample_rows * columns, has_means=True, sample_rows=sample_rows
    )
    narrow = plain._replace(name="bytes", learn=partial(learn, BYTE_BOX), byte_codes=True)
    return [plain, narrow, *(component_screens(plain) if order == 2 else [])]
