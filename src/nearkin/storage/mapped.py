"""Arrays that stay in their model file, and the checksums that are still owed on them."""

from collections.abc import Iterable
from typing import Any, BinaryIO
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.runtime.errors import InputError
from nearkin.storage.arrays import checksum_of

MAPPED_BYTES = 2**28  # A file this large is mapped. A smaller one is read and verified in under a second.
MAPPED_SHARE = 1 / 64  # Arrays below this share of that size are read all the same.

_origins: WeakKeyDictionary[Any, list[np.memmap]] = WeakKeyDictionary()


def damaged(path: object, fault: str) -> InputError:
    return InputError(f"The model {path} is damaged: {fault}. Restore a copy, or fit it again.")


def map_bytes(file: BinaryIO, size: int, checksum: int) -> np.ndarray:
    """The next `size` bytes of `file`, read-only and unverified."""
    start = file.tell()
    content: Any = np.memmap(file, np.uint8, "r", start, (size,))
    content.owed_checksum = checksum
    file.seek(start + size)
    return content.view(np.ndarray)


def note_origin(model: Any, arrays: Iterable[np.ndarray]) -> None:
    """Remember the maps that `model` was loaded from, since it may later hold copies of their rows."""
    if maps := _unverified(arrays):
        _origins[model] = maps


def verify(arrays: Iterable[np.ndarray], model: Any = None) -> None:
    """Check, once, each map that `arrays` are views of or that `model` was loaded from."""
    for content in _unverified([*arrays, *(() if model is None else _origins.get(model, ()))]):
        if content.owed_checksum not in (None, checksum_of(content)):
            raise damaged(content.filename, "its data fails the checksum")
        content.owed_checksum = None


def _unverified(arrays: Iterable[Any]) -> list[Any]:
    maps = {}
    for array in arrays:
        while isinstance(array.base, np.ndarray):
            array = array.base
        if getattr(array, "owed_checksum", None) is not None:
            maps[id(array)] = array
    return list(maps.values())
