"""Why a row got its answer, as data and as prose."""

import math
from dataclasses import asdict, dataclass, field
from datetime import date
from html import escape
from numbers import Real
from textwrap import fill
from typing import Any

MOST_COLUMNS, MOST_SHARES, MOST_REASONS = 4, 4, 3
LONGEST_CELL, LONGEST_TEXT = 22, 48
LINE = 110


@dataclass
class Neighbor:
    row: int
    """Counted from 0, over the rows given to `fit` and then to `partial_fit`."""
    name: Any
    """Its first identifier, if the table has any."""
    values: dict[str, Any]
    target: Any
    distance: float
    weight: float
    adjustment: Any
    """Added to its target for how it differs from the query; for labels, to its vote for each class."""
    shared_words: list[str] | None


@dataclass(repr=False)
class Explanation:
    name: Any
    query: dict[str, Any]
    prediction: Any
    probabilities: dict[Any, float] | None
    neighbors: list[Neighbor]
    """All that have any weight, nearest first. The weights sum to 1."""
    combine: str
    combined: Any
    """The adjusted targets or votes combined by weight, before calibration."""
    calibration: dict[str, float] | None
    in_common: list[Any]
    distance_shares: dict[str, float]
    by_k: dict[int, Any]
    remoteness: float
    """The share of training rows whose nearest neighbour is nearer than this row's."""
    unusual: list[str]
    """The ways in which the row is unlike the training rows; none for an ordinary one."""
    columns: list[str] = field(default_factory=list)
    """The features, those that matter most to the model and to these distances first."""
    shown: int = 5

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON can hold."""
        fields = asdict(self)
        return _plain({name: fields[name] for name in fields if name not in ("columns", "shown")})

    def __repr__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
        return "\n".join(
            [fill(self.headline(), LINE), "", *lines, "", *(fill(remark, LINE) for remark in self.remarks())]
        )

    def _repr_html_(self) -> str:
        header, *rows = self.table()
        lines = [
            [f"<th>{escape(cell)}</th>" for cell in header],
            *([f"<td>{escape(cell)}</td>" for cell in row] for row in rows),
        ]
        table = "".join(f"<tr>{''.join(line)}</tr>" for line in lines)
        remarks = "".join(f"<li>{escape(remark)}</li>" for remark in self.remarks())
        # The classes keep Jupyter's MathJax away from users' dollar signs.
        content = f"<p>{escape(self.headline())}</p><table>{table}</table><ul>{remarks}</ul>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'

    def headline(self) -> str:
        subject, count = "" if self.name is None else f"{_called(self.name)}: ", len(self.neighbors)
        source = "its nearest neighbour" if count == 1 else f"{count:,} neighbours"
        if self.probabilities is None:
            if self.combine != "mean":
                return f"{subject}{written(self.prediction)}, the {self.combine} of {source}."
            plain = math.fsum(each.weight * each.target for each in self.neighbors)
            steps = f"Their weighted mean is {written(plain)}"
            if self._is_adjusted():
                steps += f"; adjusting each for how it differs adds {written(self.combined - plain)}"
            if not math.isclose(self.combined, self.prediction, rel_tol=1e-6):
                steps += "; the result is held within the range seen in training"
            return f"{subject}{written(self.prediction)}, from {source}." + f" {steps}." * (
                self.calibration is not None or self._is_adjusted()
            )
        chance, combined = self.probabilities[self.prediction], self.combined[self.prediction]
        plain = math.fsum(each.weight for each in self.neighbors if each.target == self.prediction)
        steps = f"{plain:.0%} of their weight is on {self.prediction}"
        if self._is_adjusted():
            steps += f"; adjusting each for how it differs makes that {combined:.0%}"
        if f"{combined:.0%}" != f"{chance:.0%}":
            steps += f"; calibrated, it is {chance:.0%}"
        return f"{subject}{self.prediction}, with probability {chance:.0%}, from {source}." + f" {steps}." * (
            self.calibration is not None
        )

    def table(self) -> list[list[str]]:
        """The header, the query, the weightiest neighbours, and a line for the rest."""
        ranked = sorted(self.neighbors, key=lambda each: -each.weight)
        shown, rest = ranked[: self.shown], ranked[self.shown :]
        has_words, is_adjusted = self.neighbors[0].shared_words is not None, self._is_adjusted()
        columns = self.columns[: 1 if has_words else MOST_COLUMNS]

        def line(
            name: str,
            target: str,
            distance: str,
            weight: str,
            adjustment: str,
            values: dict[str, Any],
            words: str,
        ) -> list[str]:
            cells = [
                _short(written(values.get(column)), LONGEST_TEXT if len(columns) == 1 else LONGEST_CELL)
                for column in columns
            ]
            return [
                _short(name, LONGEST_CELL),
                _short(target, LONGEST_CELL),
                distance,
                weight,
                *[adjustment] * is_adjusted,
                *cells,
                *[words] * has_words,
            ]

        rows = [
            line(
                "",
                "target",
                "distance",
                "weight",
                "adjustment",
                dict(zip(columns, columns, strict=True)),
                "shared words",
            )
        ]
        rows += [line("this row", "", "", "", "", self.query, "")] * bool(columns)
        for each in shown:
            name = f"row {each.row}" if each.name is None else _called(each.name)
            figures = (
                written(each.target),
                f"{each.distance:.3g}",
                f"{each.weight:.1%}",
                self._adjustment([each]),
            )
            rows.append(line(name, *figures, each.values, ", ".join(each.shared_words or [])))
        if rest:
            weight = math.fsum(each.weight for each in rest)
            rows.append(line(f"{len(rest):,} more", "", "", f"{weight:.1%}", self._adjustment(rest), {}, ""))
        return rows

    def remarks(self) -> list[str]:
        remarks = []
        if self.in_common:
            remarks.append("The neighbours have in common: " + ". ".join(map(str, self.in_common)) + ".")
        if shares := list(self.distance_shares.items())[:MOST_SHARES]:
            remarks.append(
                "Their distance from this row comes from "
                + ", ".join(f"{name} ({share:.0%})" for name, share in shares)
                + "."
            )
        ks, answers = ", ".join(map(str, self.by_k)), ", ".join(map(written, self.by_k.values()))
        if self.probabilities is None:
            remarks.append(f"Plain means of the {ks} nearest give {answers.replace(', ', '; ')}.")
        elif set(self.by_k.values()) == {self.prediction}:
            remarks.append(f"The answer does not change with k: plain votes of the {ks} nearest all agree.")
        else:
            remarks.append(f"The answer changes with k: plain votes of the {ks} nearest give {answers}.")
        if self.unusual:
            more = len(self.unusual) - MOST_REASONS
            reasons = "; ".join(self.unusual[:MOST_REASONS]) + f"; and {more} more" * (more > 0)
            return [*remarks, f"This row is unlike the training data, so doubt the answer: {reasons}."]
        if self.neighbors[0].distance == 0:
            return [*remarks, "This row is like the training data: it has an exact match there."]
        rank = f"{1 - self.remoteness:.0%} of training rows lie at least as far from their nearest neighbour"
        return [*remarks, f"This row is like the training data: {rank}."]

    def _is_adjusted(self) -> bool:
        return any(
            any(each.adjustment.values()) if self.probabilities else each.adjustment
            for each in self.neighbors
        )

    def _adjustment(self, neighbors: list[Neighbor]) -> str:
        """Their weighted mean; for labels, that of the vote for the predicted class."""
        sizes = [
            each.adjustment[self.prediction] if self.probabilities else each.adjustment for each in neighbors
        ]
        size = math.fsum(each.weight * s for each, s in zip(neighbors, sizes, strict=True)) / math.fsum(
            each.weight for each in neighbors
        )
        return f"{size:+z.2f}" if self.probabilities else "+" * (size >= 0) + written(size)


class Explanations(list[Explanation]):
    """One explanation a row."""

    def to_dict(self) -> dict[str, Any]:
        return {"explanations": [each.to_dict() for each in self]}

    def __repr__(self) -> str:
        return "\n\n\n".join(map(repr, self))

    def _repr_html_(self) -> str:
        return "<hr>".join(each._repr_html_() for each in self)


def written(value: Any) -> str:
    if value is None or isinstance(value, str | bool | date) or not isinstance(value, Real):
        return "" if value is None else str(value)
    number = float(value)
    if isinstance(value, int):
        return f"{value:,}" if abs(value) >= 10_000 else str(value)  # Years take no comma.
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.isoformat() if isinstance(value, date) else value


def _called(name: Any) -> str:
    """A bare number could be taken for a row number or for the answer."""
    return name if isinstance(name, str) else f"id {name}"


def _short(text: str, longest: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= longest else line[: longest - 1] + "…"
