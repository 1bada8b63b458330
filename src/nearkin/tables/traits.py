"""What sets each cluster of rows, or one query's neighbours, apart, in the user's units.

Every number, category and kind of gap is a feature. They are ranked by how far the cluster's mean lies
from the table's, in standard deviations, and one that only repeats a stronger one is folded into it.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import numpy as np

from nearkin.tables.cells import GAP, UNSEEN, Cells
from nearkin.tables.columns import Column
from nearkin.tables.members import sample_rows
from nearkin.tables.scales import shrinking
from nearkin.tables.schema import Schema

MOST_TRAITS, MOST_CONSIDERED = 4, 60
NOTABLE, LESSER = 0.3, 0.4  # A trait is this many deviations out, and this share of the cluster's strongest.
ALIKE = 0.8  # The correlation from which two features say the same.
COMPARED_ROWS = 2000


@dataclass
class Trait:
    column: str
    level: str | None
    """The category, "missing" for gaps, or None for a number or date."""
    value: Any
    """The cluster's mean, or the share of its rows that have the level."""
    overall: Any
    deviations: float
    alike: list[str] = field(default_factory=list)
    """Other columns that say the same."""

    @property
    def subject(self) -> str:
        if self.level is not None:
            return f"{self.column} is {self.level}"
        low, high = ("early", "late") if isinstance(self.value, date) else ("low", "high")
        return f"{self.column} is {high if self.deviations > 0 else low}"

    @property
    def figures(self) -> tuple[str, str]:
        """The value and the overall one, with enough digits to differ."""
        if self.level is not None:
            return _percent(self.value), _percent(self.overall)
        if isinstance(self.value, date):
            return str(self.value), str(self.overall)
        size, gap = max(abs(self.value), abs(self.overall)), abs(self.value - self.overall)
        places = max(0, 2 - math.floor(math.log10(size)), 1 - math.floor(math.log10(gap or size)))
        style = f",.{places}f" if 1e-6 < size < 1e15 else ".3g"
        return format(self.value, style), format(self.overall, style)

    @property
    def echo(self) -> str:
        more = len(self.alike) - 2
        return ", ".join(self.alike[:2]) + f" and {more} more" * (more > 0)

    def __str__(self) -> str:
        here, overall = self.figures
        return f"{self.subject}: {here} against {overall} overall" + f"; so too {self.echo}" * bool(
            self.alike
        )


