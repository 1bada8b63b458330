import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans as Reference
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, silhouette_score

import nearkin as nk
from benchmarks.cluster import missed_clusters

R = np.random.default_rng


def plain_lloyd(X, centres, rounds, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    for _ in range(rounds):
        labels = cdist(X, centres).argmin(axis=1)
        centres = np.array([np.average(X[labels == c], 0, weights[labels == c]) for c in range(len(centres))])
    return centres, cdist(X, centres).argmin(axis=1)


def awkward(name):
    rng = R(0)
    normal = rng.normal(size=(3001, 5))
    return {
        "normal": normal,
        "few": normal[:150].astype(np.float32),
        "float32": normal.astype(np.float32),
        "one column": normal[:, :1],
        "wide": rng.normal(size=(700, 301)),
        "heavy tails": rng.standard_cauchy((3000, 3)),
        "tight groups": normal[:3000] * 1e-6 + np.tile(rng.normal(size=(3, 5)), (1000, 1)),
        "a far few": normal + 1e7 * (np.arange(3001) % 300 < 2)[:, None],
    }[name]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "name", ["normal", "few", "float32", "one column", "wide", "heavy tails", "tight groups", "a far few"]
)
def test_given_starts_follow_plain_lloyd(name, weighted):
    X = awkward(name)
    weights = R(1).uniform(0.1, 5, len(X)) if weighted else None
    model = nk.KMeans(9, init=X[:9], scale=None, max_iter=12, tol=0).fit(X, sample_weight=weights)
    centres, labels = plain_lloyd(X.astype(float), X[:9], 12, weights)
    assert_array_equal(model.labels_, labels)
    assert_allclose(model.cluster_centers_, centres, rtol=1e-9, atol=1e-11)
    assert_array_equal(model.predict(X), labels)
    costs = cdist(X, centres, "sqeuclidean").min(axis=1)
    assert model.inertia_ == pytest.approx(costs.sum() if weights is None else costs @ weights)


@pytest.mark.parametrize("tol", [1e-2, 1e-4, "auto"])
@pytest.mark.parametrize("rows", [400, 4000])
def test_stops_where_scikit_learn_does(rows, tol):
    X = R(2).normal(size=(rows, 4)) * [1, 2, 3, 4] + 50
    ours = nk.KMeans(7, init=X[:7], scale=None, tol=tol).fit(X)
    theirs = Reference(7, init=X[:7], n_init=1, tol=1e-4 if tol == "auto" else tol).fit(X)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert ours.score(X[:50]) == pytest.approx(theirs.score(X[:50]))


@pytest.mark.parametrize(("offset", "factor"), [(1.7e9, 1), (0, 2.0**500), (0, 2.0**-550)])
def test_offsets_and_magnitudes_change_nothing(offset, factor):
    X = np.round(make_blobs(600, 3, centers=5, random_state=0)[0] * 1024) / 1024
    moved, plain = (nk.KMeans(5, scale=None).fit(rows) for rows in (X * factor + offset, X))
    assert adjusted_rand_score(moved.labels_, plain.labels_) == 1


def test_rows_that_leave_a_cluster_leave_no_rounding_behind():
    X = np.vstack([R(3).normal(size=(5000, 2)), [[1e15, 0]]])
    starts = np.array([[1.0, 0], [-1, 0], [0, 1]])
    model = nk.KMeans(3, init=starts, scale=None, tol=0).fit(X)
    means = [X[model.labels_ == c].mean(axis=0) for c in range(3)]
    assert_allclose(model.cluster_centers_, means, rtol=1e-9, atol=1e-12)


def test_no_cluster_stays_empty():
    model = nk.KMeans(3, init=[[0], [10], [100]], scale=None).fit([[0], [1], [10], [11]])
    assert set(model.labels_) == {0, 1, 2}
    assert model.inertia_ == 0.5


@pytest.mark.parametrize("kind", [nk.KMeans, nk.KMedoids])
@pytest.mark.parametrize("copies", [2, 5000])
def test_too_few_distinct_rows(kind, copies):
    X = np.tile([[0.1, 1], [0.7, 2]], (copies, 1))
    with pytest.raises(ValueError, match="3 clusters, but the data has only 2 distinct rows"):
        kind(3).fit(X)
    assert kind().fit(X).n_clusters_ == 2


@pytest.mark.parametrize("kind", [nk.KMeans, nk.KMedoids])
@pytest.mark.parametrize("seed", range(3))
def test_two_far_rows_form_a_cluster(kind, seed):
    X = R(seed).normal(size=(5000, 2))
    X[[17, 4000]] += 1000 if kind is nk.KMeans else 1e5
    assert_array_equal(np.flatnonzero(kind(2, scale=None, random_state=seed).fit(X).labels_), [17, 4000])


@pytest.mark.parametrize("shape", [(60_000, 8), (6000, 300)])
def test_one_thread_and_two_give_identical_centres(shape):
    X = R(4).normal(size=(shape[0], 8)) @ R(5).normal(size=(8, shape[1]))
    one, two = (nk.KMeans(20, scale=None, max_iter=20, n_jobs=n).fit(X) for n in (1, 2))
    assert_array_equal(one.cluster_centers_, two.cluster_centers_)


def test_wide_rows_are_searched_in_a_sketch_and_finished_in_full():
    X, truth = make_blobs(12_000, 400, centers=220, random_state=0)
    model = nk.KMeans(220, scale=None).fit(X)
    assert adjusted_rand_score(model.labels_, truth) == 1
    assert_array_equal(model.labels_[:500], cdist(X[:500], model.cluster_centers_).argmin(axis=1))


