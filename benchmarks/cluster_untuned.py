"""Clustering on inputs that nothing was tuned to: every class and kind of method, small and large."""

import io
from functools import partial

import numpy as np

from benchmarks.cluster import (
    SMALL_CALLS,
    check_same_tree,
    fastcluster_linkage,
    nearkin_linkage,
    repeated,
)
from benchmarks.harness import OURS, Case

GROUPS, CUT = 9, 20


def blobs(rows, columns, apart=2.5):
    rng = np.random.default_rng(11)
    centres = rng.normal(0, apart, (GROUPS, columns))
    return centres[rng.integers(GROUPS, size=rows)] + rng.standard_normal((rows, columns))


def skewed_counts(rows, columns):
    """Integers with many repeated rows and a few outliers."""
    values = np.random.default_rng(13).lognormal(0, 1.2, (rows, columns)).astype(np.int64)
    values[::5000] *= 300
    return values


def nearkin_kmeans(rows, count, n_jobs):
    from nearkin import KMeans

    return lambda: KMeans(count, scale=None, n_jobs=n_jobs).fit(rows).inertia_


def scikit_learn_kmeans(rows, count, n_jobs):
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    threadpool_limits(n_jobs)
    return lambda: KMeans(count, random_state=0).fit(rows).inertia_


def check_no_worse(rows, answers):
    """Two good local optima differ by a little."""
    assert answers[OURS] <= 1.005 * min(answers.values()), answers


def nearkin_auto(rows):
    from nearkin import KMeans

    return lambda: KMeans().fit(rows).n_clusters_


def scikit_learn_sweep(rows):
    """The best silhouette of 2 to 20 clusters, on as large a sample as ours."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    def silhouette(count):
        labels = KMeans(count, random_state=0).fit_predict(rows)
        return silhouette_score(rows, labels, sample_size=1500, random_state=0)

    return lambda: max(range(2, 21), key=silhouette)


def check_true_count(rows, answers):
    assert answers[OURS] == GROUPS, answers


def applied(rows, ours, count, method, queries):
    """A model whose centres are the first rows."""
    if ours:
        from nearkin import KMeans
    else:
        from sklearn.cluster import KMeans

    model = KMeans(count, init=rows[:count], **{"scale": None} if ours else {}).fit(rows[:count])
    return partial(getattr(model, method), rows[-queries:])


def check_same_values(rows, answers):
    for name, values in answers.items():
        np.testing.assert_allclose(values, answers[OURS], atol=1e-5, err_msg=name)


def nearkin_medoids(rows, count):
    from nearkin import KMedoids

    return lambda: KMedoids(count, scale=None).fit(rows).inertia_


def faster_pam(rows, count):
    from kmedoids import fasterpam
    from sklearn.metrics import pairwise_distances

    return lambda: fasterpam(pairwise_distances(rows), count, random_state=0).loss


def spanning_lengths(rows):
    from quitefastmst import mst_euclid

    return lambda: mst_euclid(rows)[0]


def check_same_heights(rows, answers):
    np.testing.assert_allclose(answers[OURS][:, 2], np.sort(answers["quitefastmst"]), rtol=1e-9)


def ward_tree(rows):
    from nearkin import Hierarchy

    return Hierarchy(scale=None, n_clusters=2).fit(rows)


def drawn_tips(figure):
    figure.savefig(io.BytesIO(), format="png")
    return len(figure.axes[0].get_yticklabels())


def nearkin_summary(rows):
    tree = ward_tree(rows)
    return lambda: [drawn_tips(tree.plot()), *sorted(cluster.size for cluster in tree.describe(CUT))]


def scipy_summary(rows):
    """The description is only each cluster's size, means and spreads."""
    import pandas as pd
    from matplotlib.figure import Figure
    from scipy.cluster.hierarchy import dendrogram, fcluster

    matrix = ward_tree(rows).linkage_matrix_

    def draw():
        figure = Figure((8, 8.7), dpi=130, layout="constrained")
        dendrogram(matrix, 50, "lastp", orientation="left", ax=figure.subplots())
        figures = pd.DataFrame(rows).groupby(fcluster(matrix, CUT, "maxclust")).agg(["size", "mean", "std"])
        return [drawn_tips(figure), *sorted(figures[0, "size"])]

    return draw


def case(name, job, make_rows, contenders, check, is_small=False):
    if is_small:
        contenders = {who: partial(repeated, contender=one) for who, one in contenders.items()}
    return Case(f"untuned-{name}", job, None, make_rows, contenders, check, SMALL_CALLS if is_small else 1)


def kmeans(name, job, make_rows, count, n_jobs=None, is_small=False):
    contenders = {
        OURS: partial(nearkin_kmeans, count=count, n_jobs=n_jobs),
        "scikit-learn": partial(scikit_learn_kmeans, count=count, n_jobs=n_jobs),
    }
    job = f"One k-means run, {job}, {count:,} clusters"
    return case(f"kmeans-{name}", job, make_rows, contenders, check_no_worse, is_small)


def new_rows(method, queries, columns, count):
    call = partial(applied, count=count, method=method, queries=queries)
    return case(
        f"kmeans-{method}-{'one' if queries == 1 else 'many'}",
        f"`KMeans.{method}`, {queries:,} x {columns}, {count} clusters",
        partial(blobs, count + queries, columns),
        {OURS: partial(call, ours=True), "scikit-learn": partial(call, ours=False)},
        check_same_values,
        queries == 1,
    )


def linkage(method, rows, columns, check=check_same_tree, peer=None):
    return case(
        f"linkage-{method}",
        f"{method.capitalize()} linkage, {rows:,} x {columns:,}",
        partial(blobs, rows, columns),
        {OURS: partial(nearkin_linkage, method=method)}
        | (peer or {"fastcluster": partial(fastcluster_linkage, method=method, vector=columns < 100)}),
        check,
    )


CASES = [
    kmeans("small", "150 x 4", partial(blobs, 150, 4), 3, is_small=True),
    kmeans("long", "2M x 2", partial(blobs, 2_000_000, 2), 2),
    kmeans("wide", "1,500 x 5,000", partial(blobs, 1500, 5000, 0.3), 9),
    kmeans("many", "10k x 6", partial(blobs, 10_000, 6), 1000),
    kmeans("skewed", "200k x 5 skewed counts, one thread", partial(skewed_counts, 200_000, 5), 40, 1),
    case(
        "kmeans-auto",
        "`KMeans()`, choosing the scale and the count, 6,000 x 10",
        partial(blobs, 6000, 10),
        {OURS: nearkin_auto, "scikit-learn sweep": scikit_learn_sweep},
        check_true_count,
    ),
    new_rows("predict", 1, 12, 8),
    new_rows("predict", 300_000, 24, 100),
    new_rows("transform", 500_000, 12, 10),
    case(
        "medoids",
        "k-medoids, 3,000 x 12, 40 clusters",
        partial(blobs, 3000, 12),
        {OURS: partial(nearkin_medoids, count=40), "FasterPAM": partial(faster_pam, count=40)},
        check_no_worse,
    ),
    linkage("ward", 800, 3000),
    linkage("single", 200_000, 2, check_same_heights, {"quitefastmst": spanning_lengths}),
    linkage("centroid", 4000, 6),
    case(
        "tree-summary",
        "Cut, describe and draw a tree of 50k rows",
        partial(blobs, 50_000, 3),
        {OURS: nearkin_summary, "SciPy and pandas": scipy_summary},
        check_same_values,
    ),
]
