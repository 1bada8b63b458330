"""Options that several commands share, and the decorator that lets them."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option
lazy import polars as pl

lazy from nearkin.tables import Batches, Shelf, read_batches, read_cells

TableFile = Annotated[
    Path, Argument(help="A CSV, TSV, xlsx, Parquet or JSON Lines file; - is standard input.")
]
ModelFile = Annotated[Path, Argument(help="A saved model.")]
TableOutput = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="The extension sets the format.  [default: CSV on stdout]"),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
Jobs = Annotated[
    int | None, Option("--jobs", metavar="N", help="The number of threads.  [default: every core]")
]


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and gather them again for `command`."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def gathered(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in members[name]})
        command(**values)

    flat = [
        p.replace(kind=p.KEYWORD_ONLY) for name in own for p in members.get(name, {name: own[name]}).values()
    ]
    gathered.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {p.name: p.annotation for p in flat}
    return gathered


@dataclass
class Reading:
    """How to read a file that does not speak for itself."""

    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The decimal mark, . or , where numbers are ambiguous.")
    ] = None
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read dates such as 01/02/2024.")
    ] = None
    header: Annotated[
        bool | None,
        Option("--header/--no-header", help="Whether the columns have names.  [default: detected]"),
    ] = None
    separator: Annotated[str | None, Option(metavar="CHAR", help="Between cells.  [default: detected]")] = (
        None
    )
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of a text file.  [default: detected]")] = (
        None
    )
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None
    ragged: Annotated[
        Literal["error", "fill", "skip"], Option(help="What to do with a row of the wrong length.")
    ] = "error"

    def cells(self, path: Path) -> pl.DataFrame:
        return read_cells(path, **self._layout())

    def batches(self, path: Path, shelf: Shelf) -> Batches:
        return read_batches(path, shelf, **self._layout())

    def _layout(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in ("separator", "encoding", "sheet", "ragged")}
        return {"header": "auto" if self.header is None else self.header, **given}
