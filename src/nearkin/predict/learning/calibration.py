"""The last step of a blended prediction, and the width of a prediction interval."""

import math
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls

from nearkin.runtime.errors import InputError


class Calibration(NamedTuple):
    """Numbers are kept from `low` to `high`. Class shares become (share + floor) ** sharpness, rescaled."""

    low: float = -math.inf
    high: float = math.inf
    floor: float = 0.0
    sharpness: float = 1.0

    @classmethod
    def of_shares(cls, shares: np.ndarray, codes: np.ndarray, importance: np.ndarray) -> Self:
        """The best by the Brier score and a little log loss, which forbids false certainty."""
        rows = np.arange(len(codes))

        def loss(calibration: Calibration) -> float:
            chances = calibration.probabilities(shares)
            right = chances[rows, codes]
            losses = np.einsum("ij,ij->i", chances, chances) - 2 * right - 0.1 * np.log(right + 1e-12)
            return importance @ losses + 4 * math.log(calibration.sharpness) ** 2

        floors = np.array([0.002, 0.02, 0.1]) / shares.shape[1]
        return min(
            (
                cls(floor=float(f), sharpness=s)
                for f, s in product(floors, (0.7, 0.85, 1.0, 1.15, 1.35, 1.6, 2.0))
            ),
            key=loss,
        )

    def probabilities(self, shares: np.ndarray) -> np.ndarray:
        chances = (np.maximum(shares, 0) + self.floor) ** self.sharpness
        return chances / chances.sum(axis=1, keepdims=True)

    def numbers(self, predicted: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(predicted, self.low), self.high)


class Conformal(NamedTuple):
    """Misses on held-out rows, each over what its row's signs of difficulty foretold."""

    coefficients: np.ndarray
    ratios: np.ndarray  # Ascending.
    least_target: float

    @classmethod
    def learn(cls, surroundings: np.ndarray, predicted: np.ndarray, truth: np.ndarray) -> Self:
        least, misses = float(truth.min()), np.abs(predicted - truth)
        signs = _signs_of_difficulty(surroundings, predicted, least)
        units, typical = np.maximum(signs.mean(axis=0), 1e-300), misses.mean() or 1e-300
        # The largest misses are capped, so that a few wild ones do not set the slopes.
        coefficients = nnls(signs / units, np.minimum(misses, np.quantile(misses, 0.98)) / typical)[0]
        coefficients[0] += 0.02
        coefficients *= typical / units
        return cls(coefficients, np.sort(misses / (signs @ coefficients)), least)

    def half_widths(self, surroundings: np.ndarray, predicted: np.ndarray, coverage: float) -> np.ndarray:
        rank = math.ceil(coverage * (len(self.ratios) + 1) - 1e-9)
        if rank > len(self.ratios):
            needed = math.ceil(coverage / (1 - coverage) - 1e-9)
            raise InputError(
                f"A coverage of {coverage:g} takes at least {needed:,} held-out rows, "
                f"but the model has {len(self.ratios):,}. Ask for less, or fit on more rows."
            )
        signs = _signs_of_difficulty(surroundings, predicted, self.least_target)
        return np.einsum("ij,j->i", signs, self.coefficients) * self.ratios[max(rank, 1) - 1]


def _signs_of_difficulty(surroundings: np.ndarray, predicted: np.ndarray, least_target: float) -> np.ndarray:
    """A constant, the spreads and distance of the near rows, and the size of the prediction."""
    spread, _, distance = surroundings.T
    size = np.maximum(predicted - least_target, 0)
    return np.column_stack([np.ones(len(size)), surroundings, size, spread * distance])
