"""JSON records as a table: one a line, or all in one list."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

lazy import polars as pl

from nearkin.runtime.errors import InputError
from nearkin.tables.batches import Batches, Shelf
from nearkin.tables.limits import check_columns
from nearkin.tables.sources import Text, matches

Kinds = dict[str, set[type]]
"""The types of each column's values so far."""

HEAD_LINES = 200  # These show a block's keys and types.
_SPELLINGS = {
    "Null": "null",
    "Boolean": "true|false",
    "Int64": r"-?[0-9]{1,18}",
    "Float64": r"-?[0-9]{1,18}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?",
    "String": r'"(?:[^"\\\n]|\\.)*"',
}
_TYPED = ({int}, {float}, {int, float}, {bool})


def read_records(text: Text, shelf: Shelf) -> Batches:
    """Each column holds numbers, truth values, or else text. A nested value stays as its JSON."""
    kinds: Kinds = defaultdict(set)
    typed: set[str] = set()

    def frames() -> Iterator[pl.DataFrame]:
        text.rewound()
        before = 0
        is_list = text.start.lstrip().startswith("[")
        for block in ["".join(text.blocks())] if is_list else text.blocks():
            frame = _frame(_records([block], 0), kinds) if is_list else _from_lines(block, before, kinds)
            typed.update(name for name in frame.columns if kinds[name] in _TYPED)
            before += block.count("\n")
            yield frame
        if not kinds:
            raise _no_table()

    batches = shelf.keep(frames())
    if any(kinds[name] not in _TYPED for name in typed):  # Text came after numbers, which are then text too.
        batches = shelf.keep(frames())
    empty = [name for name in kinds if not kinds[name]]
    return batches.map(lambda frame: frame.cast(dict.fromkeys(empty, str)))


def _from_lines(block: str, before: int, kinds: Kinds) -> pl.DataFrame:
    head = block.split("\n", HEAD_LINES)[:-1]
    if len(head) == HEAD_LINES:
        bulk = _in_bulk(block, _frame(_records(head, before), kinds).schema)
        if bulk is not None:
            return bulk
    return _frame(_records(block.split("\n"), before), kinds)


def _in_bulk(block: str, schema: pl.Schema) -> pl.DataFrame | None:
    """The lines as Polars reads them, if all have the keys and types of `schema`: it would convert others."""
    if not schema or not all(str(kind) in _SPELLINGS for kind in schema.values()):
        return None
    fields = ", ?".join(
        rf"{pl.escape_regex(json.dumps(name, ensure_ascii=False))}: ?(?:null|{_SPELLINGS[str(kind)]})"
        for name, kind in schema.items()
    )
    try:
        is_regular = matches(block, rf"\A(?:\{{{fields}\}}(?:\n|\z))*\z")
        return pl.read_ndjson(block.encode(), schema=schema) if is_regular else None
    except pl.exceptions.PolarsError:
        return None


def _records(parts: list[str], before: int) -> list[dict[str, Any]]:
    """The records in the lines that follow `before` others. Unlike Polars, this takes Python's NaN."""
    decode = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word)).decode
    records: list[Any] = []
    for skipped, part in enumerate(parts, before):
        try:
            found = decode(part) if part.strip() else []
        except (ValueError, RecursionError) as error:
            line = skipped + getattr(error, "lineno", 1)
            raise InputError(f"line {line:,} is not valid JSON. Correct or remove it.") from None
        records += found if isinstance(found, list) else [found]
    if not all(isinstance(record, dict) for record in records):
        raise _no_table()
    return records


def _frame(records: list[dict[str, Any]], kinds: Kinds) -> pl.DataFrame:
    names = dict.fromkeys(chain.from_iterable(records))
    check_columns(len(names.keys() | kinds.keys()))
    columns = {name: _column([row.get(name) for row in records], kinds[name]) for name in names}
    return pl.DataFrame(columns, height=len(records))


def _column(values: list[Any], kinds: set[type]) -> pl.Series:
    """The values in the type that suits `kinds`, to which their own are added."""
    kinds |= set(map(type, values)) - {type(None)}
    if int in kinds and any(type(value) is int and value.bit_length() > 63 for value in values):
        kinds.add(str)  # Text keeps every digit.
    if not kinds or kinds in _TYPED:
        return pl.Series(values, dtype=pl.Float64 if float in kinds else None, strict=False)
    if kinds != {str}:
        values = [v if v is None or isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values]
    return pl.Series(values, dtype=pl.String)


def _no_table() -> InputError:
    return InputError('it holds no table. Give one record a row, such as {"age": 31}.')
