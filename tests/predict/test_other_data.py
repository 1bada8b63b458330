"""The predictors under every metric, and on text, strings, sets and sparse rows."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

import nearkin as nk
from nearkin import Classifier, Regressor
from tests.metrics.test_gower import people, plain_gower
from tests.oracles import SUITES, R, true_distances


def tied_means(truth, y, k):
    """The mean of the k nearest, with those tied at the last place sharing it."""
    last = np.sort(truth)[:, k - 1 : k]
    tied = np.isclose(truth, last, rtol=1e-9, atol=1e-12)
    nearer = (truth < last) & ~tied
    return (nearer + tied * ((k - nearer.sum(axis=1)) / tied.sum(axis=1))[:, None]) @ y / k


@pytest.mark.parametrize("suite", SUITES)
def test_every_metric_predicts_grows_and_saves(suite, tmp_path):
    metric, options, _, make = SUITES[suite]
    rows, queries, y = make(R(0), 120), make(R(1), 15), R(2).normal(size=120)
    if metric == "mahalanobis":
        options = {"covariance": np.cov(rows.T)}
    model = Regressor(4, metric=metric, weights="uniform", scale=None, **options)
    model.partial_fit(rows[:80], y[:80]).partial_fit(rows[80:], y[80:]).save(tmp_path / "m.kin")
    expected = tied_means(true_distances(queries, rows, metric, **options), y, 4)
    for fitted in (model, nk.load(tmp_path / "m.kin")):
        assert_allclose(fitted.predict(queries), expected, atol=1e-12)
    tuned = Classifier(metric=metric, **options).fit(rows, y > 0)
    assert [told.prediction for told in tuned.explain(queries[:2])] == tuned.predict(queries[:2]).tolist()
    assert str(tuned.explain(queries[:1])) and tuned.feature_importances_.sum() == pytest.approx(1)


def test_gower_on_a_table_with_gaps():
    rows, queries, y, weights = people(R(0), 60), people(R(1), 20), R(2).normal(size=60), {"town": 2}
    model = Regressor(3, metric="gower", weights="uniform", feature_weights=weights).fit(
        pl.DataFrame(rows), y
    )
    assert_allclose(
        model.predict(pl.DataFrame(queries)), tied_means(plain_gower(queries, rows, weights), y, 3)
    )


@pytest.mark.parametrize(
    ("metric", "rows", "query", "distances"),
    [
        ("hamming", {"a": ["x", "y"], "b": [1, 2]}, {"a": "z", "b": 2}, [1, 2]),
        ("hamming", ["ACGT", "TTGT"], ["ACGA"], [1, 3]),
        ("jaccard", {"a": ["x", "y"], "b": [True, False]}, {"a": "x", "b": False}, [0.5, 1]),
        ("edit", ["12345", "777"], ["1234"], [1, 4]),
        ("haversine", {"lon": [90, 0], "lat": [0, 90]}, {"lat": 90, "lon": 77}, [0, 10007.557]),
    ],
)
def test_tables_take_the_form_that_a_metric_needs(metric, rows, query, distances):
    model = Regressor(2, metric=metric, weights="uniform").fit(rows, [0, 1])
    assert_allclose(model.neighbors(query).distances, distances, atol=1e-3)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("edit", "one column of strings.*'euclidean'"),
        ("jaccard", "numbers such as 0.5"),
        ("haversine", "latitude"),
    ],
)
def test_a_metric_that_does_not_suit_the_table(metric, message):
    with pytest.raises(ValueError, match=message):
        Regressor(1, metric=metric).fit({"a": [0.5, 1], "b": [1, 0], "c": ["x", "y"]}, [0, 1])


def messages(rng, n):
    topics = {"sport": "goal match team coach win", "food": "soup bread salt oven bake"}
    labels = rng.choice(list(topics), n)
    filler = [f"word{i}" for i in range(60)]
    return [
        " ".join([*rng.choice(topics[label].split(), 2), *rng.choice(filler, 6)]) for label in labels
    ], labels


def test_text_is_tf_idf_under_cosine():
    (texts, _), y = messages(R(0), 100), R(1).normal(size=100)
    vectors = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    model = Regressor(5, weights="uniform").fit(texts, y)
    assert model.metric_ == "cosine"
    assert_allclose(
        model.predict(texts[:20]), tied_means(true_distances(vectors[:20], vectors, "cosine"), y, 5)
    )


@pytest.mark.parametrize("beside", [False, True])
def test_a_text_column_predicts_and_shows_shared_words(beside, tmp_path):
    (texts, labels), (new, truth) = messages(R(0), 400), messages(R(1), 100)
    X, asked = (
        pl.DataFrame({"body": part} | {"hour": R(2).random(len(part))} if beside else {"body": part})
        for part in (texts, new)
    )
    Classifier().fit(X, labels).save(tmp_path / "m.kin")
    model = nk.load(tmp_path / "m.kin")
    assert (model.predict(asked).to_numpy() == truth).mean() > 0.95
    for each in model.explain(asked[:1])[0].neighbors:
        assert set(each.shared_words) == set(new[0].split()) & set(texts[each.row].split())
    assert nk.evaluate(Classifier(5), X, labels, folds=2).scores["linear"]["accuracy"].value > 0.9


@pytest.mark.parametrize("metric", ["auto", "euclidean"])
def test_texts_without_words_are_not_everyones_neighbour(metric):
    texts = [
        ":)",
        ":-(",
        "!!!",
        "win a free prize now",
        "free prize inside",
        "lunch at noon",
        "see you at lunch",
    ]
    model = Classifier(2, metric=metric, weights="uniform").fit(
        texts, ["face"] * 3 + ["spam"] * 2 + ["ham"] * 2
    )
    assert model.predict(["a prize for somebody who has never been seen", "Lunch?", ":D"]).tolist() == [
        "spam",
        "ham",
        "face",
    ]
    assert_allclose(model.predict_proba(["wholly unknown words"]), [[3 / 7, 2 / 7, 2 / 7]])


@pytest.mark.parametrize(("suite", "metric"), [("cosine sparse", None), ("jaccard sets", "jaccard")])
def test_sparse_rows_and_sets_need_no_options(suite, metric):
    rows = SUITES[suite][3](R(0), 200)
    y = np.array([len(row) > 2 for row in rows]) if metric else rows.sum(axis=1) > 0
    result = nk.evaluate(Classifier(), rows, y, folds=2)
    assert result.rows == 200 and metric in (None, result.settings[0]["metric"])
