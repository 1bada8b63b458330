"""Codes for strings: how often each letter occurs, and the length.

A substitution changes two counts by one; an insertion or deletion changes one count and the length;
a swap changes nothing. So the codes' Manhattan distance is at most twice the edit distance.
"""

import numpy as np

from nearkin.metrics.bounds import Codes, Screen, SearchCost
from nearkin.metrics.points import Strings
from nearkin.runtime.tiles import ByteGapSum, GapSum, Tile

WIDTH = 32
BUCKETS = WIDTH - 1
MOST, MOST_IN_A_BYTE = 16_383, 127
TABLE = 4096  # Code points are folded into a table of this size before they are dealt to buckets.


class LetterCoder:
    def __init__(self, sample: Strings, cost: SearchCost) -> None:
        self.is_short = np.quantile(np.diff(sample.offsets), 0.9) <= MOST_IN_A_BYTE
        self.tile: Tile = (ByteGapSum if self.is_short else GapSum)(gain=2.0)
        self.width = WIDTH // 2 if self.is_short else WIDTH
        # Letters are dealt out by frequency, to and fro, so that no two common ones share a bucket.
        by_frequency = np.argsort(-np.bincount(sample.letters % TABLE, minlength=TABLE), kind="stable")
        turn = np.arange(TABLE) % (2 * BUCKETS)
        self.buckets = np.empty(TABLE, np.int64)
        self.buckets[by_frequency] = np.minimum(turn, 2 * BUCKETS - 1 - turn)

    def encode(self, points: Strings, rows: np.ndarray) -> Codes:
        strings = points.take(rows)
        lengths = np.diff(strings.offsets)
        cells = np.repeat(np.arange(len(rows)) * WIDTH, lengths) + self.buckets[strings.letters % TABLE]
        counts = np.bincount(cells, minlength=len(rows) * WIDTH).reshape(-1, WIDTH)
        counts[:, -1] = lengths
        if self.is_short:
            return Codes.exact(np.minimum(counts, MOST_IN_A_BYTE).astype(np.int8).view(np.int16))
        return Codes.exact(np.minimum(counts, MOST).astype(np.int16))


def letter_screen(points: Strings) -> Screen:
    return Screen("screen", LetterCoder, WIDTH, 60 + 10 * points.row_length, 3e5)
