"""The search benchmarks. Each times building plus querying for the 10 nearest rows."""

from functools import partial

import numpy as np

from benchmarks import inputs, searchers
from benchmarks.harness import OURS, Case
from benchmarks.searchers import EARTH_RADIUS

CHECKED_QUERIES = 40
ONE_BY_ONE = 100


def true_distances(rows, queries, metric, **options):
    """From SciPy, scikit-learn or RapidFuzz, in float64."""
    from scipy.sparse import issparse
    from scipy.spatial.distance import cdist
    from sklearn.metrics import pairwise

    if metric in ("edit", "damerau"):
        from rapidfuzz import distance, process

        scorer = distance.Levenshtein if metric == "edit" else distance.DamerauLevenshtein
        return process.cdist(queries, rows, scorer=scorer.distance, workers=-1)
    if issparse(rows):
        return pairwise.pairwise_distances(queries.astype(float), rows.astype(float), metric)
    if metric == "haversine":
        return pairwise.haversine_distances(np.radians(queries), np.radians(rows)) * EARTH_RADIUS
    if metric == "gower":
        ranges = np.ptp(rows, axis=0)
        return cdist(queries / ranges, rows / ranges, "cityblock") / len(ranges)
    if metric == "mahalanobis":
        options = {"VI": np.linalg.inv(np.cov(rows.T))}
    table = cdist(queries, rows, {"manhattan": "cityblock"}.get(metric, metric), **options)
    return table * rows.shape[1] if metric == "hamming" else table


