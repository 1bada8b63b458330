"""Learned weights, adjustments, calibration and intervals, on data whose truth is known."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor

import nearkin as nk
from nearkin import Classifier, Regressor

R = np.random.default_rng


def houses(rng, n):
    """A mixed table with gaps. The price's noise grows with the area."""
    area, age, town = rng.uniform(40, 200, n), rng.uniform(0, 80, n), rng.choice(list("abcdef"), n)
    worth = area * (2 + (town < "c")) + 60 * np.sin(age / 12)
    table = {
        "area": area,
        "age": np.where(rng.random(n) < 0.03, np.nan, age),
        "town": town,
        "luck": rng.random(n),
    }
    return pl.DataFrame(table), worth + rng.normal(size=n) * area / 10


def rmse(model, X, y):
    return np.sqrt(np.mean((np.asarray(model.predict(X)) - y) ** 2))


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_a_hundred_noise_columns_barely_move_the_error(kind):
    rng = R(0)
    X, noise = rng.normal(size=(5000, 4)), rng.normal(size=(5000, 100))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, 3] + 0.5 * rng.normal(size=5000)
    y = y > 0 if kind is Classifier else y

    def error(data):
        model = kind().fit(data[:2500], y[:2500])
        return model, rmse(model, data[2500:], 1.0 * y[2500:])

    (_, clean), (model, noisy) = error(X), error(np.hstack([X, noise]))
    assert noisy < 1.08 * clean
    assert set(np.argsort(model.feature_importances_)[-4:]) == {0, 1, 2, 3}


def test_the_default_beats_a_forest_and_ranks_the_columns():
    (X, y), (new, truth) = houses(R(0), 1500), houses(R(1), 1500)
    model = Regressor().fit(X.with_columns(house_id=np.arange(1500)), y)
    forest = RandomForestRegressor(40, random_state=0).fit(X.to_dummies("town"), y)
    assert rmse(model, new, truth) < 0.95 * rmse(forest, new.to_dummies("town"), truth)
    area, age, town, luck, identifier = model.feature_importances_
    assert min(area, age, town) > 3 * luck and identifier == 0
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_a_category_with_a_level_for_every_few_rows_does_not_leak():
    rng = R(0)
    X = pl.DataFrame(
        {"x": rng.normal(size=3000), "shop": [f"s{code}" for code in rng.integers(0, 500, 3000)]}
    )
    y = X["x"].to_numpy() + rng.normal(size=3000)
    model = Regressor().fit(X[:1500], y[:1500])
    assert rmse(model, X[1500:], y[1500:]) < 1.06
    assert model.cv_results_["error"].min() > 0.76  # The noise alone gives 0.8.


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"n_neighbors": 7}, {"n_neighbors": 7, "feature_weights": "learned"}),
        ({"weights": "inverse"}, {"weights": "inverse"}),
        ({"metric": "chebyshev"}, {"metric": "chebyshev", "feature_weights": "equal"}),
        ({"metric": "euclidean", "scale": "minmax"}, {"metric": "euclidean", "scale": "minmax"}),
        ({"scale": None}, {"scale": None, "feature_weights": "equal"}),
        ({"feature_weights": None}, {"feature_weights": "equal", "weights": "blend"}),
        ({"combine": "mean"}, {"combine": "mean", "weights": "blend"}),
        ({"combine": "median"}, {"combine": "median", "feature_weights": "learned"}),
        ({"n_neighbors": 4, "weights": "uniform"}, {"combine": "mean"}),
    ],
)
def test_what_is_given_stays_fixed(given, expected):
    assert expected.items() <= Regressor(**given).fit(*houses(R(0), 300)).settings().items()


def test_a_column_with_no_weight_has_no_say_in_adjustments_either():
    (X, y), (new, _) = houses(R(0), 400), houses(R(1), 30)
    model = Regressor(feature_weights={"area": 0}).fit(X, y)
    assert_array_equal(model.predict(new), model.predict(new.with_columns(area=pl.lit(1.0))))


def test_linear_adjustment_recovers_a_plane_beyond_the_rows():
    X, far = R(0).uniform(size=(30, 2)), np.array([[1.2, 1.1], [0.5, 0.5]])
    model = Regressor(8, weights="uniform", metric="euclidean", combine="linear").fit(X, X @ (3, -2) + 1)
    assert_allclose(model.predict(far), far @ (3, -2) + 1, atol=1e-3)


def test_the_default_stays_within_the_targets_seen():
    X = R(0).uniform(size=(300, 1))
    assert Regressor().fit(X, X[:, 0]).predict([[1.2], [-1e9]]).round(1).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("options", "widening"),
    # Most of the plain model's error is its own, and not the noise.
    [({}, 1.5), ({"n_neighbors": 5, "weights": "uniform", "feature_weights": None}, 1.05)],
)
def test_intervals_cover_and_widen_with_the_noise(options, widening):
    (X, y), (new, truth) = houses(R(0), 2000), houses(R(1), 4000)
    model = Regressor(**options).fit(X, y)
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(new, coverage).T
        assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(coverage, abs=0.045)
    large = new["area"].to_numpy() > 150
    assert (high - low)[large].mean() > widening * (high - low)[~large].mean()


def test_an_interval_that_the_rows_cannot_support_is_refused():
    model = Regressor().fit(np.arange(6.0)[:, None], [1, 3, 2, 5, 4, 6])
    with pytest.raises(ValueError, match="at least 9 held-out rows, but the model has 6"):
        model.predict_interval([[1.0]])
    with pytest.raises(ValueError, match="coverage is 90"):
        model.predict_interval([[1.0]], 90)


