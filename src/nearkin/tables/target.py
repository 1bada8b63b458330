"""Read the column to be predicted."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.tables.columns import Column
from nearkin.tables.inputs import Raw, as_raw, as_table, distinct, library
from nearkin.tables.learning import read_values
from nearkin.tables.readers import Strays, commonest_spellings
from nearkin.tables.spelling import (
    GAP_WORDS,
    SURE_GAPS,
    TRUTH,
    UNSTATED,
    Conventions,
    category_key,
    parse_number,
)
from nearkin.tables.survey import settle, survey


class Target(NamedTuple):
    """`values` has one entry a row. Where `missing` is true, the entry is only filler."""

    values: np.ndarray
    missing: np.ndarray


def read_target(y: Any, *, numeric: bool, conventions: Conventions = UNSTATED) -> Target:
    """Numbers (float64), or labels in their own type with variants of case and spacing merged.

    Pass `schema.conventions` to settle an ambiguous number by the evidence in the other columns.
    """
    if y is None:
        raise InputError("The model requires y to be passed, but the target y is None.")
    name = str(getattr(y, "name", None) or "target")
    raw = as_raw(_one_column(y))
    return _numbers(raw, name, conventions) if numeric else _labels(raw, name)


def _one_column(y: Any) -> Any:
    if isinstance(y, list | tuple):
        if not (y and isinstance(y[0], list | tuple | dict | np.ndarray)):
            return y
    elif not isinstance(y, dict):
        y = y if library(y) else np.asanyarray(y)
        if len(y.shape) == 1:
            return y
    table = as_table(y)
    if table.shape[1] != 1:
        raise InputError(f"y should be a 1d array, but it has {table.shape[1]} columns. Give one target.")
    return table.column(0)


def _numbers(raw: Raw, name: str, conventions: Conventions) -> Target:
    if isinstance(raw, np.ndarray) and raw.dtype.kind in "iufb":
        values = raw.astype(np.float64)
        if np.isinf(values).any():
            raise InputError(
                f"The target is infinity in row {np.isinf(values).argmax()}. Correct or drop that row."
            )
        return Target(values, np.isnan(values))
    found, strays = survey(raw, ["number"], thorough=conventions.decimal == ","), Strays()
    (side,) = settle([(name, found)], conventions)
    values = read_values(Column(name, "number", unit=found.unit, side=side), raw, found, strays)
    missing = np.isnan(values)
    if strays.found and (not found.fits or missing.all()):
        raise InputError(f"{strays.describe()[0]}. Regression needs numbers; to predict labels, classify.")
    strays.report()
    return Target(values, missing)


def _labels(raw: Raw, name: str) -> Target:
    if isinstance(raw, np.ndarray):
        if raw.dtype.kind == "f" and np.isinf(raw).any():
            raise InputError(
                f"The target is infinity in row {np.isinf(raw).argmax()}. Correct or drop that row."
            )
        return Target(raw.copy(), raw != raw)
    values, places = distinct(raw)
    spellings = commonest_spellings(values, np.bincount(places, minlength=len(values)).tolist())
    gaps = _gap_keys(spellings)
    labels = {key: label for key, label in spellings.items() if key not in gaps}
    if len({isinstance(label, str) for label in labels.values()}) > 1:
        labels = {key: str(label) for key, label in labels.items()}  # Mixed types cannot be sorted.
    keys = [category_key(value) for value in values]
    for value, key in zip(values, keys, strict=True):
        if isinstance(value, str) and key in labels and value.strip() != labels[key]:
            note(f"In {name!r}, spellings such as {value.strip()!r} and {labels[key]!r} count as one label.")
            break
    filler = next(iter(labels.values()), "")
    merged = np.array([labels.get(key, filler) for key in keys], object if isinstance(filler, str) else None)
    return Target(merged[places], np.array([key in gaps for key in keys], bool)[places])


def _gap_keys(spellings: dict[str, Any]) -> frozenset[str]:
    """ "None" can be a label beside words, "NA" beside "EU", and "-" beside "+"; otherwise they are gaps."""
    others = {key: str(label) for key, label in spellings.items() if key not in GAP_WORDS}
    if others.keys() <= TRUTH.keys() or all(map(parse_number, others)):
        return GAP_WORDS
    labels = {"none"}
    if any(label.isupper() and 2 <= len(label) <= 5 for label in others.values()):
        labels.add("na")
    if not all(any(map(str.isalnum, key)) for key in others):
        labels |= GAP_WORDS - SURE_GAPS - {"na"}
    return GAP_WORDS - labels
