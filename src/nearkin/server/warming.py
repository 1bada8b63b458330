"""Do before the port opens what would otherwise fall to the first requests."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

MOST_QUERIES, ENOUGH_SECONDS = 4096, 0.2


def warm(ask: Callable[[Any], object], take: Callable[[np.ndarray], Any], n_rows: int) -> None:
    """Ask about ever more of a model's own rows, and then about few again.

    An index builds a structure once the queries so far would have paid for it, and one for single
    queries may differ from that for batches. It also learns from queries how well each structure
    prunes, which made-up rows would teach it wrongly.
    """
    rng = np.random.default_rng(0)

    def seconds(count: int) -> float:
        queries, start = take(rng.integers(n_rows, size=count)), time.perf_counter()
        ask(queries)
        return time.perf_counter() - start

    count = 1
    # The first of two calls may compile or build.
    while min(seconds(count), seconds(count)) < ENOUGH_SECONDS and count < MOST_QUERIES:
        count *= 4
    for few in (16, 4, 2, 1, 1):
        seconds(min(few, count))
