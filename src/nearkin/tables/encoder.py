"""From cells to points: scaled numbers, flags for gaps, and categories that lie 1 apart."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.runtime.threads import run_chunks
from nearkin.storage import State
from nearkin.tables.cells import GAP, UNSEEN, Cells
from nearkin.tables.scales import Scaler
from nearkin.tables.schema import Schema

# A category gets one coordinate a level up to MOST_LEVELS, or fewer if the table is long.
MOST_LEVELS, ALWAYS_LEVELS, MOST_VALUES = 1024, 200, 2**25
OWN_LEVELS, BLOCK = 64, 31  # Beyond that, the commonest keep their own; the rest share blocks of prime size.
CHUNK_VALUES = 2**17

# What a mark contributes to distance ** p. HALFWAY and ASIDE put a point 1 from both 0 and 1 on a line.
NOTHING, WHOLE, HALFWAY, ASIDE, HALF = range(5)  # HALF + n - 1 is a half split over n coordinates.


@dataclass(frozen=True, eq=False)
class Digest(Cells):
    """All that is learned from a table whose rows are held elsewhere.

    Its numbers are each column's extremes, and its texts are those of every row.
    """

    scaler: Scaler
    counts: list[np.ndarray]

    def code_counts(self) -> list[np.ndarray]:
        return self.counts


class Encoder:
    """Made by `learn`. Coordinates are the numbers, then their gap flags, then the categories.

    `owners` holds each coordinate's position in `schema.columns`. Each category code has a row of
    `spots` (the coordinates that it marks) and of `marks` (what it puts there).
    """

    def __init__(
        self,
        scaler: Scaler,
        owners: np.ndarray,
        weights: Any,
        starts: np.ndarray,
        spots: np.ndarray,
        marks: np.ndarray,
    ) -> None:
        self.scaler, self.owners, self.weights = scaler, owners, weights
        self.starts, self.spots, self.marks = starts, spots, marks
        self._flagged = np.flatnonzero(scaler.gappy)
        self._heights: dict[float, np.ndarray] = {}

    @classmethod
    def learn(
        cls, schema: Schema, cells: Cells, *, scale: str | None, feature_weights: Any = None
    ) -> Encoder:
        """Fix the scales and the layout. `feature_weights` multiply the scaled columns."""
        scaler = cells.scaler if isinstance(cells, Digest) else Scaler.learn(cells.numbers, scale)
        numbers = schema.positions("numbers")
        owners = [numbers, numbers[scaler.gappy]]
        width = len(owners[0]) + len(owners[1])
        starts: list[int] = []
        layouts: list[np.ndarray] = []
        for counts, position in zip(cells.code_counts(), schema.positions("codes"), strict=True):
            column = schema.columns[position]
            counts = np.append(counts, np.zeros(len(column.levels) - UNSEEN - len(counts), int))
            size, layout = _lay_out(counts, column.name)
            layout[0] += width
            starts.append(sum(done.shape[1] for done in layouts) - UNSEEN)
            layouts.append(layout)
            owners.append(np.full(size, position))
            width += size
        if width == 0:
            raise InputError("The only features are free text. Add a column of numbers or categories.")
        depth = max((layout.shape[2] for layout in layouts), default=1)
        padded = [
            np.pad(layout, [(0, 0), (0, 0), (0, depth - layout.shape[2])], "edge") for layout in layouts
        ]
        spots, marks = np.concatenate(padded, axis=1) if padded else np.empty((2, 0, 1), np.intp)
        owned = np.concatenate(owners)
        weights = None if feature_weights is None else column_weights(schema, feature_weights)[owned]
        if weights is not None and not weights.any():
            raise InputError("Every feature has weight 0, so all rows would be alike. Give one a weight.")
        return cls(scaler, owned, weights, np.array(starts, np.intp), spots, marks)

    def points(self, cells: Cells, metric: Any = "euclidean", p: float | None = None) -> np.ndarray:
        """A C-contiguous float64 array, in which two different categories are 1 apart under `metric`.

        `metric` is a name or a Minkowski power. Metrics with no power get the Euclidean layout.
        """
        rows, width = len(cells), len(self.owners)
        if width == cells.numbers.shape[1] and rows * width <= 8 * CHUNK_VALUES:
            points = np.ascontiguousarray(self.scaler.apply(cells.numbers))
            return points if self.weights is None else points * self.weights
        heights = self._heights_for(metric_power(metric, p))
        points = np.zeros((rows, width))
        numbers = cells.numbers.shape[1]

        def fill(start: int, stop: int) -> None:
            block, values = points[start:stop], cells.numbers[start:stop]
            block[:, :numbers] = self.scaler.apply(values)
            if len(self._flagged):
                block[:, numbers : numbers + len(self._flagged)] = np.isnan(
                    values.take(self._flagged, axis=1)
                )
            if len(self.starts):
                entries = cells.codes[start:stop] + self.starts
                spots = self.spots.take(entries, axis=0)
                if stop - start > 1:
                    spots += np.arange(0, block.size, width)[:, None, None]
                block.put(spots, heights.take(entries, axis=0))
            if self.weights is not None:
                block *= self.weights

        run_chunks(fill, rows, max(CHUNK_VALUES // width, 1), label="Encoding")
        return points

    def _heights_for(self, power: float) -> np.ndarray:
        if power not in self._heights:
            shares = [0.5 / n for n in range(1, self.marks.shape[1] + 1)]
            aside, *halves = (share ** (1 / power) for share in (1 - 0.5**power, *shares))
            aside = math.nextafter(aside, 1) if power == 2 else aside  # So that the distance rounds to 1.
            self._heights[power] = np.array([0, 1, 0.5, aside, *halves])[self.marks]
        return self._heights[power]

    def to_state(self) -> State:
        arrays = {name: getattr(self, name) for name in ("owners", "weights", "starts", "spots", "marks")}
        return {"scaler": self.scaler.to_state(), **arrays}

    @classmethod
    def from_state(cls, state: State) -> Encoder:
        return cls(Scaler(**state["scaler"]), **{key: state[key] for key in state.keys() - {"scaler"}})


def metric_power(metric: Any, p: float | None) -> float:
    if isinstance(metric, str):
        return {"manhattan": 1.0, "chebyshev": math.inf, "minkowski": p or 2.0}.get(metric, 2.0)
    return float(metric) if isinstance(metric, Real) else 2.0


def _lay_out(counts: np.ndarray, name: str) -> tuple[int, np.ndarray]:
    """One category's number of coordinates, and its (spots, marks) for each code from UNSEEN up.

    A gap is a level if training had any. Coordinate 0 is for whatever training did not have.
    """
    known = np.arange(GAP - UNSEEN if counts[GAP - UNSEEN] else -UNSEEN, len(counts))
    if len(known) == 2:  # Two levels are the ends of a line, which saves a coordinate.
        layout = np.tile([[[0, 1]], [[ASIDE, HALFWAY]]], (1, len(counts), 1))
        layout[1, known] = [[NOTHING, NOTHING], [NOTHING, WHOLE]]
        return 2, layout
    most = min(MOST_LEVELS, max(ALWAYS_LEVELS, MOST_VALUES // counts.sum()))
    rare = known[:0]
    if len(known) > most:
        known, rare = np.split(known[np.argsort(-counts[known], kind="stable")], [OWN_LEVELS])
    digits = math.ceil(math.log(len(rare) + 1, BLOCK))
    blocks = digits + 2 if digits else 0
    layout = np.zeros((2, len(counts), max(blocks, 1)), np.intp)
    layout[0, known], layout[1] = np.arange(1, len(known) + 1)[:, None], HALF
    if blocks:
        # A Reed-Solomon code: a level's digits are a polynomial, whose value at b is its spot in block b.
        # Two polynomials agree in fewer places than they have digits, so at least 3 blocks differ.
        powers, at = np.arange(digits), np.arange(blocks)
        polynomials = np.arange(len(rare))[:, None] // BLOCK**powers % BLOCK
        layout[0, rare] = 1 + len(known) + BLOCK * at + polynomials @ at ** powers[:, None] % BLOCK
        layout[1, rare] = HALF + blocks - 1
        note(
            f"Column {name!r} has {len(known) + len(rare):,} levels, too many for a coordinate each. A few "
            f"pairs of its rarer levels count as less than a full mismatch, though at least {3 / blocks:.0%}."
        )
    return 1 + len(known) + BLOCK * blocks, layout


def column_weights(schema: Schema, given: Any) -> np.ndarray:
    """One weight for each input column, from a mapping, or a sequence over all columns or the features."""
    weights = np.ones(schema.width)
    features = [j for j, column in enumerate(schema.columns) if column.is_feature]
    if isinstance(given, Mapping) or hasattr(given, "items"):
        pairs = [(schema.position(name), weight) for name, weight in given.items()]
        for j in {j for j, weight in pairs if weight != 0}.difference(features):
            raise InputError(
                f"Column {schema.columns[j].name!r} has a weight but is no feature "
                f"({schema.columns[j].reason}). List it in features, or drop the weight."
            )
    elif np.ndim(given) == 1 and len(given) in (schema.width, len(features)):
        pairs = list(
            zip(features if len(given) == len(features) else range(schema.width), given, strict=True)
        )
    else:
        raise InputError(
            f"feature_weights must be numbers by column name, or a list of {len(features)} numbers."
        )
    for j, weight in pairs:
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise InputError(
                f"The weight of {schema.columns[j].name!r} is {weight!r}. Give a number, 0 or more."
            )
        weights[j] = weight
    return weights
