import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin as nk
from nearkin import Classifier, Regressor

FIXED = {"n_neighbors": 3, "metric": "euclidean", "weights": "uniform"}
NOT_REPEATED_ROWS = {
    f"check_sample_weight_equivalence_on_{layout}_data": "A weight scales a vote, not a place."
    for layout in ("dense", "sparse")
}


@parametrize_with_checks([Classifier(), Regressor()], expected_failed_checks=lambda _: NOT_REPEATED_ROWS)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.fixture
def shop():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"spend": rng.normal(50, 10, 90), "plan": rng.choice(["a", "b"], 90)}, index=range(500, 590)
    )
    return X, X["spend"] + 10 * (X["plan"] == "a")


def test_answers_come_in_the_kind_of_frame_that_was_asked(shop):
    X, y = shop
    model = Classifier().fit(X, y > 55)
    assert model.predict(X).index.equals(X.index)
    assert isinstance(model.predict(pl.DataFrame(X.to_dict("list"))), pl.Series)
    assert list(model.feature_names_in_) == ["spend", "plan"]
    assert_array_equal(model.predict(X[["plan", "spend"]].assign(extra=1)), model.predict(X))
    assert model.predict(X[:1]).equals(model.predict(X)[:1])
    assert len(model.predict(X[:0])) == 0
    assert model.predict_proba(X[:0]).shape == (0, 2)


def test_grid_search_on_a_raw_table(shop):
    X, y = shop
    assert (
        GridSearchCV(Classifier(), {"n_neighbors": [1, 5]}, scoring="roc_auc").fit(X, y > 55).best_score_
        > 0.9
    )


@pytest.mark.parametrize(
    "labels", [["b", "a"], [7, -1], [True, False], [2.0, 1.0], ["01", "10"], [2**60 + 1, 2**60], ["é", "猫"]]
)
def test_labels_keep_their_type_through_a_file(labels, tmp_path):
    Classifier(1).fit([[0], [1]], labels).save(tmp_path / "m.kin")
    predicted = nk.load(tmp_path / "m.kin").predict([[0], [1]]).tolist()
    assert predicted == labels
    assert type(predicted[0]) is type(labels[0])


def test_dates_as_labels_survive_a_file(tmp_path):
    days = pl.Series([datetime.date(2024, 1, 1), datetime.date(2024, 2, 1)])
    model = Classifier(1).fit([[0], [1]], days)
    model.save(tmp_path / "m.kin")
    assert_array_equal(nk.load(tmp_path / "m.kin").predict([[1], [0]]), model.predict([[1], [0]]))


def test_rows_without_a_target_are_left_out_and_counted(caplog):
    model = Regressor(1).fit([[0], [1], [5]], [0, np.nan, 5])
    assert "1 of 3 rows" in caplog.text
    assert_array_equal(model.neighbors([[1.2], [4]]).rows, [0, 2])


def test_class_weights():
    X, y = np.zeros((4, 1)), ["a", "a", "a", "b"]
    assert_allclose(Classifier(class_weight="balanced").fit(X, y).predict_proba([[0]]), [[0.5, 0.5]])
    assert_allclose(Classifier(class_weight={"b": 9}).fit(X, y).predict_proba([[0]]), [[0.25, 0.75]])


def test_later_edits_do_not_reach_the_model():
    X, y, weights = np.arange(6.0)[:, None], np.arange(6.0), np.arange(1.0, 7)
    model = Regressor(**FIXED, scale=None).fit(X, y, weights)
    before = model.predict([[2.2]])
    X[:], y[:], weights[:] = 0, 0, 1
    assert model.predict([[2.2]]) == before


