"""Arrays as bytes on disk, a piece at a time, so that a huge one is never copied and Ctrl-C is heard."""

import math
import os
import stat
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from nearkin.runtime.progress import task

PIECE_BYTES = 2**24
SYNC_BYTES = 2**27


def checksum_of(array: np.ndarray) -> int:
    """The CRC-32 of the array in C order."""
    checksum = 0
    for piece in _pieces(array, "Checking"):
        checksum = zlib.crc32(piece, checksum)
    return checksum


def write_array(file: BinaryIO, array: np.ndarray) -> None:
    """Write the array in C order."""
    unsynced = 0
    for piece in _pieces(array, "Saving"):
        unsynced += file.write(piece)
        # One sync of gigabytes at the end could not be interrupted.
        if unsynced >= SYNC_BYTES and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.fsync(file.fileno())
            unsynced = 0


def _pieces(array: np.ndarray, label: str) -> Iterator[memoryview]:
    rows = array.reshape(-1) if array.flags.c_contiguous else array
    step = max(PIECE_BYTES // max(rows.itemsize * math.prod(rows.shape[1:]), 1), 1)
    with task(label, len(rows)) as advance:
        for start in range(0, len(rows), step):
            yield np.ascontiguousarray(rows[start : start + step]).reshape(-1).view(np.uint8).data
            advance(step)
