import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from scipy.stats import rankdata
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from nearkin.runtime.errors import InputError
from nearkin.storage import read_model, write_model
from nearkin.tables import SCALES, Encoder, Schema

X = np.random.default_rng(0).lognormal(size=(200, 3))


def encode(train, query=None, metric="euclidean", scale="auto", **options):
    schema, cells = Schema.learn_and_read(train)
    encoder = Encoder.learn(schema, cells, scale=scale, **options)
    return encoder.points(cells if query is None else schema.read(query), metric)


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ("standard", StandardScaler().fit_transform(X)),
        ("minmax", MinMaxScaler().fit_transform(X)),
        ("robust", RobustScaler().fit_transform(X)),
        ("quantile", (rankdata(X, axis=0) - 1) / 199),
    ],
)
@pytest.mark.parametrize("unit", [1, 1e-300, 1e306])
def test_scales_are_the_textbooks_at_any_magnitude(scale, expected, unit):
    assert_allclose(encode(X * unit, scale=scale), expected, atol=1e-12)


@pytest.mark.parametrize("scale", SCALES)
def test_row_order_changes_no_bit_and_points_are_finite(scale):
    table = np.column_stack(
        [X, np.full(200, 0.1), np.full(200, np.nan), np.where(X[:, 0] > 2, np.inf, X[:, 1])]
    )
    query = np.vstack([table, np.full(6, np.nan), np.full(6, -1e308)])
    points = encode(table, query, scale=scale)
    assert np.isfinite(points).all() and points.flags.c_contiguous
    assert_array_equal(points, encode(table[::-1], query, scale=scale))


def test_a_gap_is_the_median_with_a_flag():
    assert_array_equal(encode([[1], [2], [9], [None]], scale=None), [[1, 0], [2, 0], [9, 0], [2, 1]])


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, np.inf])
@pytest.mark.parametrize("levels", [["a"], ["a", "b"], ["yes", "no"], ["a", None], ["a", "b", "c", None]])
def test_different_categories_are_one_apart(levels, p):
    points = encode({"c": levels}, {"c": [*levels, "unseen"]}, metric=p)
    assert_allclose(pdist(points, "minkowski", p=p), 1, rtol=0 if p in (1, 2) else 1e-15)


def test_thousands_of_levels_stay_small_and_apart(caplog):
    levels = [f"town {n}" for n in range(3000)]
    points = encode({"c": levels * 2}, {"c": [*levels[::3], "unseen"]}, metric="manhattan")
    distances = pdist(points, "cityblock")
    assert points.shape[1] < 250 and "3,000 levels" in caplog.text
    assert distances.min() >= 0.6 - 1e-12 and distances.max() <= 1 + 1e-12
    assert np.isclose(distances, 1).mean() > 0.8


@pytest.mark.parametrize(("salary", "order"), [(45_000, [4, 1, 5, 2, 3]), (100_000, [4, 3, 2, 1, 5])])
def test_the_customer_example(salary, order):
    table = {
        "Customer": [1, 2, 3, 4, 5],
        "Gender": list("FMMFM"),
        "Age": [27, 51, 52, 33, 45],
        "Salary": ["19,000", "64,000", "105,000", "55,000", "45,000"],
    }
    query = encode(table, {"Gender": "F", "Age": 45, "Salary": salary}, scale="minmax")
    assert (cdist(query, encode(table, scale="minmax"))[0].argsort() + 1).tolist() == order


def test_weights_multiply_the_scaled_column_and_survive_saving(tmp_path):
    schema, cells = Schema.learn_and_read({"c": ["a", "b"], "n": [0.5, 7.5]})
    encoder = Encoder.learn(schema, cells, scale="minmax", feature_weights={"C": 3, "n": 4})
    write_model(tmp_path / "m", "test", encoder.to_state())
    assert pdist(Encoder.from_state(read_model(tmp_path / "m")[1]).points(cells)) == 5
    assert encoder.owners.tolist() == [1, 0, 0]
    for weights, message in [({"m": 1}, "no column 'm'"), ({"n": -1}, "0 or more"), ([0, 0], "weight 0")]:
        with pytest.raises(InputError, match=message):
            Encoder.learn(schema, cells, scale=None, feature_weights=weights)


def test_a_long_table_matches_its_rows_one_by_one():
    rng = np.random.default_rng(1)
    table = {
        "n": np.where(rng.random(60_000) < 0.1, np.nan, rng.random(60_000)),
        "c": rng.choice(list("abc"), 60_000),
    }
    last = {name: values[-1] for name, values in table.items()}
    assert_array_equal(encode(table)[-1:], encode(table, last))


def test_a_gap_first_met_in_a_query_takes_the_training_median():
    assert_array_equal(encode([[1], [2], [9]], [[None]], scale=None), [[2]])