def test_partial_fit_equals_fit_on_all_the_rows():
    rng = np.random.default_rng(1)
    X, y, queries = rng.integers(0, 4, (90, 2)), rng.choice(["m", "z"], 90), rng.normal(2, 1, (30, 2))
    y[60::2] = "a"
    model = Classifier(**FIXED, scale=None, class_weight="balanced")
    for part in np.split(np.arange(90), 3):
        model.partial_fit(X[part], y[part])
    whole = Classifier(**FIXED, scale=None, class_weight="balanced").fit(X, y)
    assert list(model.classes_) == ["a", "m", "z"]
    assert_allclose(model.predict_proba(queries), whole.predict_proba(queries))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_partial_fit_tells_new_categories_apart(metric, tmp_path):
    model = Regressor(1, metric=metric).fit(pl.DataFrame({"c": ["red", "green"]}), [1, 2])
    model.partial_fit(pl.DataFrame({"c": ["teal", "pink"]}), [10, 20]).save(tmp_path / "m.kin")
    queries = pl.DataFrame({"c": ["pink", "Teal", "red", "grey"]})
    assert_allclose(model.predict(queries), [20, 10, 1, 8.25])
    assert_allclose(nk.load(tmp_path / "m.kin").predict(queries), [20, 10, 1, 8.25])


def test_partial_fit_neither_retunes_nor_rescales(shop):
    X, y = shop
    model = Regressor().fit(X, y)
    before = model.predict(X)
    model.partial_fit(X.assign(spend=1e6), y)
    assert_allclose(model.predict(X), before)


def test_a_failed_call_leaves_the_model_whole(shop):
    X, y = shop
    model = Classifier().fit(X, np.where(y > 55, "high", "low"))
    before = model.predict(X)
    with pytest.raises(ValueError, match="text"):
        model.partial_fit(X, np.arange(90) % 2)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[["spend"]], ["same"] * 90)
    assert_array_equal(model.predict(X), before)


def test_files_pickles_and_threads_give_the_same_answers(shop, tmp_path):
    X, y = shop
    model = Classifier(class_weight={True: 2}, feature_weights={"plan": 3}).fit(X, y > 55, y)
    model.save(tmp_path / "m.kin")
    loaded = nk.load(tmp_path / "m.kin")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.cv_results_["loss"], model.cv_results_["loss"])
    copies = [loaded, pickle.loads(pickle.dumps(model)), *[model] * 6]
    with ThreadPoolExecutor(8) as pool:
        for shares in pool.map(lambda copy: copy.predict_proba(X), copies):
            assert_array_equal(shares, model.predict_proba(X))


@pytest.mark.parametrize("option", [{"weights": np.cosh}, {"combine": np.median}])
def test_a_function_cannot_be_saved(option, shop, tmp_path):
    with pytest.raises(ValueError, match=f"{next(iter(option))} is a function"):
        Regressor(3, **option).fit(*shop).save(tmp_path / "m.kin")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "y", "weights", "message"),
    [
        (Classifier(5), [0, 1, 0], None, "5 neighbours.*3 rows"),
        (Classifier(0), [0, 1, 0], None, "n_neighbors is 0"),
        (Classifier(2.5), [0, 1, 0], None, "n_neighbors is 2.5"),
        (Classifier(weights="gausian"), [0, 1, 0], None, "Did you mean 'gaussian'"),
        (Classifier(metric="euclid"), [0, 1, 0], None, "Did you mean 'euclidean'"),
        (Classifier(class_weight={"x": 2}), ["a", "b", "a"], None, "no class 'x'"),
        (Classifier(class_weight={0: -1}), [0, 1, 0], None, "class_weight"),
        (Classifier(), [1, 1, 1], None, "one class"),
        (Classifier(), [0.5, 1, 2], None, "Regressor"),
        (Classifier(), [0, 1], None, "3 rows.*2"),
        (Regressor(), ["a", "b", "c"], None, "'a'"),
        (Regressor(combine="mode"), [0, 1, 2], None, "Choose from 'auto', 'mean'"),
        (Regressor(), [0, 1, 2], [1, -1, 1], "negative"),
        (Regressor(weights=lambda d: -d), [0, 1, 2], None, "weights function"),
    ],
)
def test_bad_input_is_named(model, y, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0.0], [1.0], [3.0]], y, weights)
