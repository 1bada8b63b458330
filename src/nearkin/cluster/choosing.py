"""Choosing the number of clusters, and saying whether the data has clusters at all."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from nearkin.cluster.across import Across
from nearkin.cluster.breathing import breathe, grown, settle
from nearkin.cluster.distances import Distances, among
from nearkin.cluster.seeding import plus_plus
from nearkin.runtime.blas import one_blas_thread
from nearkin.search.lloyd import Lloyd
from nearkin.tables.members import membership, sample_rows

JUDGED_ROWS = 1500
USUAL_MOST, MOST = 20, 150  # Counts past the first are tried only while the silhouette keeps rising.
HANDY = 8  # The most to divide rows into that have no clusters.
NEARLY_BEST = 0.9
CLEAR, WEAK = 0.5, 0.25  # Kaufman and Rousseeuw's marks for a silhouette.
MARGIN = 0.05  # By which it must beat that of data without clusters.


@dataclass(frozen=True)
class Choice:
    """The evidence behind `n_clusters="auto"`.

    Of the counts whose silhouette is within a tenth of the best, the one with the highest variance
    ratio (Calinski and Harabasz) is chosen. The silhouette alone prefers lumping near clusters together.
    """

    counts: list[int]
    silhouettes: list[float]
    variance_ratios: list[float]
    n_clusters: int
    silhouette: float
    reference: float | None
    """The silhouette of as many clusters in evenly spread data of the same shape, if rows are vectors."""
    verdict: str
    """One of "clear", "weak" and "none". With "none", the count is only a handy one."""

    def __str__(self) -> str:
        if not self.counts:
            return "No clear clusters: there are too few distinct rows to tell."
        evidence = f"silhouette {self.silhouette:.2f}"
        if self.reference is not None:
            evidence += f", against {self.reference:.2f} for data without clusters"
        if self.verdict == "none":
            return (
                f"No clear clusters, from 2 to {self.counts[-1]} ({evidence}). "
                f"These {self.n_clusters} only divide the rows."
            )
        kind = "clear" if self.verdict == "clear" else "overlapping"
        return f"{self.n_clusters} {kind} clusters, the best of 2 to {self.counts[-1]} ({evidence})."


def choose(
    distances: Distances, rows: np.ndarray, labellings: Callable[[np.ndarray], Iterator[np.ndarray]],
    rng: np.random.Generator, weights: np.ndarray | None = None,
) -> Choice:  # fmt: skip
    """Given the distances among `rows`, `labellings` yields their labels in 2, 3, 4 and more clusters."""
    table = among(distances, rows)
    table = table / (table.max() or 1)
    distinct = len(np.unique(table.argmin(axis=1)))
    most = min(
        distinct, max(len(rows) // 2, min(len(rows) - 1, 3)), MOST, max(10, math.isqrt(len(distances)))
    )
    weights = np.ones(len(rows)) if weights is None else weights / weights.mean()
    squares = np.square(table)
    silhouettes: list[float] = []
    ratios: list[float] = []
    spreads = _principal_spreads(distances, rows) if distances.are_vectors and most > 1 else None

    @cache
    def reference(count: int) -> float | None:
        return None if spreads is None else _reference(distances, spreads, len(rows), count, rng)

    def judged(count: int) -> Choice:
        value, bar = silhouettes[count - 2], reference(count)
        verdict = "weak" if value < CLEAR else "clear"
        if value < (WEAK if bar is None else bar + MARGIN):
            verdict = "none"
        return Choice(list(range(2, len(ratios) + 2)), silhouettes, ratios, count, value, bar, verdict)

    def best() -> Choice | None:
        choices = map(judged, (_best_count(silhouettes, ratios), 2 + int(np.argmax(silhouettes))))
        return next((choice for choice in choices if choice.verdict != "none"), None)

    is_hunting = False
    for count, labels in zip(range(2, most + 1), labellings(table), strict=False):
        silhouettes.append(silhouette(table, labels, weights))
        ratios.append(_variance_ratio(squares, labels, weights))
        has_peaked = count >= USUAL_MOST and np.argmax(silhouettes[count // 2 - 2 :]) < count // 4
        if has_peaked and not is_hunting:
            # Many small clusters in few dimensions look like even data until there are centres for all.
            is_hunting = max(silhouettes) >= WEAK and best() is None
            if not is_hunting:
                break
    if not silhouettes:
        return Choice([], [], [], 1, 0.0, None, "none")
    return best() or replace(judged(2 + int(np.argmax(silhouettes[: HANDY - 1]))), verdict="none")


def choose_by_kmeans(
    distances: Distances,
    rows: np.ndarray,
    lloyd: Lloyd,
    rng: np.random.Generator,
    judged_rows: int = JUDGED_ROWS,
) -> Choice:
    """`lloyd` holds the coordinates of `rows`. Each count starts from the one before."""
    lloyd, judged = lloyd.sketch() or lloyd, sample_rows(len(rows), judged_rows, rng)

    def labellings(_: np.ndarray) -> Iterator[np.ndarray]:
        solution = settle(lloyd, lloyd.values[:1], rng)
        while True:
            solution = breathe(lloyd, grown(lloyd, solution, 1, rng), rng, depth=2)
            lloyd.assign(solution.centres)
            yield lloyd.labels[judged]

    return choose(distances, rows[judged], labellings, rng, lloyd.weighted(np.ones(len(rows)))[judged])


def _best_count(silhouettes: list[float], ratios: list[float]) -> int:
    best = max(silhouettes)
    contenders = [i for i, value in enumerate(silhouettes) if value >= best - (1 - NEARLY_BEST) * abs(best)]
    return 2 + max(contenders, key=ratios.__getitem__)


def _summed_by_cluster(table: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[Any, Any, Any]:
    """Each cluster's weighted sum of rows of `table`, its mass, and the labels without unused numbers."""
    labels = np.unique_inverse(labels).inverse_indices
    return membership(labels, weights) @ table, np.bincount(labels, weights), labels


