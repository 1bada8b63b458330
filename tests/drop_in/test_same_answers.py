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
from nearkin.sklearn.searchers import Counted, Indexed, Measured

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
    *[(name, None, data) for name in ("canberra", "braycurtis") for data in (REALS, SCARCE, CODES)],
    ("dice", None, BITS),
    ("dice", None, CODES),
    ("nan_euclidean", None, GAPPY),
    ("nan_euclidean", None, np.where(SCARCE == 0, np.nan, SCARCE)[SCARCE.any(axis=1)]),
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
    *[(name, None, REALS * 1e301) for name in ("canberra", "braycurtis")],
    ("hamming", {"w": np.arange(8.0)}, CODES),
    ("haversine", None, ANGLES[:, ::-1]),
    ("correlation", None, SCARCE[np.argsort(SCARCE.any(axis=1))]),  # Constant rows are never near.
    ("mahalanobis", {"VI": np.diag([1.0, 2, 0, 1, 1, 1])}, REALS),
    ("pyfunc", {"func": lambda a, b: abs(a - b).sum()}, REALS[200:]),
    (lambda a, b, scale: scale * abs(a - b).max(), {"scale": 2}, REALS[200:]),
    (DistanceMetric.get_metric("manhattan"), None, REALS),
]
BY_COUNTS = [(name, None, data) for name in ("russellrao", "sokalsneath", "yule") for data in (BITS, CODES)]


def both(name, *data, **settings):
    return [getattr(module, name)(**settings).fit(*data) for module in (ours, theirs)]


@pytest.mark.filterwarnings("ignore:.*(triangle|0 < p < 1|boolean)")
@pytest.mark.parametrize(
    ("metric", "options", "data", "searcher"),
    [(*case, Indexed) for case in WITH_KERNEL]
    + [(*case, Counted) for case in BY_COUNTS]
    + [(*case, Measured) for case in WITHOUT_KERNEL],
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


@pytest.mark.parametrize("algorithm", ["auto", "ball_tree", "brute"])
@pytest.mark.parametrize("columns", [3, 20])
def test_a_function_gets_integers_only_where_scikit_learn_passes_them(algorithm, columns):
    """Differences of bytes wrap around."""
    pixels = rng.integers(0, 256, (40, columns), np.uint8)
    mine, original = both(
        "NearestNeighbors", pixels, metric=lambda a, b: abs(a - b).sum(), algorithm=algorithm
    )
    assert_array_equal(mine.kneighbors(pixels[:5])[0], original.kneighbors(pixels[:5])[0])


def test_rows_with_no_column_in_common_are_last_and_within_no_radius():
    model = ours.NearestNeighbors(metric="nan_euclidean").fit([[np.nan, 1], [4, np.nan], [1, 7]])
    assert_array_equal(model.kneighbors([[1, np.nan]], 3), [[[0, 18**0.5, np.nan]], [[2, 1, 0]]])
    assert model.radius_neighbors([[1, np.nan]], np.inf)[1][0].tolist() == [1, 2]


def test_a_neighbour_at_an_undefined_distance_has_no_weight():
    rows, settings = [[np.nan, 1], [4, np.nan], [2, 7]], {"metric": "nan_euclidean", "weights": "distance"}
    model = ours.KNeighborsClassifier(3, **settings).fit(rows, [0, 0, 1])
    assert_allclose(model.predict_proba([[1, np.nan]]), [[0.25, 0.75]])
    with pytest.raises(ValueError, match="weight 0"):
        model.predict([[np.nan, np.nan]])


@pytest.mark.parametrize("radius", [0, 0.002, 0.3, 2])
def test_unsorted_matches_come_in_row_order(radius):
    points = rng.random((9000, 1))
    table = cdist(points[:40], points)
    found = ours.NearestNeighbors().fit(points).radius_neighbors(points[:40], radius)
    for line, distances, rows in zip(table, *found, strict=True):
        assert_array_equal(rows, np.flatnonzero(line <= radius))
        assert_array_equal(distances, line[rows])


@pytest.mark.parametrize("classes", [[0, 1], [3, 9, 100], [-1, 1], [5, 127]])
@pytest.mark.parametrize("kind", [np.int8, np.int64, np.uint64])
def test_whole_number_classes(classes, kind):
    mine, original = both("KNeighborsClassifier", X, rng.choice(classes, 300).astype(kind))
    assert_array_equal(mine.classes_, original.classes_, strict=True)
    assert_array_equal(mine.predict(QUERIES), original.predict(QUERIES), strict=True)


@pytest.mark.parametrize(
    "metric", ["euclidean", "jaccard", "hamming", "yule", "precomputed", "nan_euclidean"]
)
@pytest.mark.parametrize("faulty", [np.inf, np.nan])
def test_values_that_are_not_finite_are_refused(metric, faulty):
    clean, model = np.ones((6, 6)), ours.NearestNeighbors(metric=metric)
    spoiled = np.where(np.eye(6), np.inf if metric == "nan_euclidean" else faulty, clean)
    with pytest.raises(ValueError, match=r"contains (NaN|infinity)"):
        model.fit(spoiled)
    with pytest.raises(ValueError, match=r"contains (NaN|infinity)"):
        model.fit(clean).kneighbors(spoiled)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming", "russellrao"])
@pytest.mark.filterwarnings("ignore:.*boolean")
def test_many_floats_that_fit_bytes(metric):
    """They are kept as bytes, which queries need not be."""
    pixels = rng.integers(0, 256, (2100, 500)).astype(float)
    queries = np.where(rng.random((3, 500)) < 0.5, pixels[:3], -0.5)
    mine, original = both("NearestNeighbors", pixels, metric=metric)
    assert_allclose(mine.kneighbors(queries)[0], original.kneighbors(queries)[0])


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
