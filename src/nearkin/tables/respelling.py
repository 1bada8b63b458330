"""Read a new table whose numbers or dates are not spelled as they were in training."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.tables.columns import Column
from nearkin.tables.inputs import Raw
from nearkin.tables.readers import Reader, Strays, ValueReader
from nearkin.tables.spelling import Conventions
from nearkin.tables.survey import RunningSurvey, Survey, settle, survey

_STYLES = {"number": ("a decimal point", "a decimal comma"), "date": ("the month first", "the day first")}
_MULTIPLIERS = ("k", "K", "M", "mn", "bn", "B")


def respelled_readers(
    columns: Sequence[Column], parts: Iterable[Sequence[Raw]], conventions: Conventions
) -> list[Reader]:
    """Readers for the number and date columns of a table, given those columns in each of its parts.

    Ambiguous cells follow training. If other cells contradict training, then the table is read only
    when it has no ambiguous cell of that kind, so that no reading rests on a guess.
    """
    running = [RunningSurvey(column.kind) for column in columns]
    for raws in parts:
        for each, raw in zip(running, raws, strict=True):
            each.add(raw)
    surveys = [each.result() for each in running]
    sides = [column.side if conventions.side(column.kind) is None else None for column in columns]
    for kind in _STYLES:
        bound = [
            (c, s)
            for c, s, side in zip(columns, surveys, sides, strict=True)
            if c.kind == kind and side is not None
        ]
        _check_conventions(kind, bound)
    # Columns with a learned side only lend their evidence.
    named = [
        (column.name, found if side is None else replace(found, ambiguous=""))
        for column, found, side in zip(columns, surveys, sides, strict=True)
    ]
    return [
        ValueReader(
            replace(column, side=settled if side is None else side, unit=_unit(column, found)), surveyed=True
        )
        for column, found, side, settled in zip(
            columns, surveys, sides, settle(named, conventions), strict=True
        )
    ]


def check_kind(column: Column, raw: Raw, strays: Strays) -> None:
    """Refuse a column of dates in the place of numbers, or the reverse, which would all be gaps."""
    found = survey(raw)
    if found.fits and found.kind != column.kind:
        raise InputError(
            f"Column {column.name!r} holds {found.kind}s, such as {strays.found[column.name][2]!r}, but the "
            f"model was fitted on {column.kind}s. A spreadsheet saves dates as numbers unless their cells "
            "are formatted as dates, so give both tables the same format."
        )


def _check_conventions(kind: str, bound: list[tuple[Column, Survey]]) -> None:
    for column, found in bound:
        learned = column.side or 0
        if contrary := found.evidence.get(1 - learned):
            clash = (
                f"Column {column.name!r} holds {contrary!r}, with {_STYLES[kind][1 - learned]}, "
                f"but the model was fitted on {_STYLES[kind][learned]}"
            )
            for other, seen in bound:
                if other.side == learned and seen.ambiguous:
                    raise InputError(
                        f"{clash}, so {seen.ambiguous!r} in column {other.name!r} could be misread. "
                        f"Write the {kind}s as in the training table."
                    )
            note(f"{clash}. No cell is ambiguous, so they are read as written.")
            return


def _unit(column: Column, found: Survey) -> str:
    if not found.unit or found.unit.casefold() == column.unit.casefold():
        return column.unit
    if column.unit or found.unit in _MULTIPLIERS or (found.unit == "%" and column.largest <= 1):
        trained = f"values in {column.unit!r}" if column.unit else f"plain numbers up to {column.largest:g}"
        raise InputError(
            f"Column {column.name!r} is in {found.unit!r}, but the model was fitted on {trained}. "
            "Convert it to match the training table."
        )
    return found.unit