def silhouette(table: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The mean of (b - a) / max(a, b), for a row's mean distance a to its own cluster and b to the next."""
    sums, masses, labels = _summed_by_cluster(table, labels, weights)
    if len(masses) < 2:
        return 0.0
    own = labels, np.arange(len(labels))
    company = np.where(np.bincount(labels)[labels] > 1, masses[labels] - weights, 0)
    inside = np.divide(sums[own], company, out=np.zeros(len(labels)), where=company > 0)
    sums[own] = np.inf
    outside = (sums / masses[:, None]).min(axis=0)
    larger = np.maximum(inside, outside)
    widths = np.divide(outside - inside, larger, out=np.zeros(len(labels)), where=company * larger > 0)
    return float(np.average(widths, weights=weights))


def _variance_ratio(squares: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """Variance between clusters over that within. A group's scatter is half its mean squared distance."""
    sums, masses, labels = _summed_by_cluster(squares, labels, weights)
    total = sums.sum(axis=0) @ weights / masses.sum()
    within = max((sums[labels, np.arange(len(labels))] * weights / masses[labels]).sum(), 1e-12 * total)
    return float((total - within) / within * (len(labels) - len(masses)) / max(len(masses) - 1, 1))


def _principal_spreads(distances: Distances, rows: np.ndarray) -> np.ndarray:
    placed = distances.points.take(rows).placed()
    placed -= placed.mean(axis=0)
    placed /= np.abs(placed).max()
    with one_blas_thread():
        squares = np.linalg.eigvalsh(
            placed.T @ placed if len(placed) > placed.shape[1] else placed @ placed.T
        )
    return np.sqrt(squares[::-1].clip(0))


def _reference(
    distances: Distances, spreads: np.ndarray, n_rows: int, count: int, rng: np.random.Generator
) -> float:
    """The silhouette of k-means in a uniform box that has the data's variance along each principal axis."""
    found = []
    for _ in range(min(8, math.ceil(500 / n_rows))):  # A few rows give a noisy figure.
        lloyd = Lloyd(rng.uniform(size=(n_rows, len(spreads))) * spreads, n_jobs=distances.threads)
        lloyd.assign(breathe(lloyd, settle(lloyd, plus_plus(lloyd, count, rng), rng), rng, 1).centres)
        # Cosine distance is the square of a distance on the sphere.
        table = Across.of(lloyd.values).table(lloyd.values, distances.threads)
        table = np.square(table) if len(distances.points.scales) else table
        found.append(silhouette(table, lloyd.labels, np.ones(n_rows)))
    return float(np.mean(found) + np.std(found))
