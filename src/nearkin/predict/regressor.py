"""Predict a number by combining the targets of the nearest rows."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from nearkin.predict.base import Predictor
from nearkin.predict.combine import COMBINERS, combiner, takes_weights
from nearkin.predict.examples import Examples
from nearkin.predict.fitted import Combine, Findings, Fitted
from nearkin.predict.learning.calibration import Conformal
from nearkin.predict.neighbours import Neighbourhoods
from nearkin.predict.options import Freedom, candidates, check_choice, freedom_of
from nearkin.predict.study import ENOUGH_HELD_OUT, folds_of
from nearkin.predict.tuning import Judge, name_of
from nearkin.runtime.errors import InputError
from nearkin.search.space import is_auto
from nearkin.tables import Schema, like_input
from nearkin.tables.threads import within_n_jobs


class Regressor(RegressorMixin, Predictor):
    """Predict a number from the nearest rows of a raw table. What is left at "auto" is chosen in `fit`.

    The parameters and attributes are those of `Classifier`, without the classes, and with:

    combine : "auto", "linear", "mean", "median", "min", "max" or a function
        "linear" adjusts each neighbour for how it differs from the query. A function gets one
        query's neighbours as `f(targets)` or `f(targets, weights)`.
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
        recall: float = 1.0,
        decimal: str | None = None,
        day_first: bool | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.metric, self.weights, self.combine = n_neighbors, metric, weights, combine
        self.scale, self.feature_weights, self.p, self.covariance = scale, feature_weights, p, covariance
        self.ids, self.features, self.decimal, self.day_first = ids, features, decimal, day_first
        self.recall, self.random_state, self.n_jobs = recall, random_state, n_jobs

    def predict(self, X: Any) -> Any:
        """One number for each row of `X`."""
        return like_input(X, self._outputs(self._fitted(), X)[:, 0])

    @within_n_jobs
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """The low and high ends, in the shape (rows, 2), of intervals that hold the truth this often.

        They are conformal, and wider where the neighbours are far or disagree.
        """
        fitted = self._fitted()
        findings = fitted.findings(fitted.design.space.read(X), self._combiner(fitted), True)
        return self._intervals(fitted, findings, coverage)

    def settings(self) -> dict[str, Any]:
        blend = self._fitted().design.blend
        is_adjusted = blend is not None and bool(len(blend.coordinates) or blend.trend_shares.any())
        return super().settings() | {"combine": "linear" if is_adjusted else self._combine_name()}

    def _combiner(self, fitted: Fitted) -> Combine:
        combine, targets = combiner(self._combine()), fitted.examples.targets
        return lambda found: combine(found, targets[found.rows])[:, None]

    def _combine_name(self) -> str:
        return name_of(self._combine())

    def _details(self, fitted: Fitted, findings: Findings, coverage: float | None) -> dict[str, Any]:
        columns = {"prediction": findings.outputs[:, 0]}
        if coverage is not None:
            columns["low"], columns["high"] = self._intervals(fitted, findings, coverage).T
        return columns

    def _intervals(self, fitted: Fitted, findings: Findings, coverage: float) -> np.ndarray:
        if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
            raise InputError(f"coverage is {coverage!r}. Give a share between 0 and 1, such as 0.9.")
        predicted = findings.outputs[:, 0]
        half_widths = self._conformal(fitted).half_widths(findings.surroundings, predicted, coverage)
        ends = np.column_stack([predicted - half_widths, predicted + half_widths])
        # A target that was never negative, such as a price, is taken to stay so.
        return np.maximum(ends, np.minimum(predicted, 0)[:, None]) if fitted.target_range()[0] >= 0 else ends

    def _conformal(self, fitted: Fitted) -> Conformal:
        """From `fit` if it held rows out. Otherwise some are held out now, from the same design."""
        if fitted.design.conformal is None and "conformal" not in fitted.memo:
            examples, weights, setting = fitted.examples, fitted.row_weights, fitted.design.setting
            count = len(examples.targets)
            if count < 2:
                raise InputError("One row says nothing of how wrong a prediction can be. Fit on more rows.")
            order, parts = np.random.default_rng(0).permutation(count), []
            for known, held_out in (map(order.take, fold) for fold in folds_of(count, ENOUGH_HELD_OUT)):
                design = fitted.design._replace(
                    setting=setting._replace(k=setting.k and min(setting.k, len(known)))
                )
                rest = Fitted.hold(design, examples.take(known), None if weights is None else weights[known])
                outputs, _, surroundings = rest.findings(
                    examples.cells.take(held_out), self._combiner(rest), True
                )
                parts.append((surroundings, outputs[:, 0], examples.targets[held_out]))
            fitted.memo["conformal"] = Conformal.learn(*map(np.concatenate, zip(*parts, strict=True)))
        return fitted.design.conformal or fitted.memo["conformal"]

    def _combine(self) -> Any:
        """How the targets, adjusted or not, are combined."""
        check_choice("combine", self.combine, [*COMBINERS, "linear"])
        return "mean" if self.combine in ("auto", "linear") else self.combine

    def _freedom(self, schema: Schema, examples: Examples) -> Freedom:
        grid, combine = candidates(self, schema, examples.cells), self._combine()
        if is_auto(self.weights) and not takes_weights(combine):
            grid = grid._replace(curves=("uniform",))
        if callable(combine):
            grid = grid._replace(calls_python=True)
        return freedom_of(self, grid, examples.cells, examples.targets, self.combine)

    def _judge(self, examples: Examples) -> Judge:
        combine, targets = combiner(self._combine()), examples.targets
        spread = np.ptp(targets) or 1.0
        unit = 1.0 if 1e-100 < spread < 1e100 else spread  # So that no square overflows or vanishes.
        power = 1 if self.combine == "median" else 2  # The loss that each is best for.

        def losses(found: Neighbourhoods, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            misses = np.abs(combine(found, targets[found.rows]) - targets[rows])
            return (misses / unit) ** power, misses

        return losses