class Baseline:
    """The rows that groups are set against. Its features are the numbers, the levels, then numbers' gaps."""

    def __init__(
        self,
        schema: Schema,
        cells: Cells,
        counts: list[np.ndarray],
        idle: Collection[int] = (),
        rarest: float = 0,
    ) -> None:
        """`cells` may be a sample of the rows whose `code_counts` are given.

        The `idle` columns have no traits, and a level stands out no more than if its share were `rarest`.
        """
        numbers, coded = schema.positions("numbers").tolist(), schema.positions("codes").tolist()
        columns, gaps = list(schema.columns), np.isnan(cells.numbers)
        self._gappy = np.flatnonzero(gaps.any(axis=0))
        self._sizes = [len(columns[j].levels) - GAP for j in coded]
        # Each feature's input column, its column in `Cells`, and its code.
        self._features: list[tuple[int, int, int | None]] = [
            *((j, place, None) for place, j in enumerate(numbers)),
            *(
                (j, place, code)
                for place, j in enumerate(coded)
                for code in range(GAP, len(columns[j].levels))
            ),
            *((numbers[place], place, GAP) for place in self._gappy.tolist()),
        ]
        self._columns, self._width, idle = columns, len(numbers), set(idle)
        self._is_idle = np.array([j in idle for j, _, _ in self._features], bool)
        self._sample = cells.take(sample_rows(len(cells), COMPARED_ROWS, np.random.default_rng(0)))
        self._shrink = shrinking(np.fmax.reduce(np.abs(cells.numbers), initial=0))
        levels = [
            np.pad(count, (0, size + GAP - UNSEEN - len(count)))[GAP - UNSEEN :] / count.sum()
            for count, size in zip(counts, self._sizes, strict=True)
        ]
        ones, shrunk = np.ones(len(cells)), cells.numbers * self._shrink
        means, shares = _means(shrunk, ones), np.concatenate([*levels, gaps[:, self._gappy].mean(axis=0)])
        spreads = np.sqrt(_means(np.square(shrunk - means), ones))
        spreads[spreads <= 1e-13 * np.abs(means)] = 0  # A constant, but for the rounding of its mean.
        self._overall = np.append(means / self._shrink, shares)
        self._spreads = np.append(spreads / self._shrink, np.sqrt(np.maximum(shares, rarest) * (1 - shares)))

    def traits(self, group: Cells, weights: np.ndarray | None = None) -> list[Trait]:
        """The strongest first."""
        means = self._figures(group, np.ones(len(group)) if weights is None else weights)
        with np.errstate(all="ignore"):
            deviations = (means - self._overall) / self._spreads
        deviations[~np.isfinite(deviations) | self._is_idle] = 0
        # What a group has says more than what it lacks, and a level says little if few members have it.
        strengths, levels = np.abs(deviations), slice(self._width, None)
        strengths[levels] *= (deviations[levels] > 0) * np.sqrt(means[levels])
        notable = np.flatnonzero(strengths >= max(NOTABLE, LESSER * strengths.max(initial=0)))
        found: list[tuple[Trait, np.ndarray]] = []
        said: set[int] = set()
        for j in notable[np.argsort(-strengths[notable].round(9), kind="stable")[:MOST_CONSIDERED]].tolist():
            position, _, code = self._features[j]
            if position in said:
                continue
            said.add(position)
            column, pattern = self._columns[position], self._pattern(j) * np.sign(deviations[j])
            if echoed := next((trait for trait, own in found if own @ pattern >= ALIKE), None):
                echoed.alike.append(column.name)
            elif len(found) < MOST_TRAITS:
                level = None if code is None else "missing" if code == GAP else column.levels[code]
                value, overall = (_in_units(column, level, figures[j]) for figures in (means, self._overall))
                found.append((Trait(column.name, level, value, overall, float(deviations[j])), pattern))
        return [trait for trait, _ in found]

    def _figures(self, group: Cells, weights: np.ndarray) -> np.ndarray:
        """Each number's mean, and the share of each other feature."""
        held = [
            np.bincount(codes - GAP, weights, size)
            for codes, size in zip(group.codes.T, self._sizes, strict=True)
        ]
        held.append(np.einsum("i,ij->j", weights, np.isnan(group.numbers[:, self._gappy])))
        shares = (np.concatenate(held) / weights.sum()).round(14)  # So that all of them is exactly 1.
        return np.append(_means(group.numbers * self._shrink, weights) / self._shrink, shares)

    def _pattern(self, feature: int) -> np.ndarray:
        """Its values in the sample, centred and of length 1, so that a product of two is a correlation."""
        _, place, code = self._features[feature]
        if code is None:
            values = (
                self._sample.numbers[:, place] * self._shrink[place]
                - self._overall[feature] * self._shrink[place]
            )
            values[np.isnan(values)] = 0
        elif feature < len(self._features) - len(self._gappy):
            values = self._sample.codes[:, place] == code
        else:
            values = np.isnan(self._sample.numbers[:, place])
        values = values - values.mean()
        return values / (math.sqrt(values @ values) or 1)


def _means(numbers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Gaps are left out. A column of nothing else has NaN."""
    present = ~np.isnan(numbers)
    sums, totals = (np.einsum("i,ij->j", weights, part) for part in (np.where(present, numbers, 0), present))
    with np.errstate(invalid="ignore"):
        return sums / totals


def _in_units(column: Column, level: str | None, value: float) -> Any:
    if column.kind == "date" and level is None:
        return date(1970, 1, 1) + timedelta(days=math.floor(value + 0.5 * column.whole))
    return float(value)


def _percent(share: float) -> str:
    return (
        f"{share:.0%}"
        if 0.01 <= share <= 0.99 or share in (0, 1)
        else f"{100 * share:.{4 if share > 0.5 else 1}g}%"
    )