def test_probabilities_are_near_the_true_ones():
    rng = R(0)
    X = rng.normal(size=(6000, 3))
    chances = expit(2 * X[:, 0] + X[:, 1] * X[:, 2])
    model = Classifier().fit(X[:4000], (rng.random(6000) < chances)[:4000])
    predicted = model.predict_proba(X[4000:])[:, 1]
    for part in np.array_split(np.argsort(predicted), 5):
        assert predicted[part].mean() == pytest.approx(chances[4000:][part].mean(), abs=0.04)


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_threads_batches_row_order_and_saving_change_nothing(kind, tmp_path):
    (X, y), (new, _) = houses(R(0), 500), houses(R(1), 40)
    y = y > 300 if kind is Classifier else y

    def answers(model, rows):
        return model.predict_proba(rows) if kind is Classifier else model.predict_interval(rows)

    model = kind().fit(X, y)
    model.save(tmp_path / "m.kin")
    expected = answers(model, new)
    others = (
        kind(n_jobs=1).fit(X[::-1], y[::-1]),
        nk.load(tmp_path / "m.kin"),
        pickle.loads(pickle.dumps(model)),
    )
    for other in others:
        assert_allclose(answers(other, new), expected, rtol=1e-9)
    assert_array_equal(np.vstack([answers(model, new[i]) for i in range(40)]), expected)
    assert answers(model, new[:0]).shape == (0, 2)


def test_a_learned_model_takes_new_rows_levels_and_classes(tmp_path):
    (X, y), (new, _) = houses(R(0), 500), houses(R(1), 60)
    labels = np.where(y > 300, "dear", "cheap")
    model = Classifier().fit(X, labels)
    before = model.predict(X)
    palaces = new.with_columns(pl.col("area") + 900, town=pl.lit("zed"))
    model.partial_fit(X[:5], labels[:5]).partial_fit(palaces[:50], ["a palace"] * 50)
    assert set(model.predict(palaces[50:])) == {"a palace"}
    assert (model.predict(X) == before).mean() > 0.93
    model.save(tmp_path / "m.kin")
    assert_allclose(nk.load(tmp_path / "m.kin").predict_proba(new), model.predict_proba(new), rtol=1e-9)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_extreme_magnitudes_change_nothing_much(size):
    (X, y), (new, truth) = houses(R(0), 300), houses(R(1), 300)
    stretch = pl.col("area") * size
    predicted = (
        np.asarray(Regressor().fit(X.with_columns(stretch), y * size).predict(new.with_columns(stretch)))
        / size
    )
    assert np.sqrt(np.mean((predicted - truth) ** 2)) < 1.15 * rmse(Regressor().fit(X, y), new, truth)


@pytest.mark.parametrize("seed", range(12))
def test_awkward_tables_give_finite_answers(seed):
    rng = R(seed)
    n = int(rng.integers(50, 120))
    makers = [
        lambda: np.ones(n),
        lambda: 1.0 * (rng.random(n) < 0.04),
        lambda: np.where(rng.random(n) < 0.95, np.nan, 1.0),
        lambda: rng.choice(["a", "b", "c"], n, p=[0.96, 0.02, 0.02]),
        lambda: rng.lognormal(0, 9, n),
        lambda: rng.integers(0, 2, n),
    ]
    X = pl.DataFrame(
        {f"c{i}": makers[j]() for i, j in enumerate(rng.integers(0, 6, rng.integers(1, 4)))}
        | {"one": np.ones(n)}
    )
    y = np.append(rng.choice(3, n - 1, p=[0.97, 0.03, 0]), 1 + seed % 2)
    assert_allclose(
        Classifier(class_weight=["balanced", None][seed % 2]).fit(X, y).predict_proba(X).sum(axis=1), 1
    )
    regressor = Regressor().fit(X, y + seed % 3)
    assert (
        np.isfinite(regressor.predict_interval(X)).all() and np.isfinite(regressor.feature_importances_).all()
    )
    assert str(regressor.explain(X[:2]))


def test_one_neighbour_gives_its_own_target():
    X, y = houses(R(0), 200)
    assert set(Regressor(1).fit(X, y).predict(houses(R(1), 20)[0]).round(6)) <= set(y.round(6))


def test_a_small_table_still_finds_its_one_useful_column():
    X = R(0).normal(size=(540, 5))
    y = 10 * X[:, 0] + R(1).normal(size=540)
    assert rmse(Regressor().fit(X[:40], y[:40]), X[40:], y[40:]) < 2.5


@pytest.mark.parametrize("kind", ["str", "category"])
def test_labels_may_be_a_pandas_array(kind):
    labels = pd.Series(["a", "b", "b"], dtype=kind).values
    assert Classifier(1).fit([[0], [5], [6]], labels).predict([[1]]).tolist() == ["a"]


def test_a_category_of_many_levels_is_weighed_by_what_it_says():
    rng = R(0)
    useful, useless = rng.integers(0, 80, (2, 1200))
    X = pl.DataFrame({"shop": [f"s{i}" for i in useful], "clerk": [f"c{i}" for i in useless]})
    y = rng.normal(size=80)[useful] + rng.normal(0, 0.2, 1200)
    model = Regressor(scale="standard", combine="mean").fit(X[:1000], y[:1000])  # No means, and no trend.
    assert model.feature_importances_[0] > 0.8
    assert model.score(X[1000:], y[1000:]) > 0.9


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_the_order_of_the_columns_does_not_reshuffle_the_rows(kind):
    (X, y), (new, _) = houses(R(0), 300), houses(R(1), 40)
    y = y > 300 if kind is Classifier else y
    models = [kind().fit(table, y) for table in (X, X[X.columns[::-1]])]
    answers = [model.predict_proba(new) if kind is Classifier else model.predict(new) for model in models]
    assert_allclose(*answers, rtol=1e-3, atol=1e-3)
