"""Operations on each query's list of neighbours, for all the queries at once."""

import numpy as np
from scipy.sparse import csr_array

from nearkin.metrics.points import offsets_of
from nearkin.search import Matches, Neighbors


def kept(matches: Matches, mask: np.ndarray) -> Matches:
    """Only the entries that `mask` marks."""
    if mask.all():
        return matches
    return Matches(matches.distances[mask], matches.rows[mask], offsets_of(mask)[matches.offsets])


def inside(matches: Matches, radii: np.ndarray) -> Matches:
    """Only the entries within their query's radius."""
    return kept(matches, matches.distances <= radii.repeat(matches.counts))


def first(matches: Matches, k: int) -> Neighbors:
    """The first k entries of each list. Every list has that many."""
    places = matches.offsets[:-1, None] + np.arange(k)
    return Neighbors(matches.distances[places], matches.rows[places])


def marked(block: np.ndarray, mask: np.ndarray) -> Matches:
    """The marked cells of a table of distances, ascending by (distance, row) for each query."""
    queries, rows = np.divmod(np.flatnonzero(mask), block.shape[1])
    distances = block[queries, rows]
    order = np.lexsort((distances, queries))
    return Matches(distances[order], rows[order], offsets_of(np.bincount(queries, minlength=len(block))))


def joined(parts: list[Matches]) -> Matches:
    distances, rows, counts = (
        np.concatenate([getattr(part, field) for part in parts]) for field in ("distances", "rows", "counts")
    )
    return Matches(distances, rows, offsets_of(counts))


def by_row(matches: Matches, n_rows: int) -> Matches:
    """Each list in the order of its row numbers."""
    graph = csr_array((matches.distances, matches.rows, matches.offsets), (len(matches), n_rows), copy=True)
    graph.sort_indices()
    return Matches(graph.data, graph.indices.astype(np.intp, copy=False), matches.offsets)


def ragged(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """An array of objects, with one array a query."""
    bounds = offsets.tolist()
    return np.fromiter(map(values.__getitem__, map(slice, bounds, bounds[1:])), object, len(bounds) - 1)
