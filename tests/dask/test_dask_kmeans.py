import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import nearkin as nk
from nearkin.dask import KMeans, kmeans
from nearkin.runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("client")
R = np.random.default_rng


def test_given_starts_give_plain_lloyd(cut):
    X = np.sort(R(0).normal(size=(900, 3)), axis=0) + R(1).normal(size=(900, 3))
    truth = cluster.KMeans(4, init=X[::250], n_init=1, max_iter=8, tol=0).fit(X)

    model = KMeans(4, init=X[::250], scale=None, max_iter=8, tol=0).fit(cut(X, 0, 20, 500))

    assert_allclose(model.cluster_centers_, truth.cluster_centers_, atol=1e-12)
    assert_array_equal(model.labels_.compute(), truth.labels_)
    assert_array_equal(model.predict(X), truth.labels_)
    assert_allclose(model.transform(cut(X, 9)).compute(), truth.transform(X))
    assert_allclose([model.inertia_, -model.score(cut(X, 9))], truth.inertia_)


@pytest.mark.parametrize("options", [{"tol": 0.01}, {"metric": "cosine", "max_iter": 4}], ids=str)
def test_a_raw_table_gets_the_local_clusters(cut, customers, options):
    X = customers[0]
    options = options | {"init": X.iloc[[0, 1, 585]], "scale": "standard"}
    model, local = KMeans(**options).fit(cut(X, 100, 560)), nk.KMeans(**options).fit(X)
    assert (model.n_iter_, model.settings(), model.columns_) == (
        local.n_iter_,
        local.settings(),
        local.columns_,
    )
    assert_array_equal(model.predict(cut(X, 300)).compute(), local.labels_)
    assert_frame_equal(model.cluster_centers_, local.cluster_centers_)


def test_no_cluster_is_left_empty(cut):
    model = KMeans(3, init=[[0], [10], [100]], scale=None).fit(cut(np.array([[0.0], [1], [10], [11]]), 2))
    assert model.inertia_ == 0.5 and len(set(model.labels_.compute())) == 3


def test_a_sample_finds_the_clusters_of_sorted_data(cut, monkeypatch):
    monkeypatch.setattr(kmeans, "SAMPLE_ROWS", 300)
    truth = np.arange(3000) // 600
    X = R(0).normal(size=(3000, 5)) + 14 * np.eye(5)[truth]
    model = KMeans().fit(cut(X, 600, 1900))
    assert model.n_clusters_ == 5 and adjusted_rand_score(truth, model.labels_.compute()) == 1


def test_mistakes_name_their_cause(cut):
    X = cut(np.arange(8.0).reshape(8, 1) % 2, 4)
    for attempt, message in [
        (lambda: KMeans(3).fit(X), "only 2 distinct rows"),
        (lambda: KMeans(2, metric="manhattan").fit(X), "Use KMedoids"),
        (lambda: KMeans(2).fit(X, sample_weight=np.ones(8)), "takes no sample_weight"),
        (lambda: KMeans(2).describe(), "has no describe"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()
