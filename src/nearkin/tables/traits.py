"""What sets each cluster of rows, or one query's neighbours, apart, in the user's units.

Every number, category and kind of gap is a feature. They are ranked by how far the cluster's mean lies
from the table's, in standard deviations, and one that only repeats a stronger one is folded into it.
"""

import math
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

from nearkin.tables.cells import GAP, Cells
from nearkin.tables.columns import Column
from nearkin.tables.encoder import Encoder
from nearkin.tables.members import means_by_cluster, membership, sample_rows
from nearkin.tables.schema import Schema

MOST_TRAITS, MOST_CONSIDERED = 4, 60
NOTABLE, LESSER = 0.3, 0.4  # A trait is this many deviations out, and this share of the cluster's strongest.
ALIKE = 0.8  # The correlation from which two features say the same.
COMPARED_ROWS = 2000


class EncodedTable(NamedTuple):
    schema: Schema
    cells: Cells
    encoder: Encoder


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


class Features(NamedTuple):
    """Some features of one kind, and their figures by cluster."""

    columns: list[Column]
    levels: list[str | None]
    means: np.ndarray  # (clusters, features)
    overall: np.ndarray
    spreads: np.ndarray
    sample: np.ndarray  # (sampled rows, features)


def find_traits(
    table: EncodedTable, labels: np.ndarray, population: slice = slice(None)
) -> list[list[Trait]]:
    """Each cluster's traits. The figures given as overall are those of the rows in `population`."""
    members = membership(labels)
    sampled = sample_rows(len(labels), COMPARED_ROWS, np.random.default_rng(0))
    parts = [_numbers(table, members, sampled, population), *_levels(table, members, sampled, population)]
    columns = [column for part in parts for column in part.columns]
    levels = [level for part in parts for level in part.levels]
    means, overall, spreads, sample = (
        np.concatenate([part[j] for part in parts], axis=-1) for j in range(2, 6)
    )
    with np.errstate(all="ignore"):
        deviations = np.nan_to_num((means - overall) / spreads, posinf=0, neginf=0)
        sample = np.nan_to_num((sample - overall) / spreads, posinf=0, neginf=0)
    sample -= sample.mean(axis=0)
    sample /= np.maximum(np.linalg.norm(sample, axis=0), 1e-300)
    is_level = np.array([level is not None for level in levels])
    # What a cluster has says more than what it lacks, and a level says little if few members have it.
    strengths = np.abs(deviations) * np.where(is_level, (deviations > 0) * np.sqrt(np.abs(means)), 1)
    weights = table.encoder.weights
    if weights is not None:
        idle = {table.schema.columns[j].name for j in table.encoder.owners[weights == 0].tolist()}
        strengths[:, [column.name in idle for column in columns]] = 0
    found = []
    for cluster, strength in enumerate(np.nan_to_num(strengths)):
        traits: dict[int, Trait] = {}
        said: set[str] = set()
        for j in np.argsort(-strength.round(9), kind="stable")[:MOST_CONSIDERED].tolist():
            column = columns[j]
            if strength[j] < max(NOTABLE, LESSER * strength.max()) or column.name in said:
                continue
            said.add(column.name)
            signs = np.sign(deviations[cluster])
            echoed = [i for i in traits if sample[:, i] @ sample[:, j] * signs[i] * signs[j] >= ALIKE]
            if echoed:
                traits[echoed[0]].alike.append(column.name)
            elif len(traits) < MOST_TRAITS:
                values = (_in_units(column, levels[j], value) for value in (means[cluster, j], overall[j]))
                traits[j] = Trait(
                    column.name, levels[j], next(values), next(values), float(deviations[cluster, j])
                )
        found.append(list(traits.values()))
    return found


def _numbers(table: EncodedTable, members: Any, sampled: np.ndarray, population: slice) -> Features:
    numbers, everyone = table.cells.numbers, membership(np.zeros(members.shape[1], int))
    columns = [table.schema.columns[j] for j in table.schema.positions("numbers").tolist()]
    overall = means_by_cluster(everyone[:, population], numbers[population])[0]
    shrink = table.encoder.scaler.shrink
    spreads = np.sqrt(means_by_cluster(everyone, np.square((numbers - overall) * shrink))[0]) / shrink
    spreads[spreads <= 1e-13 * np.abs(overall)] = 0  # A constant, but for the rounding of its mean.
    return Features(
        columns, [None] * len(columns), means_by_cluster(members, numbers), overall, spreads, numbers[sampled]
    )


def _levels(table: EncodedTable, members: Any, sampled: np.ndarray, population: slice) -> list[Features]:
    schema, cells, encoder = table
    coded = list(zip(schema.positions("codes").tolist(), cells.codes.T, strict=True))
    for j in np.flatnonzero(encoder.scaler.gappy):
        coded.append(
            (int(schema.positions("numbers")[j]), np.where(np.isnan(cells.numbers[:, j]), GAP, GAP + 1))
        )
    parts = []
    for position, codes in coded:
        column = schema.columns[position]
        names = ["missing", *column.levels]
        counts = (members @ membership(codes - GAP).T)[:, : len(names)].toarray()
        shown = np.unique(np.argsort(-counts, axis=1)[:, :8])  # No other level is common in any cluster.
        shares = counts[:, shown] / members.sum(axis=1)[:, None]
        overall = np.bincount(codes[population] - GAP, minlength=len(names))[shown] / len(codes[population])
        pooled = counts[:, shown].sum(axis=0) / len(codes)  # Never 0 for a level that some cluster has.
        spreads, sample = np.sqrt(pooled * (1 - pooled)), codes[sampled, None] - GAP == shown
        parts.append(
            Features([column] * len(shown), [names[i] for i in shown], shares, overall, spreads, sample)
        )
    return parts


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
