"""Find repeated points, so that each is measured once however often it occurs."""

import math

import numpy as np

from nearkin.metrics import Objects, Points
from nearkin.metrics.inputs import rows_a_chunk
from nearkin.runtime.threads import run_chunks
from nearkin.search.best import NO_COPIES

WORTHWHILE_COPIES = 8  # The number of copies of the average row from which linking them pays.


def link_copies(points: Points, rows: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ones among `rows`, and each point's next copy. If copies are rare: all, and no links."""
    n = len(rows)
    unlinked = rows, NO_COPIES
    if isinstance(points, Objects) or _copies_of_average_row(points, rows) < WORTHWHILE_COPIES:
        return unlinked
    hashes = np.empty(n, np.uint64)
    step = rows_a_chunk(8 * points.row_length)

    def hash_rows(start: int, stop: int) -> None:
        hashes[start:stop] = points.take(rows[start:stop]).fingerprints()

    run_chunks(hash_rows, n, step, n_jobs, "Indexing")
    by_hash = np.argsort(hashes)
    repeats = hashes[by_hash[1:]] == hashes[by_hash[:-1]]
    groups = np.concatenate([[0], np.cumsum(~repeats)])
    order = rows[np.sort(groups * n + by_hash) % n]  # Ascending within each group.
    earlier, later = order[:-1][repeats], order[1:][repeats]
    collisions: list[int] = []

    def compare_rows(start: int, stop: int) -> None:
        if not all(
            map(np.array_equal, points.take(earlier[start:stop]), points.take(later[start:stop]), strict=True)
        ):
            collisions.append(start)

    run_chunks(compare_rows, len(later), step, n_jobs, "Indexing")
    if collisions:
        return unlinked
    next_copy = np.full(points.n_rows, -1)
    next_copy[earlier] = later
    return np.sort(order[np.concatenate([[True], ~repeats])]), next_copy


def _copies_of_average_row(points: Points, rows: np.ndarray) -> float:
    """An estimate from the equal pairs in a sample, as in the birthday problem."""
    n = len(rows)
    size = min(n, 2 * math.isqrt(n) + 2)
    sample = np.random.default_rng(0).choice(rows, size, replace=False)
    counts = np.unique(points.take(sample).fingerprints(), return_counts=True)[1]
    return float(counts @ (counts - 1)) * n / size**2
