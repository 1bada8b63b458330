"""True distances from SciPy, scikit-learn and RapidFuzz, and data chosen to hurt."""

from string import ascii_letters

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from rapidfuzz import distance, process
from scipy.sparse import csr_array, issparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import haversine_distances

R = np.random.default_rng


def true_distances(queries, rows, metric, **options):
    if metric in ("edit", "damerau"):
        scorer = distance.Levenshtein if metric == "edit" else distance.DamerauLevenshtein
        return process.cdist(queries, rows, scorer=scorer.distance).astype(float)
    if isinstance(rows, list) and isinstance(rows[0], set):
        return np.array([[len(a ^ b) / max(len(a | b), 1) for b in rows] for a in queries])
    queries, rows = (
        np.asarray(part.toarray() if issparse(part) else part, float) for part in (queries, rows)
    )
    if metric == "haversine":
        return 6371.0088 * haversine_distances(np.radians(queries), np.radians(rows))
    if metric == "hamming":
        return np.rint(cdist(queries, rows, metric) * rows.shape[1])
    if metric == "braycurtis":  # SciPy divides by sum(|x + y|), which differs for negative values.
        return DistanceMetric.get_metric(metric).pairwise(queries, rows)
    if metric == "mahalanobis":
        options = {"VI": np.linalg.inv(np.atleast_2d(np.cov(rows.T)))}
    table = cdist(queries, rows, {"manhattan": "cityblock"}.get(metric, metric), **options)
    if metric == "cosine":
        zero_queries, zero_rows = ~queries.any(axis=1)[:, None], ~rows.any(axis=1)
        table = np.where(zero_queries | zero_rows, zero_queries != zero_rows, table)
    return table


def assert_nearest(found, truth, atol=0.0):
    """The rows are at the true distances, none nearer is missing, and the order is by (distance, row)."""
    distances, rows = found
    assert_allclose(distances, np.take_along_axis(truth, rows, axis=1), rtol=1e-11, atol=atol)
    assert_allclose(distances, np.sort(truth)[:, : rows.shape[1]], rtol=1e-11, atol=atol)
    steps = np.diff(distances)
    assert ((steps > 0) | ((steps == 0) & (np.diff(rows) > 0))).all()


def assert_same(found, expected):
    assert_array_equal(found.rows, expected.rows)
    assert_array_equal(found.distances, expected.distances)


def _outliers(rng, n, d):
    data = rng.normal(size=(n, d))
    data[rng.random(n) < 0.02] *= 1e6
    return data


def _low_rank(rng, n, d):
    return rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)) + 0.02 * rng.normal(size=(n, d))


NUMBERS = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "ties": lambda rng, n, d: rng.integers(0, 3, (n, d)).astype(float),
    "duplicates": lambda rng, n, d: rng.normal(size=(7, d))[rng.integers(0, 7, n)],
    "offset": lambda rng, n, d: 1.7e9 + rng.normal(size=(n, d)),
    "outliers": _outliers,
    "skewed": lambda rng, n, d: rng.lognormal(0, 3, (n, d)) * 10.0 ** rng.integers(-4, 5, d),
    "far clusters": lambda rng, n, d: rng.normal(size=(n, d)) + 1e7 * rng.integers(0, 2, (n, 1)),
    "sorted": lambda rng, n, d: np.cumsum(rng.random((n, d)), axis=0),
    "low rank": _low_rank,
    "constant": lambda rng, n, d: np.full((n, d), 2.5),
}


def words(rng, n, alphabet="abcé漢😀", longest=9):
    return ["".join(rng.choice(list(alphabet), rng.integers(0, longest + 1))) for _ in range(n)]


def sparse_rows(rng, n, d=60, values=(1.0, 2.0, -1.5, 0.25)):
    return csr_array(rng.choice(values, (n, d)) * (rng.random((n, d)) < 0.05))


# For each kind of data that each metric takes: the metric, its options, the methods, and n rows.
SCREENS = "sort", "exhaustive", "screen"
DENSE = *SCREENS, "tree", "bytes"
SPARSE = "sort", "exhaustive", "inverted"
SUITES = {
    **{
        name: (name, {}, (*DENSE, "cells"), lambda rng, n: rng.normal(size=(n, 5)))
        for name in ("euclidean", "manhattan", "chebyshev", "cosine", "correlation", "mahalanobis")
    },
    **{
        f"minkowski {p}": ("minkowski", {"p": p}, DENSE, lambda rng, n: rng.normal(size=(n, 11)))
        for p in (0.5, 1.3, 1.7, 3, 20)
    },
    "haversine": ("haversine", {}, DENSE, lambda rng, n: rng.uniform((-90, -180), (90, 180), (n, 2))),
    **{
        name: (name, {}, SCREENS, lambda rng, n: rng.normal(1, 2, (n, 3)).round(1))
        for name in ("braycurtis", "canberra")
    },
    **{f"{name} sparse": (name, {}, SPARSE, sparse_rows) for name in ("braycurtis", "canberra")},
    "hamming bits": ("hamming", {}, SCREENS, lambda rng, n: rng.random((n, 45)) < 0.4),
    "hamming codes": ("hamming", {}, SCREENS, lambda rng, n: rng.choice([-1, 0, 32768, 65536], (n, 9))),
    "hamming sparse": ("hamming", {}, SPARSE, lambda rng, n: sparse_rows(rng, n, values=(1, 2))),
    "jaccard bits": ("jaccard", {}, SCREENS, lambda rng, n: rng.random((n, 45)) < rng.random((n, 1)) ** 3),
    "jaccard sparse": ("jaccard", {}, SPARSE, lambda rng, n: sparse_rows(rng, n, values=(1,))),
    "jaccard sets": (
        "jaccard",
        {},
        SPARSE,
        lambda rng, n: [set(word) for word in words(rng, n, ascii_letters, 5)],
    ),
    **{f"{name} sparse": (name, {}, SPARSE, sparse_rows) for name in ("cosine", "euclidean", "manhattan")},
    "minkowski sparse": ("minkowski", {"p": 3}, SPARSE, sparse_rows),
    "chebyshev sparse": ("chebyshev", {}, SPARSE[:2], sparse_rows),
    **{name: (name, {}, SCREENS, words) for name in ("edit", "damerau")},
    **{
        f"{name} long": (name, {}, SCREENS, lambda rng, n: words(rng, n, "abc", 150))
        for name in ("edit", "damerau")
    },
}
