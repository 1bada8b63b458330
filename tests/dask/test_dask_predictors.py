import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_series_equal
from scipy.sparse import csr_array
from sklearn.base import clone

import nearkin as nk
from nearkin.dask import Classifier, Regressor, partitions, predictors, tasks
from nearkin.runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("client")
R = np.random.default_rng
FIXED = {"n_neighbors": 5, "metric": "euclidean", "weights": "distance", "feature_weights": None}


@pytest.fixture
def small_sample(monkeypatch):
    """So that nothing can be right only because the sample is the whole table."""
    monkeypatch.setattr(predictors, "MOST_ROWS", 60)


@pytest.mark.usefixtures("small_sample")
def test_a_tie_at_the_last_place_is_shared_across_shards(cut):
    X, y = np.zeros((10, 1)), np.array([0, 1, 1, 1, 0, 1, 1, 1, 1, 0])
    model = Classifier(**FIXED | {"n_neighbors": 3, "weights": "uniform"}).fit(cut(X, 2, 2, 7), cut(y, 5))
    assert_allclose(model.predict_proba([[0.0]]), [[0.3, 0.7]])


@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize(
    "options",
    [
        {"scale": "standard", "weights": "uniform"},
        {"scale": "quantile", "metric": "manhattan", "combine": "median"},
        {"scale": "robust", "feature_weights": {"age": 3}, "weights": "inverse_square"},
        {"metric": "gower"},
    ],
    ids=str,
)
def test_numbers_from_a_raw_table_are_the_local_ones_to_the_bit(cut, customers, options):
    X, _, y = customers
    y = y.mask((np.arange(len(y)) // 50 == 2) | (np.arange(len(y)) % 41 == 0))  # One partition has no target.
    weights, queries = R(0).integers(0, 4, len(y)), X[::7].assign(age=lambda X: X.age + 0.5)
    local = nk.Regressor(**FIXED | options).fit(X, y, weights)

    model = Regressor(**FIXED | options).fit(cut(X, 0, 100, 150, 560), cut(y, 333), weights)

    assert model.columns_ == local.columns_ and model.n_samples_fit_ == local.n_samples_fit_
    assert_series_equal(model.predict(queries), local.predict(queries), check_exact=True)


@pytest.mark.usefixtures("small_sample")
def test_classes_of_dask_and_local_queries(cut, customers, monkeypatch):
    monkeypatch.setattr(tasks, "FAN_IN", 2)
    monkeypatch.setattr(partitions, "BATCH_ENTRIES", 200)
    X, y, _ = customers
    y.iloc[-12:] = "paused"
    options, queries = FIXED | {"class_weight": "balanced"}, X[-100:]
    local, model = nk.Classifier(**options).fit(X, y), Classifier(**options).fit(cut(X, 200, 580), y)

    lazy = model.predict(cut(queries, 90, 90))

    assert isinstance(lazy, dd.Series) and lazy.npartitions == 3
    assert_series_equal(lazy.compute(), local.predict(queries), check_dtype=False)
    assert_array_equal(model.predict_proba(cut(queries, 90)).compute(), local.predict_proba(queries))
    assert model.predict(queries.iloc[-1].to_dict()).tolist() == local.predict(queries[-1:]).tolist()
    assert model.score(cut(queries, 9), cut(y[-100:], 50)) == local.score(queries, y[-100:])
    for ours, theirs in zip(model.neighbors(queries), local.neighbors(queries), strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize(
    ("X", "options"),
    [
        (np.where(R(0).random((300, 4)) < 0.02, np.nan, R(1).integers(0, 4, (300, 4)) / 10), {}),
        (R(0).integers(0, 2, (300, 9)), {"metric": "hamming"}),
        (csr_array(R(0).random((300, 30)).round(1) * (R(1).random((300, 30)) < 0.1)), {"metric": "cosine"}),
        (
            pd.Series([" ".join(row) for row in R(0).choice([f"w{i}" for i in range(40)], (300, 6))]),
            {"metric": "cosine"},
        ),
        (
            pd.DataFrame(
                {"id": range(300), "word": ["".join(row) for row in R(0).choice(list("abc"), (300, 4))]}
            ),
            {"metric": "edit"},
        ),
        (
            pd.DataFrame(
                {"shop": [f"s{i}" for i in R(0).integers(0, 30, 300)], "a": np.nan, "b": R(1).random(300)}
            ),
            {},
        ),
    ],
    ids=["lattice with gaps", "bits", "sparse", "texts", "strings", "an empty column"],
)
def test_other_data_gets_the_local_answers(cut, X, options):
    y = R(2).normal(size=300)
    model, local = (
        Regressor(**FIXED | options).fit(cut(X, 90, 200), y),
        nk.Regressor(**FIXED | options).fit(X, y),
    )
    assert_array_equal(model.predict(X[::5]), local.predict(X[::5]))


@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize("weights", ["inverse", "gaussian"])
def test_the_width_of_the_weights_is_that_of_all_the_rows(cut, weights):
    X, options = R(0).normal(size=(9000, 3)).round(1), FIXED | {"weights": weights}
    y = np.where(np.arange(9000) % 9, X.prod(axis=1), np.nan)
    model, local = Regressor(**options).fit(cut(X, 900, 5000), y), nk.Regressor(**options).fit(X, y)
    assert model.width_ == local.width_
    assert_array_equal(model.predict(X[:50] + 0.03), local.predict(X[:50] + 0.03))


@pytest.mark.usefixtures("small_sample")
def test_the_covariance_is_that_of_all_the_rows():
    X, y, queries = (
        np.sort(R(0).normal(size=(300, 3)), axis=0) + R(1).normal(size=(300, 3)),
        R(2).random(300),
        R(3).random((20, 3)),
    )
    options = FIXED | {"metric": "mahalanobis"}
    predicted = Regressor(**options).fit(da.from_array(X, 70), y).predict(da.from_array(queries, 8))
    assert_allclose(predicted.compute(), nk.Regressor(**options).fit(X, y).predict(queries), rtol=1e-10)


def test_a_table_within_the_sample_gets_the_local_model_and_its_explanations(cut, customers):
    X, _, y = customers
    queries = X[-3:].assign(age=[21.5, 22, 400])
    model, local = Regressor().fit(cut(X, 200, 580), cut(y, 200, 580)), nk.Regressor().fit(X, y)
    assert model.settings() == local.settings()
    assert_series_equal(model.predict(queries), local.predict(queries), check_exact=True)
    assert str(model.explain(queries)) == str(local.explain(queries))
    assert model.is_unusual(cut(queries, 1)).compute().tolist() == local.is_unusual(queries).tolist()
    assert model.is_unusual(queries).iloc[-1]


def test_settings_chosen_on_a_sample_serve_all_the_rows(cut, monkeypatch):
    monkeypatch.setattr(predictors, "MOST_ROWS", 300)
    X = R(0).uniform(-1, 1, (5000, 4))
    y = np.sin(9 * X[:, 0]) * X[:, 1] > 0
    model = Classifier().fit(cut(X[:4500], 2000), y[:4500])
    assert (
        model.score(X[4500:], y[4500:])
        > nk.Classifier().fit(X[:300], y[:300]).score(X[4500:], y[4500:]) + 0.03
    )


def test_answers_join_the_frame_that_they_were_asked_for(customers, tmp_path, caplog):
    X, y, _ = customers
    X.assign(churn=y.mask(X.row == 5))[:300].to_csv(tmp_path / "a.csv", index=False)
    X.assign(churn=y)[300:].to_csv(tmp_path / "b.csv", index=False)
    frame = dd.read_csv(tmp_path / "*.csv", dtype={"age": float})
    model = Classifier(**FIXED).fit(frame.drop(columns="churn"), frame["churn"])

    scored = frame.assign(prediction=model.predict(frame)).compute()

    assert "Left out 1 of 600 rows" in caplog.text
    assert scored["prediction"].tolist() == model.predict(scored).tolist()


def test_nothing_answers_from_the_sample_alone(cut):
    X, y = R(0).normal(size=(40, 2)), np.arange(40.0)
    model = clone(Regressor(**FIXED)).fit(cut(X, 25), y)
    describing = {"plot", "settings", "from_state"}
    for kind, local in [(Regressor, nk.Regressor), (Classifier, nk.Classifier)]:
        for name in (name for name in dir(local) if name[0] != "_" and name not in describing):
            home = getattr(getattr(kind, name), "__module__", "")
            assert not home.startswith("nearkin.predict"), name
    for attempt, message in [
        (lambda: model.predict_interval(X), "has no predict_interval"),
        (lambda: model.partial_fit(X, y), "has no partial_fit"),
        (lambda: model.save("never.kin"), "has no save"),
        (lambda: nk.evaluate(model, cut(X), y), "cannot be evaluated"),
        (lambda: Regressor("all").fit(cut(X), y), "every row to every query"),
        (lambda: Regressor(41).fit(cut(X, 25), y), "there are 40 rows"),
        (lambda: Regressor().fit(cut(X, 25), y[1:]), "the target has 39"),
        (lambda: Regressor().fit(X, y), "Give a Dask array or frame"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()


def test_rows_and_targets_come_from_one_reading_of_their_source():
    def in_any_order(part):
        return part.iloc[np.random.default_rng().permutation(len(part))]

    table = pd.DataFrame({"a": R(0).random(200), "b": R(1).random(200), "y": R(2).random(200)})
    frame = dd.from_pandas(table, npartitions=3).map_partitions(in_any_order, meta=table[:0])
    model = Regressor(**FIXED).fit(frame[["a", "b"]], frame["y"])
    assert_array_equal(model.predict(table), table["y"])
