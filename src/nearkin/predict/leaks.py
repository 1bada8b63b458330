"""Signs that a score is too good to be true: repeated rows, or a column that gives the answer away."""

from typing import Any

import numpy as np

from nearkin.predict.examples import Examples
from nearkin.predict.point_sets import distinct

GIVEAWAY = 0.08  # A column is named if its errors are less than this part of the trivial ones.
FEWEST_ROWS, MOST_ROWS = 30, 20_000

Folds = list[tuple[np.ndarray, np.ndarray]]


def repeated_rows(points: Any, targets: np.ndarray, folds: Folds) -> list[str]:
    groups = distinct(points)[1]
    point_of = np.empty(len(targets), np.int64)
    point_of[groups.rows] = np.arange(len(groups.starts) - 1).repeat(np.diff(groups.starts))
    keys = point_of * len(targets) + np.unique(targets, return_inverse=True)[1]
    repeats = sum(int(np.isin(keys[held_out], keys[train]).sum()) for train, held_out in folds)
    scored = sum(len(held_out) for _, held_out in folds)
    warning = (
        f"{repeats:,} of the {scored:,} held-out rows ({repeats / scored:.1%}) have a duplicate, "
        "features and target alike, among the rows that predicted them. If those are repeats of one "
        "record, the scores flatter: drop them, or split by groups."
    )
    return [warning] if repeats else []


def giveaway_columns(schema: Any, examples: Examples, folds: Folds) -> list[str]:
    cells, targets, are_classes = examples.cells, examples.targets, examples.classes is not None
    targets = targets if are_classes else (targets - targets.mean()) / (np.ptp(targets) or 1)
    folds = [(train[:: len(train) // MOST_ROWS + 1], held_out[:MOST_ROWS]) for train, held_out in folds]
    truth = np.concatenate([targets[held_out] for _, held_out in folds])

    def error(values: np.ndarray) -> float:
        guesses = np.concatenate(
            [
                _look_up(values[train], targets[train], values[held_out], are_classes)
                for train, held_out in folds
            ]
        )
        return float(np.mean(guesses != truth if are_classes else (guesses - truth) ** 2))

    trivial = error(np.zeros(len(targets)))
    if len(truth) < FEWEST_ROWS or not trivial:
        return []
    warnings = []
    for home in ("numbers", "codes"):
        for position, values in zip(schema.positions(home).tolist(), getattr(cells, home).T, strict=True):
            # Squared errors shrink faster than counts of errors, so they meet a stricter bar.
            if (alone := error(np.nan_to_num(values, nan=1e300))) < trivial * (
                GIVEAWAY if are_classes else GIVEAWAY / 4
            ):
                feat = (
                    f"gets {1 - alone:.1%} of the targets right"
                    if are_classes
                    else f"explains {1 - alone / trivial:.1%} of the variance"
                )
                warnings.append(
                    f"Column {schema.columns[position].name!r} alone {feat}. If it is known only "
                    "after the fact, it gives the target away: leave it out."
                )
    return warnings[:5]


def _look_up(values: np.ndarray, targets: np.ndarray, asked: np.ndarray, are_classes: bool) -> np.ndarray:
    """The commonest or mean target at the nearest known value."""
    known, places = np.unique(values, return_inverse=True)
    if are_classes:
        classes = int(targets.max()) + 1
        pairs, counts = np.unique_counts(places * classes + targets)
        answers: np.ndarray = np.empty(len(known), np.int64)
        ordered = pairs[np.argsort(counts, kind="stable")]  # The commonest is written last, and stays.
        answers[ordered // classes] = ordered % classes
    else:
        answers = np.bincount(places, targets) / np.bincount(places)
    return answers[(known[1:] / 2 + known[:-1] / 2).searchsorted(asked)]
