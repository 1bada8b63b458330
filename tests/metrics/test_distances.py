"""Known answers, declared axioms, and the messages for data that a metric does not suit."""

import itertools
import math
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, issparse

from nearkin import Index, distance, load, pairwise
from nearkin.metrics import make_metric, metric_names
from tests.oracles import SUITES, R, true_distances, words

BYTES = np.array([10, 200], np.uint8), np.array([30, 100], np.uint8)


@pytest.mark.parametrize(
    ("a", "b", "metric", "expected"),
    [
        (*BYTES, "euclidean", 101.98039),
        (*BYTES, "manhattan", 120),
        (*BYTES, "chebyshev", 100),
        (*BYTES, "cosine", 0.0290193),
        ([1, 2, 3], [3, 6, 9], "cosine", 0),
        ([1e200, 0], [0, 1e-200], "cosine", 1),
        ([0, 0], [1, 2], "cosine", 1),
        ([0, 0], [0, 0], "cosine", 0),
        (1e9 + np.array([1, 2, 3]), [3, 2, 1], "correlation", 2),
        ({4, 7, 9}, {5, 8, 2}, "jaccard", 1),
        ({1, "a", (2, 3)}, {1.0, "1", (2, 3)}, "jaccard", 0.5),
        (set(), set(), "jaccard", 0),
        ("karolin", "kathrin", "hamming", 3),
        (["red", 1, "x"], ["red", "1", "y"], "hamming", 2),
        ("café", unicodedata.normalize("NFD", "café"), "edit", 0),
        ("a" * 300, "b", "edit", 300),
        ("a\0", "a", "edit", 1),
        ("ca", "abc", "edit", 3),
        ("ca", "abc", "damerau", 2),
        ([0, 180], [0, -180], "haversine", 0),
        ([90, 10], [90, 70], "haversine", 0),
        ([90, 0], [-90, 0], "haversine", math.pi * 6371.0088),
    ],
)
def test_known_distances(a, b, metric, expected):
    assert distance(a, b, metric) == pytest.approx(expected, rel=2e-6, abs=1e-15)


def test_every_metric_is_in_the_suites():
    assert {metric for metric, *_ in SUITES.values()} | {"gower"} == set(metric_names())


@pytest.mark.parametrize("suite", SUITES)
def test_declared_axioms_hold_and_the_others_fail(suite):
    metric, options, _, make = SUITES[suite]
    rows = make(R(0), 90)
    if metric in ("cosine", "correlation"):
        rows = rows.toarray() if issparse(rows) else rows
        rows[1] = 2 * rows[0]
    table = pairwise(rows, metric=metric, **options)
    listed = list(rows.toarray() if issparse(rows) else rows)
    equal = np.array([[np.all(a == b) for b in listed] for a in listed])
    assert not table[equal].any()
    observed = (
        (table >= 0).all(),
        (table[~equal] > 0).all(),
        (table == table.T).all(),
        (table[:, None, :] <= (table[:, :, None] + table[None, :, :]) * (1 + 1e-12)).all(),
    )
    assert observed == make_metric(metric, **options).axioms or (suite == "minkowski 0.5" and all(observed))


def test_minkowski_below_one_breaks_the_triangle_inequality():
    assert distance([0, 0], [1, 1], "minkowski", p=0.5) == pytest.approx(4)
    assert not make_metric("minkowski", p=0.5).axioms.triangle


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "mahalanobis"])
def test_a_row_is_exactly_zero_from_its_copy(metric):
    rows = R(0).normal(size=(100, 20))
    assert not Index(rows, metric).search(rows.copy(), k=1).distances.any()
    assert not Index(rows, metric).search(rows[7], k=1).distances.any()


@pytest.mark.parametrize("p", [0.3, 2.5, 7, 300, 1e6 + 0.5, math.inf])
@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_any_power_at_any_magnitude(p, size):
    gaps = np.array([0.3, 0, 1, 0.999, 1e-5])
    expected = 1 if p == math.inf else math.fsum(gaps**p) ** (1 / p)
    assert distance(gaps * size, np.zeros(5), "minkowski", p=p) == pytest.approx(
        expected * size, rel=1e-12, abs=0
    )


def test_mahalanobis_learns_once_and_ignores_redundant_columns():
    rows = np.array([[0, 0], [1, 0], [0, 1], [2, 3]])
    padded = np.column_stack([rows * 1e160, 1.7e9 + rows.sum(axis=1), np.full(4, 0.1)])
    for data, batch in itertools.product((rows, padded), (1, 4)):
        found = Index(data, "mahalanobis").search(data[:batch], k=4)
        assert found.distances[0][found.rows[0] == 1].item() == pytest.approx(1.549193)
    assert distance([0, 0], [2, 3], "mahalanobis", covariance=np.diag([4, 9])) == pytest.approx(2**0.5)


