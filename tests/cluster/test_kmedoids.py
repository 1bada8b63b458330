import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import nearkin as nk


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "cosine"])
def test_no_swap_improves_the_medoids(metric, count):
    X = np.random.default_rng(count).normal(size=(70, 3))
    model, table = nk.KMedoids(count, metric=metric, scale=None).fit(X), cdist(X, X, metric)
    medoids = model.medoid_indices_.tolist()
    assert model.inertia_ == pytest.approx(table[medoids].min(axis=0).sum())
    assert_array_equal(model.labels_, table[medoids].argmin(axis=0))
    assert_array_equal(model.cluster_centers_, X[medoids])
    swaps = ([*medoids[:i], row, *medoids[i + 1 :]] for i in range(count) for row in range(70))
    assert min(table[swap].min(axis=0).sum() for swap in swaps) == pytest.approx(model.inertia_)


def test_words():
    words = ["colour", "color", "colours", "kolour", "nearest", "nearst", "neerest", "dearest"]
    model = nk.KMedoids(metric="edit").fit(words)
    assert sorted(model.cluster_centers_) == ["colour", "nearest"]
    assert model.cluster_centers_[model.predict(["coulour"])[0]] == "colour"
    assert {cluster.typical for cluster in model.describe()} == {"colour", "nearest"}


def test_given_distances_assign_new_rows():
    X = make_blobs(90, 2, centers=3, random_state=1)[0]
    given = nk.KMedoids(3, metric="precomputed").fit(cdist(X[:80], X[:80]))
    measured = nk.KMedoids(3, scale=None).fit(X[:80])
    assert_array_equal(given.predict(cdist(X[80:], X[:80])), measured.predict(X[80:]))


def test_more_rows_than_are_swapped():
    X, truth = make_blobs(9000, 2, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)
    model = nk.KMedoids(3, metric="manhattan", scale=None).fit(X)
    assert adjusted_rand_score(model.labels_, truth) == 1
    own = X[model.labels_ == 0]
    assert_array_equal(model.cluster_centers_[0], own[cdist(own, own, "cityblock").sum(axis=1).argmin()])
