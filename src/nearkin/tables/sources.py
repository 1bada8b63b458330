"""A path as bytes that can be read more than once, and those bytes as text."""

import gzip
import io
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

lazy import polars as pl
lazy from charset_normalizer import from_bytes

from nearkin.runtime.errors import InputError, suggestion
from nearkin.tables.batches import Shelf
from nearkin.tables.limits import LONGEST_CELL, check_unpacked

Source = str | os.PathLike[str]

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
PIECE_BYTES = 2**20
BLOCK_LETTERS = 2**23


@contextmanager
def opened(path: Source, shelf: Shelf) -> Iterator[IO[bytes]]:
    """Yield the unpacked bytes, and put the file's name in front of any complaint about them."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, but got a {type(path).__name__}.")
    is_piped = os.fspath(path) == "-"
    name = "standard input" if is_piped else path
    try:
        file: IO[bytes] = (
            sys.stdin.buffer if is_piped else shelf.enter_context(Path(path).expanduser().open("rb"))
        )
        yield _unpacked(_copied(file, shelf) if is_piped or not file.seekable() else file, shelf)
    except FileNotFoundError:
        hint = suggestion(Path(path).name, (other.name for other in Path(path).parent.glob("*")))
        raise InputError(
            f"There is no file {name}. {hint if hint.startswith('Did') else 'Check the path.'}"
        ) from None
    except gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError:
        raise InputError(
            f"Cannot read {name}: it is damaged or cut short. Copy or export it again."
        ) from None
    except UnicodeError:
        raise InputError(f"Cannot read {name}: {_not_text()}") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
    except InputError as error:
        raise InputError(f"Cannot read {name}: {error}") from None


def first_bytes(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(4096)
    file.seek(0)
    return start


def _unpacked(file: IO[bytes], shelf: Shelf) -> IO[bytes]:
    size = file.seek(0, io.SEEK_END)
    if not first_bytes(file).startswith(b"\x1f\x8b"):
        return file
    with gzip.open(file) as plain:
        return _copied(plain, shelf, packed_size=size)


def _copied(stream: Any, shelf: Shelf, packed_size: int | None = None) -> IO[bytes]:
    copy = shelf.new_file()
    while piece := stream.read(PIECE_BYTES):
        shelf.append(copy, piece)
        if packed_size is not None:
            check_unpacked(copy.tell(), packed_size)
    return copy


class Text:
    """A cursor over a file's lines, each of which ends in "\\n" whatever the file has."""

    def __init__(self, file: IO[bytes], encoding: str | None) -> None:
        try:
            self._stream = io.TextIOWrapper(file, encoding or _encoding_of(file))
        except LookupError:
            raise InputError(f"there is no encoding {encoding!r}. Give one such as 'cp1251'.") from None
        self._stream.seek(0)
        self.start = self._stream.read(4096)
        if self.start.count("\0") * 10 > len(self.start):
            raise _not_text()
        self.start = _clean(self.start)

    def rewound(self) -> Text:
        self._stream.seek(0)
        return self

    def lines(self) -> Iterator[str]:
        return map(_clean, iter(self._stream.readline, ""))

    def blocks(self) -> Iterator[str]:
        """Runs of whole lines. Where it can, a block ends outside quotes."""
        while block := self._stream.read(BLOCK_LETTERS):
            parts = [block, self._stream.readline()]
            quotes, room = sum(part.count('"') for part in parts if '"' in part), LONGEST_CELL
            while quotes % 2 and room > 0 and (line := self._stream.readline()):
                parts.append(line)
                quotes, room = quotes + line.count('"'), room - len(line)
            yield _clean("".join(parts))


def matches(block: str, pattern: str) -> bool:
    """Whether `block` has `pattern`, by Polars, whose engine is many times faster than `re`."""
    return pl.Series([block]).str.contains(pattern).item()


def _clean(text: str) -> str:
    """Fixed-width exports pad with zero bytes, and files that were joined have a byte order mark each."""
    return text.replace("\0", "").replace("\ufeff", "")


def _encoding_of(file: IO[bytes]) -> str:
    """Judged on the first piece that is not ASCII, since all the encodings agree on the rest."""
    file.seek(0)
    piece = next((part for part in iter(partial(file.read, PIECE_BYTES), b"") if not part.isascii()), b"")
    sample = bytearray(piece)
    while sample[-1:] > b"\x7f" and len(sample) < 2 * PIECE_BYTES and (more := file.read(4)):
        sample += more  # To the end of a letter.
    # The library ranks prose, and would take a table's "é" for "Ã©". So the first that decodes wins.
    found = from_bytes(sample, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False)
    if not found:
        raise _not_text()
    return min((match.encoding for match in found), key=ENCODINGS.index)


def _not_text() -> InputError:
    return InputError(
        "it is not text in one known encoding, nor xlsx or Parquet. Save it as CSV in UTF-8, "
        "or name its encoding with --encoding (in Python, encoding=)."
    )
