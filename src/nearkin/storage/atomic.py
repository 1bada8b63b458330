"""Write a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nearkin.runtime.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only if the block ends without an error."""
    named = Path(path).expanduser()
    try:
        if named.exists() and not named.is_file():  # A device or pipe is written to, never replaced.
            with named.open("wb") as stream:
                yield stream
            return
        target = named.resolve()  # A link keeps pointing at the new content.
        draft = target.with_name(f".{uuid.uuid4().hex}.part")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)  # A private file stays private.
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        cause = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"Cannot write {path}: {cause or error}.") from error