def check_distances(data, answers, metric, peers_error=0.0, **options):
    """Ours must be the true distances, and each peer's the same as ours but for its float32 rounding."""
    ours = answers[OURS]
    step, k = -(-len(ours) // CHECKED_QUERIES), ours.shape[1]
    truth = np.sort(np.partition(true_distances(data[0], data[1][::step], metric, **options), k)[:, :k])
    np.testing.assert_allclose(ours[::step], truth, rtol=1e-9, atol=1e-12, err_msg=OURS)
    for name, answer in answers.items():
        if answer is not None:
            tolerance = 0.02 * ours.mean() + peers_error
            np.testing.assert_allclose(
                answer.reshape(ours.shape), ours, rtol=1e-3, atol=tolerance, err_msg=name
            )


def check_counts(data, answers):
    for name, answer in answers.items():
        np.testing.assert_array_equal(answer, answers[OURS], err_msg=name)


def search(name, job, target, make_input, peers, metric="euclidean", **options):
    contenders = {OURS: partial(searchers.nearkin, metric=metric, **options), **peers}
    return Case(name, job, target, make_input, contenders, partial(check_distances, metric=metric, **options))


def sklearn(metric, **options):
    return {"scikit-learn": partial(searchers.scikit_learn, metric=metric, **options)}


def faiss(metric):
    return {"faiss": partial(searchers.faiss, metric=metric)}


def dense(metric):
    return {"intelex": partial(searchers.intelex, metric=metric), **faiss(metric)}


def within(name, job, make_input, radius, peers):
    contenders = {OURS: searchers.nearkin_within, "scikit-learn": searchers.scikit_learn_within, **peers}
    return Case(
        name,
        job,
        2,
        make_input,
        {who: partial(how, radius=radius) for who, how in contenders.items()},
        check_counts,
    )


gaussian, uniform, codes = (
    partial(partial, make) for make in (inputs.gaussian, inputs.uniform, inputs.codes)
)
DENSE = [
    ("20", "120k x 20; 10k", 2.5, gaussian(120_000, 20, 10_000)),
    ("50", "100k x 50; 10k", 2, gaussian(100_000, 50, 10_000)),
    ("128", "100k x 128; 6k", 2, gaussian(100_000, 128, 6_000)),
    ("fashion", "Fashion-MNIST; 10k", 4, inputs.fashion_mnist),
]
TREES = {
    "quitefastmst": searchers.quitefastmst,
    "pykdtree": searchers.pykdtree,
    "nanoflann": searchers.nanoflann,
    "SciPy": searchers.scipy_tree,
}
SMALL = gaussian(20_000, 24, 400, np.float64)
MEDIUM = gaussian(40_000, 24, 2_000, np.float64)

CASES = [
    *(
        search(f"{metric}-{name}", f"{metric.title()}, {shape}", target, make, dense(metric), metric)
        for metric in ("euclidean", "cosine")
        for name, shape, target, make in DENSE
    ),
    Case(
        "one-query",
        "One query at a time, 1M x 50 (query only)",
        4,
        gaussian(1_000_000, 50, ONE_BY_ONE),
        {OURS: searchers.nearkin_one_by_one, "faiss": searchers.faiss_one_by_one},
        partial(check_distances, metric="euclidean"),
        calls=ONE_BY_ONE,
    ),
    search("few-dimensions", "Few dimensions, 1M x 3; 500k", 2, uniform(1_000_000, 3, 500_000), TREES),
    search(
        "manhattan",
        "Manhattan, 80k x 40; 4k",
        4,
        gaussian(80_000, 40, 4_000),
        faiss("manhattan"),
        "manhattan",
    ),
    search(
        "minkowski-3", "Minkowski, p=3, 20k x 24; 400", 10, SMALL, sklearn("minkowski", p=3), "minkowski", p=3
    ),
    *(
        search(
            f"minkowski-{p}",
            f"Minkowski, p={p}, 20k x 24; 400",
            2,
            SMALL,
            sklearn("minkowski", p=p),
            "minkowski",
            p=p,
        )
        for p in (0.7, 1.5)
    ),
    *(
        search(
            metric,
            f"{metric.title()} on bits, 200k x 256; 5k",
            2,
            codes(200_000, 256, 5_000),
            {"faiss (Hamming)": partial(searchers.faiss_bits, metric=metric)},
            metric,
        )
        for metric in ("hamming", "jaccard")
    ),
    search(
        "hamming-codes",
        "Hamming on codes, 40k x 24; 2k",
        2,
        codes(40_000, 24, 2_000, 6),
        sklearn("hamming"),
        "hamming",
    ),
    search(
        "sparse-cosine",
        "Sparse cosine, 100k x 50k, 5M entries; 4k",
        2,
        partial(inputs.documents, 100_000, 50_000, 5_000_000, 4_000),
        {"sparse-dot-topn": searchers.sparse_dot_topn},
        "cosine",
    ),
    *(
        search(
            metric,
            f"{metric.title()}, 104k words; {queries:,}",
            2,
            partial(inputs.misspellings, queries),
            {"RapidFuzz": partial(searchers.rapidfuzz, metric=metric)},
            metric,
        )
        for metric, queries in (("edit", 3_000), ("damerau", 300))
    ),
    search(
        "chebyshev",
        "Chebyshev, 40k x 24; 2k",
        2,
        MEDIUM,
        sklearn("chebyshev") | faiss("chebyshev"),
        "chebyshev",
    ),
    *(
        search(metric, f"{metric.title()}, 40k x 24; 2k", 2, MEDIUM, sklearn(metric), metric)
        for metric in ("correlation",)
    ),
    search("mahalanobis", "Mahalanobis, 20k x 24; 400", 2, SMALL, sklearn("mahalanobis"), "mahalanobis"),
    search("gower", "Gower, 40k x 24; 2k", 2, uniform(40_000, 24, 2_000), sklearn("gower"), "gower"),
    search(
        "haversine",
        "Haversine, 200k places; 20k",
        2,
        partial(inputs.places, 200_000, 20_000),
        sklearn("haversine"),
        "haversine",
    ),
    within(
        "within-3",
        "Within a radius, 500k x 3; 100k",
        uniform(500_000, 3, 100_000),
        0.025,
        {"SciPy": searchers.scipy_within},
    ),
    within(
        "within-small",
        "Within a radius, 5k x 8; 5k",
        gaussian(5_000, 8, 5_000, np.float64),
        2.0,
        {"SciPy": searchers.scipy_within},
    ),
    within("within-24", "Within a radius, 40k x 24; 2k", MEDIUM, 4.5, {}),
    search(
        "real-words", "Cosine, word vectors, 18k x 384; 4k", 2, inputs.word_vectors, dense("cosine"), "cosine"
    ),
    search(
        "real-letter",
        "Euclidean, letter, 15k x 16; 5k",
        2,
        partial(inputs.table_numbers, "tables/letter.csv", list(range(1, 17)), 5_000),
        dense("euclidean") | sklearn("euclidean"),
    ),
    search(
        "real-shuttle",
        "Euclidean, shuttle (far outliers), 43k x 9; 15k",
        2,
        partial(inputs.table_numbers, "tables/shuttle.csv.gz", list(range(9)), 15_000),
        TREES,
    ),
    search(
        "real-bunny",
        "Euclidean, a laser scan, 24k x 3; 12k",
        2,
        partial(inputs.table_numbers, "vectors/stanford_bunny.csv.gz", [0, 1, 2], 12_000, standardise=False),
        TREES,
    ),
]
