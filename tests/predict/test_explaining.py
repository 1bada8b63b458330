"""A prediction is its explanation."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import nearkin as nk
from nearkin import Classifier, Regressor
from tests.predict.test_learning import R, houses

OPTIONS = [
    {},
    {"n_neighbors": 9},
    {"feature_weights": None},
    {"n_neighbors": 4, "weights": "inverse"},
    {"metric": "gower"},
]


@pytest.mark.parametrize(
    "options", [*OPTIONS, {"n_neighbors": "all", "combine": "linear"}, {"combine": "mean"}]
)
def test_weights_and_adjustments_reproduce_a_number(options):
    (X, y), (new, _) = houses(R(0), 400), houses(R(1), 12)
    model = Regressor(**options).fit(X, y, sample_weight=R(2).integers(0, 3, 400))
    for told, predicted in zip(model.explain(new).to_dict()["explanations"], model.predict(new), strict=True):
        neighbours, bounds = told["neighbors"], told["calibration"] or {"low": -np.inf, "high": np.inf}
        assert sum(each["weight"] for each in neighbours) == pytest.approx(1)
        assert all(each["weight"] > 0 and each["target"] == y[each["row"]] for each in neighbours)
        total = sum(each["weight"] * (each["target"] + each["adjustment"]) for each in neighbours)
        assert np.clip(total, bounds["low"], bounds["high"]) == pytest.approx(predicted, rel=1e-9)


@pytest.mark.parametrize("cuts", [[300], [200, 300, 400]])
@pytest.mark.parametrize("options", OPTIONS)
def test_weights_and_adjustments_reproduce_the_probabilities(options, cuts):
    (X, y), (new, _) = houses(R(0), 400), houses(R(1), 12)
    model = Classifier(class_weight="balanced", **options).fit(X, np.searchsorted(cuts, y))
    for told, expected in zip(model.explain(new), model.predict_proba(new), strict=True):
        shares = np.array(
            [
                sum(
                    each.weight * ((each.target == label) + each.adjustment[label]) for each in told.neighbors
                )
                for label in model.classes_
            ]
        )
        if told.calibration:
            shares = (np.maximum(shares, 0) + told.calibration["floor"]) ** told.calibration["sharpness"]
        assert_allclose(shares / shares.sum(), expected, atol=1e-9)
        assert told.prediction == model.classes_[expected.argmax()]


def test_an_explanation_speaks_in_the_users_terms():
    customers = pl.DataFrame(
        {
            "customer_id": ["c1", "c2", "c3", "<b>c4</b>", "c5"],
            "gender": list("FMMFM"),
            "age": [27, 51, 52, 33, 45],
            "salary": [19_000, 64_000, 105_000, 55_000, 45_000],
        }
    )
    model = Classifier(3, metric="euclidean", weights="uniform", scale="minmax").fit(
        customers, ["no", "yes", "yes", "yes", "no"]
    )
    explanations = model.explain({"gender": "F", "age": 45, "salary": 45_000})
    (told,) = explanations
    assert [each.name for each in told.neighbors] == ["<b>c4</b>", "c1", "c5"]
    assert told.neighbors[1].values == {"customer_id": "c1", "gender": "F", "age": 27, "salary": 19_000}
    assert (told.prediction, told.by_k, told.unusual) == ("no", {1: "yes", 3: "no", 5: "yes"}, [])
    squares = {"gender": 1, "age": (12**2 + 18**2) / 25**2, "salary": (10**2 + 26**2) / 86**2}
    assert told.distance_shares == pytest.approx(
        {name: part / sum(squares.values()) for name, part in squares.items()}
    )
    assert "no, with probability 67%" in str(explanations) and "changes with k" in str(explanations)
    assert "&lt;b&gt;c4" in explanations._repr_html_() and "<b>" not in explanations._repr_html_()
    assert json.loads(json.dumps(told.to_dict()))["prediction"] == "no"


def test_what_the_neighbours_have_in_common():
    X, y = houses(R(0), 800)
    (told,) = Regressor().fit(X, y).explain({"area": 195, "age": 40, "town": "a", "luck": 0.5})
    assert "area is high" in [trait.subject for trait in told.in_common]


def test_the_overall_figures_are_those_of_the_training_rows():
    X = pl.DataFrame({"age": np.arange(100.0), "plan": ["basic"] * 75 + ["pro"] * 25})
    model = Regressor(5, metric="euclidean", weights="uniform", feature_weights=None, ids=None)
    model.fit(X, np.arange(100))
    (old,), (young,) = model.explain({"age": 78, "plan": "pro"}), model.explain({"age": 2, "plan": "basic"})
    assert (old.in_common[0].subject, old.in_common[0].overall) == ("plan is pro", 0.25)
    assert (young.in_common[0].subject, young.in_common[0].overall) == ("age is low", 49.5)


def test_odd_rows_are_answered_and_marked():
    (X, y), (new, _) = houses(R(0), 800), houses(R(1), 500)
    model = Regressor().fit(X, y)
    assert model.is_unusual(new).mean() < 0.02
    usual = {"area": 100, "age": 40, "town": "a", "luck": 0.5}
    odd = [dict.fromkeys(usual), usual | {"area": 2000}, usual | {"luck": 50}, usual | {"town": "z"}]
    assert model.is_unusual(odd).all() and np.isfinite(model.predict(odd)).all()
    reasons = [told.unusual[0] for told in model.explain(odd)]
    assert reasons[0] == "all of its cells are empty" and reasons[1].startswith(
        "area is 2,000, where training had"
    )


def test_evaluate_points_out_duplicates_and_giveaways():
    X, y = houses(R(0), 200)
    model = Classifier(5, metric="euclidean", weights="uniform", feature_weights=None)
    assert nk.evaluate(model, X, y > 300).warnings == []
    leaky = X.with_columns(refund=np.where(y > 300, R(1).random(200), np.nan))
    (warning,) = nk.evaluate(model, leaky, y > 300).warnings
    assert warning.startswith("Column 'refund' alone gets 100.0%")
    twice, labels = pl.concat([X, X]), np.tile(y > 300, 2)
    assert "have a duplicate" in nk.evaluate(model, twice, labels).warnings[-1]
    assert not any(
        "duplicate" in text
        for text in nk.evaluate(model, twice, labels, groups=np.arange(400) % 200).warnings
    )
    (warning,) = nk.evaluate(Regressor(3, feature_weights=None), X.with_columns(tax=y / 5), y).warnings
    assert warning.startswith("Column 'tax' alone explains")


def test_plots(tmp_path):
    X, y = houses(R(0), 200)
    model = Regressor().fit(X.rename({"area": r"$\frac$"}), y)
    importances, curve = model.plot(path=tmp_path / "both.png").axes
    assert len(importances.patches) == 4 and curve.lines[0].get_xdata()[0] == 1
    assert (tmp_path / "both.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="no curve over k"):
        Regressor(3).fit(X, y).plot("curve")


def test_exact_matches_and_dates_print_and_convert():
    X, y = houses(R(0), 60)
    X = X.with_columns(sold=pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(60) * 7 % 60))
    explanations = Regressor(10, weights="distance").fit(X, y).explain(X[:1])
    assert "from its nearest neighbour" in str(explanations)
    assert json.loads(json.dumps(explanations.to_dict()))["explanations"][0]["query"]["sold"] == "2020-01-01"


def test_what_counts_as_unusual_does_not_give_away_the_extreme_values():
    probes, verdicts = np.linspace(-80, 180, 261), []
    for highest in (100.0, 101.3):
        rows = np.append(np.linspace(0, 90, 50), highest)
        model = nk.Regressor(3, scale=None).fit(rows[:, None], rows)
        verdicts.append(
            ["where training had" in str(each.unusual) for each in model.explain(probes[:, None])]
        )
    assert verdicts[0] == verdicts[1]
    assert verdicts[0][-1] > verdicts[0][220]
