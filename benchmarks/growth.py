"""How time and memory grow when a job is ten times the size."""

from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.harness import Run, in_new_process, measure, print_row


def search(rows, columns=30, recall=1.0):
    from nearkin import Index

    data, queries = inputs.gaussian(rows, columns, 5_000)
    return lambda: Index(data, recall=recall).search(queries)


def graph(rows):
    from nearkin import Index

    data = inputs.uniform(rows, 3, 0)[0]
    return lambda: Index(data).search()


def _labelled(rows):
    X = inputs.gaussian(rows, 10, 0, np.float64)[0]
    return X, X[:, 0] * X[:, 1] + X[:, 2] > 0


def fit(rows):
    from nearkin import Classifier

    return partial(Classifier().fit, *_labelled(rows))


def predict(rows):
    from nearkin import Classifier

    return partial(Classifier().fit(*_labelled(10_000)).predict, _labelled(rows + 10_000)[0][10_000:])


def recommend(rows):
    import polars as pl

    from nearkin import Recommender

    rng = np.random.default_rng(0)
    log = pl.DataFrame({"user": rng.integers(0, rows // 30, rows), "item": rng.zipf(1.2, rows) % 5_000})
    return lambda: Recommender().fit(log).recommend(log["user"].unique())


def cluster(rows, kind):
    import nearkin

    return partial(getattr(nearkin, kind)(n_clusters=20).fit, inputs.clusters(rows, 8, 0, 20)[0])


JOBS = [
    ("Search, 30 columns; 5k queries", 100_000, search),
    ("The same with recall 0.95, 16 columns", 100_000, partial(search, columns=16, recall=0.95)),
    ("Every row's neighbours, 3 columns", 100_000, graph),
    ("Default `Classifier.fit`", 30_000, fit),
    ("Default `predict`, by queries", 20_000, predict),
    ("Default `Recommender`, fit and every list", 200_000, recommend),
    ("`KMeans`, 20 clusters", 100_000, partial(cluster, kind="KMeans")),
    ("Ward linkage, 8 columns", 10_000, partial(cluster, kind="Hierarchy")),
]


def _measured(job, rows):
    job(rows // 10)()  # Loads the kernels, whose memory is the same at every size.
    return Run(*measure(job(rows))[:2], None)


def print_growth():
    print_row("Job", "Rows", "s", "MB", "Ten times: s", "MB")
    print("|---|--:|--:|--:|--:|--:|")
    for name, rows, job in JOBS:
        runs = [in_new_process(_measured, job, size) for size in (rows, 10 * rows)]
        print_row(name, f"{rows:,}", *(f"{run.seconds:.3g} | {run.megabytes:.0f}" for run in runs))


REPORTS = {"growth": print_growth}
