"""Learn one weight for each view, so that a row's nearest others predict its target.

Each sampled row is predicted by a softmax over its nearest others, at distances that the weights
set. Adam descends the loss, and the nearest are searched for again every few dozen steps. A
weight's logarithm is the sum of a shared part, its column's part and its own, so the views of a
useless column fade together.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.runtime.kernels import kernel
from nearkin.runtime.vectors import absolute, lane_sum, load, minimum, splat, store
from nearkin.search import Index

METRICS = {1: "manhattan", 2: "euclidean"}
ROUNDS, STEPS, BATCH = 6, 30, 128
QUERIES_A_ROUND, NEAREST = 1500, 64
RATE = 0.15
PULL, SPARSITY = 1.0, 1.0  # The priors, in rows' worth: towards the first weights, and towards none.
NEGLIGIBLE = 0.003  # A view with less than this part of the largest share of the distance is dropped.
LANES = 16
CODE_BITS = 32  # In a search, each level stands as this many random bits, of which about half differ.


class Problem(NamedTuple):
    points: np.ndarray  # Unweighted views of the rows.
    queries: np.ndarray  # The same rows, with their own targets left out of any means.
    view_of: np.ndarray  # For each coordinate.
    caps: np.ndarray  # The most that its gap counts: 1 for a category's code, otherwise infinite.
    column_of: np.ndarray  # For each view.
    relevance: np.ndarray  # For each column: a first guess, on any scale.
    targets: np.ndarray  # Class codes, or standardised numbers.
    row_weights: np.ndarray  # They average 1.
    are_classes: bool
    power: int


def typical_gaps(points: np.ndarray, power: float, caps: np.ndarray | float = np.inf) -> np.ndarray:
    """Each coordinate's mean term between two rows. The rows must be in random order."""
    count = min(len(points) - 1, 2000)
    return (np.minimum(np.abs(points[:count] - points[1 : count + 1]), caps) ** power).mean(
        axis=0, dtype=np.float64
    )


