"""Put numbers on one scale, whatever their unit, offset or magnitude."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.errors import InputError, suggestion
from nearkin.tables.learning import THREADED_ROWS, each_column

SCALES = ("auto", "standard", "minmax", "robust", "quantile", None)
KNOTS = 1000
FARTHEST = 1e100  # A scaled value is cut here, so that squares and sums of them stay finite.


class Scaler(NamedTuple):
    """x becomes (x * shrink - centre) / spread, or its place between 0 and 1 among the knots.

    `shrink` is a power of two, so it changes no digit; it keeps sums of huge or tiny values in range.
    """

    median: np.ndarray
    gappy: np.ndarray
    shrink: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    knots: np.ndarray
    scale: str | None

    @classmethod
    def learn(cls, numbers: np.ndarray, scale: str | None) -> "Scaler":
        if not (scale is None or isinstance(scale, str)) or scale not in SCALES:
            raise InputError(f"scale is {scale!r}. {suggestion(scale, map(str, SCALES))}")
        rows, width = numbers.shape
        if rows < THREADED_ROWS or width == 0:
            return cls(*_statistics(numbers.T, scale), scale)  # type: ignore[call-arg, arg-type]
        parts = each_column(lambda j: _statistics(numbers.T[j : j + 1], scale), width, rows)
        return cls(*map(np.concatenate, zip(*parts, strict=True)), scale)  # type: ignore[call-arg, arg-type]

    def apply(self, numbers: np.ndarray) -> np.ndarray:
        """A new array of scaled numbers, with the median in each gap."""
        scaled = np.where(np.isnan(numbers), self.median, numbers)
        if self.scale is None:
            return scaled
        with np.errstate(over="ignore"):
            scaled *= self.shrink
            if self.scale == "quantile":
                places = np.linspace(0, 1, self.knots.shape[1])
                for column, knots in zip(scaled.T, self.knots, strict=True):
                    # From both ends, so that tied values land in the middle of their run.
                    column[:] = (
                        np.interp(column, knots, places) + 1 - np.interp(-column, -knots[::-1], places)
                    ) / 2
                return scaled
            scaled -= self.centre
            scaled /= self.spread
        return np.maximum(np.minimum(scaled, FARTHEST, out=scaled), -FARTHEST, out=scaled)


def _statistics(columns: np.ndarray, scale: str | None) -> tuple[np.ndarray, ...]:
    """The arrays of a Scaler. Sums run over sorted values, so that row order cannot change a bit."""
    ordered = np.array(columns, order="C")
    ordered.sort()  # Gaps go last.
    width, rows = ordered.shape
    lines = np.arange(width)[:, None]
    gappy = np.isnan(ordered[:, -1])
    gaps = np.isnan(ordered) if gappy.any() else None
    count = np.full(width, rows)
    if gaps is not None:
        count = np.maximum(rows - gaps.sum(1), 1)
        ordered[gaps] = 0
    last = count[:, None] - 1
    largest = np.maximum(np.abs(ordered[:, :1]), np.abs(ordered[lines, last]))
    shrink = np.ldexp(1.0, np.minimum(-np.frexp(largest)[1], 1000))
    ordered *= shrink

    def quantiles(shares: np.ndarray) -> np.ndarray:
        place = last * shares
        below = place.astype(np.intp)
        low = ordered[lines, below]
        return low + (ordered[lines, np.minimum(below + 1, last)] - low) * (place - below)

    low, lower, median, upper, high = quantiles(np.array([0, 0.25, 0.5, 0.75, 1])).T
    knots = quantiles(np.linspace(0, 1, min(rows, KNOTS))) if scale == "quantile" else np.empty((width, 0))
    centre, spread = low, high - low
    if scale in ("auto", "standard", "robust"):
        centre = ordered.sum(1) / count
        ordered -= centre[:, None]
        if gaps is not None:
            ordered[gaps] = 0
        spread = np.sqrt(np.square(ordered, out=ordered).sum(1) / count)
    if scale == "robust":
        centre, spread = median, np.where(upper > lower, upper - lower, spread)
    # A constant has no spread. Its own size stands in, so that its unit cannot swamp the other columns.
    constant, shrink = low == high, shrink[:, 0]
    centre, spread = (
        np.where(constant, low, centre),
        np.where(constant, np.maximum(np.abs(low), shrink), spread),
    )
    return median / shrink, gappy, shrink, centre, spread, knots
