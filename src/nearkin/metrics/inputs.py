"""Users' arrays, sparse matrices and strings as points, or an error that names the place."""

import sys
import unicodedata
from collections.abc import Callable, Mapping, Set
from numbers import Real
from typing import Any, NoReturn

import numpy as np
lazy from scipy.sparse import csr_array

from nearkin.metrics.base import Role
from nearkin.metrics.points import Dense, Sparse, Strings, offsets_of
from nearkin.runtime.errors import InputError
from nearkin.runtime.threads import run_chunks

CHUNK_VALUES = 1 << 18  # Small enough to be checked while a copy is still in the cache.
NARROWED_FROM, NARROWED_COLUMNS = 1 << 20, 32  # Less would not repay compiling kernels for another type.


def is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def column_names(data: Any) -> list[str] | None:
    """The column names of a frame, if it has real ones."""
    names = list(getattr(data, "columns", []))
    return names if names and all(isinstance(name, str) for name in names) else None


def named_row(data: Any) -> dict[str, Any] | None:
    """The cells of a dict or of a pandas row, by column name."""
    if len(getattr(data, "shape", ())) == 1 and hasattr(data, "index"):
        data = dict(zip(data.index, data, strict=True))
    is_row = isinstance(data, Mapping) and all(
        isinstance(name, str) and not np.ndim(cell) for name, cell in data.items()
    )
    return dict(data) if is_row and data else None


def as_array(data: Any, role: Role) -> np.ndarray:
    """`data` as an array that loses nothing: strings and mixed rows stay Python objects."""
    if np.ma.is_masked(data):
        raise InputError(f"The {role.name} have masked values. Fill them in, or use metric='gower'.")
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError(
            f"The {role.name} have rows of different lengths. Give every row the same columns."
        ) from None
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        return np.asarray(data, object)
    return array


def as_numbers(array: np.ndarray, metric: str, role: Role) -> np.ndarray:
    """`array` with a boolean, integer or float type."""
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind != "O" or not all(isinstance(cell, Real | np.bool_ | None) for cell in array.flat):
        refuse(array, metric, "numbers", role)
    return np.array([np.nan if cell is None else cell for cell in array.flat]).reshape(array.shape)


def refuse(data: Any, metric: str, needs: str, role: Role) -> NoReturn:
    """Say that `metric` does not suit the data, and name one that does."""
    if is_sparse(data):
        holds, suits = "are a sparse matrix", "metric='cosine', 'euclidean' or 'jaccard'"
    else:
        array = data if isinstance(data, np.ndarray) else np.asarray(data, object)
        odd = next((cell for cell in array.flat if not isinstance(cell, Real | np.bool_)), None)
        if odd is None:
            holds, suits = "are numbers", "metric='euclidean'"
        elif isinstance(odd, Set):
            holds, suits = "are sets", "metric='jaccard'"
        elif isinstance(odd, str) and array.size == len(np.atleast_1d(array)):
            holds, suits = f"are strings such as {odd[:40]!r}", "metric='edit'"
        else:
            holds = f"hold values such as {str(odd)[:40]!r}"
            suits = "metric='gower' for a mixed table, or 'hamming' for categories"
    raise InputError(f"The metric {metric!r} compares {needs}, but the {role.name} {holds}. Use {suits}.")


def dense_points(array: np.ndarray, role: Role) -> Dense:
    """Finite numbers in the narrowest of uint8, float32 and float64 that holds them."""
    if array.dtype == bool:
        array = array.view(np.uint8)
    if role.kept and not is_read_only_map(array) and (narrow := _as_bytes(array, role)) is not None:
        return Dense(narrow)
    kind = next((kind for kind in (np.uint8, np.float32) if np.can_cast(array.dtype, kind)), np.float64)
    usable = array.dtype == kind and array.flags.c_contiguous
    values = array if usable and (not role.kept or is_read_only_map(array)) else np.empty(array.shape, kind)
    faulty: list[int] = []

    def copy_and_check(start: int, stop: int) -> None:
        if values is not array:
            values[start:stop] = array[start:stop]
        if array.dtype.kind == "f" and not np.isfinite(values[start:stop]).all():
            faulty.append(start)

    run_chunks(copy_and_check, len(array), rows_a_chunk(array.shape[1]), role.n_jobs, "Reading")
    if faulty:
        require(
            Dense(values),
            np.isfinite,
            role,
            "Fill in or drop such values, or use metric='gower', which allows gaps.",
        )
    return Dense(values)


def _as_bytes(array: np.ndarray, role: Role) -> np.ndarray | None:
    """Many whole numbers from 0 to 255, such as pixels or counts, in a type that is quicker to read."""
    if array.size < NARROWED_FROM or array.dtype == np.uint8 or array.shape[1] < NARROWED_COLUMNS:
        return None
    narrow, lost = np.empty(array.shape, np.uint8), list[int]()

    def convert(start: int, stop: int) -> None:
        if not lost:
            with np.errstate(invalid="ignore"):
                narrow[start:stop] = array[start:stop]
            if not np.array_equal(narrow[start:stop], array[start:stop]):
                lost.append(start)

    convert(0, 16)
    if not lost:
        run_chunks(convert, len(array), rows_a_chunk(2 * array.shape[1]), role.n_jobs, "Reading")
    return None if lost else narrow


def rows_a_chunk(row_length: float) -> int:
    return max(1, int(CHUNK_VALUES / max(row_length, 1)))


def is_read_only_map(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.mode == "r":
            return True
        array = array.base
    return False


def sparse_points(matrix: Any, role: Role) -> Sparse:
    """The entries of a SciPy matrix, or of an array that is to be compared with one."""
    rows = csr_array(matrix, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    points = Sparse(rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64))
    require(points, np.isfinite, role, "Fill in or drop such values.")
    return points


def require(
    points: Dense | Sparse, holds: Callable[[np.ndarray], np.ndarray], role: Role, remedy: str
) -> None:
    """Raise an error that names the first value for which `holds` is false."""
    values = points.values.reshape(-1)
    for start in range(0, len(values), CHUNK_VALUES):
        fine = holds(values[start : start + CHUNK_VALUES])
        if not fine.all():
            place = start + int(fine.argmin())
            if isinstance(points, Dense):
                row, column = divmod(place, points.values.shape[1])
            else:
                row, column = int(np.searchsorted(points.offsets, place, "right")) - 1, points.columns[place]
            value = "NaN" if np.isnan(values[place]) else f"{values[place]:g}"
            raise InputError(f"The {role.name} have {value} at row {row}, column {column}. {remedy}")


def string_points(data: Any, metric: str, role: Role) -> Strings:
    """Strings as code points, composed (NFC) so that the two spellings of "é" are one letter."""
    if is_sparse(data):
        refuse(data, metric, "strings", role)
    array = np.atleast_1d(np.asarray(data, object))
    if array.size != len(array):
        refuse(array, metric, "strings", role)
    cells = array.ravel().tolist()
    try:
        texts = [unicodedata.normalize("NFC", cell) for cell in cells]
    except TypeError:
        if not any(isinstance(cell, str) for cell in cells):
            refuse(array, metric, "strings", role)
        row = next(row for row, cell in enumerate(cells) if not isinstance(cell, str))
        raise InputError(
            f"The {role.name} have {cells[row]!r} at row {row}. Give a string in every row."
        ) from None
    letters = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4").astype(np.int32)
    return Strings(letters, offsets_of(np.fromiter(map(len, texts), np.int64, len(texts))))
