"""Cheap lower bounds: points become 16-bit codes, whose distance a register tile scores.

For a query and a row at some distance, the codes lie at most
`rule.reach(distance) * tile.gain + error(query) + error(row)` apart. A row whose code lies farther
from the query's than that cannot be a neighbour.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from nearkin.metrics.points import Points, Selection
from nearkin.runtime.tiles import BLOCK_ROWS, Tile


class Codes(NamedTuple):
    values: np.ndarray  # int16 (rows, an even width).
    sizes: np.ndarray  # int32, one a row: what the tile wants to know of a whole code.
    errors: np.ndarray  # How far each code may lie from where its point belongs.

    @classmethod
    def exact(cls, values: np.ndarray) -> Codes:
        """Codes that were not rounded, for a tile that needs no sizes."""
        return cls(values, np.zeros(len(values), np.int32), np.zeros(len(values)))

    def take(self, rows: Selection) -> Codes:
        return Codes(*(part[rows] for part in self))


class Coder(Protocol):
    tile: Tile
    width: int

    def encode(self, points: Points, rows: np.ndarray) -> Codes: ...


SearchCost = Callable[[int, float], float]
"""The cost of a query, given the codes' width and how many rows they let through for each true neighbour."""


class Screen(NamedTuple):
    """A bound on offer, with what a planner needs to know before paying for it."""

    name: str
    learn: Callable[[Points, SearchCost], Coder]  # From a sample of the points.
    width: int  # The likely number of codes a row.
    row_cost: float  # Nanoseconds to encode a row.
    fixed_cost: float = 1e5
    byte_codes: bool = False  # Whether codes fit 8 bits.
    has_means: bool = False  # Whether the mean of some codes is a code near them all, as cells need.
    sample_rows: int = 512  # How many to learn from.


def even(width: int) -> int:
    return width + width % 2


def in_blocks(codes: np.ndarray) -> np.ndarray:
    """Rows of int16 or int8 codes in the tiles' layout, [block][word][row], padded with rows of zeros."""
    words = codes.view(f"i{2 * codes.itemsize}")
    if short := -len(words) % BLOCK_ROWS:
        words = np.concatenate([words, np.zeros((short, words.shape[1]), words.dtype)])
    return words.reshape(-1, BLOCK_ROWS, words.shape[1]).transpose(0, 2, 1)
