"""The model file: a JSON tree with arrays among its leaves. The layout is in docs/model-file.md."""

import json
import math
import os
import struct
import zlib
from collections.abc import Callable
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nearkin.runtime.errors import InputError
from nearkin.storage import mapped
from nearkin.storage.arrays import checksum_of, write_array
from nearkin.storage.atomic import replacing

State = dict[str, Any]
"""Nested dicts (with string keys) and lists, holding JSON values and NumPy arrays of plain types."""

FORMAT_VERSION = 1
MAGIC = b"\x89nearkin"
PREFIX = struct.Struct("<8sIIQ")  # Magic, format version, the header's CRC-32, the header's length.
ALIGNMENT = 64


def write_model(path: str | os.PathLike[str], kind: str, state: State, model: Any = None) -> None:
    """Save `state` under the name of its `kind`, replacing any file at `path` atomically.

    What was mapped from a model file is verified first, or damage would get a fresh checksum. Naming the
    `model` extends this to rows that it has copied since it was loaded.
    """
    arrays: list[tuple[list[str | int], np.ndarray]] = []
    tree = _detach_arrays(state, [], arrays)
    with replacing(path) as file:
        mapped.verify((array for _, array in arrays), model)
        table = [
            {"at": at, "dtype": array.dtype.str, "shape": array.shape, "crc32": checksum_of(array)}
            for at, array in arrays
        ]
        header = json.dumps({"kind": kind, "state": tree, "arrays": table}).encode()
        written = file.write(PREFIX.pack(MAGIC, FORMAT_VERSION, zlib.crc32(header), len(header)) + header)
        for _, array in arrays:
            written += file.write(bytes(-written % ALIGNMENT)) + array.nbytes
            write_array(file, array)


def read_model(path: str | os.PathLike[str], *, verify: bool = False) -> tuple[str, State]:
    """The kind and state that `write_model` saved.

    The large arrays of a large file are read-only maps, and only with `verify` are their sums checked.
    """
    return _read(path, verify)[:2]


def load_model(path: str | os.PathLike[str], build: Callable[[str, State], Any], verify: bool) -> Any:
    """The model that `build` makes of what `read_model` gives."""
    kind, state, arrays = _read(path, verify)
    model = build(kind, state)
    mapped.note_origin(model, arrays)
    return model


def _read(path: str | os.PathLike[str], verify: bool) -> tuple[str, State, list[np.ndarray]]:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a model, but got a {type(path).__name__}.")
    try:
        with Path(path).expanduser().open("rb") as file:
            header = _read_header(file, path)
            arrays = [_read_array(file, entry, path) for entry in header["arrays"]]
    except OSError as error:
        raise InputError(f"Cannot open the model {path}: {error.strerror or error}.") from error
    if verify:
        mapped.verify(arrays)
    for entry, array in zip(header["arrays"], arrays, strict=True):
        *way, key = entry["at"]
        reduce(getitem, way, header["state"])[key] = array
    return header["kind"], header["state"], arrays


def _detach_arrays(value: Any, at: list[str | int], arrays: list[tuple[list[str | int], np.ndarray]]) -> Any:
    """A copy of `value` that JSON can hold. Its arrays move to `arrays`, each with its place."""
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise TypeError(f"JSON would turn the keys at {at} into strings.")
        return {key: _detach_arrays(item, [*at, key], arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_detach_arrays(item, [*at, place], arrays) for place, item in enumerate(value)]
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            raise TypeError(f"The array at {at} holds Python objects; store it as a list.")
        arrays.append((at, value))
        return None
    return value.item() if isinstance(value, np.generic) else value


def _require_bytes(file: BinaryIO, count: int, path: object) -> None:
    if file.tell() + count > os.fstat(file.fileno()).st_size:
        raise mapped.damaged(path, "it is cut short")


def _read_header(file: BinaryIO, path: object) -> dict[str, Any]:
    if not MAGIC.startswith(file.read(len(MAGIC))):
        raise InputError(f"{path} is not a nearkin model. Make one with `nearkin fit` or `model.save`.")
    file.seek(0)
    _require_bytes(file, PREFIX.size, path)
    _, version, checksum, length = PREFIX.unpack(file.read(PREFIX.size))
    if version > FORMAT_VERSION:
        raise InputError(
            f"The model {path} has format version {version}, but this nearkin reads up to "
            f"{FORMAT_VERSION}. Upgrade nearkin."
        )
    _require_bytes(file, length, path)
    header = file.read(length)
    if zlib.crc32(header) != checksum or version == 0:
        raise mapped.damaged(path, "its header fails the checksum")
    return json.loads(header)


def _read_array(file: BinaryIO, entry: dict[str, Any], path: object) -> np.ndarray:
    file.seek(-file.tell() % ALIGNMENT, os.SEEK_CUR)
    dtype = np.dtype(entry["dtype"])
    if dtype.hasobject:
        raise mapped.damaged(path, "it claims to hold Python objects")
    size = dtype.itemsize * math.prod(entry["shape"])
    _require_bytes(file, size, path)
    if min(size / mapped.MAPPED_SHARE, os.fstat(file.fileno()).st_size) >= mapped.MAPPED_BYTES:
        content = mapped.map_bytes(file, size, entry["crc32"])
    else:
        content = np.fromfile(file, np.uint8, size)
        if checksum_of(content) != entry["crc32"]:
            raise mapped.damaged(path, "its data fails the checksum")
    return content.view(dtype).reshape(entry["shape"])
