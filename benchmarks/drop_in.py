"""The drop-ins beside scikit-learn's classes. Each case times `fit` plus `predict`, with default settings."""

import json
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks import inputs
from benchmarks.harness import OURS, Case

CHECKED_QUERIES = 300
K = 5  # The default.
SMALL_CALLS = 200

# The first six are all numbers; of the others, the columns of numbers are taken.
TABLES = ["letter", "pendigits", "spambase", "magic", "shuttle", "madelon"]
TABLES += ["california_housing", "diamonds", "abalone"]


def fit_and_predict(data, module, calls=1):
    rows, targets, queries, task = data
    kind = getattr(import_module(module), f"KNeighbors{task}")
    return lambda: [kind().fit(rows, targets).predict(queries) for _ in range(calls)][-1]


def check_predictions(data, answers):
    """Predictions may differ only where a tie, or all but a tie, decides the last neighbour."""
    from scipy.spatial.distance import cdist

    rows, _, queries, task = data
    ours, theirs = answers[OURS], answers.get("scikit-learn", answers[OURS])
    differing = np.flatnonzero(ours != theirs if task == "Classifier" else ~np.isclose(ours, theirs))
    for query in differing[:CHECKED_QUERIES]:
        last, following = np.partition(cdist(queries[[query]], rows)[0], (K - 1, K))[K - 1 : K + 1]
        np.testing.assert_allclose(last, following, rtol=1e-6, err_msg=f"query {query}")


def labelled(make_rows):
    """Ten classes at random: the time does not depend on them, and a wrong neighbour shows more often."""
    rows, queries = make_rows()
    return rows, np.random.default_rng(1).integers(0, 10, len(rows)), queries, "Classifier"


def iris(task):
    from sklearn.datasets import load_iris

    rows, labels = load_iris(return_X_y=True)
    return rows, labels, rows, task


def table(name, standardise=True):
    """A table's complete rows of numbers, with a random quarter of them as the queries."""
    import pandas as pd

    entries = json.loads(inputs.public("tables/manifest.json").read_text())
    entry = next(entry for entry in entries if entry["file"].partition(".")[0] == name)
    frame = pd.read_csv(inputs.public(f"tables/{entry['file']}")).drop(columns=entry["drop"])
    targets = frame.pop(entry["target"]).to_numpy()
    values = np.ascontiguousarray(frame.select_dtypes("number"), np.float64)
    if standardise:
        values = (values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0)
    complete = np.flatnonzero(~np.isnan(values).any(axis=1))
    train, test = inputs.held_out(complete, len(complete) // 4)
    task = "Classifier" if entry["task"] == "classification" else "Regressor"
    return values[train], targets[train], values[test], task


def case(name, job, target, make_input, calls=1):
    modules = {OURS: "nearkin.sklearn", "scikit-learn": "sklearn.neighbors"}
    contenders = {
        who: partial(fit_and_predict, module=module, calls=calls) for who, module in modules.items()
    }
    return Case(
        f"drop-in-{name}", f"Drop-in, {job}", target, make_input, contenders, check_predictions, calls
    )


CASES = [
    case("50", "100k x 50; 10k", 5, partial(labelled, partial(inputs.gaussian, 100_000, 50, 10_000))),
    case(
        "50-float64",
        "100k x 50 in float64; 10k",
        5,
        partial(labelled, partial(inputs.gaussian, 100_000, 50, 10_000, np.float64)),
    ),
    case("fashion", "Fashion-MNIST; 10k", 5, partial(labelled, inputs.fashion_mnist)),
    *[case(f"table-{name}", f"{name}, standardised", 2, partial(table, name)) for name in TABLES],
    *[case(f"raw-{name}", f"{name}, unscaled", 2, partial(table, name, False)) for name in TABLES],
    case("small-classify", "classify 150 rows", 1, partial(iris, "Classifier"), SMALL_CALLS),
    case("small-regress", "regress 150 rows", 1, partial(iris, "Regressor"), SMALL_CALLS),
]
