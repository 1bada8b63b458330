"""Lists of matches from several searches of the same queries, cut and merged."""

from collections.abc import Sequence

import numpy as np

from nearkin.metrics.points import offsets_of
from nearkin.search import Matches, Neighbors


def as_matches(found: Neighbors) -> Matches:
    count, width = found.rows.shape
    return Matches(found.distances.ravel(), found.rows.ravel(), np.arange(count + 1) * width)


def filtered_matches(matches: Matches, kept: np.ndarray) -> Matches:
    return Matches(matches.distances[kept], matches.rows[kept], offsets_of(kept)[matches.offsets])


def merged_matches(parts: Sequence[Matches]) -> Matches:
    """Each query's matches from all the parts, ascending by distance, then by part, then as in the part."""
    # Complex numbers sort by two keys at once, and a stable sort merges runs that are already in order.
    keys = np.concatenate([np.arange(len(part)).repeat(part.counts) for part in parts]).astype(complex)
    keys.imag = np.concatenate([part.distances for part in parts])
    order = keys.argsort(kind="stable")
    rows = np.concatenate([part.rows for part in parts])
    return Matches(keys.imag[order], rows[order], np.sum([part.offsets for part in parts], axis=0))


def shortened_matches(matches: Matches, k: int | None) -> Matches:
    """At most each query's first `k`."""
    if k is None:
        return matches
    ranks = np.arange(len(matches.rows)) - matches.offsets[:-1].repeat(matches.counts)
    return filtered_matches(matches, ranks < k)
