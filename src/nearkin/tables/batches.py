"""A table as a run of frames, which wait in memory or on disk until the whole file has been seen.

What a file means can hang on its last row, so batches are kept and gone through again, never just streamed.
"""

import io
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO, Any

lazy import polars as pl

from nearkin.runtime.errors import InputError

BATCH_ROWS = 2**17
HELD_BYTES = 2**22  # A temporary file smaller than this never reaches the disk.

Loader = Callable[[], "pl.DataFrame"]


@dataclass(frozen=True)
class Batches:
    """One or more frames with the same columns. Only a table without rows has an empty one."""

    loaders: list[Loader]

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Batches:
        return cls([lambda: frame])

    def __len__(self) -> int:
        return len(self.loaders)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (load() for load in self.loaders)

    def map(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> Batches:
        return Batches([partial(lambda load: change(load()), load) for load in self.loaders])

    def head(self, count: int) -> pl.DataFrame:
        parts = []
        for frame in self:
            parts.append(frame.head(count))
            if (count := count - frame.height) <= 0:
                break
        return pl.concat(parts)

    def last(self) -> pl.DataFrame:
        return self.loaders[-1]()

    def without_last_row(self) -> Batches:
        rest = self.last().head(-1)
        return Batches(self.loaders[:-1] + [lambda: rest] * (rest.height > 0 or len(self) == 1))

    def whole(self) -> pl.DataFrame:
        return pl.concat(self, rechunk=False)


class Shelf(ExitStack):
    """Holds batches until its block ends: in memory, or `on_disk` in temporary files that have no name."""

    def __init__(self, *, on_disk: bool) -> None:
        super().__init__()
        self.on_disk = on_disk

    def new_file(self) -> IO[bytes]:
        return self.enter_context(tempfile.SpooledTemporaryFile(HELD_BYTES) if self.on_disk else io.BytesIO())

    def append(self, file: IO[bytes], content: bytes) -> int:
        """Add to one of the shelf's files, and return the place."""
        try:
            start = file.seek(0, io.SEEK_END)
            file.write(content)
            file.flush()
        except OSError as error:
            raise InputError(
                f"No temporary file can be written: {error.strerror}. Set TMPDIR to a folder with room."
            ) from None
        return start

    def keep(self, frames: Iterable[pl.DataFrame]) -> Batches:
        """Take in `frames`, of which there is at least one. Each gets all the columns, in common types."""
        store = _Stored(self).add if self.on_disk else lambda frame: lambda: frame
        loaders: list[Loader] = []
        shapes: list[pl.DataFrame] = []
        for frame in frames:
            if not shapes or (frame.columns, frame.dtypes) != (shapes[-1].columns, shapes[-1].dtypes):
                shapes.append(frame.clear())
            parts = frame.iter_slices(BATCH_ROWS) if self.on_disk else [frame] * (frame.height > 0)
            loaders += map(store, parts)
        shape = pl.concat(shapes, how="diagonal_relaxed")
        batches = Batches(loaders) if loaders else Batches.of(shape)
        if len(shapes) == 1:
            return batches
        return batches.map(lambda frame: pl.concat([shape, frame], how="diagonal_relaxed"))


class _Stored:
    """Frames in one of a shelf's files."""

    def __init__(self, shelf: Shelf) -> None:
        self.shelf, self.file = shelf, shelf.new_file()
        self.load = lru_cache(1)(self._load)  # A batch is often wanted twice in a row.

    def add(self, frame: Any) -> Loader:
        content = frame.write_ipc(None, compression="lz4").getvalue()
        return partial(self.load, self.shelf.append(self.file, content), len(content))

    def _load(self, start: int, size: int) -> pl.DataFrame:
        self.file.seek(start)
        return pl.read_ipc(self.file.read(size))
