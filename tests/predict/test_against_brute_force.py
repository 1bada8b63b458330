"""Predictions beside a plain reading of the rules, on data full of ties."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from nearkin import Classifier, Regressor
from nearkin.predict import memory

SCIPY = {"euclidean": "euclidean", "manhattan": "cityblock"}
WEIGHTS = ["uniform", "distance", "inverse", "inverse_square", "gaussian"]


def true_weights(distances, k, curve, width):
    k = len(distances) if k == "all" else k
    last = np.sort(distances)[k - 1]
    weights = (distances < last) + (distances == last) * (k - (distances < last).sum()) / (
        distances == last
    ).sum()
    if curve in ("distance", "inverse_square"):
        exact = distances == 0
        weights = weights * (exact if exact.any() else distances ** (-1.0 if curve == "distance" else -2.0))
    elif curve == "inverse":
        weights = weights / (distances + width)
    elif curve == "gaussian":
        weights = weights * np.exp((distances.min() ** 2 - distances**2) / (2 * width**2))
    return weights / weights.sum()


def tied_data(seed, rows=300, columns=3, levels=4):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, levels, (rows, columns)).astype(float)
    queries = rng.integers(0, 2 * levels, (40, columns)) / 2
    return X, X.sum(axis=1) + rng.normal(size=rows), queries, rng


@pytest.mark.parametrize("k", [1, 7, 60, "all"])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    ("metric", "columns", "levels"), [("euclidean", 3, 4), ("manhattan", 9, 2), ("manhattan", 1, 3)]
)
def test_means_and_probabilities(metric, columns, levels, weights, k):
    X, y, queries, rng = tied_data(1, columns=columns, levels=levels)
    labels, row_weights = np.digitize(y, np.quantile(y, [0.3, 0.7])), rng.uniform(0.5, 2, len(y))
    settings = {"n_neighbors": k, "metric": metric, "weights": weights, "scale": None}

    def expected(model, values):
        rows = np.array([true_weights(d, k, weights, model.width_) for d in cdist(queries, X, SCIPY[metric])])
        return (rows * row_weights) @ values / (rows @ row_weights)[:, None]

    regressor = Regressor(**settings).fit(X, y, sample_weight=row_weights)
    assert_allclose(regressor.predict(queries), expected(regressor, y[:, None])[:, 0], atol=1e-12)
    classifier = Classifier(**settings).fit(X, labels, sample_weight=row_weights)
    assert_allclose(classifier.predict_proba(queries), expected(classifier, np.eye(3)[labels]), atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize(
    "weights", ["uniform", "distance", lambda d: np.exp(-d / d.mean(axis=1, keepdims=True))]
)
def test_without_ties_the_answers_are_scikit_learns(metric, weights):
    rng = np.random.default_rng(2)
    X, y, queries = rng.normal(size=(200, 5)), rng.integers(0, 3, 200), rng.normal(size=(50, 5))
    settings = {"n_neighbors": 7, "metric": metric, "weights": weights}
    assert_allclose(
        Classifier(**settings, scale=None).fit(X, y).predict_proba(queries),
        KNeighborsClassifier(**settings).fit(X, y).predict_proba(queries),
    )
    assert_allclose(
        Regressor(**settings, scale=None).fit(X, y).predict(queries),
        KNeighborsRegressor(**settings).fit(X, y).predict(queries),
    )


@pytest.mark.parametrize("k", [1, 4, 7])
@pytest.mark.parametrize(
    ("combine", "oracle"),
    [
        ("median", np.median),
        ("min", np.min),
        ("max", np.max),
        (np.median, np.median),
        (max, np.max),
        (np.average, np.mean),
        (lambda targets, w: targets @ w, np.mean),
    ],
)
def test_combining(combine, oracle, k):
    rng = np.random.default_rng(3)
    X, y, queries = rng.normal(size=(60, 2)), rng.normal(size=60), rng.normal(size=(20, 2))
    model = Regressor(k, metric="euclidean", weights="uniform", scale=None, combine=combine).fit(X, y)
    assert_allclose(model.predict(queries), oracle(y[cdist(queries, X).argsort()[:, :k]], axis=1))


def test_a_weighted_median_is_the_median_of_repeated_targets():
    rng = np.random.default_rng(4)
    for _ in range(30):
        y, repeats = rng.normal(size=6), rng.integers(1, 4, 6)
        model = Regressor("all", metric="euclidean", weights="uniform", combine="median")
        model.fit(rng.normal(size=(6, 1)), y, sample_weight=repeats)
        assert model.predict([[0]])[0] == pytest.approx(np.median(y.repeat(repeats)))


def test_the_curve_is_leave_one_out():
    X, y, _, _ = tied_data(5, rows=24)  # Too few for a blend.
    model = Regressor(scale=None).fit(X, y)
    results = model.cv_results_
    for metric, k, curve, width, loss in zip(*list(results.values())[1:6], strict=True):
        distances = cdist(X, X, SCIPY[metric])
        predicted = [
            true_weights(np.delete(d, i), k, curve, width) @ np.delete(y, i) for i, d in enumerate(distances)
        ]
        assert loss == pytest.approx(np.mean((predicted - y) ** 2))
    least = results["loss"].argmin()
    assert (model.metric_, model.n_neighbors_, model.weights_) == tuple(
        results[name][least] for name in ("metric", "n_neighbors", "weights")
    )


@pytest.mark.parametrize("settings", [{}, {"n_neighbors": 5, "metric": "euclidean", "weights": "gaussian"}])
def test_neither_row_order_nor_batch_matters(settings, monkeypatch):
    X, y, queries, rng = tied_data(6, rows=500, columns=6, levels=3)
    model = Regressor(**settings).fit(X, y)
    together = model.predict(queries)
    order = rng.permutation(len(y))
    assert_allclose(Regressor(**settings).fit(X[order], y[order]).predict(queries), together)
    assert_array_equal([model.predict(query[None])[0] for query in queries], together)
    monkeypatch.setattr(memory, "MOST_FOUND", 100)
    monkeypatch.setattr(memory, "MOST_LISTED", 20)
    assert_array_equal(model.predict(queries), together)


def test_the_neighbours_reproduce_the_prediction():
    X, y, queries, rng = tied_data(7)
    row_weights = rng.integers(0, 3, len(y))
    model = Regressor(combine="mean").fit(X, y, sample_weight=row_weights)
    found = model.neighbors(queries)
    sums = [w @ y[rows] for w, rows in zip(found.split(found.weights), found.split(found.rows), strict=True)]
    assert_allclose(sums, model.predict(queries))
    assert row_weights[found.rows].all()


def test_many_copies_of_few_rows():
    rng = np.random.default_rng(8)
    X, y = rng.integers(0, 2, (40_000, 1)), rng.normal(size=40_000)
    means = np.array([y[X[:, 0] == value].mean() for value in (0, 1)])
    assert_allclose(Regressor().fit(X, y).predict(X), means[X[:, 0]], atol=1e-12)


def test_a_heavy_tailed_table_is_ranked_unless_the_scale_is_given():
    X = np.random.default_rng(10).normal(size=(600, 3))
    assert Regressor(feature_weights=None).fit(np.exp(4 * X), X.sum(axis=1)).scale_ == "quantile"
    assert set(Regressor(scale="robust").fit(np.exp(4 * X), X.sum(axis=1)).cv_results_["scale"]) == {"robust"}


def test_noisy_labels_call_for_many_neighbours():
    rng = np.random.default_rng(9)
    X = rng.normal(size=(3000, 2))
    assert Classifier().fit(X, X[:, 0] + 2 * rng.normal(size=3000) > 0).n_neighbors_ > 40
