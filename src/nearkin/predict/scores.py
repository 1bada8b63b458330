"""Scores of held-out predictions, each with its uncertainty, and how they print."""

from dataclasses import asdict, dataclass, field
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "brier": "Brier score",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}


@dataclass(frozen=True)
class Score:
    """A value, and half the width of its 95% interval."""

    value: float
    margin: float


class Estimate(NamedTuple):
    """A statistic, and what each row adds to its error, to first order."""

    value: float
    influence: np.ndarray
    is_rate: bool = False

    @classmethod
    def mean(cls, values: np.ndarray, weights: np.ndarray) -> Estimate:
        value = float(np.average(values, weights=weights))
        return cls(value, weights * (values - value) / weights.sum())

    def minus(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.influence - other.influence)

    def score(self, units: np.ndarray) -> Score:
        """`units` numbers the rows from 0, alike for those that are not independent of each other."""
        sums = np.bincount(units, self.influence)
        count = len(sums)
        margin = stdtrit(count - 1, 0.975) * np.sqrt(sums @ sums * count / (count - 1))
        # A rate with no spread is still uncertain: so much could be missed by chance in so few trials.
        unseen = 1 - 0.05 ** (1 / count) if self.is_rate else 0.0
        return Score(self.value, float(max(margin, unseen)))


def class_estimates(shares: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> dict[str, Estimate]:
    right = (shares.argmax(axis=1) == codes).astype(np.float64)
    totals = np.bincount(codes, weights)
    evened = weights / totals[codes] / np.count_nonzero(totals)
    recalls = np.bincount(codes, weights * right)[codes] / totals[codes]
    return {
        "accuracy": Estimate.mean(right, weights)._replace(is_rate=True),
        "balanced_accuracy": Estimate(float(evened @ right), evened * (right - recalls), is_rate=True),
        "brier": Estimate.mean(brier(shares, codes), weights),
    }


def brier(shares: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Half the squared distance from each row's probabilities to the truth: from 0 to 1."""
    misses = shares.copy()
    misses[np.arange(len(codes)), codes] -= 1
    return np.einsum("ij,ij->i", misses, misses) / 2


def number_estimates(predicted: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> dict[str, Estimate]:
    squared = Estimate.mean((predicted - truth) ** 2, weights)
    spread = Estimate.mean((truth - np.average(truth, weights=weights)) ** 2, weights)
    root = float(np.sqrt(squared.value))
    estimates = {
        "rmse": Estimate(root, squared.influence / (2 * root or 1)),
        "mae": Estimate.mean(np.abs(predicted - truth), weights),
    }
    if np.ptp(truth) > 0:
        left = squared.value / spread.value
        estimates["r2"] = Estimate(1 - left, (left * spread.influence - squared.influence) / spread.value)
    return estimates


class HeldOut(NamedTuple):
    """What the pictures of an evaluation are drawn from."""

    truth: np.ndarray  # Numbers, or places in `classes`.
    predicted: np.ndarray
    classes: list[Any] | None
    importances: dict[str, float]
    curves: dict[str, dict[int, float]]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. Print it, or call `to_dict`."""

    task: str
    rows: int
    split: str
    scores: dict[str, dict[str, Score]]
    """By "model", "linear" and "trivial", then by measure."""
    measure: str
    gains: dict[str, Score]
    """By baseline: how much better the model does on `measure`, on the same rows."""
    settings: list[dict[str, Any]]
    """What each fold chose."""
    warnings: list[str]
    """Reasons to doubt the scores: duplicate rows across folds, or a column that gives the target away."""
    held_out: HeldOut = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "held_out"}

    def __repr__(self) -> str:
        table = self.table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)])
            for name, *cells in table
        ]
        warnings = ["\n" + fill(f"Warning: {warning}", 100) for warning in self.warnings]
        return "\n".join([fill(self.heading(), 100), "", *lines, "", *self.verdicts(), *warnings])

    def heading(self) -> str:
        return f"Scored on {self.rows:,} held-out rows: {self.split}. ± spans a 95% interval."

    def table(self) -> list[list[str]]:
        """The header, then a row for the model and one for each baseline."""
        rows = (
            [name, *(_written(*pair) for pair in self.scores[key].items())]
            for key, name in self._names().items()
        )
        return [["", *(TITLES[measure] for measure in self.scores["model"])], *rows]

    def verdicts(self) -> list[str]:
        return [
            self._verdict(self._names()[key].lower().removeprefix("always "), gain)
            for key, gain in self.gains.items()
        ]

    def _names(self) -> dict[str, str]:
        classify = self.task == "classify"
        return {
            "model": "nearkin",
            "linear": "Logistic regression" if classify else "Ridge regression",
            "trivial": "Always the commonest class" if classify else "Always the mean",
        }

    def _verdict(self, baseline: str, gain: Score) -> str:
        if abs(gain.value) <= gain.margin:
            return f"{TITLES[self.measure]} against {baseline}: no clear difference."
        amount = _written(self.measure, Score(abs(gain.value), gain.margin))
        direction = "better" if gain.value > 0 else "worse"
        return f"{TITLES[self.measure]} against {baseline}: {direction} by {amount}."


def _written(measure: str, score: Score) -> str:
    if measure.endswith("accuracy"):
        return f"{score.value:.1%} ± {score.margin:.1%}"
    size = max(abs(score.value), score.margin) if measure in ("rmse", "mae") else 1.0
    if size and not 1e-4 <= size < 1e12:
        return f"{score.value:.3e} ± {score.margin:.1e}"
    places = max(0, 3 - int(np.floor(np.log10(size or 1))))
    return f"{score.value:z,.{places}f} ± {score.margin:,.{places}f}"
