"""How much a neighbour counts, given its distance.

Each curve is divided by its value at the query's nearest row, so that the weights neither overflow
for a near query nor all vanish for a far one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.predict.neighbours import Neighbourhoods
from nearkin.runtime.errors import InputError


def _ratio(distances: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """nearest / distances, where 0 / 0 is 1: exact matches take the whole vote."""
    return np.divide(nearest, distances, out=np.ones_like(distances), where=distances > nearest)


def _gaussian(distances: np.ndarray, nearest: np.ndarray, width: float) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        exponents = ((nearest - distances) / width) * ((nearest + distances) / (2 * width))
    return np.exp(exponents, out=np.ones_like(distances), where=distances > nearest)


CURVES: dict[str, Callable[[np.ndarray, np.ndarray, float], np.ndarray]] = {
    "distance": lambda distances, nearest, width: _ratio(distances, nearest),
    "inverse": lambda distances, nearest, width: _ratio(distances + width, nearest + width),
    "inverse_square": lambda distances, nearest, width: _ratio(distances, nearest) ** 2,
    "gaussian": _gaussian,
}
WEIGHTS = ("uniform", *CURVES)

# The widths worth trying, as parts of the typical distance to the k-th neighbour.
WIDTHS = {"inverse": (1e-6,), "gaussian": (1.0, 0.5, 0.35, 0.25, 0.15)}


class Weighting(NamedTuple):
    """A curve by name, or the user's function, and its constant: ε for "inverse", else the bandwidth."""

    curve: str | Callable[[np.ndarray], np.ndarray]
    width: float = 0.0

    def apply(self, neighbours: Neighbourhoods, row_weights: np.ndarray | None = None) -> Neighbourhoods:
        """Multiply each neighbour's weight by the curve, and by its row's own weight."""
        weights = neighbours.weights
        if callable(self.curve):
            by_query = [_call(self.curve, distances) for distances in neighbours.split(neighbours.distances)]
            weights = weights * np.concatenate([[], *by_query])
        elif self.curve != "uniform":
            nearest = neighbours.per_neighbour(neighbours.per_query(np.minimum, neighbours.distances))
            weights = weights * CURVES[self.curve](neighbours.distances, nearest, self.width)
        if row_weights is not None:
            weights = weights * row_weights[neighbours.rows]
        return neighbours._replace(weights=weights)


def _call(curve: Callable[[np.ndarray], np.ndarray], distances: np.ndarray) -> np.ndarray:
    """One query at a time, so that its batch cannot matter; as a row, as scikit-learn passes them."""
    with np.errstate(divide="ignore"):
        weights = np.asarray(curve(distances[None].copy()), np.float64).ravel()
    if len(weights) != len(distances) or not (weights >= 0).all() or not weights.any():
        raise InputError(
            f"The weights function turned the distances {distances[:8]} into {weights[:8]}. "
            "It must return one weight a distance: none negative or NaN, and not all zero."
        )
    return np.isinf(weights).astype(np.float64) if weights.max() == np.inf else weights
