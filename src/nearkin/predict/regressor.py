"""Predict a number by combining the targets of the nearest rows."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from nearkin.predict.base import Predictor
from nearkin.predict.combine import COMBINERS, combiner, takes_weights
from nearkin.predict.examples import Examples
from nearkin.predict.neighbours import Neighbourhoods
from nearkin.predict.options import check_choice
from nearkin.predict.space import is_auto
from nearkin.predict.tuning import Grid, Judge, name_of
from nearkin.tables import like_input


class Regressor(RegressorMixin, Predictor):
    """Predict a number from the nearest rows of a raw table. What is left at "auto" is chosen in `fit`.

    The parameters and attributes are those of `Classifier`, without the classes, and with:

    combine : "auto", "mean", "median", "min", "max" or a function
        The function gets one query's neighbours as `f(targets)` or `f(targets, weights)`.
    """

    kind, numeric = "Regressor", True

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        metric: Any = "auto",
        weights: Any = "auto",
        combine: Any = "auto",
        scale: str | None = "auto",
        feature_weights: Any = "auto",
        ids: Any = "auto",
        features: Any = None,
        p: float | None = None,
        covariance: Any = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.metric, self.weights, self.combine = n_neighbors, metric, weights, combine
        self.scale, self.feature_weights, self.p, self.covariance = scale, feature_weights, p, covariance
        self.ids, self.features, self.decimal, self.day_first = ids, features, decimal, day_first
        self.random_state, self.n_jobs = random_state, n_jobs

    def predict(self, X: Any) -> Any:
        """One number for each row of `X`."""
        fitted, combine = self._fitted(), combiner(self._combine())
        return like_input(
            X, fitted.answer(X, lambda found: combine(found, fitted.examples.targets[found.rows]))
        )

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"combine": name_of(self._combine())}

    def _combine(self) -> Any:
        check_choice("combine", self.combine, COMBINERS)
        return "mean" if is_auto(self.combine) else self.combine

    def _candidates(self, examples: Examples) -> Grid:
        grid, combine = super()._candidates(examples), self._combine()
        if is_auto(self.weights) and not takes_weights(combine):
            grid = grid._replace(curves=("uniform",))
        return grid._replace(calls_python=True) if callable(combine) else grid

    def _judge(self, examples: Examples) -> Judge:
        combine, targets = combiner(self._combine()), examples.targets
        spread = np.ptp(targets) or 1.0
        unit = 1.0 if 1e-100 < spread < 1e100 else spread  # So that no square overflows or vanishes.
        power = 1 if self.combine == "median" else 2  # The loss that each is best for.

        def losses(found: Neighbourhoods, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            misses = np.abs(combine(found, targets[found.rows]) - targets[rows])
            return (misses / unit) ** power, misses

        return losses
