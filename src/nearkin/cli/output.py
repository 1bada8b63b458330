"""Printing. Results go to stdout, notes to stderr, and users' text is never taken for markup."""

import json
import logging
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

lazy from rich.console import Console

from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import show_progress
lazy from nearkin.tables.writing import output_kind, write_table

CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """`text` with the characters that would steer a terminal spelled out."""
    return CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], str(text))


def working() -> AbstractContextManager[None]:
    """Show bars for long tasks. Print results after it ends, or its redrawing could erase part of them."""
    return show_progress(Console(stderr=True))


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def show(result: object) -> None:
    print(printable(result), flush=True)


def show_json(result: Any) -> None:
    print(json.dumps(result, indent=2, default=str))


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """The rows as lines, with their cells in columns."""
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)


def check_output(output: Path, *inputs: Path) -> None:
    """Refuse, before any work is done, an output that is one of the inputs or has nowhere to go."""
    target = output.expanduser()
    if target.is_dir():
        raise InputError(f"The output {output} is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {output}: its folder does not exist.")
    for source in (path.expanduser() for path in inputs):
        if target.is_file() and source.exists() and target.samefile(source):
            raise InputError(
                f"Writing {output} would overwrite the input {source}. Choose another name for -o."
            )


def check_page(output: Path, *inputs: Path) -> None:
    """As `check_output`. The extension keeps a slip from putting a page in the place of a table."""
    check_output(output, *inputs)
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page. End the name {output} in .html.")


def table_writer(output: Path | None, as_json: bool, *inputs: Path) -> Callable[[Any], None]:
    """Check where a table is to go, before any work is done, and return the function that sends it there."""
    path = None if output == Path("-") else output
    if path is not None:
        if as_json:
            raise InputError(
                "--json prints to standard output. For a file, drop it and end the name in .json."
            )
        check_output(path, *inputs)
        output_kind(path)
    return lambda table: write_table(table, path, as_json=as_json)


class Notes(logging.Handler):
    """Says each of the library's notes once, however many folds give rise to it."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:
            self.said.add(message)
            say(f"Note: {message}")
