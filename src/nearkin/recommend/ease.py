"""EASE: the weights W that minimise |X - XW|² + Σ_j penalty_j |W[j]|², with a zero diagonal.

That is ridge regression's weights, with column i divided by 1 - leverage_i. `relax` lessens the division.

The system is as large as the smaller side: the users, or the items, or else the most popular items.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.recommend.products import products, run_evenly
from nearkin.recommend.sparse import ONES, Rows
from nearkin.runtime.blas import one_blas_thread
from nearkin.runtime.kernels import kernel
from nearkin.runtime.progress import task
from nearkin.runtime.threads import each

MOST_ITEMS = 8000  # Two float32 squares of this side, and the weights kept, stay under 1 GB.
MOST_USERS = 4000
MOST_WEIGHTS = 16_000_000
TYPICAL_SIZE = 30  # An item with this many users gets the penalty as it is.
BLOCK = 256


def penalties(item_sizes: np.ndarray, penalty: float, beta: float) -> np.ndarray:
    return penalty * ((item_sizes + 1) / TYPICAL_SIZE) ** beta


def _blocks(size: int) -> list[slice]:
    return [slice(start, min(start + BLOCK, size)) for start in range(0, size, BLOCK)]


def multiply(left: np.ndarray, right: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """`left @ right` on our own threads."""
    with one_blas_thread():
        return np.concatenate(each(lambda rows: left[rows] @ right, _blocks(len(left)), n_jobs, "Solving"))


def invert(matrix: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Invert a positive definite matrix in place, by sweeping blocks of its lower triangle.

    This takes the operations of LAPACK's routines, in steps between which Ctrl-C is noticed.
    """
    blocks = _blocks(len(matrix))
    with task("Solving", len(blocks)) as advance:
        for pivot in blocks:
            _sweep(matrix, pivot, blocks, n_jobs)
            advance(1)
    for block in blocks:
        matrix[block, : block.stop] *= -1
        matrix[: block.start, block] = matrix[block, : block.start].T
    return matrix


def _sweep(matrix: np.ndarray, pivot: slice, blocks: list[slice], n_jobs: int | None) -> None:
    lower = np.tril(matrix[pivot, pivot]).astype(np.float64)
    square = np.linalg.inv(lower + np.tril(lower, -1).T).astype(matrix.dtype)
    panel = np.concatenate([matrix[pivot, : pivot.start].T, matrix[pivot.start :, pivot]])

    def update(block: slice) -> None:
        scaled = panel[block] @ square
        matrix[block, : block.stop] -= scaled @ panel[: block.stop].T
        if block.start < pivot.start:
            matrix[pivot, block] = scaled.T
        else:
            matrix[block, pivot] = scaled

    each(update, [block for block in blocks[::-1] if block != pivot], n_jobs, "Solving")  # The longest first.
    matrix[pivot, pivot] = -square


def inverse_with(gram: np.ndarray, ridge: np.ndarray | float, n_jobs: int | None) -> np.ndarray:
    """(gram + diag(ridge))⁻¹, overwriting `gram`. A ridge too small for float32 is met in float64."""
    if (gram.diagonal() / ridge).max() > 1e4:
        gram = gram.astype(np.float64)
    gram[np.diag_indices(len(gram))] += ridge
    return invert(gram, n_jobs)


def largest(weights: np.ndarray, k: int, importance: np.ndarray, columns: np.ndarray, width: int) -> Rows:
    """In each row, the k weights that are largest in size once multiplied by their column's importance."""
    sizes = np.abs(weights) * importance
    kept = sizes > 0
    if k < weights.shape[1]:
        kept &= sizes >= np.partition(sizes, -k, axis=1)[:, -k, None]
    places = np.flatnonzero(kept)
    return Rows.of(kept.sum(1), columns[places % weights.shape[1]], weights.ravel()[places], width)


def weights_from(inverse: np.ndarray, ridge: np.ndarray, relax: float) -> Callable[[slice], np.ndarray]:
    scale = (-ridge * (ridge * inverse.diagonal()) ** (relax - 1)).astype(inverse.dtype)
    return lambda rows: inverse[rows] * scale


