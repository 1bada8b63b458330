"""Answers that share a search, or size it by a pilot, are those that come one by one."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from nearkin import Classifier, Index, Regressor
from nearkin.predict import memory
from nearkin.predict.learning.tables import Knots
from nearkin.runtime.progress import note
from nearkin.tables import encoder
from tests.predict.test_learning import R, houses

PLAIN = {"metric": "manhattan", "weights": "uniform", "feature_weights": None, "scale": None}
OPTIONS = [{}, {"n_neighbors": 3, "weights": "distance"}, {"n_neighbors": "all"}, {"recall": 0.9}]


def shared_means(X, y, queries, k):
    distances = cdist(queries, X, "cityblock")
    edges = np.sort(distances)[:, k - 1, None]
    nearer, tied = distances < edges, distances == edges
    return (nearer @ y + (k - nearer.sum(axis=1)) * (tied @ y) / tied.sum(axis=1)) / k


@pytest.mark.parametrize("options", OPTIONS)
def test_details_are_the_separate_answers(options):
    (X, y), (new, _) = houses(R(0), 300), houses(R(1), 40)
    model = Regressor(**options).fit(X, y)
    details = model.predict_details(new, 0.8)
    assert_array_equal(details["prediction"], model.predict(new))
    assert_array_equal(np.column_stack([details["low"], details["high"]]), model.predict_interval(new, 0.8))
    assert_array_equal(details["unusual"], model.is_unusual(new))

    model = Classifier(**options).fit(X, np.where(y > 300, "dear", "cheap"))
    details = model.predict_details(new, neighbors=1)
    assert details["prediction"].tolist() == list(model.predict(new))
    assert_array_equal(details["probabilities"], model.predict_proba(new))
    assert len(details["neighbor_1_distance"]) == 40
    with pytest.raises(ValueError, match="A label has no interval"):
        model.predict_details(new, 0.8)


def test_details_take_one_search(monkeypatch):
    X, y = R(0).normal(size=(300, 3)), R(1).normal(size=300)
    model, searches, search = Regressor(5, **PLAIN).fit(X, y), [], Index.search
    model.predict_details(X, 0.9)
    monkeypatch.setattr(Index, "search", lambda *given, k: searches.append(k) or search(*given, k))
    model.predict_details(X, 0.9)
    assert len(searches) == 1


@pytest.mark.parametrize("levels", [2, 4, 1000])
@pytest.mark.parametrize("k", [1, 7, 60])
def test_ties_are_shared_after_a_pilot_and_in_shortened_lists(levels, k, monkeypatch):
    monkeypatch.setattr(memory, "PILOTED_FROM", 20)
    (X, queries), y = np.split(R(0).integers(0, levels, (700, 5)), [500]), R(1).normal(size=500)
    model = Regressor(k, **PLAIN).fit(X, y)
    assert_allclose(model.predict(queries), shared_means(X, y, queries, k), atol=1e-12)
    assert_array_equal(model.predict_details(queries, 0.5)["prediction"], model.predict(queries))
    for other, answer in model.explain(queries[:1])[0].by_k.items():
        assert answer == pytest.approx(shared_means(X, y, queries[:1], other)[0])


def test_explaining_repeats_no_note_and_knows_how_rare_a_level_is(monkeypatch):
    X = pl.DataFrame({"shop": [f"shop{i % 1500}" for i in range(3000)]})
    model, notes = Regressor(2, **PLAIN).fit(X, R(0).normal(size=3000)), []
    monkeypatch.setattr(encoder, "note", lambda text: notes.append(text) or note(text))
    traits = [told.in_common[0] for told in model.explain(X[:30])]
    assert {(trait.value, trait.overall) for trait in traits} == {(1, 2 / 3000)}
    assert not notes


def test_knots_of_all_columns_at_once_are_those_of_each():
    numbers = np.column_stack([R(0).normal(size=90), R(1).poisson(1, 90), np.ones(90), np.full(90, np.nan)])
    numbers[::7, 0] = np.nan
    knots = Knots.of(numbers, 12)
    for values, count, shares, median, column in zip(*knots, numbers.T, strict=True):
        column = np.sort(column[~np.isnan(column)]) if count > 1 or column[0] == 1 else np.zeros(1)
        assert (np.diff(values[:count]) > 0).all()
        assert (values[0], values[-1], median) == (column[0], column[-1], column[len(column) // 2])
        assert set(values) == set(column) or (set(values) < set(column) and 8 <= count <= 15)
        assert_allclose(shares, [np.mean(column < value) + np.mean(column == value) / 2 for value in values])
