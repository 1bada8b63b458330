"""Whether a query is unlike the training rows.

Distance alone would miss much: softened tails, filled gaps and columns without weight all bring an
odd row close. So the cells are checked too.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.predict.census import Census
from nearkin.predict.fitted import Fitted
from nearkin.tables import GAP, UNSEEN

SAMPLE_POINTS = 2000
FAR_QUANTILE, FAR_FACTOR = 0.995, 1.25
RANGE_MARGIN = 0.5  # How far outside its training range, as a part of that range, a number may lie.
RARELY_NEW = 0.01  # A new category is unusual where fewer of the rows than this have one of their own.


class Assessment(NamedTuple):
    percentiles: np.ndarray  # The share of training points that have a nearer neighbour than the query has.
    is_far: np.ndarray
    is_empty: np.ndarray
    outside: np.ndarray  # For each number.
    unseen: np.ndarray  # For each category.

    @property
    def is_unusual(self) -> np.ndarray:
        return self.is_far | self.is_empty | self.outside.any(axis=1) | self.unseen.any(axis=1)


class Familiar(NamedTuple):
    """What the training rows are like."""

    nearest: np.ndarray  # Some points' distances to the nearest other point, ascending.
    far: float  # The distance from which a nearest neighbour is far.
    census: Census
    is_closed: np.ndarray  # For each category: whether new levels are rare.
    most_gaps: float
    typical: Any  # The cells of a sample.

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        if "familiar" not in fitted.memo:
            memory, cells = fitted.memory, fitted.examples.cells
            nearest = memory.index.search(probes(fitted), min(2, memory.n_points)).distances[:, -1]
            fitted.memo["familiar"] = cls.learn(nearest, Census.of(cells), gap_shares(cells).max(), cells)
        return fitted.memo["familiar"]

    @classmethod
    def learn(cls, nearest: np.ndarray, census: Census, most_gaps: float, cells: Any) -> Self:
        """`cells` may be a sample of the rows that `census` counted."""
        singles = np.array([np.count_nonzero(counts == 1) for counts in census.counts])
        is_closed, typical = singles < RARELY_NEW * census.n_rows, cells.take(_some(len(cells)))
        far = FAR_FACTOR * float(np.quantile(nearest, FAR_QUANTILE))
        return cls(np.sort(nearest), far, census, is_closed, float(most_gaps), typical)

    def assess(self, fitted: Fitted, cells: Any, distances: np.ndarray) -> Assessment:
        """`distances` are those of the queries from their nearest rows."""
        is_far, (_, lows, highs, _) = distances > self.far, self.census
        if fitted.design.setting.metric in ("cosine", "jaccard"):
            is_far |= distances >= 1  # These stop at 1, where rows share nothing.
        gaps, (lowest, highest) = gap_shares(cells), _usual_limits(lows, highs)
        return Assessment(
            self.nearest.searchsorted(distances) / len(self.nearest),
            is_far,
            (gaps == 1) | (gaps > max(self.most_gaps, 0.5)),
            (cells.numbers < lowest) | (cells.numbers > highest),
            (cells.codes == UNSEEN) & self.is_closed,
        )


def _usual_limits(lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rounded outward, or whoever may only ask questions could work out the extreme training values."""
    margins = RANGE_MARGIN * (highs - lows)
    steps = np.ldexp(0.25, np.frexp(margins)[1])
    return np.floor((lows - margins) / steps) * steps, np.ceil((highs + margins) / steps) * steps


def probes(fitted: Fitted) -> Any:
    """A sample of the distinct points."""
    starts, rows = fitted.memory.groups
    return fitted.points(fitted.examples.cells.take(rows[starts[_some(len(starts) - 1)]]))


def _some(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)[:SAMPLE_POINTS]


def gap_shares(cells: Any) -> np.ndarray:
    gaps = np.hstack([np.isnan(cells.numbers), cells.codes == GAP, np.equal(cells.texts, None)])  # type: ignore[call-overload]
    return gaps.sum(axis=1) / max(gaps.shape[1], 1)
