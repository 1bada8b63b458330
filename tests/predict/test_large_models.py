"""Opening a large model and adding rows to one do no work in proportion to the rows that it holds."""

import tracemalloc
from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearkin as nk
from nearkin.predict import fitted
from nearkin.predict.growing import appended
from nearkin.storage import mapped, read_model

R = np.random.default_rng
FIXED = {"n_neighbors": 5, "metric": "euclidean", "weights": "distance", "feature_weights": None}


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "options", [{}, FIXED, FIXED | {"metric": "mahalanobis"}, FIXED | {"metric": "gower"}], ids=str
)
def test_a_model_saved_with_its_index_answers_and_grows_as_before(options, tmp_path, monkeypatch):
    monkeypatch.setattr(fitted, "SAVED_READY_FROM", 0)
    monkeypatch.setattr(mapped, "MAPPED_BYTES", 800)  # Every array with an entry a row is then read-only.
    X, y = R(0).normal(size=(260, 3)).round(0), R(1).normal(size=260)
    model = nk.Regressor(**options).fit(X[:200], y[:200] + X[:200, 0])
    model.save(tmp_path / "model.kin")
    loaded = nk.load(tmp_path / "model.kin")
    assert str(loaded.explain(X[200:202])) == str(model.explain(X[200:202]))
    for each in (model, loaded):
        each.partial_fit(X[200:], y[200:])
    assert_array_equal(loaded.predict(X + 0.1), model.predict(X + 0.1))


def test_a_large_model_opens_and_grows_without_copying_its_rows(tmp_path):
    X, y = R(0).normal(size=(100_000, 30)), R(1).integers(0, 3, 100_000)
    model = nk.Classifier(**FIXED).fit(X, y)
    model.save(tmp_path / "model.kin")
    model.partial_fit(X[:10] + 1, y[:10])  # Makes room.

    assert peak_bytes(lambda: model.partial_fit(X[:10] + 2, y[:10])) < 100_000
    state = read_model(tmp_path / "model.kin")[1]
    assert peak_bytes(lambda: nk.Classifier.from_state(state)) < X.nbytes / 15


def test_models_that_share_a_past_grow_apart():
    first = nk.Regressor(**FIXED | {"n_neighbors": 1}).fit([[0.0], [1], [2], [3]], [0, 1, 2, 3])
    first.partial_fit([[4]], [4])
    second, before = copy(first), copy(first)
    first.partial_fit([[9]], [10])
    second.partial_fit([[9]], [20])
    assert [model.predict([[9]]).item() for model in (first, second, before)] == [10, 20, 4]


def test_only_the_head_of_a_buffer_is_extended_in_place():
    grown = appended(np.arange(8), np.array([8]))
    assert_array_equal(appended(grown[::-1], np.array([-1])), [*range(8, -1, -1), -1])
    assert_array_equal(appended(grown[:5], np.array([-1])), [0, 1, 2, 3, 4, -1])
    assert np.shares_memory(grown, appended(grown, np.array([9]))) and grown.tolist() == list(range(9))


def test_damage_in_a_mapped_model_gets_no_fresh_checksum_once_rows_are_added(tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "MAPPED_BYTES", 800)
    X, y, path = R(0).normal(size=(260, 3)), R(1).normal(size=260), tmp_path / "model.kin"
    nk.Regressor(**FIXED).fit(X[:200], y[:200]).save(path)
    path.write_bytes(path.read_bytes().replace(y[50].tobytes(), bytes(8)))
    model = nk.load(path).partial_fit(X[200:], y[200:])  # The rows are now copies.
    with pytest.raises(ValueError, match=r"model\.kin is damaged"):
        model.save(tmp_path / "more.kin")
    assert list(tmp_path.iterdir()) == [path]
