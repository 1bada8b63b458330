"""Read ratings, counts and times, and refuse those that cannot be meant."""

from collections.abc import Callable, Mapping

import numpy as np

from nearkin.recommend.interactions import Interactions
from nearkin.recommend.names import id_text
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.tables import Column, Conventions
from nearkin.tables.inputs import Raw, distinct
from nearkin.tables.learning import read_values
from nearkin.tables.readers import Strays
from nearkin.tables.spelling import GAP_WORDS, TRUTH, fold, is_null, parse_number
from nearkin.tables.survey import settle, survey

HIGHEST_RATING = 100  # Unnamed whole numbers that go higher are taken for counts.
LARGEST_VALUE = 1e15
FEWEST_FOR_A_SCALE = 100
MOST_STEPS_OF_A_SCALE = 21


def read_numbers(
    raws: Mapping[str, Raw], what: str, conventions: Conventions, place: Callable[[int], str]
) -> list[np.ndarray]:
    """Each named column as float64, NaN for a gap. Dates become seconds, as timestamps are."""
    raws = {name: _truths_as_numbers(raw) for name, raw in raws.items()}
    surveys = [
        (name, survey(raw, ("number", "date") if what == "time" else ("number",)))
        for name, raw in raws.items()
    ]
    columns = []
    for (name, found), side in zip(surveys, settle(surveys, conventions), strict=True):
        raw, strays = raws[name], Strays()
        if isinstance(raw, np.ndarray) and raw.dtype.kind in "iuf":
            values = raw.astype(np.float64, copy=False)
        else:
            values = read_values(Column(name, found.kind, unit=found.unit, side=side), raw, found, strays)
        wrong = np.isinf(values) if what == "time" else (values > LARGEST_VALUE) | (values < -LARGEST_VALUE)
        rows = np.flatnonzero(wrong).tolist()
        if strays.found:
            rows = [
                row
                for row in np.flatnonzero(np.isnan(values)).tolist()
                if str(raw[row])[:40] == strays.found[name][2]
            ]
        if rows or (what != "time" and found.kind == "date"):
            row = rows[0] if rows else 0
            raise InputError(
                f"{place(row)} has {str(raw[row])[:40]!r} in column {name!r}, which is no {what}. "
                "Correct it, or leave it empty."
            )
        columns.append(values * 86_400 if found.kind == "date" else values)
    return columns


def _truths_as_numbers(raw: Raw) -> Raw:
    """Thumbs up and down, as true and false or as yes and no, are ratings of 1 and 0."""
    if isinstance(raw, np.ndarray):
        return raw.astype(np.float64) if raw.dtype == bool else raw
    if not any(fold(str(value)) in TRUTH for value in raw[:20]):
        return raw
    values, places = distinct(raw)
    truths = [np.nan if is_null(value) else TRUTH.get(fold(str(value))) for value in values]
    return raw if None in truths else np.array(truths, np.float64)[places]


def is_remarks(raw: Raw) -> bool:
    """Whether a column holds words and not one number."""
    if isinstance(raw, np.ndarray):
        return False
    cells = [str(v) for v in distinct(raw)[0] if not is_null(v) and fold(str(v)) not in GAP_WORDS]
    return bool(cells) and not any(parse_number(cell) or fold(cell) in TRUTH for cell in cells)


def kind_of(values: np.ndarray) -> str:
    """What numbers are that have no name."""
    values = values[~np.isnan(values)] if np.isnan(values).any() else values
    if not len(values) or values.min() == 1 == values.max():
        return "plain" if len(values) else "ratings"
    if values.min() >= 0 and values.max() > HIGHEST_RATING and (values == np.rint(values)).all():
        note(
            f"The numbers go up to {values.max():,.0f}, so they are taken for counts. "
            "If they are ratings, say --kind ratings."
        )
        return "counts"
    return "ratings"


def check_counts(kind: str, values: np.ndarray, place: Callable[[int], str]) -> None:
    if kind == "counts" and (negative := values < 0).any():
        row = int(negative.argmax())
        raise InputError(
            f"{place(row)} has a count of {values[row]:g}. Remove it, or ignore the counts with --kind plain."
        )


def off_scale(ratings: np.ndarray, lowest: float, highest: float) -> np.ndarray:
    """Which ratings are slips, such as 45 for 4.5. One just outside may be a step that nobody had used."""
    margin = max(highest - lowest, abs(highest), abs(lowest))
    return (ratings >= highest + margin) | (ratings <= lowest - margin) if margin else ratings != ratings


def check_scale(data: Interactions, earlier: Interactions | None) -> None:
    """Refuse a rating far off the earlier data's scale, or off the steps that nearly all others are on."""
    known = data if earlier is None else earlier
    if len(known) < FEWEST_FOR_A_SCALE or known.kind != "ratings":
        return
    lowest, _, highest = known.scale
    if earlier is None:
        sample = data.numbers[:: len(data) // 100_000 + 1]
        lowest, highest = np.quantile(sample, [0.01, 0.99], method="nearest")
        if not 1 < len(np.unique(sample.clip(lowest, highest))) <= MOST_STEPS_OF_A_SCALE:
            return
    if (slips := off_scale(data.numbers, lowest, highest)).any():
        at = slips.argmax()
        user, item = data.users.ids[data.pairs.owners()[at]], data.items.ids[data.pairs.columns[at]]
        raise InputError(
            f"The row of user {id_text(user)!r} and item {id_text(item)!r} has the rating "
            f"{data.numbers[at]:g}, where the others go from {lowest:g} to {highest:g}. "
            "Correct it, or keep it with --kind ratings."
        )
