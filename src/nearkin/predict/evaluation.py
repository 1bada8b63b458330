"""Score a predictor on held-out rows, beside a trivial and a linear baseline."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV

from nearkin.metrics.inputs import is_sparse
from nearkin.predict import splits
from nearkin.predict.base import Predictor
from nearkin.predict.examples import Examples
from nearkin.predict.leaks import giveaway_columns, repeated_rows
from nearkin.predict.scores import Evaluation, HeldOut, class_estimates, number_estimates
from nearkin.predict.tuning import error_curves
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import task
from nearkin.search.space import Geometry, Space
from nearkin.tables import Cells, Conventions, Schema, read_target
from nearkin.tables.inputs import as_table
from nearkin.tables.threads import within_n_jobs

PENALTIES = np.logspace(-3, 4, 8)


@within_n_jobs
def evaluate(
    model: Predictor,
    X: Any,
    y: Any,
    *,
    folds: int = 5,
    time: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> Evaluation:
    """Fit a copy of `model` in each fold, scales and tuning included, and score it on the rest.

    `time` and `groups` are the name of a column of `X`, or one value a row.
    """
    if not isinstance(folds, Integral) or folds < 2:
        raise InputError(f"folds is {folds!r}. Give a whole number, at least 2.")
    if time is not None and groups is not None:
        raise InputError("Split by time or by groups, not both.")
    # The kinds of the columns are decided once: in part of a table, a row number can pass for a feature.
    schema, examples = model._read(X, y, sample_weight)
    model._check(examples)
    rng, units = np.random.default_rng(random_state), np.arange(len(examples.targets))
    if time is not None:
        conventions = Conventions(model.decimal, model.day_first)
        split = splits.by_time(_times(_column(X, schema, time, examples), conventions, examples), folds)
    elif groups is not None:
        units = _group_numbers(_column(X, schema, groups, examples), examples)
        split = splits.by_group(units, folds, rng)
    else:
        split = splits.at_random(np.zeros(len(units)) if model.numeric else examples.targets, folds, rng)

    answers: dict[str, list[np.ndarray]] = {"model": [], "linear": [], "trivial": []}
    settings, importances, curves = [], [], []
    with task("Evaluating", len(split.folds)) as advance:
        for train, held_out in split.folds:
            known, queries = examples.take(train), examples.cells.take(held_out)
            fitted = clone(model)._learn(schema, known)
            answers["model"].append(
                fitted.predict(queries) if model.numeric else fitted.predict_proba(queries)
            )
            answers["linear"].append(_linear(schema, known, queries))
            answers["trivial"].append(_trivial(known, queries))
            settings.append(fitted.settings())
            importances.append(fitted.feature_importances_)
            curves.append(error_curves(fitted.cv_results_, fitted.scale_, fitted.metric_))
            advance(1)
    scored = np.concatenate([held_out for _, held_out in split.folds])
    truth, predicted = examples.take(scored), np.concatenate(answers["model"])
    shares = zip(schema.columns, np.mean(importances, axis=0).tolist(), strict=True)
    pictured = HeldOut(
        truth.targets,
        predicted if model.numeric else predicted.argmax(axis=1),
        None if truth.classes is None else truth.classes.tolist(),
        {column.name: share for column, share in shares if column.is_feature},
        curves[0],
    )
    points = _standard_space(schema, examples).points(examples.cells, "euclidean")
    doubts = giveaway_columns(schema, examples, split.folds) + repeated_rows(
        points, examples.targets, split.folds
    )
    job, measure, scores, gains = _scores(answers, truth, units[scored])
    return Evaluation(job, len(scored), split.description, scores, measure, gains, settings, doubts, pictured)


def _scores(answers: dict[str, list[np.ndarray]], truth: Examples, units: np.ndarray) -> tuple[Any, ...]:
    job, measure, estimate = (
        ("regress", "rmse", number_estimates)
        if truth.classes is None
        else ("classify", "accuracy", class_estimates)
    )
    units = np.unique(units, return_inverse=True)[1]
    found = {
        who: estimate(np.concatenate(parts), truth.targets, truth.weights_or_ones())
        for who, parts in answers.items()
    }
    scores = {
        who: {name: one.score(units) for name, one in estimates.items()} for who, estimates in found.items()
    }
    gains = {}
    for baseline in ("linear", "trivial"):
        ours, theirs = found["model"][measure], found[baseline][measure]
        gains[baseline] = (theirs.minus(ours) if job == "regress" else ours.minus(theirs)).score(units)
    return job, measure, scores, gains


def _trivial(known: Examples, queries: Cells) -> np.ndarray:
    if known.classes is None:
        return np.full(len(queries), np.average(known.targets, weights=known.weights))
    totals = np.bincount(known.targets, known.weights, len(known.classes))
    return np.tile(totals / totals.sum(), (len(queries), 1))


def _standard_space(schema: Any, examples: Examples) -> Space:
    return Space.learn(schema, examples.cells, "standard" if isinstance(schema, Schema) else None, Geometry())


def _linear(schema: Schema, known: Examples, queries: Cells) -> np.ndarray:
    """Ridge or logistic regression on standardised columns, whatever scales the model was given."""
    if np.ptp(known.targets) == 0:
        return _trivial(known, queries)
    space = _standard_space(schema, known)
    points, asked = (space.points(cells, "euclidean") for cells in (known.cells, queries))
    if is_sparse(points):
        points, asked = _without_empty_columns(points, asked)
    weights = np.ones(len(known.targets)) if known.weights is None else known.weights / known.weights.mean()
    if known.classes is None:
        ridge = Ridge() if is_sparse(points) else RidgeCV(PENALTIES)
        return ridge.fit(points, known.targets, weights).predict(asked)
    # Sparse rows want a tenth of the penalty. Heavier rows give that, whatever scikit-learn calls its option.
    weights *= 10 if is_sparse(points) else 1
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        logistic = LogisticRegression(max_iter=300).fit(points, known.targets, weights)
    shares = np.zeros((len(queries), len(known.classes)))
    shares[:, logistic.classes_] = logistic.predict_proba(asked)
    return shares


def _without_empty_columns(*matrices: Any) -> list[Any]:
    """Words are hashed to far more columns than scikit-learn could hold coefficients for."""
    used = np.unique(np.concatenate([matrix.indices for matrix in matrices]))
    return [
        csr_array(
            (m.data, used.searchsorted(m.indices).astype(np.int32), m.indptr.astype(np.int32)),
            (m.shape[0], max(len(used), 1)),
        )
        for m in matrices
    ]


def _column(X: Any, schema: Schema, given: Any, examples: Examples) -> Any:
    values = as_table(X).column(schema.position(given)) if isinstance(given, str | Integral) else given
    if len(values) != examples.offered:
        raise InputError(
            f"There are {len(values)} times or groups for {examples.offered} rows. Give one a row."
        )
    return values


def _times(values: Any, conventions: Conventions, examples: Examples) -> np.ndarray:
    cells = Schema.learn_and_read({"time": np.asarray(values)}, ids=None, conventions=conventions)[1]
    if not cells.numbers.size:
        raise InputError("The times are not dates or numbers, so they have no order. Name another column.")
    times = cells.numbers[examples.positions, 0]
    for row in examples.positions[np.isnan(times)]:
        raise InputError(f"Row {row} (counted from 0) has no time. Fill it in, or drop the row.")
    return times


def _group_numbers(values: Any, examples: Examples) -> np.ndarray:
    """Rows with no group could belong together, so they form one."""
    labels, missing = read_target(values, numeric=False)
    numbers = np.where(missing, -1, np.unique(labels, return_inverse=True)[1])
    return np.unique(numbers[examples.positions], return_inverse=True)[1]