def test_a_weight_counts_as_copies_and_zero_as_absence():
    X, weights = R(6).normal(size=(200, 3)), R(7).integers(0, 4, 200)
    options = {"init": X[:4], "scale": None, "tol": 0}
    weighted = nk.KMeans(**options).fit(X, sample_weight=weights)
    repeated = nk.KMeans(**options).fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert_array_equal(weighted.labels_, repeated.predict(X))


def test_cosine_goes_by_direction():
    rng = R(8)
    truth = rng.integers(0, 4, 400)
    X = (np.eye(6)[truth] + rng.normal(0, 0.05, (400, 6))) * rng.lognormal(0, 3, (400, 1))
    model = nk.KMeans(metric="cosine").fit(X)
    assert adjusted_rand_score(model.labels_, truth) == 1
    assert_allclose(model.transform(X), cdist(X, model.cluster_centers_, "cosine"), atol=1e-12)
    assert model.inertia_ == pytest.approx(model.transform(X).min(axis=1).sum())


def test_centres_and_starts_are_in_the_users_units():
    X = make_blobs(300, 2, centers=3, random_state=1)[0] * [1, 1000] + [0, 5e4]
    model = nk.KMeans(3).fit(X)
    assert_allclose(model.cluster_centers_, [X[model.labels_ == c].mean(axis=0) for c in range(3)])
    assert_array_equal(nk.KMeans(init=model.cluster_centers_, max_iter=1).fit(X).labels_, model.labels_)


@pytest.mark.parametrize("seed", range(3))
def test_finds_every_cluster_of_a_crowded_grid(seed):
    truth = np.indices((8, 8)).reshape(2, -1).T * 5.0
    X = truth.repeat(60, axis=0) + R(seed).normal(size=(64 * 60, 2))
    assert missed_clusters(nk.KMeans(64, random_state=seed).fit(X).cluster_centers_, truth) == 0


@pytest.mark.parametrize("kind", [nk.KMeans, nk.KMedoids, nk.Hierarchy])
def test_auto_keeps_its_evidence(kind):
    X = make_blobs(500, 3, centers=[*np.eye(3), [0, 0, 0], [2, 2, 2]], cluster_std=0.1, random_state=0)[0]
    model = kind(scale=None).fit(X)
    assert (model.n_clusters_, model.choice_.verdict) == (5, "clear")
    assert model.choice_.silhouettes[3] == pytest.approx(silhouette_score(X, model.labels_))


@pytest.mark.parametrize("columns", [1, 2, 10])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_auto_says_when_there_are_no_clusters(draw, columns, caplog):
    model = nk.KMeans().fit(getattr(R(9), draw)(size=(400, columns)))
    assert model.choice_.verdict == "none" and 2 <= model.n_clusters_ <= 8
    assert "No clear clusters" in caplog.text and "No clear clusters" in str(model.describe())


def test_auto_scales_a_narrow_column_that_holds_the_clusters():
    truth = np.arange(400) % 2
    X = np.column_stack([truth + R(10).normal(0, 0.05, 400), R(11).normal(0, 3, 400)])
    assert adjusted_rand_score(nk.KMeans(2).fit(X).labels_, truth) == 1


@pytest.mark.parametrize("name", ["s1.csv", "a3.csv", "unbalance.csv", "birch1.csv.gz"])
def test_known_clusters(public_data, name):
    table = pl.read_csv(public_data / "clusters" / name)
    X, truth = table.drop("label"), table.group_by("label").mean().drop("label").to_numpy()
    model = nk.KMeans(len(truth)).fit(X)
    assert missed_clusters(model.cluster_centers_, truth) == 0
    if len(X) < 10_000:
        assert model.inertia_ <= Reference(len(truth), n_init=10, random_state=0).fit(X).inertia_ * (
            1 + 1e-12
        )
        assert nk.KMeans().fit(X).n_clusters_ == len(truth)


@pytest.mark.parametrize(("count", "columns"), [(3, 1), (11, 21), (70, 3), (40, 130)])
@pytest.mark.parametrize("factor", [1, 1e160, 1e-170])
def test_new_rows_get_the_distances_and_ties_of_a_search(count, columns, factor):
    rng = np.random.default_rng(0)
    centres = np.unique(rng.integers(0, 9, (count, columns)), axis=0) * factor
    new = rng.integers(0, 9, (4001, columns)) * factor
    new[::500] *= 10**6
    new[1] = centres[-1]
    model = nk.KMeans(init=centres, scale=None).fit(centres)
    table = nk.pairwise(new, model.cluster_centers_)
    np.testing.assert_allclose(table / factor, cdist(new / factor, centres / factor), atol=1e-12, rtol=1e-12)
    for rows in (slice(None), slice(1), slice(0)):
        np.testing.assert_array_equal(model.transform(new[rows]), table[rows])
        np.testing.assert_array_equal(model.predict(new[rows]), table[rows].argmin(axis=1))


@pytest.mark.parametrize("seed", range(4))
def test_finds_every_cluster_among_many_noisy_columns(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(9, size=600)
    X = rng.normal(0, 0.3, (9, 2000))[truth] + rng.normal(size=(600, 2000))
    labels = nk.KMeans(9, scale=None).fit(X).labels_
    assert len(set(zip(labels, truth, strict=True))) == 9


def test_a_few_rows_among_very_many_still_get_their_cluster():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 2))
    X[:100_000, 0] += 1e6  # Beside this gap, the three rows are hardly remote.
    X[-3:, 1] += 2000
    labels = nk.KMeans(3, scale=None).fit(X).labels_
    assert np.bincount(labels).tolist() == [100_000, 99_997, 3]
