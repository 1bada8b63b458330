"""Inputs for the benchmarks: seeded random data, and public data sets where they are at hand."""

import gzip
import os
from pathlib import Path

import numpy as np

from benchmarks.harness import Unavailable


def public(name: str) -> Path:
    """A file in the folder of public data sets."""
    path = Path(os.environ.get("NEARKIN_DATA", "data"), name)
    if not path.exists():
        raise Unavailable(f"{name} is not in the folder given by --data")
    return path


def gaussian(rows, columns, queries, kind=np.float32):
    rng = np.random.default_rng(0)
    return tuple(rng.standard_normal((count, columns), kind) for count in (rows, queries))


def uniform(rows, columns, queries):
    rng = np.random.default_rng(0)
    return tuple(rng.random((count, columns)) for count in (rows, queries))


def codes(rows, columns, queries, levels=2):
    rng = np.random.default_rng(0)
    made = tuple(rng.integers(0, levels, (count, columns), np.uint8) for count in (rows, queries))
    return tuple(part.astype(bool) for part in made) if levels == 2 else made


def places(rows, queries):
    """Latitudes and longitudes, spread evenly over the globe."""
    return tuple(
        np.column_stack([np.degrees(np.arcsin(2 * part[:, 0] - 1)), 360 * part[:, 1] - 180])
        for part in uniform(rows, 2, queries)
    )


def documents(rows, columns, entries, queries):
    """Sparse rows whose columns are as unevenly used as words are (Zipf's law), weighted as TF-IDF."""
    from scipy.sparse import csr_matrix

    rng = np.random.default_rng(0)
    count, shares = rows + queries, 1 / (np.arange(columns) + 10)
    draws = int(1.04 * entries / rows * count)  # A few fall on the same cell.
    cells = rng.integers(0, count, draws), rng.choice(columns, draws, p=shares / shares.sum())
    matrix = csr_matrix((rng.uniform(0.5, 1.5, draws), cells), (count, columns), np.float32)
    matrix.data *= np.log(count / np.maximum(matrix.getnnz(axis=0), 1))[matrix.indices] + 1
    return matrix[:rows], matrix[rows:]


def fashion_mnist():
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    if not folder.is_dir():
        raise Unavailable("install Debian's dataset-fashion-mnist, or set FASHION_MNIST to its folder")
    packed = (
        gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes()) for part in ("train", "t10k")
    )
    return tuple(
        np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784).astype(np.float32) for pixels in packed
    )


def held_out(rows, queries):
    """A real data set, split at random into rows and queries."""
    order = np.random.default_rng(0).permutation(len(rows))
    return rows[np.sort(order[queries:])], rows[order[:queries]]


def word_vectors():
    return held_out(np.load(public("vectors/minilm_words.npz"))["X"].astype(np.float32), 4000)


def table_numbers(name, columns, queries, standardise=True):
    import polars as pl

    values = (
        pl.read_csv(public(name), columns=columns, infer_schema_length=None).to_numpy().astype(np.float64)
    )
    return held_out((values - values.mean(0)) / values.std(0) if standardise else values, queries)


def misspellings(queries):
    words = public("text/words.txt").read_text("utf-8").split()
    lines = public("text/misspellings_codespell.csv").read_text("utf-8").splitlines()[1:]
    return words, [
        lines[i].split(",")[0] for i in np.random.default_rng(0).choice(len(lines), queries, replace=False)
    ]


def clusters(rows, columns, queries, count=100):
    rng = np.random.default_rng(0)
    centres = 3 * rng.standard_normal((count, columns), np.float32)
    return tuple(
        part + centres[rng.integers(0, count, len(part))] for part in gaussian(rows, columns, queries)
    )
