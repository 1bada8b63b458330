"""Put numbers on one scale, whatever their unit, offset or magnitude."""

from typing import Any

import numpy as np

from nearkin.runtime.errors import InputError, suggestion
from nearkin.storage import State
from nearkin.tables.learning import THREADED_ROWS, each_column

SCALES = ("auto", "standard", "minmax", "robust", "quantile", None)
KNOTS = 1000
FARTHEST = 1e100  # A scaled value is cut here, so that squares and sums of them stay finite.
STATISTICS = ("median", "gappy", "shrink", "centre", "spread", "knots")


class Scaler:
    """x becomes (x * shrink - centre) / spread, or its place between 0 and 1 among the knots.

    `shrink` is a power of two, so it changes no digit; it keeps sums of huge or tiny values in range.
    """

    median: np.ndarray
    gappy: np.ndarray
    shrink: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    knots: np.ndarray

    def __init__(self, scale: str | None, **arrays: np.ndarray) -> None:
        self.scale = scale
        vars(self).update(arrays)

    @classmethod
    def learn(cls, numbers: np.ndarray, scale: str | None) -> Scaler:
        if not (scale is None or isinstance(scale, str)) or scale not in SCALES:
            raise InputError(f"scale is {scale!r}. {suggestion(scale, map(str, SCALES))}")
        if scale is None and not np.isnan(numbers).any():
            return cls(scale, gappy=np.zeros(numbers.shape[1], bool), _numbers=numbers)
        return cls(scale, **_measure(numbers, scale))

    def __getattr__(self, name: str) -> np.ndarray:
        """Unscaled numbers without gaps seldom need their statistics, so these wait for the first use."""
        if name not in STATISTICS:
            raise AttributeError(name)
        vars(self).update(_measure(self._numbers, self.scale))
        return vars(self)[name]

    def to_state(self) -> State:
        return {name: getattr(self, name) for name in ("scale", *STATISTICS)}

    def apply(self, numbers: np.ndarray) -> np.ndarray:
        """A new array of scaled numbers, with the median in each gap."""
        gaps = np.isnan(numbers)
        scaled = np.where(gaps, self.median, numbers) if np.count_nonzero(gaps) else np.array(numbers)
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


def shrinking(largest: np.ndarray) -> np.ndarray:
    """The powers of two that bring these sizes to about 1."""
    return np.ldexp(1.0, np.minimum(-np.frexp(largest)[1], 1000))


def _measure(numbers: np.ndarray, scale: str | None) -> dict[str, np.ndarray]:
    rows, width = numbers.shape
    if rows < THREADED_ROWS or width == 0:
        return dict(zip(STATISTICS, _statistics(numbers.T, scale), strict=True))
    parts = each_column(lambda j: _statistics(numbers.T[j : j + 1], scale), width, rows)
    return {name: np.concatenate([part[i] for part in parts]) for i, name in enumerate(STATISTICS)}


def _statistics(columns: np.ndarray, scale: str | None) -> tuple[Any, ...]:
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
    shrink = shrinking(largest)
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
    centre = np.where(constant, low, centre)
    spread = np.where(constant, np.maximum(np.abs(low), shrink), spread)
    return median / shrink, gappy, shrink, centre, spread, knots
