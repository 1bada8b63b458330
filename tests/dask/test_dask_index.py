import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import nearkin as nk
from nearkin.dask import Index, partitions, tasks
from nearkin.runtime.errors import InputError
from tests.oracles import words

pytestmark = pytest.mark.usefixtures("client")
R = np.random.default_rng


def assert_same(found, expected):
    for ours, theirs in zip(dask.compute(*found), expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


def test_ties_across_shards_go_to_the_lower_row(cut, monkeypatch):
    monkeypatch.setattr(tasks, "FAN_IN", 2)
    monkeypatch.setattr(partitions, "BATCH_ENTRIES", 140)
    X = R(0).integers(0, 3, (300, 4)).astype(float)
    index, truth = Index(cut(X, 0, 3, 100, 100, 220)), cdist(X[:45], X)
    expected = np.sort(truth)[:, :7], truth.argsort(kind="stable")[:, :7]

    lazy = index.search(cut(X[:45], 30, 30), k=7)

    assert isinstance(lazy.rows, da.Array) and lazy.rows.chunks == ((30, 15), (7,))
    assert_same(lazy, expected)
    assert_same(index.search(X[:45], k=7), expected)
    assert_same(index.search(X[0], k=7), [part[:1] for part in expected])
    assert index.search(X[:0], k=7).rows.shape == (0, 7)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (R(0).normal(size=(200, 5)).astype(np.float32), {"metric": "cosine"}),
        (R(0).normal(size=(200, 5)), {"metric": "manhattan", "feature_weights": [1, 2, 0, 1, 3]}),
        (np.sort(R(0).integers(0, 10**4, (200, 2)), axis=0)[::-1] + 2**60, {}),
        (np.sort(R(0).choice(list("abcdef"), (200, 3)), axis=0).astype(object), {"metric": "hamming"}),
        (pd.Series(words(R(0), 200)), {"metric": "edit"}),
        (csr_array(R(0).random((200, 30)).round(1) * (R(1).random((200, 30)) < 0.1)), {"metric": "cosine"}),
        (R(0).normal(size=(200, 2)), {"metric": lambda a, b: abs(a[0] - b[1])}),
    ],
    ids=["cosine", "weighted", "huge integers", "symbols", "strings", "sparse", "function"],
)
def test_every_kind_of_data_gets_the_local_answers(cut, data, options):
    found = Index(cut(data, 60, 150), **options).search(data[::9], k=5)
    assert_same(found, nk.Index(data, **options).search(data[::9], k=5))


def test_gower_has_the_ranges_and_categories_of_the_whole_table(cut, customers):
    table = customers[0].sort_values("age")
    found = Index(cut(table, 100, 400), "gower").search(table[::20], k=5)
    assert_same(found, nk.Index(table, "gower").search(table[::20], k=5))


def test_mahalanobis_has_the_covariance_of_the_whole_table():
    X = np.sort(R(0).normal(size=(200, 3)), axis=0) + R(1).normal(size=(200, 3))
    truth = cdist(X[:9], X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))
    found = Index(da.from_array(np.c_[X, np.full(200, 0.1)], (70, 2)), "mahalanobis").search(
        np.c_[X[:9], np.full(9, 0.1)], k=4
    )
    assert_array_equal(found.rows, truth.argsort()[:, :4])
    assert_allclose(found.distances, np.sort(truth)[:, :4], atol=1e-12)


def test_own_rows_radii_and_masks(cut):
    X = R(0).integers(0, 3, (150, 2)).astype(float)
    ours, local, mask = Index(cut(X, 50, 100)), nk.Index(X), (np.arange(150) % 3 == 0) & (np.arange(150) > 95)
    assert_same(ours.search(k=4), local.search(k=4))
    assert_same(ours.search(k=4, where=cut(mask, 7)), local.search(k=4, where=mask))
    for queries, options in [
        (X[:9], {"radius": np.arange(9) / 4}),
        (None, {"radius": 1, "k": 30}),
        (X[:9], {"radius": 1, "where": mask}),
        (X[:9], {"radius": 1, "where": mask & False}),
    ]:
        found, expected = (vars(index.within(queries, **options)).values() for index in (ours, local))
        assert_same(found, expected)


def test_mistakes_name_their_cause(cut):
    X = R(0).normal(size=(40, 2))
    index, gappy = Index(cut(X, 25)), X.copy()
    gappy[31, 1] = np.nan
    for attempt, message in [
        (lambda: Index(X), "Give a Dask array or frame"),
        (lambda: Index(cut(X[:0])), "no rows"),
        (lambda: Index(da.ones((2, 2, 2))), "rows by columns"),
        (lambda: Index(cut(gappy, 25)), "from row 25: .* NaN at row 6, column 1"),
        (lambda: index.search(gappy), "NaN at row 31"),
        (lambda: index.search(X, k=41), "holds 40 rows"),
        (lambda: index.search(k=40), "39 rows besides the query"),
        (lambda: index.search(X, k=0), "at least 1"),
        (lambda: index.search(X, where=[True]), "40 booleans"),
        (lambda: index.within(X, -1), "radius is -1"),
        (lambda: index.within(X, [1, 2]), "2 radii for 40"),
        (lambda: index.add(X), "has no add"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()
