"""`nearkin.dask` on one and on two workers of one thread each, beside the local classes on one thread."""

import os
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.harness import Unavailable, print_row

ROWS, COLUMNS, SHARDS, QUERIES, CLUSTERS, ROUNDS = 400_000, 50, 4, 10_000, 256, 10
FIXED = {"n_neighbors": 10, "metric": "euclidean", "weights": "distance", "feature_weights": None}
SEARCH, TARGET = "Search, k=10", 1.6


def _best(work: Callable[[], Any], runs: int) -> tuple[float, Any]:
    times = []
    for _ in range(runs):
        start, answer = time.perf_counter(), work()
        times.append(time.perf_counter() - start)
    return min(times), answer


def _jobs(home: Any, X: Any, y: Any, queries: np.ndarray, starts: np.ndarray) -> dict[str, tuple[float, Any]]:
    """Each job's seconds and answer, with the classes of the package `home`."""
    classifier = home.Classifier(**FIXED, n_jobs=1)
    kmeans = home.KMeans(init=starts, scale=None, max_iter=ROUNDS, tol=0, n_jobs=1)
    few = slice(None, None, 20)
    classifier.fit(X[few], y[few]).predict(queries[few])  # Every process loads its kernels.
    kmeans.fit(X[few])
    index = home.Index(X, n_jobs=1)
    return {
        SEARCH: _best(lambda: index.search(queries), 3),
        "Search, one query": _best(lambda: index.search(queries[0]), 10),
        "`Classifier.fit`, fixed settings": _best(lambda: classifier.fit(X, y).n_samples_fit_, 1),
        "`Classifier.predict_proba`": _best(lambda: classifier.predict_proba(queries), 2),
        f"`KMeans.fit`, {CLUSTERS} clusters, {ROUNDS} rounds": _best(
            lambda: np.asarray(kmeans.fit(X).labels_), 1
        ),
    }


def print_scaling() -> None:
    try:
        import nearkin.dask
    except ImportError as error:
        raise Unavailable(error) from None
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    data = da.random.default_rng(0).standard_normal((ROWS, COLUMNS), chunks=(ROWS // SHARDS, COLUMNS))
    X, queries = data.compute(), np.random.default_rng(1).normal(size=(QUERIES, COLUMNS))
    rest = (X[:, 0] > X[:, 1], queries, X[:CLUSTERS])
    results = [_jobs(nearkin, X, *rest)]
    for count in (1, 2):
        loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
        with (
            patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS here too, which would slow later jobs.
            LocalCluster(
                n_workers=count, threads_per_worker=1, dashboard_address=None, **loopback
            ) as cluster,
            Client(cluster),
        ):
            wait(held := data.persist())
            results.append(_jobs(nearkin.dask, held, *rest))
    print(f"{ROWS:,} x {COLUMNS} in {SHARDS} partitions; {QUERIES:,} queries.\n")
    print_row("Job", "Local, s", "One worker, s", "Two workers, s", "Speed-up", "Target")
    print("|---|--:|--:|--:|--:|--:|")
    for job in results[0]:
        (local, expected), (one, _), (two, _) = runs = [result[job] for result in results]
        for _, answer in runs:
            np.testing.assert_array_equal(answer, expected)
        verdict = f"{TARGET}x" + ", missed" * (one / two < TARGET) if job == SEARCH else ""
        print_row(job, f"{local:.3g}", f"{one:.3g}", f"{two:.3g}", f"{one / two:.2f}x", verdict)


REPORTS = {"dask": print_scaling}
