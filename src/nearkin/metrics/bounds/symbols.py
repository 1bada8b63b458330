"""Codes for rows that are compared for equality: packed bits, or a short hash of each value."""

from dataclasses import dataclass

import numpy as np

from nearkin.metrics.bounds import Codes, Screen, even
from nearkin.metrics.points import Dense
from nearkin.runtime.tiles import COUNTS_BY_NIBBLES, NibbleBits, NibbleShare, Tile, UnequalCodes, UnequalShare

MOST_NIBBLED = 1024  # With more columns, sums in bytes would saturate.


@dataclass
class BitCoder:
    """One bit a column, for rows of 0 and 1. Any other value in a query differs from every row anyway."""

    tile: Tile
    width: int
    error: float

    def encode(self, points: Dense, rows: np.ndarray) -> Codes:
        values = points.take(rows).values
        packed = np.packbits(values if values.dtype == np.uint8 else values != 0, axis=1)
        if isinstance(self.tile, NibbleBits):
            packed = np.hstack([packed & 15, packed >> 4])
        words = np.zeros((len(rows), self.width // 2), np.uint32)
        words.view(np.uint8)[:, : packed.shape[1]] = packed
        sizes = np.einsum("ij->i", np.bitwise_count(words), dtype=np.int32)
        return Codes(words.view(np.int16), sizes, np.full(len(rows), self.error))


@dataclass
class HashCoder:
    """16 bits a column, for whole and half numbers. Values that collide only lower the bound."""

    tile: Tile
    width: int

    def encode(self, points: Dense, rows: np.ndarray) -> Codes:
        values = points.take(rows).values
        codes = np.zeros((len(rows), self.width), np.int16)
        codes[:, : values.shape[1]] = (values * 2.0).astype(np.int64)
        return Codes.exact(codes)


def bit_screen(points: Dense, tile: Tile, error: float = 0.0) -> Screen:
    columns = points.values.shape[1]
    n_bytes = -(-columns // 8)
    if COUNTS_BY_NIBBLES and columns <= MOST_NIBBLED:
        tile, n_bytes = (NibbleShare if isinstance(tile, UnequalShare) else NibbleBits)(*tile), 2 * n_bytes
    coder = BitCoder(tile, 2 * -(-n_bytes // 4), error)
    return Screen("screen", lambda sample, cost: coder, coder.width, 30 + 0.1 * columns)


def hash_screen(points: Dense) -> Screen:
    coder = HashCoder(UnequalCodes(), even(points.values.shape[1]))
    return Screen("screen", lambda sample, cost: coder, coder.width, 10 + 2 * coder.width)
