"""The drop-ins that predict a class by the neighbours' vote. A tie goes to the first class."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets

from nearkin.predict.neighbours import Neighbourhoods
from nearkin.predict.vote import tally
from nearkin.runtime.errors import InputError
from nearkin.sklearn.ballots import Ballots, VotesByCount, VotesByRadius
from nearkin.sklearn.base import DropIn
from nearkin.sklearn.settings import SettingError

BLOCK_SHARES = 1 << 20


class Classifying(DropIn):
    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of X, and keep their classes, of shape (rows,) or (rows, outputs)."""
        return self._fit_rows(X, y, multi_output=True)

    def _keep_targets(self, y: np.ndarray) -> None:
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        if y.ndim == 2 and not self.outputs_2d_:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
                DataConversionWarning,
                stacklevel=4,
            )
        classes, self._codes = zip(*map(_encoded, np.atleast_2d(y.T)), strict=True)
        self.classes_ = list(classes) if self.outputs_2d_ else classes[0]

    def predict(self, X: Any) -> np.ndarray:
        """The class of each query. If X is None, of each fitted row, by the vote of the other rows."""
        ballots = self._ballots(X)
        outputs = [
            ballots.spread(classes[_winners(ballots.neighbours, codes, len(classes))], outlier)
            for classes, codes, outlier in self._outputs(ballots)
        ]
        return np.column_stack(outputs) if self.outputs_2d_ else outputs[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, of shape (queries, classes); with several outputs, a list."""
        ballots = self._ballots(X)
        outputs = [
            ballots.spread(tally(ballots.neighbours, codes, len(classes)), classes == outlier)
            for classes, codes, outlier in self._outputs(ballots)
        ]
        return outputs if self.outputs_2d_ else outputs[0]

    @property
    def _classes(self) -> Any:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _outputs(self, ballots: Ballots) -> Any:
        """For each output: its classes, each row's place among them, and the label of unanswered queries."""
        unanswered = np.flatnonzero(~ballots.answered)
        labels = self._outlier_labels(unanswered) if len(unanswered) else [None] * len(self._codes)
        return zip(self._classes, self._codes, labels, strict=True)


class KNeighborsClassifier(Classifying, VotesByCount, neighbors.KNeighborsClassifier):
    """Classify by the nearest rows. See `sklearn.neighbors.KNeighborsClassifier`."""

    def _outlier_labels(self, queries: np.ndarray) -> Any:
        raise InputError(
            f"Every neighbour of query {queries[0]} has the weight 0. Use weights that leave it a vote."
        )


class RadiusNeighborsClassifier(Classifying, VotesByRadius, neighbors.RadiusNeighborsClassifier):
    """Classify by the rows within a radius. See `sklearn.neighbors.RadiusNeighborsClassifier`."""

    def _keep_targets(self, y: np.ndarray) -> None:
        super()._keep_targets(y)
        given = self.outlier_label
        if given is None:
            self.outlier_label_ = None
        elif isinstance(given, str) and given == "most_frequent":
            pairs = zip(self._classes, self._codes, strict=True)
            self.outlier_label_ = [classes[np.bincount(codes).argmax()] for classes, codes in pairs]
        else:
            self.outlier_label_ = _checked_labels(given, self._classes)

    def _outlier_labels(self, queries: np.ndarray) -> Any:
        if self.outlier_label_ is None:
            raise InputError(
                f"No neighbors found for {len(queries)} of the queries, first for query {queries[0]}. "
                f"Use a radius above {self.radius}, or give an outlier_label."
            )
        for classes, label in zip(self._classes, self.outlier_label_, strict=True):
            if label not in classes:
                warnings.warn(
                    f"Outlier label {label} is not in training classes, so outliers get probabilities of 0.",
                    stacklevel=4,
                )
        return self.outlier_label_


def _checked_labels(given: Any, outputs: list[np.ndarray]) -> Any:
    labels: Any = [given] * len(outputs) if np.isscalar(given) else given
    if len(labels) != len(outputs):
        raise InputError(
            f"outlier_label is {given!r}, but y has {len(outputs)} outputs. Give one label each."
        )
    for classes, label in zip(outputs, labels, strict=True):
        if np.ndim(label) or np.append(classes, label).dtype != classes.dtype:
            raise SettingError(
                f"The outlier_label {label!r} does not fit among the classes, whose type is {classes.dtype}. "
                "Give one value of that type."
            )
    return labels


def _encoded(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each label's place among them. Only the distinct labels are checked and sorted."""
    if labels.dtype.kind in "iu" and labels.min() >= 0 and 2 * int(labels.max()) + 2 <= len(labels):
        is_class = np.bincount(labels.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(is_class).astype(labels.dtype), (is_class.cumsum() - 1)[labels]
    is_objects = labels.dtype == object
    distinct = np.fromiter(dict.fromkeys(labels), object) if is_objects else np.unique(labels)
    # scikit-learn warns of a regression target if most labels are distinct.
    check_classification_targets(distinct.repeat(2) if 2 * len(distinct) <= len(labels) else labels)
    if not is_objects:
        return distinct, distinct.searchsorted(labels)
    distinct.sort()
    places = {label: place for place, label in enumerate(distinct)}
    return distinct, np.fromiter(map(places.__getitem__, labels), np.intp, len(labels))


def _winners(lists: Neighbourhoods, codes: np.ndarray, class_count: int) -> np.ndarray:
    """The class with the most weight. Queries go in blocks, since there may be as many classes as rows."""
    winners = np.empty(len(lists.offsets) - 1, np.intp)
    step = max(1, BLOCK_SHARES // class_count)
    for start in range(0, len(winners), step):
        block = lists._replace(offsets=lists.offsets[start : start + step + 1])
        winners[start : start + step] = tally(block, codes, class_count).argmax(axis=1)
    return winners