def without_negligible(weights: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    shares = weights * gaps
    return np.where(shares >= NEGLIGIBLE * shares.max(), weights, 0)


def learn_weights(problem: Problem, rng: np.random.Generator, n_jobs: int | None) -> np.ndarray:
    rows, columns = len(problem.points), np.unique(problem.column_of, return_inverse=True)[1]
    # The spread stands in for the gap in a view so nearly constant that the sampled pairs miss it.
    least_gaps = np.minimum(problem.points.var(axis=0), problem.caps / 4) / 4
    coordinate_gaps = np.maximum(typical_gaps(problem.points, problem.power, problem.caps), least_gaps)
    gaps = np.bincount(problem.view_of, coordinate_gaps)
    first = _first_weights(problem, columns, gaps)
    own = slice(columns.max() + 2, None)
    logs = np.zeros(own.start + len(columns))
    pull = np.concatenate([[0], np.full(own.start - 1, 0.3), np.ones(len(columns))]) * PULL / rows
    adam, usual_loss = _Adam(ROUNDS * STEPS), 0.0

    def current() -> np.ndarray:
        return first * np.exp(logs[0] + logs[1 + columns] + logs[own])

    for _ in range(ROUNDS):
        weights = without_negligible(current(), gaps)
        live = np.flatnonzero((weights[problem.view_of] > 0) & (coordinate_gaps > 0))
        views, sample = problem.view_of[live], rng.permutation(rows)[:QUERIES_A_ROUND]
        points, queries = _padded(problem.points, live), _padded(problem.queries[sample], live)
        caps = _padded(problem.caps[None], live)[0]
        factors = np.zeros(points.shape[1], np.float32)
        factors[: len(live)] = weights[views] ** (1 / problem.power)
        searched = (_searchable(part, factors, caps == 1, problem.power) for part in (points, queries))
        nearest = _nearest_others(next(searched), next(searched), sample, problem.power, n_jobs)
        for step in range(STEPS):
            weights, slopes = current(), np.zeros_like(factors)
            factors[: len(live)] = weights[views]
            batch = (step * BATCH + np.arange(min(BATCH, len(sample)))) % len(sample)
            found = points, queries, caps, sample, nearest, batch, problem.targets, problem.row_weights
            loss = _add_slopes(
                *found, problem.are_classes, problem.power == 2, factors, np.empty(NEAREST), slopes
            )
            usual_loss = 0.9 * usual_loss + 0.1 * loss if usual_loss else loss
            by_view = weights * (
                np.bincount(views, slopes[: len(live)], len(weights)) / (usual_loss + 0.01)
                + gaps * SPARSITY / rows
            )
            logs -= adam.step(
                np.concatenate([[by_view.sum()], np.bincount(columns, by_view), by_view])
                + pull * np.tanh(logs)
            )
    return current()


def _first_weights(problem: Problem, columns: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Half equal and half by relevance, and small enough that the softmax starts out broad."""
    relevance = problem.relevance[problem.column_of]
    weights = (1 + relevance / (relevance.mean() or 1)) / np.bincount(columns)[columns]
    is_spread = np.bincount(problem.view_of, 1 + (problem.caps == 1)) > 1
    weights *= np.where(is_spread, 1.5, 1)  # A mismatch is less than a typical gap.
    return weights * 3 * math.sqrt(columns.max() + 1) / (weights @ gaps)


def _padded(points: np.ndarray, live: np.ndarray) -> np.ndarray:
    padded = np.zeros((len(points), len(live) + -len(live) % LANES), np.float32)
    padded[:, : len(live)] = points.take(live, axis=1)
    return padded


def _searchable(points: np.ndarray, factors: np.ndarray, are_codes: np.ndarray, power: int) -> np.ndarray:
    """The weighted points, in which two different codes are about 1 apart. That will do for a shortlist."""
    parts = [points * np.where(are_codes, 0, factors)]
    for j in np.flatnonzero(are_codes).tolist():
        codes = points[:, j].astype(np.intp)
        bits = np.random.default_rng(j).random((codes.max() + 1, CODE_BITS)) < 0.5
        parts.append(bits[codes] * (factors[j] * np.float32((2 / CODE_BITS) ** (1 / power))))
    return np.hstack(parts) if len(parts) > 1 else parts[0]


def _nearest_others(
    points: np.ndarray, queries: np.ndarray, own: np.ndarray, power: int, n_jobs: int | None
) -> np.ndarray:
    # One method on a few thousand rows is as quick as any, and spares compiling the others.
    found = (
        Index(points, METRICS[power], method="screen", n_jobs=n_jobs)
        .search(queries, min(NEAREST + 1, len(points)))
        .rows
    )
    return found[others(found, own)].reshape(len(own), -1)


def others(found: np.ndarray, own: np.ndarray) -> np.ndarray:
    """A mask that drops each query's own row from its list; or if copies crowded that out, the last."""
    kept = found != own[:, None]
    kept[kept.all(axis=1), -1] = False
    return kept


class _Adam:
    def __init__(self, steps: int) -> None:
        self.steps, self.taken, self.mean, self.square = steps, 0, np.zeros(1), np.zeros(1)

    def step(self, slopes: np.ndarray) -> np.ndarray:
        self.taken += 1
        self.mean, self.square = 0.8 * self.mean + 0.2 * slopes, 0.98 * self.square + 0.02 * slopes**2
        rate = RATE * min(1, 2.05 - 2 * self.taken / self.steps) / (1 - 0.8**self.taken)
        return rate * self.mean / (np.sqrt(self.square / (1 - 0.98**self.taken)) + 1e-12)


@kernel
def _add_slopes(
    points: np.ndarray, queries: np.ndarray, caps: np.ndarray, sample: np.ndarray, nearest: np.ndarray,
    batch: np.ndarray, targets: np.ndarray, row_weights: np.ndarray, are_classes: bool, squared: bool,
    weights: np.ndarray, votes: np.ndarray, slopes: np.ndarray,
) -> float:  # fmt: skip
    """Return the batch's mean loss, and add its slope in each coordinate's weight to `slopes`."""
    width, count, loss = points.shape[1], nearest.shape[1], 0.0
    for q in batch:
        target, importance, least = targets[sample[q]], row_weights[sample[q]] / len(batch), np.inf
        for i in range(count):
            total = splat(np.float32(0), LANES)
            for j in range(0, width, LANES):
                gap = load(points, nearest[q, i] * width + j, LANES) - load(queries, q * width + j, LANES)
                gap = minimum(absolute(gap), load(caps, j, LANES))
                total = total + (gap * gap if squared else gap) * load(weights, j, LANES)
            votes[i] = lane_sum(total)
            least = min(least, votes[i])
        mass = answer = 0.0
        for i in range(count):
            row = nearest[q, i]
            votes[i] = math.exp(least - votes[i]) * row_weights[row]
            mass += votes[i]
            answer += votes[i] * (1.0 * (targets[row] == target) if are_classes else targets[row])
        answer /= mass
        # The logarithm is cushioned, so that a mislabelled row cannot dominate.
        loss += importance * (math.log(1.02 / (answer + 0.02)) if are_classes else (answer - target) ** 2)
        slope = importance * (-1 / (answer + 0.02) if are_classes else 2 * (answer - target)) / mass
        for i in range(count):
            row = nearest[q, i]
            pull = (
                slope
                * votes[i]
                * (answer - (1.0 * (targets[row] == target) if are_classes else targets[row]))
            )
            if abs(pull) > 1e-7:
                for j in range(0, width, LANES):
                    gap = load(points, row * width + j, LANES) - load(queries, q * width + j, LANES)
                    gap = minimum(absolute(gap), load(caps, j, LANES))
                    store(slopes, j, load(slopes, j, LANES) + (gap * gap if squared else gap) * pull)
    return loss
