"""What `describe` returns: each cluster's size, members, most typical member and traits."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, overload

import numpy as np

from nearkin.cluster.choosing import Choice
from nearkin.cluster.distances import Distances, between
from nearkin.cluster.keywords import find_keywords
from nearkin.cluster.subjects import Subjects
from nearkin.search.forms import Elements, Worded
from nearkin.tables.members import members_of, sample_rows
from nearkin.tables.traits import Baseline, Trait

COMPARED_ROWS, CANDIDATES = 500, 64
MOST_PRINTED, MEMBERS_PRINTED = 40, 6


@dataclass(frozen=True, eq=False)
class Cluster:
    number: int
    size: int
    share: float
    rows: np.ndarray
    members: np.ndarray
    """The rows' identifiers, or else their numbers."""
    typical_row: int
    typical: Any
    """The identifier, or else the number, of the member nearest the centre."""
    traits: list[Trait]

    @property
    def headline(self) -> str:
        share = f"{self.share:.0%}" if self.share >= 0.01 else "under 1%"
        return f"Cluster {self.number}: {self.size:,} row{'s' * (self.size != 1)} ({share})"

    def some_members(self, most: int = MEMBERS_PRINTED) -> str:
        """Each name once, with a count if it is shared."""
        names, firsts, counts = np.unique(
            self.members[:10_000].astype(str), return_index=True, return_counts=True
        )
        shown = np.lexsort((firsts, -counts))[:most]
        text = ", ".join(f"{names[i]} ({counts[i]:,})" if counts[i] > 1 else names[i] for i in shown)
        rest = self.size - counts[shown].sum()
        return "rows " * (self.members.dtype != object) + text + f" and {rest:,} more" * bool(rest)

    @property
    def typical_text(self) -> str:
        return str(self.typical) if self.members.dtype == object else f"row {self.typical}"

    def __repr__(self) -> str:
        lines = [
            f"{self.headline}, most typical {self.typical_text}",
            *(f"  {trait}" for trait in self.traits),
        ]
        return "\n".join([*lines, f"  Members: {self.some_members()}"])


@dataclass(frozen=True, eq=False)
class Description(Sequence[Cluster]):
    """A sequence of clusters, which prints as a summary."""

    clusters: list[Cluster]
    choice: Choice | None

    @overload
    def __getitem__(self, place: int) -> Cluster: ...
    @overload
    def __getitem__(self, place: slice) -> list[Cluster]: ...
    def __getitem__(self, place: Any) -> Any:
        return self.clusters[place]

    def __len__(self) -> int:
        return len(self.clusters)

    def to_dicts(self) -> list[dict[str, Any]]:
        return [asdict(c) | {"rows": c.rows.tolist(), "members": c.members.tolist()} for c in self]

    def __repr__(self) -> str:
        parts = [*([str(self.choice)] if self.choice else []), *map(repr, self[:MOST_PRINTED])]
        rest = len(self) - MOST_PRINTED
        return "\n\n".join(parts + [f"There are {rest:,} more clusters."] * (rest > 0))


def describe(
    subjects: Subjects, labels: np.ndarray, choice: Choice | None, typical: Any = None
) -> Description:
    groups, names = members_of(labels), subjects.names
    if typical is None:
        typical = [central_row(subjects.distances, rows) for rows in groups]
    traits = _traits(subjects, groups)
    clusters = [
        Cluster(number, len(rows), len(rows) / len(labels), rows, names[rows], int(row), names.item(row), own)
        for number, (rows, row, own) in enumerate(zip(groups, typical, traits, strict=True))
    ]
    return Description(clusters, choice)


def _traits(subjects: Subjects, groups: list[np.ndarray]) -> list[list[Trait]]:
    traits: list[list[Trait]] = [[] for _ in groups]
    if not subjects.is_table:
        return traits
    table = subjects.table
    if encoder := table.encoder:
        idle = [] if encoder.weights is None else encoder.owners[encoder.weights == 0].tolist()
        baseline = Baseline(table.schema, table.cells, table.cells.code_counts(), idle)
        traits = [baseline.traits(table.cells.take(rows)) for rows in groups]
    if table.cells.texts.size and isinstance(table.space.form, Worded | Elements):
        traits = [own + words for own, words in zip(traits, find_keywords(table, groups), strict=True)]
    return traits


def central_row(distances: Distances, rows: np.ndarray, near: int | None = None) -> int:
    """The member whose distances to the others sum to the least.

    In a large cluster it is the best of the members around `near`, or around a sample's own.
    """
    candidates = rows
    if len(rows) > COMPARED_ROWS:
        if near is None:
            near = central_row(
                distances, rows[sample_rows(len(rows), COMPARED_ROWS, np.random.default_rng(0))]
            )
        candidates = rows[
            np.argsort(between(distances, np.array([near]), rows)[0], kind="stable")[:CANDIDATES]
        ]
    parts = np.array_split(candidates, 1 + len(candidates) * len(rows) // (1 << 23))
    return int(
        candidates[np.concatenate([between(distances, part, rows).sum(axis=1) for part in parts]).argmin()]
    )
