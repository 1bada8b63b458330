import json

import numpy as np
import polars as pl
import pytest

import nearkin as nk
from nearkin.predict import splits
from nearkin.predict.scores import Estimate, number_estimates


def test_scores_stand_beside_baselines():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = np.hypot(*X.T) > 1.5
    model = nk.Classifier()
    result = nk.evaluate(model, X, y)
    assert result.scores["trivial"]["accuracy"].value == pytest.approx(1 - y.mean())
    assert result.scores["trivial"]["balanced_accuracy"].value == pytest.approx(0.5)
    assert result.scores["model"]["accuracy"].value > 0.93 > result.scores["linear"]["accuracy"].value
    assert "against logistic regression: better" in str(result)
    assert json.loads(json.dumps(result.to_dict()))["rows"] == 400
    assert not hasattr(model, "classes_")


def test_a_straight_line_is_conceded_to_the_linear_baseline():
    X = np.random.default_rng(1).normal(size=(200, 6))
    result = nk.evaluate(nk.Regressor(), X, X.sum(axis=1))
    assert result.scores["linear"]["r2"].value > 0.999
    assert result.scores["trivial"]["r2"].value == pytest.approx(0, abs=0.03)
    assert "against ridge regression: worse" in str(result)


def test_a_row_number_does_not_leak_into_the_folds():
    X = pl.DataFrame({"n": range(300), "noise": np.random.default_rng(2).normal(size=300)})
    accuracy = nk.evaluate(nk.Classifier(), X, np.arange(300) >= 150).scores["model"]["accuracy"]
    assert accuracy.value < 0.6


def test_groups_stop_a_model_from_recognising_people():
    rng = np.random.default_rng(3)
    person = np.arange(60).repeat(5)
    X = pl.DataFrame(rng.normal(size=(60, 4))[person] + rng.normal(0, 0.01, (300, 4)))
    y = rng.integers(0, 2, 60)[person]
    assert nk.evaluate(nk.Classifier(), X, y).scores["model"]["accuracy"].value > 0.95
    by_array = nk.evaluate(nk.Classifier(), X, y, groups=person).scores["model"]["accuracy"]
    by_name = nk.evaluate(nk.Classifier(), X.with_columns(who=person.astype(str)), y, groups="who")
    assert max(by_array.value, by_name.scores["model"]["accuracy"].value) < 0.7
    assert by_array.margin > 0.1  # That of 60 people, not of 300 rows.


def test_time_is_read_as_dates_and_never_runs_backwards():
    days = np.random.default_rng(4).permutation(120)
    dates = pl.Series(np.datetime64("2024-01-01") + days).dt.strftime("%d/%m/%Y")
    result = nk.evaluate(nk.Regressor(1), pl.DataFrame({"day": dates}), days, time="day")
    assert result.rows == 100
    assert result.scores["model"]["mae"].value == pytest.approx(10.5)  # The next 20 days, from the last.


def test_equal_times_are_never_split():
    times = np.random.default_rng(5).integers(0, 4, 100)
    for train, held_out in splits.by_time(times, 5).folds:
        assert times[train].max() < times[held_out].min()


def test_a_class_with_one_row_counts_as_missed():
    X, y = np.r_[np.zeros(10), np.ones(10), 5][:, None], ["b"] * 10 + ["c"] * 10 + ["a"]
    assert nk.evaluate(nk.Classifier(1), X, y).scores["model"]["accuracy"].value == pytest.approx(20 / 21)


def test_a_perfect_score_on_few_rows_is_still_uncertain():
    y = np.arange(20) % 2
    accuracy = nk.evaluate(nk.Classifier(1), y[:, None], y).scores["model"]["accuracy"]
    assert accuracy.value == 1
    assert (1 - accuracy.margin) ** 20 == pytest.approx(0.05)


def test_intervals_cover_the_truth_95_times_in_100():
    rng, rows, covered = np.random.default_rng(6), np.arange(300), []
    for _ in range(400):
        signal = rng.normal(size=300)
        found = number_estimates(signal, signal + rng.normal(size=300), np.ones(300))
        found["rate"] = Estimate.mean(rng.random(300) < 0.3, np.ones(300))
        truths = {"rmse": 1, "mae": np.sqrt(2 / np.pi), "r2": 0.5, "rate": 0.3}
        covered.append(
            [abs(found[name].value - true) <= found[name].score(rows).margin for name, true in truths.items()]
        )
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.035)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds"),
        ({"folds": 11}, "only 10 rows"),
        ({"time": "tim"}, "Did you mean 'time'"),
        ({"time": "kind"}, "dates or numbers"),
        ({"time": "time", "groups": "kind"}, "not both"),
        ({"groups": [1] * 10}, "one group"),
        ({"groups": [1, 2]}, "10 rows"),
    ],
)
def test_bad_splits_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        nk.evaluate(
            nk.Regressor(), pl.DataFrame({"time": range(10), "kind": ["a", "b"] * 5}), range(10), **options
        )
