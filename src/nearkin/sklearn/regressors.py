"""The drop-ins that predict the mean target of the neighbours."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import neighbors

from nearkin.predict.combine import mean
from nearkin.runtime.errors import InputError
from nearkin.sklearn.ballots import VotesByCount, VotesByRadius
from nearkin.sklearn.base import DropIn


class Regressing(DropIn):
    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of X, and keep their targets, of shape (rows,) or (rows, outputs)."""
        return self._fit_rows(X, y, multi_output=True, y_numeric=True)

    def _keep_targets(self, y: np.ndarray) -> None:
        if y.dtype.kind not in "biuf":
            raise InputError(f"y holds values such as {y.flat[0]}. Give numbers, or use a classifier.")
        self._targets = y.copy()

    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean for each query. If X is None, for each fitted row, from the other rows."""
        ballots = self._ballots(X)
        lists, targets = ballots.neighbours, self._targets
        means = np.column_stack([mean(lists, output[lists.rows]) for output in np.atleast_2d(targets.T)])
        if not ballots.answered.all():
            warnings.warn(
                f"{np.count_nonzero(~ballots.answered)} of the queries have no neighbour, or none of any "
                "weight, so their prediction is NaN.",
                stacklevel=2,
            )
        if self.weights in (None, "uniform") and targets.dtype.kind == "f":
            means = means.astype(targets.dtype, copy=False)
        return ballots.spread(means if targets.ndim == 2 else means[:, 0], np.nan)


class KNeighborsRegressor(Regressing, VotesByCount, neighbors.KNeighborsRegressor):
    """Predict from the nearest rows. See `sklearn.neighbors.KNeighborsRegressor`."""


class RadiusNeighborsRegressor(Regressing, VotesByRadius, neighbors.RadiusNeighborsRegressor):
    """Predict from the rows within a radius. See `sklearn.neighbors.RadiusNeighborsRegressor`."""
