"""What became of a column, and why."""

from dataclasses import dataclass, field

# The array of `Cells` that holds each kind.
HOMES = {
    "number": "numbers",
    "date": "numbers",
    "boolean": "codes",
    "category": "codes",
    "text": "texts",
    "identifier": "ids",
}


@dataclass
class Column:
    """One column of the training table."""

    name: str
    kind: str
    """number, boolean, date, category, text, identifier or unused."""
    reason: str = ""
    gaps: int = 0
    levels: list[str] = field(default_factory=list)
    """The categories, each in its commonest spelling."""
    unit: str = ""
    side: int | None = None
    """Which reading of an ambiguous number or date holds; None if the table gave no evidence."""
    whole: bool = False
    """Every value was a whole number, or a date without a time."""
    largest: float = 0.0
    padded: int = 0
    """The width to which numbers were padded with zeros."""

    @property
    def is_feature(self) -> bool:
        return self.kind not in ("identifier", "unused")


class Columns(list[Column]):
    """Every input column, in order. Look one up by position or name; print it for a table."""

    def __getitem__(self, key):  # type: ignore[no-untyped-def]
        return (
            {column.name: column for column in self}[key]
            if isinstance(key, str)
            else super().__getitem__(key)
        )

    def to_dicts(self) -> list[dict[str, object]]:
        return [{"name": c.name, "kind": c.kind, "gaps": c.gaps, "reason": c.reason} for c in self]

    def __repr__(self) -> str:
        rows = [("column", "kind", "gaps", "why"), *((c.name, c.kind, f"{c.gaps:,}", c.reason) for c in self)]
        if len(rows) > 200:
            rows[100:-20] = [("...", "", "", f"{len(rows) - 120:,} more")]
        names, kinds, gaps = (max(len(row[j]) for row in rows) for j in range(3))
        return "\n".join(f"{a:<{names}}  {b:<{kinds}}  {c:>{gaps}}  {d}" for a, b, c, d in rows)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
