"""A prediction as one list of neighbours, with one weight and one adjustment each."""

from typing import Any

import numpy as np

from nearkin.predict.fitted import Fitted
from nearkin.predict.neighbours import Neighbourhoods
from nearkin.runtime.errors import InputError


def listed(fitted: Fitted, cells: Any) -> Neighbourhoods:
    """Each query's neighbours, nearest first, with weights that sum to 1."""
    blend, k = fitted.design.blend, fitted.design.setting.k
    found = fitted.weighted(fitted.memory.lists(fitted.points(cells), k))
    if blend is None:
        return found.tidied()
    weights = blend.shares @ _kernel_weights(fitted, found)
    kept = weights > 0
    offsets = np.append(0, np.cumsum(kept))[found.offsets]
    return Neighbourhoods(offsets, found.rows[kept], found.distances[kept], weights[kept]).tidied()


def _kernel_weights(fitted: Fitted, found: Neighbourhoods) -> np.ndarray:
    assert fitted.design.blend is not None
    unadjusted = fitted.design.blend._replace(coordinates=np.empty(0, np.intp))
    return unadjusted.weigh(found, fitted.places, fitted.places[:0])


def targets_of(fitted: Fitted, rows: np.ndarray) -> np.ndarray:
    """Of shape (rows, 1), or (rows, classes) with a 1 for each row's class."""
    targets, classes = fitted.examples.targets[rows, None], fitted.examples.classes
    return targets if classes is None else 1.0 * (targets == np.arange(len(classes)))


def adjusted(
    fitted: Fitted, cell: Any, point: Any, found: Neighbourhoods
) -> tuple[Neighbourhoods, np.ndarray]:
    """The neighbours `found` for one query, as in `listed`, and what is added to each one's target."""
    found, blend = fitted.weighted(found), fitted.design.blend
    targets = targets_of(fitted, found.rows)
    if blend is None:
        return _weighty(found, found.weights / found.weights.sum(), np.zeros_like(targets))
    kernels = _kernel_weights(fitted, found)
    trends, moves = np.zeros_like(targets), np.zeros_like(targets)
    if fitted.design.trend:
        trends = fitted.as_outputs(fitted.trend_values[found.rows])
        moves = (blend.trend_shares @ kernels)[:, None] * (
            fitted.as_outputs(fitted.design.trend.at(cell)) - trends
        )
    if used := len(blend.coordinates):
        # The regressions are linear, so their slopes are read off one step away along each coordinate.
        query = blend.places(point)
        gaps = (query - fitted.places[found.rows])[:, :used]
        steps = np.where(gaps.any(axis=0), np.abs(gaps).max(axis=0), 1)
        aims = query + np.eye(used + 1, query.shape[1], -1) * np.append(0, steps)[:, None]
        repeated = Neighbourhoods(
            np.arange(used + 2) * len(found.rows), *(np.tile(part, used + 1) for part in found[1:])
        )
        weights = blend.weigh(repeated, fitted.places, query.repeat(used + 1, axis=0), aims).reshape(
            len(kernels), used + 1, -1
        )
        for kernel, by_aim, share, trend_share in zip(
            kernels, weights, blend.shares, blend.trend_shares, strict=True
        ):
            slopes = (by_aim[1:] - by_aim[0]) @ (share * targets - trend_share * trends) / steps[:, None]
            moves += kernel[:, None] * (gaps @ slopes)
    return _weighty(found, blend.shares @ kernels, moves)


def _weighty(
    found: Neighbourhoods, weights: np.ndarray, moves: np.ndarray
) -> tuple[Neighbourhoods, np.ndarray]:
    """The neighbours that have any weight, in order. A move is a weight times an adjustment."""
    order = np.lexsort((found.rows, found.distances))
    order = order[weights[order] > 0]
    kept = Neighbourhoods(
        np.array([0, len(order)]), found.rows[order], found.distances[order], weights[order]
    )
    return kept, moves[order] / weights[order, None]


def nearest_columns(fitted: Fitted, cells: Any, count: int) -> dict[str, Any]:
    """Each query's nearest rows as columns: identifiers (or numbers from 1), targets and distances."""
    examples = fitted.examples
    if count > len(examples.targets):
        raise InputError(
            f"Asked for {count} neighbours, but the model has {len(examples.targets)} rows. Ask for fewer."
        )

    def first(found: Neighbourhoods, own: Any) -> np.ndarray:
        found = found.tidied()
        places = found.offsets[:-1, None] + np.arange(count)
        return np.stack([found.rows[places], found.distances[places]], axis=2)

    nearest = fitted.memory.answer(fitted.points(cells), count, first)
    names = examples.cells.ids[:, 0] if examples.cells.ids.size else examples.positions + 1
    columns: dict[str, Any] = {}
    for place in range(count):
        rows = nearest[:, place, 0].astype(np.intp)
        targets = (
            examples.targets[rows] if examples.classes is None else examples.classes[examples.targets[rows]]
        )
        name = f"neighbor_{place + 1}"
        columns |= {
            name: names[rows].tolist(),
            f"{name}_target": targets.tolist(),
            f"{name}_distance": nearest[:, place, 1],
        }
    return columns
