"""Predict a class by a weighted vote of the nearest rows."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from nearkin.predict.base import Predictor
from nearkin.predict.examples import Examples
from nearkin.predict.fitted import Combine, Findings, Fitted
from nearkin.predict.neighbours import Neighbourhoods
from nearkin.predict.scores import brier
from nearkin.predict.tuning import Judge
from nearkin.predict.vote import vote
from nearkin.runtime.errors import InputError, suggestion
from nearkin.tables import like_input
from nearkin.tables.spelling import category_key
from nearkin.tables.threads import within_n_jobs


class Classifier(ClassifierMixin, Predictor):
    """Predict a class from the nearest rows of a raw table. What is left at "auto" is chosen in `fit`.

    Parameters
    ----------
    n_neighbors : "auto", "all" or int
        Rows tied at the last place share what is left of it.
    metric : "auto", the name of a distance, or a function of two points
    weights : "auto", "uniform", "distance", "inverse", "inverse_square", "gaussian" or a function
        How a neighbour's vote falls with its distance.
    scale : "auto", "standard", "minmax", "robust", "quantile" or None
    feature_weights : "auto", None, or numbers by column name
        They multiply the scaled columns. By default they are learned.
    class_weight : None, "balanced", or numbers by label
    ids : "auto", None, or the columns that name rows
    features : None for all the other columns, or the only ones to use
    p, covariance : for the metrics "minkowski" and "mahalanobis"
    recall : the share of the true neighbours to find; below 1, predicting may be faster
    decimal, day_first : settle cells such as "1,234" and "01/02/2024"
    random_state : seeds the sample of rows on which settings are chosen
    n_jobs : the number of threads; by default, every core

    Attributes
    ----------
    classes_ : the labels, ascending
    columns_ : what became of each input column, and why
    scale_, metric_, n_neighbors_, weights_, width_ : the settings in force
    feature_importances_ : each input column's share of the distance
    recall_ : the share of the true neighbours that is found, measured on the training rows
    cv_results_ : every single setting that was tried, with its leave-one-out loss
    """

    kind, numeric = "Classifier", False

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        metric: Any = "auto",
        weights: Any = "auto",
        scale: str | None = "auto",
        feature_weights: Any = "auto",
        class_weight: Any = None,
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
        self.n_neighbors, self.metric, self.weights, self.class_weight = (
            n_neighbors,
            metric,
            weights,
            class_weight,
        )
        self.scale, self.feature_weights, self.p, self.covariance = scale, feature_weights, p, covariance
        self.ids, self.features, self.decimal, self.day_first = ids, features, decimal, day_first
        self.recall, self.random_state, self.n_jobs = recall, random_state, n_jobs

    @property
    def classes_(self) -> np.ndarray:
        return _classes(self._fitted().examples)

    @within_n_jobs
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, classes: Any = None) -> Self:
        """Fit if unfitted. Otherwise add the rows, and keep the scales and the settings.

        New labels may arrive at any time. `classes` announces some ahead of their rows.
        """
        if self.__sklearn_is_fitted__():
            return self._add(X, y, sample_weight, classes)
        schema, examples = self._read(X, y, sample_weight)
        return self._learn(schema, examples if classes is None else examples.with_classes(classes))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability: an array of shape (rows, classes), in the order of `classes_`."""
        return self._outputs(self._fitted(), X)

    def predict(self, X: Any) -> Any:
        """The likeliest class; of tied classes the nearer, then the first."""
        fitted = self._fitted()
        return like_input(X, _classes(fitted.examples)[self._outputs(fitted, X).argmax(axis=1)])

    def _combiner(self, fitted: Fitted) -> Combine:
        return lambda found: _vote(found, fitted.examples)

    def _details(self, fitted: Fitted, findings: Findings, coverage: float | None) -> dict[str, Any]:
        if coverage is not None:
            raise InputError("A label has no interval. Leave out coverage, and read the probabilities.")
        shares = findings.outputs
        labels = _classes(fitted.examples)[shares.argmax(axis=1)]
        return {"prediction": labels, "probability": shares.max(axis=1), "probabilities": shares}

    def _check(self, examples: Examples) -> None:
        classes = _classes(examples)
        if classes.dtype.kind == "f" and len(fractions := classes[classes != np.rint(classes)]):
            raise InputError(
                f"The target is continuous: it has values such as {fractions[0]:g}. To predict a number, "
                "use a Regressor. If these are labels, give them as text."
            )
        if len(classes) < 2:
            raise InputError(
                f"The target has only one class, {classes.tolist()[0]!r}. Give rows of at least two classes."
            )

    def _row_weights(self, examples: Examples) -> np.ndarray | None:
        if self.class_weight is None:
            return examples.weights
        weights = examples.weights_or_ones()
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            return weights / np.bincount(examples.targets, weights)[examples.targets]
        return weights * _class_weights(self.class_weight, _classes(examples).tolist())[examples.targets]

    def _judge(self, examples: Examples) -> Judge:
        def losses(found: Neighbourhoods, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            shares, truth = _vote(found, examples), examples.targets[rows]
            return brier(shares, truth), shares.argmax(axis=1) != truth

        return losses


def _classes(examples: Examples) -> np.ndarray:
    assert examples.classes is not None
    return examples.classes


def _vote(found: Neighbourhoods, examples: Examples) -> np.ndarray:
    return vote(found, examples.targets, len(_classes(examples)))


def _class_weights(given: Any, labels: list[Any]) -> np.ndarray:
    if not hasattr(given, "items") or not all(
        isinstance(w, Real) and 0 < float(w) < np.inf for _, w in given.items()
    ):
        raise InputError(f"class_weight is {given!r}. Give 'balanced', or a number above 0 for each label.")
    by_key = {category_key(label): weight for label, weight in given.items()}
    keys = [category_key(label) for label in labels]
    # A weight for a class that is yet to come is fine, unless it looks like a slip for one that has none.
    if not by_key.keys() >= set(keys):
        for label in (label for label, _ in given.items() if category_key(label) not in keys):
            raise InputError(f"There is no class {label!r} to weight. {suggestion(label, map(str, labels))}")
    return np.array([by_key.get(key, 1) for key in keys], np.float64)