def test_hamming_tells_huge_integers_apart():
    distances, rows = Index(np.array([[2**53], [2**53 + 1]]), "hamming").search([[2**53 + 1]], k=2)
    assert (rows.tolist(), distances.tolist()) == ([[1, 0]], [[0, 1]])


def test_hamming_on_bits_takes_other_codes_later():
    rows, queries = R(0).integers(0, 2, (200, 12)), R(1).integers(0, 3, (9, 12))
    index = Index(rows, "hamming", method="screen")
    assert_array_equal(
        index.search(queries, 4).distances, np.sort(true_distances(queries, rows, "hamming"))[:, :4]
    )


def test_categories_survive_saving_and_unseen_ones_match_nothing(tmp_path):
    frame = pd.DataFrame({"colour": ["red", "blue"], "size": [1, 2]})
    Index(frame, "hamming", feature_weights={"size": 3}).save(tmp_path / "index.kin")
    index = load(tmp_path / "index.kin")
    index.add([["green", 2]])
    assert index.search([["teal", 2], ["green", 1]], k=3).distances.tolist() == [[1, 1, 4], [1, 3, 4]]


def test_damerau_on_every_short_pair():
    strings = ["".join(letters) for n in range(6) for letters in itertools.product("abc", repeat=n)]
    assert_array_equal(pairwise(strings, metric="damerau"), true_distances(strings, strings, "damerau"))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_weights_and_layouts_agree(metric):
    rows, weights = R(0).normal(size=(20, 6)) * (R(1).random((20, 6)) < 0.6), R(2).random(6)
    truth = true_distances(rows * weights, rows * weights, metric)
    for a, b in itertools.product((rows, csr_array(rows)), repeat=2):
        assert_allclose(pairwise(a, b, metric, feature_weights=weights), truth, atol=1e-14)


@pytest.mark.parametrize(
    ("data", "metric", "message"),
    [
        ([[1, 2], [3, 4]], "edit", "numbers. Use metric='euclidean'"),
        ([1, 2], "damerau", "numbers. Use metric='euclidean'"),
        (["a", None], "edit", "None at row 1"),
        (["apple", "pear"], "euclidean", "'apple'. Use metric='edit'"),
        ([["a", 1], ["b", 2]], "cosine", "Use metric='gower'"),
        ([{1}, {2}], "manhattan", "Use metric='jaccard'"),
        ([[0, 0.5]], "jaccard", "0.5 at row 0, column 1.*metric='cosine'"),
        ([{1}, [2]], "jaccard", "Row 1 .* list"),
        ([[0, 0.5]], "hamming", "real values such as 0.5. Use metric='manhattan'"),
        (["ab", "abc"], "hamming", "row 1 .* 3 letters, not 2. Use metric='edit'"),
        ([["a", None]], "hamming", "row 0, column 1"),
        ([[1, 2, 3]], "haversine", "3 columns"),
        ([[120, 30]], "haversine", "latitude 120"),
        ([[1, 2, 3], [0.1, 0.1, 0.1]], "correlation", "Row 1 .* constant"),
        (csr_array([[1, 2]]), "mahalanobis", "sparse matrix. Use metric='cosine'"),
        ([[1, 2]], "mahalanobis", "one row"),
    ],
)
def test_unsuitable_data_gets_a_message_with_a_way_out(data, metric, message):
    with pytest.raises(ValueError, match=message):
        Index(data, metric)


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        ([[1, 2], [2, 1]], "not positive semi-definite"),
        ([[-1e-12, 0], [0, 1]], "not positive semi-definite"),
        ([[0, 1], [1, 1]], "not positive semi-definite"),
        ([[1, 0.5], [0, 1]], "not symmetric"),
        (np.eye(3), "2 by 2"),
    ],
)
def test_an_impossible_covariance_is_refused(covariance, message):
    with pytest.raises(ValueError, match=message):
        Index(np.eye(2), "mahalanobis", covariance=covariance)


@pytest.mark.parametrize("names", [("lon", "lat"), ("pickup_longitude", "pickup_latitude"), ("Lng", "y")])
def test_haversine_reads_the_order_from_the_names(names):
    places = pd.DataFrame([[0, 60], [10, 60]], columns=names)
    assert pairwise(places, metric="haversine")[0, 1] == pytest.approx(555.45, abs=0.01)


@pytest.mark.parametrize("metric", ["edit", "damerau"])
@pytest.mark.parametrize(("alphabet", "longest"), [("abc", 7), ("abcdef", 18), ("abcd", 36)])
def test_edit_distances_of_many_short_strings(metric, alphabet, longest):
    rows, queries = words(R(0), 700, alphabet, longest), words(R(1), 700, alphabet, longest)
    assert (pairwise(queries, rows, metric) == true_distances(queries, rows, metric)).all()
