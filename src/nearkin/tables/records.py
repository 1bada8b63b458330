"""JSON records as a table: one a line, or all in one list."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from nearkin.runtime.errors import InputError
from nearkin.tables.batches import Batches, Shelf
from nearkin.tables.limits import check_columns
from nearkin.tables.sources import Text

if TYPE_CHECKING:
    import polars as pl

_TYPED = ({int}, {float}, {int, float}, {bool})


def read_records(text: Text, shelf: Shelf) -> Batches:
    """Each column holds numbers, truth values, or else text. A nested value stays as its JSON."""
    kinds: dict[str, set[type]] = defaultdict(set)  # Of each column's values so far.
    typed: set[str] = set()

    def frames() -> Iterator["pl.DataFrame"]:
        import polars as pl

        for records in _records(text.rewound()):
            names = dict.fromkeys(chain.from_iterable(records))
            check_columns(len(names.keys() | kinds.keys()))
            columns = {name: _column([row.get(name) for row in records], kinds[name]) for name in names}
            typed.update(name for name in names if kinds[name] in _TYPED)
            yield pl.DataFrame(columns, height=len(records))
        if not kinds:
            raise _no_table()

    batches = shelf.keep(frames())
    if any(kinds[name] not in _TYPED for name in typed):  # Text came after numbers, which are then text too.
        batches = shelf.keep(frames())
    empty = [name for name in kinds if not kinds[name]]
    return batches.map(lambda frame: frame.cast(dict.fromkeys(empty, str)))


def _records(text: Text) -> Iterator[list[dict[str, Any]]]:
    """The records of each block. Unlike Polars, `json` takes the NaN that Python writes."""
    decode = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word)).decode
    is_list = text.start.lstrip().startswith("[")
    before = 0
    for block in ["".join(text.blocks())] if is_list else text.blocks():
        records: list[Any] = []
        for part in [block] if is_list else block.removesuffix("\n").split("\n"):
            try:
                found = decode(part) if part.strip() else []
            except (ValueError, RecursionError) as error:
                line = before + getattr(error, "lineno", 1)
                raise InputError(f"line {line:,} is not valid JSON. Correct or remove it.") from None
            records += found if isinstance(found, list) else [found]
            before += 1
        if not all(isinstance(record, dict) for record in records):
            raise _no_table()
        yield records


def _column(values: list[Any], kinds: set[type]) -> "pl.Series":
    """The values in the type that suits `kinds`, to which their own are added."""
    import polars as pl

    kinds |= set(map(type, values)) - {type(None)}
    if not kinds or kinds in _TYPED:
        return pl.Series(values, dtype=pl.Float64 if float in kinds else None, strict=False)
    if kinds != {str}:
        values = [v if v is None or isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values]
    return pl.Series(values, dtype=pl.String)


def _no_table() -> InputError:
    return InputError('it holds no table. Give one record a row, such as {"age": 31}.')
