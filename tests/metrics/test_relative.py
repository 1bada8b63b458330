"""Bray-Curtis and Canberra distance, and their screens, on values of every size."""

import numpy as np
import pytest

from nearkin import Index, KMedoids, Regressor, distance
from tests.oracles import NUMBERS, R, assert_nearest, assert_same, true_distances

KINDS = {
    **NUMBERS,
    "any size": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.integers(-290, 290, (n, 1)),
    "bytes": lambda rng, n, d: rng.integers(0, 256, (n, d), np.uint8),
    "float32": lambda rng, n, d: (rng.random((n, d)) * 3e38).astype(np.float32),
    "one huge column": lambda rng, n, d: rng.random((n, d)) + 1e5 * (np.arange(d) == 0),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["braycurtis", "canberra"])
def test_the_screen_loses_no_neighbour(metric, kind):
    for columns in (1, 4, 37, 600):
        data = KINDS[kind](R(columns), 420, columns)
        rows, queries = data[:400], np.vstack([data[390:], np.zeros_like(data[:1])])
        expected = Index(rows, metric, method="exhaustive").search(queries, 7)
        assert_nearest(expected, true_distances(queries, rows, metric))
        assert_same(Index(rows, metric, method="screen").search(queries, 7), expected)


@pytest.mark.parametrize(
    ("a", "b", "braycurtis", "canberra"),
    [([1, 0, 3], [3, 0, 3], 0.2, 0.5), ([0, 0], [0, 0], 0, 0), ([1, -2], [-1, 0], 1, 2)],
)
def test_known_distances(a, b, braycurtis, canberra):
    assert (distance(a, b, "braycurtis"), distance(a, b, "canberra")) == (braycurtis, canberra)


@pytest.mark.parametrize("metric", ["braycurtis", "canberra"])
def test_values_whose_sum_could_overflow_are_refused(metric):
    with pytest.raises(ValueError, match=r"row 1, column 0.*Scale them all down"):
        Index([[1.0], [-1e308]], metric)


@pytest.mark.parametrize("metric", ["braycurtis", "canberra"])
def test_models_do_not_centre_columns_whose_zero_matters(metric):
    rows, queries, y = R(0).lognormal(size=(60, 3)), R(1).lognormal(size=(30, 3)), np.arange(60.0)
    nearest = true_distances(queries, rows, metric).argmin(axis=1)
    assert Regressor(1, metric=metric).fit(rows, y).predict(queries).tolist() == nearest.tolist()
    medoids = KMedoids(4, metric=metric).fit(rows)
    closest = true_distances(queries, np.asarray(medoids.cluster_centers_), metric).argmin(axis=1)
    assert medoids.predict(queries).tolist() == closest.tolist()
