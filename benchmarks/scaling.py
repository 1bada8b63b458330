"""Search with a promised recall, exact search of clustered data, and an index over a memory map."""

import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.harness import OURS, Case, in_new_process, measure, megabytes_of, print_row
from benchmarks.search import dense, search
from benchmarks.searchers import K

RECALL = 0.95
CHECKED_QUERIES = 2000
MAPPED_COLUMNS, MAPPED_QUERIES = 50, 200


def fashion_graph():
    """Every image is also a query."""
    images = inputs.fashion_mnist()[0]
    return images, images.copy()


def nearkin(data, metric="euclidean"):
    from nearkin import Index

    return lambda: Index(data[0], metric, RECALL).search(data[1], K).rows


def lorann(data, cells, components, training_cells):
    """Its search settings are chosen beforehand against the true answers, and that time is not counted."""
    import lorann

    def built():
        index = lorann.LorannIndex(data[0], cells, components, train_size=training_cells, distance=lorann.L2)
        index.build()
        return index

    index, (step, truth), timed = built(), true_rows(data), []
    queries = data[1][::step].copy()
    for setting in product((3, 4, 5, 6, 8), (30, 40, 50, 60, 80)):
        trial = measure(partial(index.search, queries, K, *setting))
        if share_found(trial.answer, truth) >= RECALL:
            timed.append((trial.seconds, setting))
    return lambda: built().search(data[1], K, *min(timed)[1])


def faiss_hnsw(data):
    import faiss

    def run():
        index = faiss.IndexHNSWFlat(data[0].shape[1], 12)
        index.hnsw.efConstruction, index.hnsw.efSearch = 30, 16
        index.add(data[0])
        return index.search(data[1], K)[1]

    return run


def true_rows(data, metric="euclidean"):
    """For every so many queries, from scikit-learn's exhaustive search."""
    from sklearn.neighbors import NearestNeighbors

    step = len(data[1]) // CHECKED_QUERIES
    oracle = NearestNeighbors(n_neighbors=K, algorithm="brute", metric=metric).fit(data[0].astype(float))
    return step, oracle.kneighbors(data[1][::step].astype(float))[1]


def share_found(rows, truth):
    return (rows[:, :, None] == truth[:, None]).any(axis=2).mean()


def check_recall(data, answers):
    step, truth = true_rows(data)
    for name, rows in answers.items():
        assert share_found(rows[::step], truth) >= RECALL - 0.005 * (name != OURS), name


ADVISED = partial(lorann, cells=256, components=128, training_cells=5)
FASTEST = partial(lorann, cells=128, components=96, training_cells=2)  # Of the builds that were tried.
CASES = [
    Case(
        "recall-fashion",
        "Recall 0.95, Fashion-MNIST; 60k",
        2,
        fashion_graph,
        {OURS: nearkin, "LoRANN, tuned": FASTEST, "LoRANN, as advised": ADVISED, "faiss HNSW": faiss_hnsw},
        check_recall,
    ),
    search(
        "clustered",
        "Exact, 100 clusters, 300k x 32; 30k",
        2,
        partial(inputs.clusters, 300_000, 32, 30_000),
        dense("euclidean"),
    ),
]


def print_recall():
    from nearkin import Index

    print_row("Data", "Asked", "Reported", "On new queries", "Query time over exact")
    print("|---|--:|--:|--:|--:|")
    for name, make, metric in (
        ("Fashion-MNIST", inputs.fashion_mnist, "euclidean"),
        ("Word vectors, cosine", inputs.word_vectors, "cosine"),
        ("Gaussian, 100k x 50", partial(inputs.gaussian, 100_000, 50, 10_000), "euclidean"),
        ("Gaussian, 300k x 16", partial(inputs.gaussian, 300_000, 16, 10_000), "euclidean"),
    ):
        data = make()
        step, truth = true_rows(data, metric)
        exact = _query_seconds(Index(data[0], metric), data[1])
        for recall in (0.8, 0.95, 0.99):
            index = Index(data[0], metric, recall)
            share = _query_seconds(index, data[1]) / exact
            met = share_found(index.search(data[1][::step], K).rows, truth)
            print_row(name, recall, f"{index.measured_recall(K):.3f}", f"{met:.3f}", f"{share:.2f}")


def _query_seconds(index, queries):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        index.search(queries, K)
        times.append(time.perf_counter() - start)
    return min(times)


def print_mapped():
    """Memory is the process's own, apart from the file's pages, at its peak: sampled from another thread."""
    print_row("Rows x 50", "File, MB", "Limit, MB", "Peak, MB", "With 200 queries, s", "One query, s")
    print("|---|--:|--:|--:|--:|--:|")
    queries = np.random.default_rng(1).standard_normal((MAPPED_QUERIES, MAPPED_COLUMNS))
    for rows in (2_000_000, 20_000_000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.npy")
            _write_gaussian(path, rows)
            found, peak, seconds, single = in_new_process(_search_mapped, path, queries)
            expected = in_new_process(_search_in_memory, path, queries)
            for ours, theirs in zip(found, expected, strict=True):
                np.testing.assert_array_equal(ours, theirs)
            limit = rows * (MAPPED_COLUMNS + 16) / 2**20
            sizes = (f"{size:,.0f}" for size in (path.stat().st_size / 2**20, limit, peak))
            print_row(f"{rows:,}", *sizes, f"{seconds:.2f}", f"{single:.4f}")


def _write_gaussian(path, rows):
    table = np.lib.format.open_memmap(path, "w+", np.float64, (rows, MAPPED_COLUMNS))
    rng = np.random.default_rng(0)
    for start in range(0, rows, 100_000):
        rng.standard_normal(out=table[start : start + 100_000])
    table.flush()


def _search_mapped(path, queries):
    import threading

    from nearkin import Index

    def job(rows):
        start, index = time.perf_counter(), Index(rows)
        found = index.search(queries, K)
        return found, time.perf_counter() - start, _query_seconds(index, queries[0])

    job(np.load(path, mmap_mode="r")[:200_000])  # Loads the kernels.
    before, samples, over = megabytes_of("RssAnon"), [], threading.Event()

    def watch():
        while not over.wait(0.005):
            samples.append(megabytes_of("RssAnon"))

    threading.Thread(target=watch).start()
    found, *first = job(np.load(path, mmap_mode="r"))
    over.set()
    return found, max(samples) - before, *map(min, first, job(np.load(path, mmap_mode="r"))[1:], strict=True)


def _search_in_memory(path, queries):
    from nearkin import Index

    return Index(np.load(path, mmap_mode="c")).search(queries, K)  # A writable map is copied.


REPORTS = {"recall-promised": print_recall, "memory-map": print_mapped}
