"""Operations on each query's list of neighbours, for all the queries at once."""

import numpy as np

from nearkin.metrics.points import offsets_of
from nearkin.runtime.kernels import kernel
from nearkin.runtime.threads import run_chunks
from nearkin.runtime.vectors import count_bits, lowest_bit
from nearkin.search import Matches, Neighbors

CHUNK_ENTRIES = 1 << 17


def kept(matches: Matches, mask: np.ndarray) -> Matches:
    """Only the entries that `mask` marks."""
    if mask.all():
        return matches
    dropped_before = np.flatnonzero(~mask).searchsorted(matches.offsets)
    return Matches(matches.distances[mask], matches.rows[mask], matches.offsets - dropped_before)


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


def sort_by_row(matches: Matches, n_rows: int, n_jobs: int | None) -> None:
    """Put each list in the order of its row numbers. No list has a row twice."""
    words = -(-n_rows // 64)

    def sort(start: int, stop: int) -> None:
        offsets = matches.offsets[start : stop + 1]
        span = slice(offsets[0], offsets[-1])
        given = Neighbors(matches.distances[span].copy(), matches.rows[span].copy())
        marks, groups = np.zeros(words, np.int64), np.zeros(-(-words // 64), np.int64)
        out = Neighbors(matches.distances[span], matches.rows[span])
        _sort_by_row(*given, offsets - offsets[0], marks, groups, np.empty(words, np.int64), *out)

    step = max(1, max(CHUNK_ENTRIES, words) * len(matches) // (len(matches.rows) + len(matches)))
    run_chunks(sort, len(matches), step, n_jobs, "Sorting")


@kernel
def _sort_by_row(
    distances: np.ndarray, rows: np.ndarray, offsets: np.ndarray, marks: np.ndarray, groups: np.ndarray,
    starts: np.ndarray, sorted_distances: np.ndarray, sorted_rows: np.ndarray,
) -> None:  # fmt: skip
    """A row's place is the number of lower rows, which a bit for each gives without comparing any.

    `marks` has those bits, and `groups` a bit for each of its words in use. Both are 0 between queries.
    """
    for query in range(len(offsets) - 1):
        first, last = offsets[query], offsets[query + 1]
        for at in range(first, last):
            marks[rows[at] >> 6] |= 1 << (rows[at] & 63)
            groups[rows[at] >> 12] |= 1 << (rows[at] >> 6 & 63)
        place = first
        for group in range(len(groups)):
            while groups[group]:
                word = 64 * group + lowest_bit(groups[group])
                groups[group] &= groups[group] - 1
                starts[word] = place
                place += count_bits(marks[word])
        for at in range(first, last):
            row = rows[at]
            place = starts[row >> 6] + count_bits(marks[row >> 6] & ~(-1 << (row & 63)))
            sorted_distances[place], sorted_rows[place] = distances[at], row
        for at in range(first, last):
            marks[rows[at] >> 6] = 0


def ragged(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """An array of objects, with one array a query."""
    bounds = offsets.tolist()
    return np.fromiter(
        map(values.__getitem__, map(slice, bounds, bounds[1:], strict=False)), object, len(bounds) - 1
    )
