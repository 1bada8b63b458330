"""Cells, searched exactly and with a promised recall."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin as nk
from nearkin import Index
from tests.oracles import NUMBERS, R, assert_nearest, assert_same, true_distances


def blobs(rng, n, d):
    centres = 2 * rng.normal(size=(30, d))
    return centres[rng.integers(0, 30, n)] + rng.normal(size=(n, d)) * rng.choice([0.1, 1], (n, 1))


def fading(rng, n, d):
    return rng.normal(size=(n, d)) / np.arange(1, d + 1)


def split(data, queries=1000):
    return data[queries:], data[:queries]


def recall_of(rows, truth):
    nearest = np.argpartition(truth, rows.shape[1])[:, : rows.shape[1]]
    return (rows[:, :, None] == nearest[:, None]).any(axis=2).mean()


@pytest.mark.parametrize("make", [blobs, fading, *NUMBERS.values()], ids=["blobs", "fading", *NUMBERS])
@pytest.mark.parametrize(("metric", "columns"), [("euclidean", 3), ("euclidean", 130), ("manhattan", 6)])
def test_skipping_cells_loses_no_neighbour(metric, columns, make):
    rows, queries = split(make(R(0), 6300, columns), 300)
    queries = np.vstack([queries, rows[:20], queries[:5] * -1e4])
    cells, plain = (Index(rows, metric, method=method) for method in ("cells", "exhaustive"))
    for k in (1, 12, 700):
        assert_same(cells.search(queries, k), plain.search(queries, k))
    assert_nearest(cells.search(queries[:9], 5), true_distances(queries[:9], rows, metric))
    radii = plain.search(queries, 4).distances[:, -1]
    assert_array_equal(cells.within(queries, radii).rows, plain.within(queries, radii).rows)


@pytest.mark.parametrize("recall", [0.5, 0.9, 0.99])
@pytest.mark.parametrize(
    ("metric", "make", "columns", "k"),
    [
        ("euclidean", NUMBERS["normal"], 20, 10),
        ("euclidean", fading, 150, 5),
        ("cosine", blobs, 40, 1),
        ("manhattan", NUMBERS["normal"], 14, 50),
    ],
)
def test_the_promised_recall_is_met_on_new_queries(metric, make, columns, k, recall):
    rows, queries = split(make(R(1), 13_000, columns))
    index, truth = Index(rows, metric, recall=recall), true_distances(queries, rows, metric)
    found = index.search(queries, k)
    met = recall_of(found.rows, truth)
    assert recall <= met + 2 * np.sqrt(met * (1 - met) / found.rows.size)  # These queries are a sample too.
    assert met < 1 or recall > 0.9  # It did stop early.
    assert index.measured_recall(k, queries) == pytest.approx(met)
    assert index.measured_recall(k) == pytest.approx(met, abs=0.05)
    assert_allclose(found.distances, np.take_along_axis(truth, found.rows, axis=1), rtol=1e-9)
    assert (np.diff(found.distances) > 0).all()


@pytest.fixture(scope="module")
def rough():
    rows, queries = split(fading(R(2), 11_000, 150))
    index = Index(rows, recall=0.7)
    return rows, queries, index, index.search(queries)


def test_an_inexact_answer_depends_on_neither_batch_threads_nor_history(rough):
    rows, queries, _, found = rough
    other = Index(rows, recall=0.7, n_jobs=1)
    other.search(queries, 3, where=rows[:, 0] > -2)
    assert_array_equal(np.vstack([other.search(query).rows for query in queries[:60]]), found.rows[:60])
    assert_array_equal(other.search(queries[::-1]).rows, found.rows[::-1])


def test_recall_survives_saving_and_pickling(rough, tmp_path):
    _, queries, index, found = rough
    index.save(tmp_path / "index.kin")
    for copy in (nk.load(tmp_path / "index.kin"), pickle.loads(pickle.dumps(index))):
        assert repr(copy) == "Index(10,000 rows, metric='euclidean', recall=0.7)"
        assert_same(copy.search(queries), found)


def test_masks_and_radii_stay_exact(rough):
    rows, queries, index, _ = rough
    exact, mask = Index(rows), rows[:, 0] > -2
    assert_same(index.search(queries, where=mask), exact.search(queries, where=mask))
    assert_array_equal(index.within(queries, 0.6).rows, exact.within(queries, 0.6).rows)


def test_recall_holds_as_rows_come_and_go(rough):
    rows, queries, *_ = rough
    index = Index(rows[:9000], recall=0.8)
    index.add(rows[9000:])
    truth = true_distances(queries, rows, "euclidean")
    for gone in (np.arange(0, 10_000, 20), np.arange(1, 10_000, 2)):
        index.remove(gone)
        truth[:, gone] = np.inf
        found = index.search(queries).rows
        assert not np.isin(found, gone).any()
        assert recall_of(found, truth) >= 0.8


def test_each_row_finds_itself_only_as_a_query(rough):
    rows, _, index, _ = rough
    assert_array_equal(index.search(rows, 1).rows[:, 0], np.arange(len(rows)))
    assert (index.search(k=3).rows != np.arange(len(rows))[:, None]).all()


@pytest.mark.parametrize(("data", "metric"), [(["ab", "b", "abc"], "edit"), (np.eye(3), "euclidean")])
def test_search_stays_exact_where_stopping_saves_nothing(data, metric):
    index = Index(data, metric, recall=0.5)
    assert_same(index.search(k=2), Index(data, metric).search(k=2))
    assert index.measured_recall() == 1


@pytest.mark.parametrize("recall", [0, 95, -1, np.nan, "high", None, True])
def test_a_bad_recall_is_refused(recall):
    with pytest.raises(ValueError, match="above 0 and at most 1"):
        Index([[1.0]], recall=recall)


def test_cells_serve_a_mixed_table_with_gaps_in_the_queries():
    rng = R(3)
    table = pl.DataFrame(
        {"a": rng.normal(size=3300), "b": rng.random(3300), "c": rng.choice(list("pqrs"), 3300)}
    )
    queries = table[:300].with_columns(pl.when(pl.col("b") > 0.2).then("a"))
    cells, plain = (Index(table[300:], "gower", method=method) for method in ("cells", "exhaustive"))
    assert_same(cells.search(queries), plain.search(queries))


@pytest.mark.parametrize(("copies", "noise", "k"), [(2, 0, 1), (2, 0.01, 1), (12, 0, 10), (30, 0, 3)])
def test_twins_among_the_rows_do_not_flatter_the_recall(copies, noise, k):
    distinct, queries = split(R(4).normal(size=(10_000, 16)))
    rows = np.tile(distinct, (copies, 1)) + noise * R(5).normal(size=(copies * len(distinct), 16))
    index = Index(rows, recall=0.9)
    last = np.sort(true_distances(queries, rows[: 2 * len(distinct)], "euclidean"))[:, :1]  # k <= copies.
    met = (index.search(queries, k).distances <= last * (1 + 1e-9)).mean()
    assert met >= 0.9
    assert index.measured_recall(k) == pytest.approx(met, abs=0.06)
