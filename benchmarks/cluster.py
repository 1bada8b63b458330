"""The clustering benchmarks, and the quality of k-means."""

import time
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.harness import OURS, Case, print_row

ROUNDS, SMALL_CALLS = 25, 50
KNOWN_CLUSTERS = ("s1.csv", "a3.csv", "unbalance.csv", "birch1.csv.gz")


def rows_and_starts(make_rows, count):
    rows = make_rows()
    return rows, rows[np.random.default_rng(1).choice(len(rows), count, replace=False)]


def gaussian(rows, columns, kind=np.float32):
    return inputs.gaussian(rows, columns, 0, kind)[0]


def fashion(rows):
    return inputs.fashion_mnist()[0][:rows]


def nearkin_lloyd(data):
    from nearkin import KMeans

    model = KMeans(len(data[1]), init=data[1], scale=None, max_iter=ROUNDS, tol=0)
    return lambda: model.fit(data[0]).cluster_centers_


def scikit_learn_lloyd(data, algorithm="lloyd", intel=False):
    if intel:
        from sklearnex.cluster import KMeans
    else:
        from sklearn.cluster import KMeans

    model = KMeans(len(data[1]), init=data[1], n_init=1, max_iter=ROUNDS, tol=0, algorithm=algorithm)
    return lambda: model.fit(data[0]).cluster_centers_


def faiss_lloyd(data):
    import faiss

    def run():
        model = faiss.Kmeans(
            data[0].shape[1], len(data[1]), niter=ROUNDS, max_points_per_centroid=len(data[0])
        )
        model.train(data[0], init_centroids=data[1])
        return model.centroids

    return run


def super_kmeans(data, **options):
    """It takes no starting points, so it draws its own."""
    from superkmeans import SuperKMeans

    return lambda: SuperKMeans(len(data[1]), data[0].shape[1], **options).train(data[0])


def repeated(data, contender):
    call = contender(data)
    return lambda: [call() for _ in range(SMALL_CALLS)][-1]


def nearkin_run(data):
    from nearkin import KMeans

    return lambda: KMeans(len(data[1]), scale=None).fit(data[0]).cluster_centers_


def e_means(data):
    from faiss.contrib.e_means import NumpyEmeans

    return lambda: NumpyEmeans(data[0].shape[1], len(data[1])).train(data[0])[0]


def inertia(rows, centres):
    from sklearn.metrics import pairwise_distances_argmin_min

    return np.square(pairwise_distances_argmin_min(rows.astype(float), centres.astype(float))[1]).sum()


def check_same_inertia(data, answers):
    """The peers round in float32, and so drift a little from the exact path."""
    ours = inertia(data[0], answers[OURS])
    for name, centres in answers.items():
        slack = 0.02 if name == "SuperKMeans" else 2e-4
        np.testing.assert_allclose(inertia(data[0], centres), ours, rtol=slack, err_msg=name)


def check_lowest_inertia(data, answers):
    found = {name: inertia(data[0], centres) for name, centres in answers.items()}
    assert found[OURS] == min(found.values()), found


def nearkin_linkage(rows, method):
    from nearkin import Hierarchy

    return lambda: Hierarchy(method, scale=None, n_clusters=2).fit(rows).linkage_matrix_


def fastcluster_linkage(rows, method, vector=False):
    import fastcluster

    return partial(fastcluster.linkage_vector if vector else fastcluster.linkage, rows, method)


def check_same_tree(rows, answers):
    for name, matrix in answers.items():
        np.testing.assert_allclose(matrix, answers[OURS], rtol=1e-9, err_msg=name)


def check_ward_variance(rows, answers):
    """Half of each squared height is the variance that its merge adds."""
    total = np.square(rows - rows.mean(axis=0)).sum()
    np.testing.assert_allclose(np.square(answers[OURS][:, 2]).sum() / 2, total, rtol=1e-9)


def check_spanning_tree(rows, answers):
    from quitefastmst import mst_euclid

    np.testing.assert_allclose(answers[OURS][:, 2], np.sort(mst_euclid(rows)[0]), rtol=1e-9)


