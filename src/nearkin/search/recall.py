"""Where a search of cells may stop and still find the share of true neighbours that was asked for."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Points
from nearkin.metrics.bounds import Codes
from nearkin.metrics.bounds.components import ComponentCoder
from nearkin.runtime.errors import InputError
from nearkin.search.finders.cell_build import nearest_centres
from nearkin.search.finders.cell_visits import Bounds
from nearkin.search.finders.cells import Cells, Stop
from nearkin.search.finders.sweep import as_query_codes
from nearkin.search.results import Neighbors

FEWEST_QUERIES, MOST_QUERIES = 400, 4096
MOST_RANKS = 10  # Of a query's neighbours, this many stand for all.
MARGIN = 2.5  # Standard errors.
ALIGNMENT_SHARE = 0.5  # Of the misses allowed, those spent on measuring fewer rows.
ATTEMPTS = 3
MOST_TWINS, TWIN_RATIO = 24, 0.5


def checked_recall(recall: Any) -> float:
    if not isinstance(recall, Real) or isinstance(recall, bool) or not 0 < float(recall) <= 1:
        raise InputError(
            f"recall is {recall!r}. Give the share of true neighbours to find, above 0 and at most 1, "
            "such as 0.95."
        )
    return float(recall)


class Truth(NamedTuple):
    """The neighbours that rows of the index would have as new queries.

    A new query need not have the copies and near copies that a row has, and those are always found. So as
    many nearest rows are passed over as nearly any of the queries has twins.
    """

    neighbors: Neighbors
    twins: int = 0

    @classmethod
    def past_twins(cls, deep: Neighbors, k: int, recall: float) -> Truth:
        """From lists up to `MOST_TWINS` longer than k."""
        spare = deep.distances.shape[1] - k
        nearer, next_out = deep.distances[:, :spare], deep.distances[:, 1 : spare + 1]
        counts = ((nearer <= TWIN_RATIO * next_out) * np.arange(1, spare + 1)).max(axis=1, initial=0)
        twins = int(np.quantile(counts, 1 - (1 - recall) / 4, method="lower"))
        return cls(Neighbors(*(part[:, twins : twins + k] for part in deep)), twins)

    @property
    def depth(self) -> int:
        return self.twins + self.neighbors.rows.shape[1]

    def shares_in(self, found: Neighbors) -> np.ndarray:
        """Each query's recall. A row as near as the last true neighbour counts, so ties are no misses."""
        return (found.distances[:, self.twins :] <= self.neighbors.distances[:, -1:]).mean(axis=1)


def calibration_rows(cells: Cells, recall: float, k: int) -> np.ndarray:
    """Enough rows to see over a hundred misses. Those that placed the centres are not typical queries."""
    size = int(np.clip(150 / (1 - recall) / min(k, MOST_RANKS), FEWEST_QUERIES, MOST_QUERIES))
    drawn = np.random.default_rng(2).choice(cells.rows.numbers, min(2 * size, cells.n_rows), replace=False)
    return drawn[~np.isin(drawn, cells.shaping)][:size].astype(np.int64)


def calibrate(
    cells: Cells, queries: Points, search: Callable[[Cells, int], Neighbors], k: int, recall: float
) -> Stop:
    """The earliest stop tried at which `search` finds enough of the queries' neighbours, with a margin."""
    truth, allowed = Truth.past_twins(search(cells, k + MOST_TWINS), k, recall), 1 - recall
    if truth.twins == MOST_TWINS or allowed * truth.neighbors.rows.size < 10:
        return Stop()  # Too few misses would be seen to vouch for any other.
    needs, chosen, risked, safe = _Needs.of(cells, queries, truth.neighbors), Stop(), allowed, 0.0
    for _ in range(ATTEMPTS):
        stop = needs.stop_risking(risked)
        missed = 1 - truth.shares_in(search(cells.stopping_at(stop), truth.depth))
        at_most = missed.mean() + MARGIN * missed.std() / math.sqrt(len(missed))
        if at_most <= allowed and risked > safe:
            chosen, safe = stop, risked
        if 0.9 * allowed <= at_most <= allowed:
            break
        risked = min(0.95 * risked * allowed / max(at_most, allowed / 2), 0.99)
    return chosen


class _Needs(NamedTuple):
    """For each true neighbour, the least stop that is sure to find it.

    That goes by its query's final radius. During a search the radius is wider, so some more are found.
    """

    reaches: np.ndarray
    alignments: np.ndarray

    @classmethod
    def of(cls, cells: Cells, queries: Points, truth: Neighbors) -> _Needs:
        (coder, centres), (count, k) = cells.learned, truth.rows.shape
        ranks = np.unique(np.arange(1, 2 * MOST_RANKS, 2) * k // (2 * MOST_RANKS))
        own = coder.encode(queries, np.arange(count))
        theirs = coder.encode(cells.rows.points, truth.rows[:, ranks].ravel())
        radii = np.array([cells.rows.rule.reach(distance) for distance in truth.distances[:, -1]])
        radii = (radii * coder.tile.gain + cells.grouping.coded.error + own.errors)[:, None]
        homes = nearest_centres(centres, theirs)[0].reshape(count, -1)
        bounds = Bounds.of(cells.grouping, as_query_codes(coder, own), 0).table[
            homes, np.arange(count)[:, None]
        ]
        reaches = np.clip(bounds / np.maximum(radii, 1e-30), 0, 1)
        is_shortened = isinstance(coder, ComponentCoder)
        return cls(
            reaches, _alignments_needed(own, theirs, radii) if is_shortened else np.ones(reaches.shape)
        )

    def stop_risking(self, share: float) -> Stop:
        """The stop that is sure of all but this share of the neighbours."""
        alignment = np.quantile(self.alignments, 1 - ALIGNMENT_SHARE * share, method="higher")
        reaches = np.where(self.alignments > alignment, 1.0, self.reaches)
        return Stop(float(np.quantile(reaches, 1 - share, method="higher")), float(alignment))


def _alignments_needed(own: Codes, theirs: Codes, radii: np.ndarray) -> np.ndarray:
    """For each query and neighbour, the least assumed cosine at which the neighbour passes the screen."""
    queries = own.values[:, None].astype(np.float32)
    rows = theirs.values.reshape(len(queries), -1, queries.shape[2])
    spare = radii**2 - np.square(rows - queries).sum(axis=2)
    return np.clip(1 - spare / np.maximum(2 * queries[..., -1] * rows[..., -1], 1), 0, 1)