def pruned_weights(
    weights_of: Callable[[slice], np.ndarray],
    core: np.ndarray,
    item_sizes: np.ndarray,
    k: int,
    n_jobs: int | None,
) -> Rows:
    """A row for each item of `core`. Weights towards popular items decide more lists, so more stay."""
    importance = np.sqrt(item_sizes[core], dtype=np.float32)
    k = min(k, MOST_WEIGHTS // len(core))

    def prune(rows: slice) -> Rows:
        weights = weights_of(rows)
        np.fill_diagonal(weights[:, rows], 0)
        return largest(weights, k, importance, core, len(item_sizes))

    return Rows.stacked(each(prune, _blocks(len(core)), n_jobs, "Pruning"))


class Dual(NamedTuple):
    """W = sources · inverse · targets off the diagonal, which needs no pruning when users are few."""

    sources: Rows  # Items by users.
    inverse: np.ndarray  # float64, so that a score does not depend on the batch that it is in.
    targets: Rows  # Users by items.

    @classmethod
    def solve(cls, by_user: Rows, by_item: Rows, ridge: np.ndarray, relax: float, n_jobs: int | None) -> Dual:
        sources = by_item.holding(by_item.numbers / np.repeat(ridge, by_item.sizes))
        inverse = inverse_with(products(by_user, sources, n_jobs), 1.0, n_jobs).astype(np.float64, copy=False)
        if relax == 1:
            return cls(sources, inverse, by_user)
        leverage = _quadratic_forms(by_item, inverse, n_jobs) / ridge
        return cls(
            sources,
            inverse,
            by_user.holding(by_user.numbers * ((1 - leverage) ** (relax - 1))[by_user.columns]),
        )

    def user_weights(self, strengths: Rows, n_jobs: int | None) -> Rows:
        weights = multiply(products(strengths, self.sources, n_jobs), self.inverse, n_jobs)
        height, width = weights.shape
        return Rows.of(
            np.full(height, width), np.tile(np.arange(width, dtype=np.int32), height), weights.ravel(), width
        )

    def weights_to(self, items: np.ndarray, rated: np.ndarray) -> np.ndarray:
        """W[rated, items], transposed."""
        raters = self.sources.take(items)
        places = self.targets.find(raters.columns, items[raters.owners()])
        targets = raters.holding(self.targets.values[places] if len(self.targets.values) else ONES)
        pulls = np.ascontiguousarray(_times_dense(targets, self.inverse).T)
        return _times_dense(self.sources.take(rated), pulls).T * (rated != items[:, None])

    def pruned(self, item_sizes: np.ndarray, k: int, n_jobs: int | None) -> Rows:
        items, importance, parts = np.arange(len(item_sizes)), np.sqrt(item_sizes, dtype=np.float32), []
        step = max(1, min(BLOCK, 2**24 // len(items)))
        for block in np.split(items, range(step, len(items), step)):
            alone = Rows.of(np.ones(len(block), int), block, np.ones(len(block)), len(items))
            weights = products(self.user_weights(alone, n_jobs), self.targets, n_jobs)
            weights[np.arange(len(block)), block] = 0
            parts.append(largest(weights, k, importance, items, len(items)))
        return Rows.stacked(parts)


def _times_dense(rows: Rows, matrix: np.ndarray) -> np.ndarray:
    product = np.zeros((rows.height, matrix.shape[1]))
    _add_lines(rows.holding(rows.numbers), matrix, product)
    return product


@kernel
def _add_lines(rows: Any, matrix: np.ndarray, product: np.ndarray) -> None:
    for row in range(len(product)):
        for at in range(rows.starts[row], rows.starts[row + 1]):
            total, line, factor = product[row], matrix[rows.columns[at]], rows.values[at]
            for j in range(len(line)):
                total[j] += factor * line[j]


def _quadratic_forms(rows: Rows, matrix: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """x · matrix · x for each row x."""
    forms, rows = np.zeros(rows.height), rows.holding(rows.numbers)
    run_evenly(
        lambda start, stop: _add_forms(rows, matrix, start, stop, forms), rows.sizes**2, n_jobs, "Solving"
    )
    return forms


@kernel
def _add_forms(rows: Any, matrix: np.ndarray, start: int, stop: int, forms: np.ndarray) -> None:
    for row in range(start, stop):
        for a in range(rows.starts[row], rows.starts[row + 1]):
            line, total = matrix[rows.columns[a]], 0.0
            for b in range(rows.starts[row], a):
                total += line[rows.columns[b]] * rows.values[b]
            forms[row] += rows.values[a] * (2 * total + line[rows.columns[a]] * rows.values[a])
