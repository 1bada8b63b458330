"""Every metric, layout and kind of vote against scikit-learn itself, and the places where we differ."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as theirs
from sklearn.exceptions import NotFittedError
from sklearn.metrics import DistanceMetric

import nearkin.sklearn as ours
from nearkin.sklearn.searchers import Indexed, Measured

rng = np.random.default_rng(0)
REALS = rng.normal(size=(330, 6))
BITS = rng.random((330, 40)) < 0.3
CODES = rng.integers(0, 4, (330, 8))
ANGLES = rng.uniform(-1.5, 1.5, (330, 2)) * (1, 2)
WEIGHTS = rng.uniform(0.2, 3, 6)
COVARIANCE = np.cov(rng.normal(size=(6, 20)))
SCARCE = np.where(rng.random((330, 6)) < 0.3, REALS, 0)  # With many zero rows.
GAPPY = np.where(rng.random((330, 6)) < 0.1, np.nan, REALS)
X, QUERIES = REALS[:300], REALS[300:]

WITH_KERNEL = [
    *[(name, None, REALS) for name in ("euclidean", "l2", "l1", "cityblock", "manhattan", "chebyshev")],
    *[(name, None, REALS) for name in ("infinity", "p", "sqeuclidean", "cosine", "correlation")],
    *[("minkowski", {"p": p}, REALS) for p in (0.5, 1, 1.5, 3, np.inf)],
    *[("minkowski", {"p": p, "w": WEIGHTS}, REALS) for p in (1, 2, 3)],
    *[(name, None, BITS) for name in ("hamming", "jaccard", "rogerstanimoto", "sokalmichener")],
    *[(name, None, sparse.csr_array(SCARCE)) for name in ("euclidean", "manhattan", "cosine")],
    ("p", {"p": 3}, REALS),
    ("seuclidean", {"V": WEIGHTS}, REALS),
    ("mahalanobis", {"V": COVARIANCE}, REALS),
    ("mahalanobis", {"VI": COVARIANCE}, REALS),
    ("haversine", None, ANGLES),
    ("hamming", None, CODES),
    ("hamming", None, CODES / 2),
    ("hamming", None, BITS.astype(np.float32)),
    ("jaccard", None, CODES),
    ("cosine", None, SCARCE),
    ("cosine", None, sparse.csr_matrix(SCARCE)),
    ("hamming", None, np.vstack([CODES[:300], CODES[300:] / 2])),
    # Only the queries leave the kernel's domain.
    ("haversine", None, np.vstack([ANGLES[:300], ANGLES[300:, ::-1]])),
]
WITHOUT_KERNEL = [
    *[(name, None, REALS) for name in ("canberra", "braycurtis")],
    *[(name, None, BITS) for name in ("dice", "russellrao", "sokalsneath", "yule")],
    ("nan_euclidean", None, GAPPY),
    ("hamming", {"w": np.arange(8.0)}, CODES),
    ("haversine", None, ANGLES[:, ::-1]),
    ("correlation", None, SCARCE[np.argsort(SCARCE.any(axis=1))]),  # Constant rows are never near.
    ("mahalanobis", {"VI": np.diag([1.0, 2, 0, 1, 1, 1])}, REALS),
    ("pyfunc", {"func": lambda a, b: abs(a - b).sum()}, REALS[200:]),
    (lambda a, b, scale: scale * abs(a - b).max(), {"scale": 2}, REALS[200:]),
    (DistanceMetric.get_metric("manhattan"), None, REALS),
]


def both(name, *data, **settings):
    return [getattr(module, name)(**settings).fit(*data) for module in (ours, theirs)]


@pytest.mark.filterwarnings("ignore:.*(triangle|0 < p < 1|boolean)")
@pytest.mark.parametrize(
    ("metric", "options", "data", "searcher"),
    [(*case, Indexed) for case in WITH_KERNEL] + [(*case, Measured) for case in WITHOUT_KERNEL],
)
def test_each_metric(metric, options, data, searcher):
    rows, queries = data[:-30], data[-30:]
    # scikit-learn's own choice fails for these two.
    algorithm = "ball_tree" if metric == "sokalmichener" else "brute" if metric == "hamming" else "auto"
    mine, original = both(
        "NearestNeighbors", rows, metric=metric, metric_params=options, p=None, algorithm=algorithm
    )
    assert type(mine._searcher) is searcher
    everyone, order = original.kneighbors(queries, rows.shape[0])
    table = np.take_along_axis(everyone, order.argsort(axis=1), axis=1)

    distances, found = mine.kneighbors(queries, 7)
    assert_allclose(distances, everyone[:, :7], atol=1e-7, equal_nan=False)
    assert_allclose(np.take_along_axis(table, found, axis=1), distances, atol=1e-7)

    radius = np.median(distances) * 1.0001
    for truth, near, within in zip(table, *mine.radius_neighbors(queries, radius), strict=True):
        assert_array_equal(within, np.flatnonzero(truth <= radius))
        assert_allclose(near, truth[within], atol=1e-7)

    edges = mine.radius_neighbors(queries, distances[:, -1], return_distance=False)
    assert all(set(nearest) <= set(within) for nearest, within in zip(found, edges, strict=True))


@pytest.mark.parametrize("metric", ["euclidean", "canberra", "precomputed"])
def test_ties_go_to_the_lower_row_in_every_block(metric):
    points = rng.integers(0, 3, (1500, 3)).astype(float)
    table = cdist(points, points, "canberra" if metric == "canberra" else "euclidean")
    rows = table if metric == "precomputed" else points
    found = ours.NearestNeighbors(metric=metric).fit(rows).kneighbors(rows, 70, return_distance=False)
    assert_array_equal(found, table.argsort(axis=1, kind="stable")[:, :70])


def test_squared_distances_between_whole_numbers_are_whole():
    model = ours.NearestNeighbors(metric="sqeuclidean").fit(CODES)
    table = cdist(CODES, CODES, "sqeuclidean")
    assert_array_equal(model.kneighbors(CODES, 330)[0], np.sort(table))
    assert_array_equal(model.radius_neighbors_graph(CODES, 5).toarray(), table <= 5)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("outputs", [(), (3,)])
@pytest.mark.parametrize(
    ("kind", "settings"), [("KNeighbors", {"n_neighbors": 4}), ("RadiusNeighbors", {"radius": 3.5})]
)
def test_votes_and_means(kind, settings, outputs, weights):
    labels = rng.choice(["b", "a", "c"], (300, *outputs)).astype(object)
    targets = rng.normal(size=(300, *outputs))
    for queries in (np.vstack([QUERIES, X[:5]]), None):
        mine, original = both(f"{kind}Classifier", X, labels, weights=weights, **settings)
        assert_array_equal(mine.predict(queries), original.predict(queries), strict=True)
        assert_allclose(mine.predict_proba(queries), original.predict_proba(queries), strict=True)
        mine, original = both(f"{kind}Regressor", X, targets, weights=weights, **settings)
        assert_allclose(mine.predict(queries), original.predict(queries), strict=True)


def test_as_many_classes_as_rows():
    points = rng.normal(size=(1500, 2))
    with pytest.warns(UserWarning, match="unique classes"):
        mine, original = both("KNeighborsClassifier", points, np.arange(1500))
    assert_array_equal(mine.predict(points), original.predict(points))


@pytest.mark.parametrize("kind", [np.float32, np.int8, bool])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_targets_of_other_types(kind, weights):
    mine, original = both("KNeighborsRegressor", X, rng.integers(0, 120, 300).astype(kind), weights=weights)
    assert_allclose(mine.predict(QUERIES), original.predict(QUERIES), rtol=1e-6, strict=True)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
def test_no_query_has_a_neighbour(weights):
    far, labels = QUERIES + 100, np.arange(300) % 3
    model = ours.RadiusNeighborsClassifier(weights=weights, outlier_label=2).fit(X, labels)
    assert_array_equal(model.predict(far), [2] * 30)
    assert_array_equal(model.predict_proba(far), [[0, 0, 1]] * 30)
    with pytest.warns(UserWarning, match="30 of the queries have no neighbour"):
        assert np.isnan(ours.RadiusNeighborsRegressor(weights=weights).fit(X, labels).predict(far)).all()


def test_an_infinite_weight_takes_the_whole_vote():
    model = ours.KNeighborsRegressor(weights=lambda d: d**-2.0).fit(X, np.arange(300))
    assert_array_equal(model.predict(X[:3]), [0, 1, 2])


def test_a_large_offset_loses_nothing():
    model = ours.NearestNeighbors(algorithm="brute").fit(1.7e9 + np.array([[0], [9], [3], [20]]))
    assert_array_equal(model.kneighbors([[1.7e9 + 4]], 2), [[[1, 4]], [[2, 0]]])


def test_later_edits_do_not_reach_the_model():
    rows, targets = X.copy(), X[:, 0].copy()
    model = ours.KNeighborsRegressor().fit(rows, targets)
    before = model.predict(QUERIES)
    rows[:], targets[:] = 0, 0
    assert_array_equal(model.predict(QUERIES), before)


def test_results_do_not_share_memory_with_a_fitted_graph():
    graph = ours.kneighbors_graph(X, 5, mode="distance")
    model = ours.NearestNeighbors(metric="precomputed", radius=np.inf).fit(graph)
    model.radius_neighbors_graph(mode="distance").data[:] = 0
    assert_array_equal(model.radius_neighbors_graph(mode="distance").data, graph.data)


def test_columns_in_another_order_are_refused():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    with pytest.raises(ValueError, match="same order"):
        ours.NearestNeighbors().fit(frame).kneighbors(frame.iloc[:, ::-1])


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
@pytest.mark.parametrize("interface", ["sparray", "spmatrix"])
@pytest.mark.parametrize("name", ["KNeighborsTransformer", "RadiusNeighborsTransformer"])
def test_transformers_give_the_same_graph(name, interface):
    mine, original = both(name, X)
    with sklearn.config_context(sparse_interface=interface):
        graph, expected = mine.transform(X), original.transform(X)
    assert type(graph) is type(expected)
    assert_array_equal(graph.indices, expected.indices)
    assert_allclose(graph.data, expected.data)
    assert_array_equal(mine.get_feature_names_out(), original.get_feature_names_out())


@pytest.mark.parametrize(
    ("settings", "rows", "words"),
    [
        ({"metric": "euclidian"}, X, "Did you mean 'euclidean'"),
        ({"weights": "distances"}, X, "Did you mean 'distance'"),
        ({"n_neighbors": 2.5}, X, "'n_neighbors' parameter is 2.5"),
        ({"p": 0}, X, "'p' parameter is 0"),
        ({"p": None}, X, "p=None"),
        ({"metric": "cosine", "algorithm": "kd_tree"}, X, "Use algorithm='auto'"),
        ({"metric": "mahalanobis"}, X, "V or VI"),
        ({"metric": "precomputed"}, abs(X), "must be square"),
        ({"metric_params": {"w": -WEIGHTS}}, X, "negative"),
        ({}, theirs.KDTree(X, metric="manhattan"), "another metric"),
        ({}, theirs.NearestNeighbors().fit(X), "Pass the rows"),
    ],
)
def test_mistakes_are_named_by_fit(settings, rows, words):
    with pytest.raises(ValueError, match=words):
        ours.KNeighborsRegressor(**settings).fit(rows, X[:, 0])


@pytest.mark.parametrize(
    ("name", "faulty"), [("KNeighborsClassifier", X[:, 0]), ("KNeighborsRegressor", ["yes", "no"] * 150)]
)
def test_a_failed_fit_does_not_pair_new_rows_with_old_targets(name, faulty):
    model = getattr(ours, name)().fit(X[:10], [0, 1] * 5)
    with pytest.raises(ValueError, match=r"continuous|Give numbers"):
        model.fit(X, faulty)
    with pytest.raises(NotFittedError):
        model.predict(QUERIES)
