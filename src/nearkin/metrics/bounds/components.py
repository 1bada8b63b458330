"""Shorter Euclidean codes: a few principal components, and the length of the rest.

For any matrix M whose norm is at most 1, the map from c to (Mc, sqrt(|c|² - |Mc|²)) never moves two
points apart. M is kept in integers and applied to grid codes, so Mc is exact, and the bound holds
however rough the components are.
"""

import math
from typing import Any

import numpy as np

from nearkin.metrics.bounds import Coder, Codes, Screen, SearchCost, in_blocks
from nearkin.metrics.points import LANES, Points
from nearkin.runtime.blas import one_blas_thread
from nearkin.runtime.kernels import kernel
from nearkin.runtime.tiles import BLOCK_ROWS, GROUP, store_scores
from nearkin.runtime.vectors import lane_sum, load_first, nearest_whole, splat, store, widen

FEWEST_COLUMNS = 64
WIDTHS = (16, 32, 48, 64, 96, 128, 192, 256)
BASIS_UNIT = 32_000
SAMPLE_ROWS, TRIAL_QUERIES = 2048, 64


class ComponentCoder:
    def __init__(self, grid: Coder, basis: np.ndarray) -> None:
        self.grid, self.tile, self.width = grid, grid.tile, len(basis) + 1
        whole = np.rint(basis * BASIS_UNIT).astype(np.float64)
        self.unit = math.sqrt(np.linalg.eigvalsh(whole @ whole.T)[-1]) * (1 + 1e-9)
        self.basis = np.ascontiguousarray(in_blocks(whole.astype(np.int16, order="C")))

    def encode(self, points: Points, rows: np.ndarray) -> Codes:
        full = self.grid.encode(points, rows)
        count = len(rows)
        values = np.empty(count * self.width + LANES, np.int16)
        words = full.values.view(np.int32)
        if short := -count % GROUP:
            words = np.concatenate([words, words[:1].repeat(short, axis=0)])
        products = np.empty((GROUP, len(self.basis) * BLOCK_ROWS), np.int32)
        zeros = np.zeros(products.shape[1], np.int32)
        _project(self.tile, self.basis, zeros, self.unit, words, self.width, products, values, full)
        return full._replace(values=values[:-LANES].reshape(count, self.width))


@kernel
def _project(
    tile: Any, basis: np.ndarray, zeros: np.ndarray, unit: float, words: np.ndarray, width: int,
    products: np.ndarray, codes: np.ndarray, full: Any,
) -> None:  # fmt: skip
    """Write the short codes, and bring the sizes and errors of `full` up to date for them."""
    stride = products.shape[1]
    for i in range(len(full.sizes)):
        if i % GROUP == 0:
            for block in range(len(basis)):
                store_scores(tile, basis, zeros, block, words[i:], zeros, 0, GROUP, products, stride)
        kept = size = error = splat(0.0, LANES)
        for j in range(0, width - 1, LANES):
            value = widen(load_first(products, i % GROUP * stride + j, width - 1 - j, LANES)) * (1 / unit)
            code = nearest_whole(value)
            store(codes, i * width + j, code)
            kept, size, error = (
                kept + value * value,
                size + code * code,
                error + (value - code) * (value - code),
            )
        # The halved size leaves |c|² uncertain by 1, and so the rest by at most 1.
        rest = math.sqrt(max(2.0 * full.sizes[i] - lane_sum(kept), 0.0))
        rest_code = nearest_whole(rest)
        codes[i * width + width - 1] = rest_code
        full.sizes[i] = (lane_sum(size) + rest_code * rest_code) / 2
        full.errors[i] += math.sqrt(lane_sum(error) + 1.51**2)


def aligned(codes: Codes, cosine: float) -> Codes:
    """Queries' codes that score as if their rest made this cosine with each row's. A bound takes 1."""
    values = codes.values.copy()
    values[:, -1] = np.ceil(values[:, -1] * cosine)
    return codes._replace(values=values)


def component_screens(plain: Screen) -> list[Screen]:
    """The offer to shorten the codes of a Euclidean screen, if they are long."""

    trials: list[tuple[Coder, np.ndarray, dict[int, float]]] = []  # Kept, as several methods may ask.

    def learn(sample: Points, cost: SearchCost) -> Coder:
        with one_blas_thread():
            if not trials:
                grid = plain.learn(sample, cost)
                codes = grid.encode(sample, np.arange(sample.n_rows)).values.astype(np.float32)
                widths = [
                    width for width in WIDTHS if 2 * width <= min(grid.width, len(codes) - TRIAL_QUERIES)
                ]
                basis = rough_components(codes[TRIAL_QUERIES:], widths[-1]) if widths else codes[:0]
                trials.append((grid, basis, _trial(codes, basis, widths)))
            grid, basis, excesses = trials[0]
            costs = {width: cost(width, excess) for width, excess in excesses.items()}
            best = min(costs, key=costs.__getitem__, default=None)
            if best is None or costs[best] > 0.9 * cost(grid.width, 1.0):
                return grid
            return ComponentCoder(grid, basis[: best - 1])

    if plain.width < FEWEST_COLUMNS:
        return []
    most = min(WIDTHS[-1], plain.width // 2)
    row_cost, fixed_cost = (
        plain.row_cost + 0.004 * most * plain.width,
        plain.fixed_cost + 3e6 + 200 * most * plain.width,
    )
    return [
        Screen(
            "components",
            learn,
            min(plain.width // 3, 128),
            row_cost,
            fixed_cost,
            has_means=True,
            sample_rows=SAMPLE_ROWS,
        )
    ]


def rough_components(codes: np.ndarray, count: int) -> np.ndarray:
    """Rough principal directions as orthonormal rows, strongest first: one step of subspace iteration."""
    centred = codes - codes.mean(axis=0)
    start = centred[:count] + np.random.default_rng(0).standard_normal((count, codes.shape[1]), np.float32)
    span = np.linalg.qr(centred.T @ (centred @ start.T))[0]
    scores = centred @ span
    return (span @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1]).T


def _trial(codes: np.ndarray, basis: np.ndarray, widths: list[int]) -> dict[int, float]:
    """For each width, the sample rows that its bound cannot tell from a trial query's nearest one."""

    def squared_distances(points: np.ndarray) -> np.ndarray:
        lengths = np.vecdot(points, points)
        pairs = points[:TRIAL_QUERIES] @ points[TRIAL_QUERIES:].T
        return lengths[:TRIAL_QUERIES, None] + lengths[TRIAL_QUERIES:] - 2 * pairs

    if not widths:
        return {}
    nearest = squared_distances(codes).min(axis=1, keepdims=True)
    projected, lengths = codes @ basis.T, np.vecdot(codes, codes)
    excess = {}
    for width in widths:
        kept = projected[:, : width - 1]
        rest = np.sqrt(np.maximum(lengths - np.vecdot(kept, kept), 0))
        passing = squared_distances(np.column_stack([kept, rest])) <= nearest
        # The single nearest row overstates the excess of a whole search by about this power.
        excess[width] = max(1.0, float(passing.sum(axis=1).mean())) ** 0.6
    return excess