def lloyd(name, job, make_rows, count, **more_peers):
    contenders = {
        OURS: nearkin_lloyd,
        "scikit-learn": scikit_learn_lloyd,
        "intelex": partial(scikit_learn_lloyd, intel=True),
        "faiss": faiss_lloyd,
        **more_peers,
    }
    make_input = partial(rows_and_starts, make_rows, count)
    return Case(
        name,
        f"Lloyd, {ROUNDS} rounds, {job}, {count} clusters",
        2,
        make_input,
        contenders,
        check_same_inertia,
    )


def linkage(method, target, vector=False):
    contenders = {
        OURS: partial(nearkin_linkage, method=method),
        "fastcluster": partial(fastcluster_linkage, method=method, vector=vector),
    }
    job = f"{method.capitalize()} linkage, 16k x 12"
    return Case(method, job, target, partial(gaussian, 16_000, 12, np.float64), contenders, check_same_tree)


def large_linkage(method, check):
    """For its memory, which must stay under 1 GB. The peers take minutes."""
    job, make_input = f"{method.capitalize()} linkage, 200k x 10", partial(gaussian, 200_000, 10, np.float64)
    return Case(f"{method}-large", job, 1, make_input, {OURS: partial(nearkin_linkage, method=method)}, check)


_full_rounds = partial(
    super_kmeans, iters=ROUNDS, early_termination=False, hierarchical=False, sampling_fraction=1.0
)
CASES = [
    lloyd("lloyd-long", "500k x 16", partial(gaussian, 500_000, 16), 12),
    lloyd("lloyd-wide", "30k x 784", partial(gaussian, 30_000, 784), 256),
    lloyd(
        "lloyd-fashion", "Fashion-MNIST 30k x 784", partial(fashion, 30_000), 256, SuperKMeans=_full_rounds
    ),
    Case(
        "kmeans-run",
        "One k-means run, to the peer's inertia, Fashion-MNIST, 256 clusters",
        1.5,
        partial(rows_and_starts, partial(fashion, 60_000), 256),
        {OURS: nearkin_run, "faiss e-means": e_means},
        check_lowest_inertia,
    ),
    Case(
        "lloyd-small",
        "Lloyd, 150 x 4, 3 clusters",
        1,
        partial(rows_and_starts, partial(gaussian, 150, 4, np.float64), 3),
        {
            OURS: partial(repeated, contender=nearkin_lloyd),
            "scikit-learn": partial(repeated, contender=scikit_learn_lloyd),
        },
        check_same_inertia,
        SMALL_CALLS,
    ),
    linkage("ward", 4, vector=True),
    linkage("single", 2, vector=True),
    linkage("average", 2),
    linkage("complete", 2),
    large_linkage("ward", check_ward_variance),
    large_linkage("single", check_spanning_tree),
]


def missed_clusters(centres, true_centres):
    """Fränti's centroid index: how many centres of one set are nearest to none of the other's."""
    from scipy.spatial.distance import cdist

    table = cdist(centres, true_centres)
    return max(len(table) - len(set(table.argmin(axis))) for axis in (0, 1))


def print_quality():
    """One default run beside scikit-learn's best of ten, on data whose clusters are known."""
    import polars as pl
    from sklearn.cluster import KMeans

    import nearkin

    print("| Data | Clusters | auto | Missed | s | scikit-learn missed | s | Inertia, ours over its |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in KNOWN_CLUSTERS:
        table = pl.read_csv(inputs.public(f"clusters/{name}"))
        rows = table.drop("label").to_numpy().astype(float)
        truth = table.group_by("label").mean().drop("label").to_numpy()
        cells, inertias = [name.split(".")[0], len(truth), nearkin.KMeans().fit(rows).n_clusters_], []
        for model in (nearkin.KMeans(len(truth)), KMeans(len(truth), n_init=10, random_state=0)):
            start = time.perf_counter()
            centres = model.fit(rows).cluster_centers_
            cells += [missed_clusters(centres, truth), f"{time.perf_counter() - start:.2f}"]
            inertias.append(inertia(rows, centres))
        print_row(*cells, f"{inertias[0] / inertias[1]:.6f}")
