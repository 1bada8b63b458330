"""Lloyd's iteration over shards. Each keeps a local `Lloyd`, and only centres and means travel."""

from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from nearkin.dask.tasks import call, computed
from nearkin.search.lloyd import Lloyd, too_few_rows


class Shard(Lloyd):
    def __reduce__(self) -> tuple[Any, ...]:
        """Only the rows travel. A copy of the assignment could be made while a task is changing it."""
        return type(self), (self.values, None, False, self.n_jobs)


class Rounds(NamedTuple):
    shards: list[Delayed]
    spherical: bool

    def run(self, centres: np.ndarray, max_iter: int, tolerance: float) -> tuple[np.ndarray, int]:
        """As `Lloyd.run`: the centres, with no cluster empty, and the rounds taken."""
        unit = np.ptp(centres, axis=0).max() or 1.0  # So that no square overflows or vanishes.
        tolerance = tolerance and tolerance * self._variance(unit)
        centres, means = self._assign_all(centres)
        for rounds in range(1, max_iter + 1):
            shift = np.square((means - centres) / unit).sum()
            centres, means = self._assign_all(means)
            # Where no row has moved, the means keep every bit.
            if shift <= tolerance or np.array_equal(centres, means):
                return centres, rounds
        return centres, max_iter

    def _assign_all(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centres, with any empty cluster's moved to the farthest rows, and their clusters' means."""
        while True:
            found = computed([call(_means, shard, centres=centres) for shard in self.shards])
            masses, means = map(np.array, zip(*found, strict=True))
            if not len(empty := np.flatnonzero(masses.sum(axis=0) == 0)):
                break
            far = computed(
                [call(_farthest, shard, centres=centres, count=len(empty)) for shard in self.shards]
            )
            distances, rows = map(np.concatenate, zip(*far, strict=True))
            if not len(rows):
                raise too_few_rows(len(centres), len(centres) - len(empty))
            centres = centres.copy()
            centres[empty[: len(rows)]] = rows[np.argsort(-distances, kind="stable")[: len(empty)]]
        # From the fullest shard's mean, so that a cluster of copies lies exactly at them.
        origins = means[masses.argmax(axis=0), np.arange(len(centres))]
        offsets = np.where(masses[:, :, None] > 0, means - origins, 0)
        pooled = origins + np.einsum("sc,scj->cj", masses / masses.sum(axis=0), offsets)
        if self.spherical:
            lengths = np.linalg.norm(pooled, axis=1, keepdims=True)
            pooled = np.divide(pooled, lengths, out=centres.copy(), where=lengths > 1e-12)
        return centres, pooled

    def _variance(self, unit: float) -> float:
        """The columns' mean variance, over `unit` squared."""
        found = computed([call(_spread, shard, unit=unit) for shard in self.shards])
        sizes, means, variances = map(np.array, zip(*found, strict=True))
        between = np.square(means - np.average(means, 0, sizes))
        return float(np.average(variances + between, 0, sizes).mean())


# A shard's last assignment only saves time. Each task assigns for itself, so a shard may be made anew.
def _means(shard: Lloyd, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shard.assign(centres)
    with np.errstate(invalid="ignore", divide="ignore"):
        return shard.masses.copy(), shard.means(centres)


def _farthest(shard: Lloyd, centres: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    shard.assign(centres)
    distances = shard.distances()
    rows = np.argsort(-distances, kind="stable")[: min(count, np.count_nonzero(distances))]
    return distances[rows], shard.values[rows]


def _spread(shard: Lloyd, unit: float) -> tuple[int, np.ndarray, np.ndarray]:
    values = shard.values / np.float64(unit)
    return len(values), values.mean(axis=0), values.var(axis=0)
