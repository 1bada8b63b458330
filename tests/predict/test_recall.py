import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin as nk
from nearkin.cli import main
from nearkin.runtime.errors import InputError

R = np.random.default_rng
FIXED = {"n_neighbors": 10, "metric": "euclidean", "weights": "distance", "feature_weights": None}


@pytest.fixture(scope="module")
def rows():
    X = R(0).normal(size=(40_300, 32))
    return X[:40_000], X[:40_000, 0], X[40_000:]


@pytest.mark.parametrize("recall", [0, 1.5, "high"])
def test_a_recall_must_be_a_share(recall):
    with pytest.raises(InputError, match="recall"):
        nk.Classifier(recall=recall).fit([[0], [1]], [0, 1])


def test_the_default_is_exact_and_says_nothing_of_recall():
    model = nk.Regressor().fit([[0], [1], [2]], [0, 1, 2])
    assert model.recall_ == 1 and "recall" not in model.settings()


def test_a_lower_recall_is_met_reported_explained_and_kept(rows, tmp_path):
    X, y, queries = rows
    model, exact = (nk.Regressor(**FIXED, recall=recall).fit(X, y) for recall in (0.8, 1))
    found, truth = (each.neighbors(queries).rows.reshape(-1, 10) for each in (model, exact))
    share, predicted = (found[:, :, None] == truth[:, None]).any(axis=2).mean(), model.predict(queries)

    assert 0.78 < share < 1 and model.recall_ == pytest.approx(share, abs=0.06)
    assert model.settings()["recall"] == 0.8
    for row in np.flatnonzero((found != truth).any(axis=1))[:3]:
        (why,) = model.explain(queries[[row]])
        assert_allclose(sum(each.weight * each.target for each in why.neighbors), predicted[row])
    model.save(tmp_path / "model.kin")
    loaded = nk.load(tmp_path / "model.kin")
    assert loaded.settings() == model.settings()
    assert_array_equal(loaded.predict(queries), predicted)
    assert 0.78 < loaded.partial_fit(queries[:5], y[:5]).recall_ < 1


def test_the_commands_take_a_recall_and_report_it(tmp_path, capsys):
    table, model = tmp_path / "table.csv", tmp_path / "model.kin"
    table.write_text("a,b\n" + "".join(f"{i / 8},{i / 4}\n" for i in range(20)))
    options = ["--target", "b", "--decimal", ".", "--recall", "0.9"]
    printed = []
    for line in (["fit", table, "-o", model, *options], ["info", model], ["evaluate", table, *options]):
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, line), "--json"])
        printed.append(json.loads(capsys.readouterr().out))
    for facts in (*printed[:2], printed[2]["settings"][0]):
        assert (facts["recall"], facts["measured_recall"]) == (0.9, 1)
