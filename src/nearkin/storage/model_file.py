"""The model file: a JSON tree with arrays among its leaves. The layout is in docs/model-file.md."""

import json
import math
import os
import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nearkin.runtime.errors import InputError
from nearkin.storage.atomic import replacing

State = dict[str, Any]
"""Nested dicts (with string keys) and lists, holding JSON values and NumPy arrays of plain types."""

FORMAT_VERSION = 1
MAGIC = b"\x89nearkin"
PREFIX = struct.Struct("<8sIIQ")  # Magic, format version, the header's CRC-32, the header's length.
ALIGNMENT = 64


class _Damaged(Exception):
    pass


def write_model(path: str | os.PathLike[str], kind: str, state: State) -> None:
    """Save `state` under the name of its `kind`, replacing any file at `path` atomically."""
    arrays: list[tuple[list[str | int], np.ndarray]] = []
    tree = _detach_arrays(state, [], arrays)
    table = [
        {"at": at, "dtype": array.dtype.str, "shape": array.shape, "crc32": zlib.crc32(_bytes_of(array))}
        for at, array in arrays
    ]
    header = json.dumps({"kind": kind, "state": tree, "arrays": table}).encode()
    with replacing(path) as file:
        written = file.write(PREFIX.pack(MAGIC, FORMAT_VERSION, zlib.crc32(header), len(header)) + header)
        for _, array in arrays:
            written += file.write(bytes(-written % ALIGNMENT))
            written += file.write(_bytes_of(array))


def read_model(path: str | os.PathLike[str]) -> tuple[str, State]:
    """The kind and state that `write_model` saved, with every checksum verified."""
    try:
        with Path(path).expanduser().open("rb") as file:
            header = _read_header(file, path)
            for entry in header["arrays"]:
                branch = header["state"]
                for key in entry["at"][:-1]:
                    branch = branch[key]
                branch[entry["at"][-1]] = _read_array(file, entry)
            return header["kind"], header["state"]
    except OSError as error:
        raise InputError(f"Cannot open the model {path}: {error.strerror}.") from error
    except _Damaged as error:
        raise InputError(f"The model {path} is damaged: {error}. Restore a copy, or fit it again.") from None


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
        arrays.append((at, np.asarray(value, order="C")))
        return None
    return value.item() if isinstance(value, np.generic) else value


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _require_bytes(file: BinaryIO, count: int) -> None:
    if file.tell() + count > os.fstat(file.fileno()).st_size:
        raise _Damaged("it is cut short")


def _read_header(file: BinaryIO, path: object) -> dict[str, Any]:
    if not MAGIC.startswith(file.read(len(MAGIC))):
        raise InputError(f"{path} is not a nearkin model. Make one with `nearkin fit` or `model.save`.")
    file.seek(0)
    _require_bytes(file, PREFIX.size)
    _, version, checksum, length = PREFIX.unpack(file.read(PREFIX.size))
    if version > FORMAT_VERSION:
        raise InputError(
            f"The model {path} has format version {version}, but this nearkin reads up to "
            f"{FORMAT_VERSION}. Upgrade nearkin."
        )
    _require_bytes(file, length)
    header = file.read(length)
    if zlib.crc32(header) != checksum or version == 0:
        raise _Damaged("its header fails the checksum")
    return json.loads(header)


def _read_array(file: BinaryIO, entry: dict[str, Any]) -> np.ndarray:
    file.seek(-file.tell() % ALIGNMENT, os.SEEK_CUR)
    dtype = np.dtype(entry["dtype"])
    size = dtype.itemsize * math.prod(entry["shape"])
    _require_bytes(file, size)
    content = np.fromfile(file, np.uint8, size)
    if zlib.crc32(content.data) != entry["crc32"] or dtype.hasobject:
        raise _Damaged("its data fails the checksum")
    return content.view(dtype).reshape(entry["shape"])
