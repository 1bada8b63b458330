"""Ways to divide rows into a part to fit on and a part to score."""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.errors import InputError


class Splits(NamedTuple):
    description: str
    folds: list[tuple[np.ndarray, np.ndarray]]  # The training rows and the held-out rows.


def at_random(strata: np.ndarray, count: int, rng: np.random.Generator) -> Splits:
    """Deal the rows out like cards, one stratum after another, so that each fold gets its part of each."""
    _require(count, len(strata))
    shuffled = rng.permutation(len(strata))
    fold = np.empty(len(strata), np.int64)
    fold[shuffled[strata[shuffled].argsort(kind="stable")]] = np.arange(len(strata)) % count
    return Splits(f"{count} random folds", _each_against_rest(fold, count))


def by_group(groups: np.ndarray, count: int, rng: np.random.Generator) -> Splits:
    """Keep each group, numbered from 0, in one fold. With fewer groups than folds, each group is a fold."""
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise InputError("All rows are in one group, so none can be held out. Give at least two groups.")
    count = min(count, len(sizes))
    fold = np.empty(len(sizes), np.int64)
    fold[np.lexsort((rng.random(len(sizes)), -sizes))] = np.arange(len(sizes)) % count
    return Splits(f"{count} folds that keep each group whole", _each_against_rest(fold[groups], count))


def by_time(times: np.ndarray, count: int) -> Splits:
    """Score each period on the ones before it. Rows with the same time are in the same period."""
    _require(count + 1, len(times))
    ordered = np.sort(times)
    starts = np.unique(ordered[np.arange(1, count + 1) * len(times) // (count + 1)])
    starts = starts[starts > ordered[0]]
    if not len(starts):
        starts = ordered[ordered > ordered[0]][:1]
    if not len(starts):
        raise InputError("All rows have the same time, so none comes later. Name another time column.")
    period = np.searchsorted(starts, times, side="right")
    folds = [(np.flatnonzero(period < p), np.flatnonzero(period == p)) for p in range(1, len(starts) + 1)]
    return Splits(f"{len(folds)} periods, each predicted from the rows before it", folds)


def _each_against_rest(fold: np.ndarray, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(np.flatnonzero(fold != held), np.flatnonzero(fold == held)) for held in range(count)]


def _require(count: int, rows: int) -> None:
    if rows < count:
        raise InputError(f"There are only {rows} rows: too few for these folds. Ask for fewer folds.")
