"""Rows as integer codes, laid out in blocks for the register tiles."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Points
from nearkin.metrics.bounds import Coder, in_blocks
from nearkin.metrics.inputs import rows_a_chunk
from nearkin.runtime.threads import run_chunks
from nearkin.runtime.tiles import BLOCK_ROWS

HIGHEST_INT32 = 2.0**31 - 1


class CodedRows(NamedTuple):
    tile: Any
    blocks: np.ndarray
    sizes: np.ndarray
    numbers: np.ndarray  # The point at each place in the blocks, or -1 for padding.
    ascending_from: int  # The block from which the numbers ascend.
    error: float  # The largest among the rows.


def blank_blocks(count: int, width: int, byte_codes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Room for the codes and the sizes of `count` blocks."""
    blocks = _aligned((count, width // 2, BLOCK_ROWS), np.int16 if byte_codes else np.int32)
    return blocks, _aligned((count * BLOCK_ROWS,), np.int32)


def rows_to_encode(coder: Coder, points: Points) -> int:
    """How many rows to encode at a time, in whole blocks."""
    return rows_a_chunk(max(points.row_length, coder.width) * BLOCK_ROWS / 2) * BLOCK_ROWS


def code_rows(
    coder: Coder, points: Points, numbers: np.ndarray, n_jobs: int | None, byte_codes: bool = False
) -> CodedRows:
    """The codes of the points `numbers`, in that order."""
    blocks, sizes = blank_blocks(-(-len(numbers) // BLOCK_ROWS), coder.width, byte_codes)
    errors = []

    def encode(start: int, stop: int) -> None:
        codes = coder.encode(points, numbers[start:stop].astype(np.int64))
        laid_out = in_blocks(codes.values.astype(np.int8 if byte_codes else np.int16, copy=False))
        blocks[start // BLOCK_ROWS :][: len(laid_out)] = laid_out
        sizes[start:stop] = codes.sizes
        errors.append(codes.errors.max())

    run_chunks(encode, len(numbers), rows_to_encode(coder, points), n_jobs, "Indexing")
    return CodedRows(coder.tile, blocks, sizes, numbers, len(blocks), float(max(errors)))


def _aligned(shape: tuple[int, ...], kind: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(kind).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(kind).reshape(shape)
