"""nearkin and its peers as searchers. Each takes (rows, queries) and gives the distances to the K nearest."""

import os
import warnings

import numpy as np

K = 10
THREADS = os.cpu_count()
EARTH_RADIUS = 6371.0088


def nearkin(data, metric="euclidean", k=K, **options):
    from nearkin import Index

    return lambda: Index(data[0], metric, **options).search(data[1], k).distances


def nearkin_one_by_one(data):
    from nearkin import Index

    index = Index(data[0])
    return lambda: np.vstack([index.search(query, K).distances for query in data[1]])


def nearkin_within(data, radius):
    from nearkin import Index

    return lambda: Index(data[0]).within(data[1], radius).counts


def _floats(rows):
    return rows if rows.dtype.kind == "f" else rows.astype(float)


def _unit_rows(rows):
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def faiss(data, metric="euclidean", k=K):
    import faiss

    kind = {
        "euclidean": faiss.METRIC_L2,
        "cosine": faiss.METRIC_INNER_PRODUCT,
        "manhattan": faiss.METRIC_L1,
        "chebyshev": faiss.METRIC_Linf,
    }[metric]

    def search():
        rows, queries = (
            np.array(part, np.float32, order="C", copy=metric == "cosine" or None) for part in data
        )
        if metric == "cosine":
            faiss.normalize_L2(rows)
            faiss.normalize_L2(queries)
        # This searches the rows where they lie, with no index to fill.
        found = faiss.knn(queries, rows, k, kind)[0]
        return np.sqrt(found) if metric == "euclidean" else 1 - found if metric == "cosine" else found

    return search


def faiss_one_by_one(data):
    import faiss

    index = faiss.IndexFlatL2(data[0].shape[1])
    index.add(data[0])
    return lambda: np.sqrt(np.vstack([index.search(query[None], K)[0] for query in data[1]]))


def faiss_bits(data, metric="hamming"):
    """faiss has no Jaccard on bits, so its Hamming search sets the bar for both. Packing is not timed."""
    import faiss

    rows, queries = (np.packbits(part, axis=1) for part in data)

    def search():
        index = faiss.IndexBinaryFlat(8 * rows.shape[1])
        index.add(rows)
        found = index.search(queries, K)[0]
        return found if metric == "hamming" else None

    return search


def intelex(data, metric="euclidean", k=K):
    from sklearnex.neighbors import NearestNeighbors

    def search():
        # Cosine by way of unit rows is faster here than its own cosine.
        rows, queries = map(_unit_rows, data) if metric == "cosine" else data
        found = NearestNeighbors(algorithm="brute").fit(rows).kneighbors(queries, k)[0]
        return found**2 / 2 if metric == "cosine" else found

    return search


def scikit_learn(data, metric="euclidean", algorithm="auto", **options):
    from sklearn.neighbors import NearestNeighbors

    warnings.filterwarnings("ignore", "Mind that for 0 < p < 1")

    def search():
        rows, queries = map(np.radians, data) if metric == "haversine" else data
        if metric == "gower":  # It has none, but on numbers without gaps this is the same.
            rows, queries = (part / np.ptp(rows, axis=0) / rows.shape[1] for part in data)
        learned = {"VI": np.linalg.inv(np.cov(rows.T))} if metric == "mahalanobis" else None
        model = NearestNeighbors(
            metric={"gower": "manhattan"}.get(metric, metric),
            algorithm=algorithm,
            metric_params=learned,
            n_jobs=-1,
            **options,
        )
        found = model.fit(rows).kneighbors(queries, K)[0]
        return found * {"haversine": EARTH_RADIUS, "hamming": rows.shape[1]}.get(metric, 1)

    return search


def scikit_learn_within(data, radius):
    from sklearn.neighbors import NearestNeighbors

    def search():
        found = NearestNeighbors(n_jobs=-1).fit(data[0]).radius_neighbors(data[1], radius, sort_results=True)
        return np.array([len(rows) for rows in found[1]])

    return search


def scipy_tree(data, k=K):
    from scipy.spatial import KDTree

    return lambda: KDTree(data[0], balanced_tree=False).query(data[1], k, workers=-1)[0]


def scipy_within(data, radius):
    """Rows only: it gives no distances, and does not sort by them."""
    from scipy.spatial import KDTree

    def search():
        found = KDTree(data[0], balanced_tree=False).query_ball_point(
            data[1], radius, workers=-1, return_sorted=False
        )
        return np.array([len(rows) for rows in found])

    return search


def quitefastmst(data, k=K):
    from quitefastmst import knn_euclid

    return lambda: knn_euclid(_floats(data[0]), k, _floats(data[1]))[0]


def pykdtree(data, k=K):
    from pykdtree.kdtree import KDTree

    return lambda: KDTree(_floats(data[0])).query(_floats(data[1]), k)[0]


def nanoflann(data):
    from pynanoflann import KDTree

    def search():
        tree = KDTree(n_neighbors=K)
        tree.fit(data[0])
        return tree.kneighbors(data[1], n_jobs=THREADS)[0]

    return search


def sparse_dot_topn(data):
    from sklearn.preprocessing import normalize
    from sparse_dot_topn import sp_matmul_topn

    def search():
        found = sp_matmul_topn(
            normalize(data[1]), normalize(data[0]).T.tocsr(), K, sort=True, n_threads=THREADS
        )
        return 1 - found.data.reshape(-1, K)

    return search


def rapidfuzz(data, metric="edit"):
    from rapidfuzz.distance import DamerauLevenshtein, Levenshtein
    from rapidfuzz.process import Matcher

    scorer = (Levenshtein if metric == "edit" else DamerauLevenshtein).distance
    return lambda: np.asarray(Matcher(data[0], scorer).topk(data[1], k=K, workers=-1).scores)
