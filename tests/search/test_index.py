"""What `Index` promises its callers."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, issparse, vstack

import nearkin as nk
from nearkin import Index
from nearkin.search import pairwise
from tests.oracles import SUITES, R, assert_same, true_distances


def test_a_large_offset_costs_no_precision():
    distances, rows = Index(1.7e9 + np.array([0, 9, 3, 20])).search([1.7e9 + 4], k=2)
    assert (rows.tolist(), distances.tolist()) == ([[2, 0]], [[1, 4]])


@pytest.mark.parametrize("kind", [np.int64, np.uint64])
def test_integers_past_float64_stay_apart(kind):
    times = np.array([1_700_000_000_000_000_001 + step for step in (0, 9, 3, 20, 4)], kind)
    distances, rows = Index(times[:4]).search(times[4:], k=2)
    assert (rows.tolist(), distances.tolist()) == ([[2, 0]], [[1, 4]])


@pytest.mark.parametrize("count", [1, 1000])
def test_float32_rows_far_from_zero(count):
    rows = np.full((3, 128), 3000, np.float32)
    rows[:, 0] += [9, 3, 1]
    found = Index(rows).search(np.full((count, 128), 3000, np.float32), k=3)
    assert (found.rows.tolist(), found.distances.tolist()) == ([[2, 1, 0]] * count, [[1, 3, 9]] * count)


def test_squares_that_overflow():
    distances, rows = Index([[3e160], [2e160], [1e160]]).search([0], k=2)
    assert (rows.tolist(), distances.tolist()) == ([[2, 1]], [[1e160, 2e160]])


def test_cosine_of_nearly_parallel_float32_rows():
    distances, rows = Index(np.array([[1, 2e-4], [1, 1e-4]], np.float32), "cosine").search([1, 0], k=2)
    assert rows.tolist() == [[1, 0]]
    assert_allclose(distances, [[5e-9, 2e-8]], rtol=1e-6)


def test_no_row_is_its_own_neighbour():
    assert Index(np.ones((6, 2))).search(k=2).rows.tolist() == [[1, 2], [0, 2]] + [[0, 1]] * 4


@pytest.mark.parametrize("data", [np.arange(40_000) % 2, ["ab", "cd"] * 20_000])
def test_two_distinct_values_are_measured_once_each(data):
    index = Index(data, "edit" if isinstance(data, list) else "euclidean")
    found = index.search(k=2)
    assert found.rows[:5].tolist() == [[2, 4], [3, 5], [0, 4], [1, 5], [0, 2]]
    assert not found.distances.any()
    assert index._held[0].segment._structured[1][0].n_rows == 2


def test_the_callers_array_may_change_afterwards():
    rows = np.array([[0.0], [5.0]])
    index = Index(rows)
    rows[:] = 99
    assert index.search([4], k=1).distances.item() == 1


def test_a_read_only_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "rows.npy", rows := R(0).normal(size=(50, 3)))
    index = Index(mapped := np.load(tmp_path / "rows.npy", mmap_mode="r"))
    assert np.shares_memory(index.to_state()["segments"][0]["points"]["values"], mapped)
    assert_same(index.search(k=3), Index(rows).search(k=3))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_column_name(frame):
    index = Index(frame({"a": [0, 10], "b": [10.0, 0.0]}), feature_weights={"b": 2})
    distances, rows = index.search(frame({"b": [9], "a": [0]}), k=1)
    assert (rows.item(), distances.item()) == (0, 2)
    for row in ({"b": 9, "a": 0}, pd.Series({"b": 9, "a": 0})):
        assert index.search(row, k=1).distances.item() == 2
        assert nk.distance(row, pd.Series({"a": 0, "b": 9})) == 0
    with pytest.raises(ValueError, match="no column 'a'"):
        index.search(frame({"b": [9], "c": [0]}), k=1)


def test_no_queries_give_no_answers():
    index = Index(np.eye(3))
    assert index.search(np.empty((0, 3)), k=2).rows.shape == index.search([], k=2).rows.shape == (0, 2)
    assert len(index.within(np.empty((0, 3)), 1)) == 0


def test_within_includes_the_radius_and_can_stop_at_k():
    index = Index([0, 3, 5, 9])
    matches = index.within([2, 20, 9], 3)
    assert [found.rows.tolist() for found in matches] == [[1, 0, 2], [], [3]]
    assert (matches.counts.tolist(), matches[-1].distances.tolist()) == ([3, 0, 1], [0])
    assert index.within([2, 20], 3, k=2).rows.tolist() == [1, 0]
    assert [found.rows.tolist() for found in index.within(radius=3)] == [[1], [2, 0], [1], []]


def test_within_copes_with_very_uneven_counts():
    rows = np.vstack([R(0).normal(size=(3000, 2)) * 1e-3, R(1).normal(size=(3000, 2)) * 9])
    queries = rows[2998:3400]
    truth = true_distances(queries, rows, "euclidean")
    for found, line in zip(Index(rows).within(queries, 0.4), truth, strict=True):
        assert_array_equal(found.rows, line.argsort(kind="stable")[: (line <= 0.4).sum()])


def joined(parts):
    if issparse(parts[0]):
        return vstack(parts)
    return np.vstack(parts) if isinstance(parts[0], np.ndarray) else [row for part in parts for row in part]


@pytest.mark.parametrize("suite", SUITES)
def test_adding_removing_masking_and_saving(suite, tmp_path):
    metric, options, methods, make = SUITES[suite]
    rng = R(0)
    parts, queries = [make(rng, n) for n in (150, 1, 30, 2, 90, 7)], make(rng, 9)
    if metric == "mahalanobis":
        options = {"covariance": np.cov(parts[0].T)}
    table = pairwise(queries, joined(parts), metric, **options)
    index, alive = Index(parts[0], metric, method=methods[-1], **options), np.arange(280) < 150
    for part, first in zip(parts[1:], (150, 151, 181, 183, 273), strict=True):
        added = index.add(part)
        assert added[0] == first
        alive[added] = True
        index.remove(gone := rng.choice(np.flatnonzero(alive), 11, replace=False))
        alive[gone] = False
    index.save(tmp_path / "index.kin")
    for copy in (index, nk.load(tmp_path / "index.kin"), pickle.loads(pickle.dumps(index))):
        assert (len(copy), copy.rows.tolist()) == (alive.sum(), np.flatnonzero(alive).tolist())
        for where in (None, rng.random(280) < 0.6, np.arange(280) % 15 == 0):
            allowed = alive if where is None else alive & where
            expected = np.where(allowed, table, np.inf).argsort(kind="stable")[:, :5]
            assert_array_equal(copy.search(queries, 5, where=where).rows, expected)
        assert not (copy.search(k=3).rows == copy.rows[:, None]).any()


@pytest.mark.parametrize("share", [0.005, 0.2, 0.8])
@pytest.mark.parametrize("method", ["auto", "tree", "screen", "sort"])
def test_masks_reach_every_copy_of_a_point(method, share):
    rows, where = R(0).integers(0, 4, (3000, 2)).astype(float), R(1).random(3000) < share
    expected = np.where(where, true_distances(rows[:300], rows, "euclidean"), np.inf).argsort(kind="stable")
    assert_array_equal(Index(rows, method=method).search(rows[:300], 7, where=where).rows, expected[:, :7])


def test_a_removed_row_is_not_saved(tmp_path):
    index = Index([[1.0], [123456.789], [3.0]])
    index.remove([1])
    index.save(tmp_path / "index.kin")
    assert np.float64(123456.789).tobytes() not in (tmp_path / "index.kin").read_bytes()


def test_an_emptied_index_can_be_saved_and_filled_again(tmp_path):
    index = Index([[1.0], [2.0]])
    index.remove([0, 1])
    index.save(tmp_path / "index.kin")
    loaded = nk.load(tmp_path / "index.kin")
    assert (len(loaded), loaded.within([1.0], 5).counts.tolist()) == (0, [0])
    assert loaded.add([[7.0]]).tolist() == loaded.search([0.0], k=1).rows[0].tolist() == [2]


def test_added_rows_may_need_a_wider_type():
    index = Index(np.array([[1], [200]], np.uint8))
    index.add([[0.1], [1e9 + 0.5]])
    assert index.search([0.0], k=4).distances.tolist() == [[0.1, 1, 200, 1e9 + 0.5]]


def test_sparse_rows_are_never_made_dense():
    wide = csr_array(([1.0, 2.0, 2.0], [5, 2**40, 2**40], [0, 2, 3, 3]), (3, 2**41))
    for method in ("exhaustive", "inverted"):
        assert Index(wide, "manhattan", method=method).search(k=2).distances.tolist() == [
            [1, 3],
            [1, 2],
            [2, 3],
        ]


def test_a_function_is_a_metric():
    index = Index(R(0).normal(size=(40, 3)), lambda a, b: abs(a - b).sum())
    assert_array_equal(index.search(k=4).rows, Index(R(0).normal(size=(40, 3)), "manhattan").search(k=4).rows)
    assert index.search([0, 0, 0], k=1).rows.shape == (1, 1)
    by_length = Index(["a", "abcd", "abc"], lambda a, b: abs(len(a) - len(b)))
    by_length.add(["12345"])
    by_length.remove([1])
    assert by_length.within("wxyz", 1).rows.tolist() == [2, 3]
    with pytest.raises(ValueError, match="cannot be saved"):
        by_length.to_state()
    with pytest.raises(ValueError, match="gave nan"):
        Index([1, 2], lambda a, b: np.nan).search(k=1)


THREE = np.eye(3)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            lambda: Index(THREE).search(THREE, k=4),
            "4 neighbours, but the index holds 3 rows. Ask for at most 3",
        ),
        (lambda: Index(THREE).search(k=3), "besides the query itself. Ask for at most 2"),
        (lambda: Index(THREE).search(THREE, k=2, where=[True, False, False]), "that `where` allows"),
        (lambda: Index(THREE).search(THREE, k=1, where=[0, 1]), "must be 3 booleans"),
        (lambda: Index(THREE).search(THREE, k=0), "k is 0"),
        (lambda: Index(THREE).search(THREE, k=1.5), "k is 1.5"),
        (lambda: Index(THREE).search([[1, 2]], k=1), "2 columns, but the data has 3"),
        (lambda: Index(THREE).search([[1, np.inf, 2]], k=1), "queries.* inf at row 0, column 1"),
        (lambda: Index([[1, 2], [3, np.nan]]), "NaN at row 1, column 1"),
        (lambda: Index([[1, 2], [None, 3]]), "NaN at row 1, column 0"),
        (lambda: Index(csr_array([[1, 0], [0, np.nan]])), "NaN at row 1, column 1"),
        (lambda: Index([[1, 2], [3]]), "different lengths"),
        (lambda: Index([]), "no rows"),
        (lambda: Index(np.empty((0, 3))), "no rows"),
        (lambda: Index(np.empty((3, 0))), "at least one column"),
        (lambda: Index(np.ones((2, 2, 2))), "shape"),
        (lambda: Index(THREE, "euclidian"), "Did you mean 'euclidean'"),
        (lambda: Index(THREE, p=3), "takes no p.*'minkowski'"),
        (lambda: Index(THREE, "minkowski", p=0), "p is 0"),
        (lambda: Index(THREE, feature_weights=[1, 2]), "must be 3 numbers"),
        (lambda: Index(THREE, feature_weights=[1, -1, 1]), "none below zero"),
        (lambda: Index(THREE, n_jobs=0), "n_jobs is 0"),
        (lambda: Index(THREE, method="inverted").search(k=1), "does not apply"),
        (lambda: Index(THREE).within(THREE, -1), "radius is -1"),
        (lambda: Index(THREE).within(THREE, [1, 2]), "2 radii for 3 queries"),
        (lambda: Index(THREE).remove([3]), "no row 3"),
        (lambda: Index(THREE).remove([True, False, True]), "flatnonzero"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_a_failed_change_leaves_the_index_whole():
    index = Index(THREE)
    index.remove(1)
    for mistake in (lambda: index.add([[1, 1, 1], [1, np.nan, 1]]), lambda: index.remove([0, 1])):
        with pytest.raises(ValueError, match=r"NaN|removed already"):
            mistake()
    assert index.rows.tolist() == [0, 2]


@pytest.mark.parametrize("metric", ["edit", "cosine"])
def test_rows_added_after_a_wholly_removed_run_was_saved(metric, tmp_path):
    words = ["a", "bb", "ccc", "dddd", "eeeee", "wrong", "right"]
    rows = words if metric == "edit" else csr_array(np.eye(7) + np.eye(7, k=1))
    index = Index(rows[:5], metric)
    index.remove(index.add(rows[5:6]))
    index.save(tmp_path / "index.kin")
    index = nk.load(tmp_path / "index.kin")
    index.add(rows[6:])
    found = index.search(rows[6:], 1)
    assert (found.rows.item(), found.distances.item()) == (6, 0)


def test_a_long_list_with_an_outlier_is_in_order():
    rows = np.append(R(0).integers(0, 3000, 9000), 1e9)
    assert_array_equal(Index(rows).within([0], np.inf).rows, rows.argsort(kind="stable"))
    assert_array_equal(Index(rows).search([0] * 40, len(rows)).rows[0], rows.argsort(kind="stable"))
