"""Small cases whose answers can be worked out on paper."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import Classifier, Regressor

PLAIN = {"metric": "euclidean", "weights": "uniform", "scale": None, "feature_weights": None}
CUSTOMERS = {
    "gender": ["F", "M", "M", "F", "M"],
    "age": [27, 51, 52, 33, 45],
    "salary": [19_000, 64_000, 105_000, 55_000, 45_000],
}
RESPONDS = ["no", "yes", "yes", "yes", "no"]


def plain(kind, k, **changes):
    return kind(n_neighbors=k, **PLAIN | changes)


def customer(frame, salary):
    return frame({"gender": ["F"], "age": [45], "salary": [salary]})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(("k", "answer", "yes"), [(1, "yes", 1), (3, "no", 1 / 3), (5, "yes", 0.6)])
def test_the_customer_example(frame, k, answer, yes):
    model = plain(Classifier, k, scale="minmax").fit(frame(CUSTOMERS), RESPONDS)
    assert list(model.predict(customer(frame, 45_000))) == [answer]
    assert_allclose(np.asarray(model.predict_proba(customer(frame, 45_000))), [[1 - yes, yes]])


@pytest.mark.parametrize(("salary", "order"), [(45_000, [4, 1, 5, 2, 3]), (100_000, [4, 3, 2, 1, 5])])
def test_the_customers_neighbours(salary, order):
    model = plain(Classifier, 5, scale="minmax").fit(pl.DataFrame(CUSTOMERS), RESPONDS)
    assert_array_equal(model.neighbors(customer(pl.DataFrame, salary)).rows + 1, order)


@pytest.mark.parametrize("step", [1, -1])
def test_identical_rows_share_the_vote(step):
    model = plain(Classifier, 3).fit(np.ones((10, 1)), ([0] * 3 + [1] * 7)[::step])
    assert_allclose(model.predict_proba([[1]]), [[0.3, 0.7]])


def test_a_tied_vote_goes_to_the_nearer_class():
    model = plain(Classifier, 2).fit([[0.1], [5], [9]], ["z", "a", "a"])
    shares = model.predict_proba([[0]])
    assert model.predict([[0]])[0] == "z" == model.classes_[shares.argmax()]
    assert_allclose(shares, [[0.5, 0.5]])


@pytest.mark.parametrize("labels", [["b", "a"], ["a", "b"]])
@pytest.mark.parametrize("k", [1, 2, "all"])
def test_a_vote_tied_in_distance_too_goes_to_the_first_class(labels, k):
    assert plain(Classifier, k).fit([[-1], [1]], labels).predict([[0]])[0] == "a"


def test_rows_tied_at_the_last_place_share_it():
    assert plain(Regressor, 2).fit([[2], [2], [2], [5]], [10, 20, 90, 0]).predict([[2]]) == pytest.approx(40)
    assert plain(Regressor, 2).fit([[0], [1], [-1]], [0, 10, 30]).predict([[0]]) == pytest.approx(10)


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
def test_ties_survive_the_rounding_of_scaling(scale):
    x = np.arange(5000.0)[:, None] * 7 + 3
    model = plain(Regressor, 1, scale=scale).fit(x, x.ravel())
    assert_allclose(model.predict(x[:-1] + 3.5), x[:-1, 0] + 3.5, rtol=1e-12)


def test_a_small_true_difference_is_no_tie():
    assert plain(Regressor, 1).fit([[-1], [1 + 1e-11]], [0, 10]).predict([[0]])[0] == 0
    assert plain(Regressor, 1).fit([[0], [1]], [0, 10]).predict([[1e11]])[0] == 10


@pytest.mark.parametrize("weights", ["inverse_square", "distance"])
def test_an_exact_match_takes_the_whole_vote(weights):
    assert plain(Regressor, 3, weights=weights).fit([[0], [1], [2]], [5, 7, 11]).predict([[1]])[0] == 7


@pytest.mark.parametrize("far", [1e4, 1e9])
def test_gaussian_weights_far_from_every_row_give_the_nearest(far):
    assert plain(Regressor, 3, weights="gaussian").fit([[0], [1], [2]], [5, 7, 11]).predict([[far]])[0] == 11


@pytest.mark.parametrize("unit", [1e-160, 1e160])
@pytest.mark.parametrize("weights", ["inverse", "inverse_square", "distance", "gaussian"])
def test_weights_do_not_depend_on_the_unit(weights, unit):
    x, y = np.array([[0.0], [1], [3], [7]]), [1, 2, 4, 8]
    expected = plain(Regressor, 3, weights=weights).fit(x, y).predict([[1.4]])
    assert_allclose(plain(Regressor, 3, weights=weights).fit(x * unit, y).predict([[1.4 * unit]]), expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_an_unseen_category_is_as_far_as_any_other(metric):
    model = plain(Regressor, 3, metric=metric).fit(pl.DataFrame({"c": ["blue", "green", "red"]}), [1, 2, 6])
    assert_allclose(model.neighbors(pl.DataFrame({"c": ["teal", "red"]})).distances, [1, 1, 1, 0, 1, 1])


def test_categories_match_whatever_their_case():
    model = plain(Regressor, 1).fit(pl.DataFrame({"c": ["Month-to-month", "One year"]}), [1, 12])
    assert model.predict(pl.DataFrame({"c": ["month-to-month"]}))[0] == 1


def test_a_row_number_in_a_file_sorted_by_label_is_no_feature():
    noise = np.random.default_rng(0).normal(size=200)
    model = Classifier().fit(pl.DataFrame({"n": range(200), "x": noise}), [0] * 100 + [1] * 100)
    first, last = (model.predict_proba(pl.DataFrame({"n": [n], "x": [0.1]})) for n in (0, 199))
    assert_array_equal(first, last)


def test_an_empty_query_and_a_huge_one_are_answered():
    rng = np.random.default_rng(0)
    houses = pl.DataFrame({"area": rng.uniform(50, 200, 80), "kind": rng.choice(["flat", "villa"], 80)})
    prices = houses["area"].to_numpy() * 1000
    answers = (
        Regressor().fit(houses, prices).predict(pl.DataFrame({"area": [None, 2000], "kind": [None, "villa"]}))
    )
    assert prices.min() <= answers[0] < answers[1] <= prices.max()
