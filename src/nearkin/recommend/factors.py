"""Solved weights for a user's other ratings, from a covariance between items of low rank.

A weighted mean counts two near-copies twice. Solving for the weights does not, but needs the covariance
of every two items. Here that is q_i·q_j, learned by variational alternating least squares.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.recommend.products import run_evenly
from nearkin.recommend.sparse import Rows
from nearkin.runtime.kernels import kernel
from nearkin.runtime.vectors import lane_sum, load, splat, store

RANK = 16
FIRST_NOISE = 0.2  # Low, since a factor that is taken for noise at the start is slow to come back.
ROUNDS = 12
PRIOR = 0.085  # The variance of one factor, for residuals of variance 1.


class Side(NamedTuple):
    """The posterior of each row's factors, shaped (rows, RANK)."""

    means: np.ndarray
    variances: np.ndarray


class Factors(NamedTuple):
    items: Side
    users: np.ndarray  # Solved from `items`, in the units of the residuals.
    noise: float

    @classmethod
    def learn(cls, by_user: Rows, by_item: Rows, n_jobs: int | None) -> Factors:
        count = len(by_user.values)
        spread = float(np.sqrt(by_user.sums(np.square(by_user.values)).sum() / count)) or 1.0
        start = np.random.default_rng(0).standard_normal((by_item.height, RANK), np.float32) * PRIOR**0.5
        items, noise, priors = Side(start, np.zeros_like(start)), FIRST_NOISE, np.full(RANK, PRIOR)
        for done in range(ROUNDS):
            users, _ = _solve(by_user, spread, items, noise, np.full(RANK, PRIOR), n_jobs)
            items, explained = _solve(by_item, spread, users, noise, priors, n_jobs)
            if done:  # In the first round, the factors are mostly their random start.
                moments = np.square(items.means, dtype=np.float64) + items.variances
                slack = noise * (RANK * len(moments) - (moments / priors).sum())
                noise = max(1 + (slack - explained) / count, 0.01)
                items, priors = _aligned(users, items, by_user.sizes, by_item.sizes)
        users, _ = _solve(by_user, spread, items, noise, np.full(RANK, PRIOR), n_jobs)
        return cls(items, users.means * np.float32(spread), noise)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", self.users[users], self.items.means[items], dtype=np.float64)

    def weights(self, rated: np.ndarray, item: int) -> np.ndarray:
        """The weights under which a user's residuals for the items `rated` add up to `predict`."""
        means, variances = (part[rated].astype(np.float64) for part in self.items)
        system = means.T @ means + np.diag(variances.sum(0) + self.noise / PRIOR)
        return means @ np.linalg.solve(system, self.items.means[item])


def _aligned(
    users: Side, items: Side, user_sizes: np.ndarray, item_sizes: np.ndarray
) -> tuple[Side, np.ndarray]:
    """The items' factors, and their variances, on axes where the users' match their prior and none correlate.

    No product changes, but alternating alone would take many rounds to find these axes.
    """

    def moments(side: Side, sizes: np.ndarray) -> np.ndarray:
        shares = sizes / sizes.sum()
        return np.einsum("i,ij,ik->jk", shares, side.means, side.means, optimize=True) + np.diag(
            shares @ side.variances
        )

    stretch = np.linalg.cholesky(moments(users, user_sizes) / PRIOR)
    priors, axes = np.linalg.eigh(stretch.T @ moments(items, item_sizes) @ stretch)
    turn = (stretch @ axes).astype(np.float32)
    return Side(items.means @ turn, items.variances @ turn**2), np.maximum(priors, PRIOR)


def _solve(
    rows: Rows, spread: float, given: Side, noise: float, priors: np.ndarray, n_jobs: int | None
) -> tuple[Side, float]:
    """Each row's factors given the columns', and the sum of squares that they explain."""
    solved = Side(*np.empty((2, rows.height, RANK), np.float32))
    ridge, explained = (noise / priors).astype(np.float32), np.empty(rows.height)

    def work(start: int, stop: int) -> None:
        _solve_rows(rows, np.float32(1 / spread), given, ridge, start, stop, solved, explained)

    run_evenly(work, 10 * rows.sizes + 500, n_jobs, "Solving")
    solved.variances[...] *= noise
    return solved, float(explained.sum())


@kernel
def _solve_rows(
    rows: Any, scale: Any, given: Any, ridge: Any, start: int, stop: int, solved: Any, explained: Any
) -> None:
    """Solve (Σ q q' + diag(Σ variances + ridge)) p = Σ e q, keeping p and the inverse's diagonal."""
    system, diagonal = np.empty((RANK, RANK), np.float32), np.empty(RANK, np.float32)
    zeros = splat(np.float32(0), RANK)
    for row in range(start, stop):
        for d in range(RANK):
            store(system, d * RANK, zeros)
        target, doubt = zeros, load(ridge, 0, RANK)
        for at in range(rows.starts[row], rows.starts[row + 1]):
            column = np.uint32(rows.columns[at])
            factors = load(given.means, column * RANK, RANK)
            target = target + factors * (rows.values[at] * scale)
            doubt = doubt + load(given.variances, column * RANK, RANK)
            for d in range(RANK):
                store(system, d * RANK, load(system, d * RANK, RANK) + factors * given.means[column, d])
        store(diagonal, 0, doubt)
        for d in range(RANK):
            system[d, d] += diagonal[d]
        for pivot in range(RANK):  # Gauss-Jordan in place, which needs no exchanges on a definite matrix.
            reciprocal = np.float32(1) / system[pivot, pivot]
            system[pivot, pivot] = 1
            line = load(system, pivot * RANK, RANK) * reciprocal
            for d in range(RANK):
                factor = system[d, pivot]
                store(system, d * RANK, load(system, d * RANK, RANK) - line * factor)
                system[d, pivot] = -factor * reciprocal
            store(system, pivot * RANK, line)
        for d in range(RANK):
            solved.means[row, d] = lane_sum(load(system, d * RANK, RANK) * target)
            solved.variances[row, d] = system[d, d]
        explained[row] = lane_sum(load(solved.means, row * RANK, RANK) * target)
