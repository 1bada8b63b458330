"""Search on shapes and data that nothing was tuned to, each beside the peers that could lead there."""

from functools import partial

import numpy as np

from benchmarks import searchers
from benchmarks.harness import OURS, Case
from benchmarks.search import check_distances

MAKERS = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "float32": lambda rng, shape: rng.standard_normal(shape, np.float32),
    "integers": lambda rng, shape: rng.poisson(3, shape),
    "skewed": lambda rng, shape: rng.lognormal(0, 2, shape) * np.geomspace(1, 100, shape[1]),
    "outliers": lambda rng, shape: (
        rng.normal(size=shape) * np.where(rng.random((shape[0], 1)) < 0.02, 1e3, 1)
    ),
    "duplicates": lambda rng, shape: rng.normal(size=(500, shape[1]))[rng.zipf(1.3, shape[0]) % 500],
    "low rank": lambda rng, shape: np.tanh(rng.normal(size=(shape[0], 6)) @ rng.normal(size=(6, shape[1]))),
}


def made(kind, rows, columns, queries):
    data = MAKERS[kind](np.random.default_rng(5), (rows + queries, columns))
    return data[:rows], data[rows:]


BRUTE = {"intelex": searchers.intelex, "faiss": searchers.faiss}
TREES = {"quitefastmst": searchers.quitefastmst, "pykdtree": searchers.pykdtree}
SCIPY = {"SciPy": searchers.scipy_tree}


def check(data, answers):
    """Peers that expand the square in float32 err by a share of the rows' lengths, however near the rows."""
    longest = max(np.linalg.norm(part, axis=1).max() for part in data)
    check_distances(data, answers, "euclidean", peers_error=1e-3 * longest)


def case(kind, rows, columns, queries, peers, k=10, threads=None):
    job = f"{kind[0].upper()}{kind[1:]}, {rows:,} x {columns:,}; {queries:,}"
    job += f"; k={k:,}" * (k != 10) + ", one thread" * (threads == 1)
    contenders = {name: partial(how, k=k) for name, how in {OURS: searchers.nearkin, **peers}.items()}
    if threads:
        contenders = {name: partial(on_one_thread, how) for name, how in contenders.items()}
    name = f"untuned-search-{kind.replace(' ', '-').lower()}-{rows}x{columns}-k{k}" + "-1" * (threads == 1)
    return Case(name, job, None, partial(made, kind, rows, columns, queries), contenders, check)


def on_one_thread(contender, data):
    import os

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["OMP_NUM_THREADS"] = "1"
    return contender(data)


CASES = [
    case("Gaussian", 300, 12, 100, BRUTE | SCIPY),
    case("Gaussian", 3_000, 30, 1_000, BRUTE),
    case("Gaussian", 500_000, 30, 1, BRUTE),
    case("Gaussian", 200_000, 30, 30, BRUTE),
    case("Gaussian", 2_000, 2, 1_000_000, TREES, k=1),
    case("Gaussian", 1_000, 24, 1_000_000, BRUTE, k=1),
    case("Gaussian", 1_000_000, 2, 1_000, TREES | SCIPY | BRUTE),
    case("Gaussian", 200_000, 2, 20_000, TREES, k=100),
    case("Gaussian", 200_000, 4, 2_000, TREES | SCIPY, k=1_000),
    case("Gaussian", 150_000, 7, 20_000, TREES),
    case("Gaussian", 60_000, 35, 3_000, BRUTE, k=1),
    case("Gaussian", 60_000, 35, 3_000, BRUTE, k=100),
    case("Gaussian", 60_000, 35, 1_000, BRUTE, k=1_000),
    case("Gaussian", 60_000, 35, 3_000, BRUTE, threads=1),
    case("float32", 20_000, 768, 1_000, BRUTE),
    case("float32", 3_000, 5_000, 500, BRUTE),
    case("Gaussian", 150, 5_000, 150, BRUTE),
    case("integers", 80_000, 14, 5_000, BRUTE),
    case("integers", 200_000, 3, 50_000, TREES),
    case("skewed", 80_000, 20, 5_000, BRUTE | TREES),
    case("skewed", 40_000, 200, 2_000, BRUTE),
    case("outliers", 80_000, 20, 5_000, BRUTE),
    case("duplicates", 80_000, 20, 5_000, BRUTE | TREES),
    case("low rank", 60_000, 100, 5_000, BRUTE),
]
