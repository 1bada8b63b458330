"""Gower distance, for mixed tables with gaps.

It is the weighted mean, over the columns that both rows have, of |x - y| / range for numbers and
dates (at most 1), and of 0 or 1 for anything else. Rows with no such column are 1 apart.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.metrics.base import Axioms, Metric, Role
from nearkin.metrics.bounds import Screen
from nearkin.metrics.bounds.mixed import mixed_screen
from nearkin.metrics.columnar import checked_weights
from nearkin.metrics.inputs import is_sparse, refuse
from nearkin.metrics.points import Dense, Points
from nearkin.metrics.rules import SLACK, Rule
from nearkin.metrics.vocabulary import number_symbols
from nearkin.runtime.errors import InputError
from nearkin.runtime.kernels import method
from nearkin.runtime.vectors import Lanes, absolute, maximum, minimum, where
from nearkin.storage import State
from nearkin.tables import GAP, Schema
from nearkin.tables.spelling import SURE_GAPS, category_key


class Present(Rule):
    @method
    def term(self, a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
        return where((a == a) & (b == b), weight, 0.0)


class CappedGaps(Rule):
    """Gaps are NaN, and categories are whole numbers, at least 1 apart. `p` sums the weights."""

    @method
    def term(self, a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
        return minimum(maximum(absolute(a - b), 0.0), 1.0) * weight

    @method
    def complete(self, total: float, points: Any, row: int, queries: Any, q: int) -> float:
        present = points.fold(Present(self.weights, self.p), row, queries, q, 1.0, 1.0, 1.0)
        return total / present if present > 0 else 1.0

    @method
    def reach(self, distance: float) -> float:
        return distance * self.p

    @method
    def cutoff(self, distance: float) -> float:
        return self.reach(distance) * SLACK


@dataclass(eq=False)
class Gower(Metric):
    name = "gower"
    options = ("feature_weights", "ranges")

    feature_weights: Any = None  # Once there is data: one for each coordinate.
    layout: State | None = None  # The state of the table's schema.
    lows: Any = None
    ranges: Any = None  # For the numbers and dates, in their order.
    symbols: dict[str, int] = field(default_factory=dict)

    @property
    def axioms(self) -> Axioms:
        """Without gaps, identity and the triangle inequality hold too."""
        return Axioms(identity=False, triangle=False)

    @cached_property
    def _schema(self) -> Schema:
        return Schema.from_state(self.layout or {})

    def prepare(self, data: Any, role: Role) -> Points:
        if is_sparse(data):
            refuse(data, self.name, "tables", role)
        if self.layout is None:
            self._learn(data)
        cells = self._schema.read(data)
        if self.lows is None:
            self.lows, highs = (
                np.nan_to_num(extreme.reduce(cells.numbers)) for extreme in (np.fmin, np.fmax)
            )
            ranges = highs - self.lows
            if self.ranges is not None:
                self.lows, ranges = np.zeros_like(ranges), np.asarray(self.ranges)
            if ranges.shape != highs.shape or ranges.dtype.kind not in "iuf" or not (ranges >= 0).all():
                raise InputError(
                    f"ranges must be {len(highs)} numbers, 0 or more: one for each numeric column."
                )
            self.ranges = np.where(ranges > 0, ranges, 1.0)
        # Far outside the range, a value would overflow, and be taken for equal to any other that did.
        with np.errstate(over="ignore"):
            numbers = np.clip((cells.numbers - self.lows) / self.ranges, -1e300, 1e300)
        truths = np.where(cells.codes == GAP, np.nan, cells.codes)
        return Dense(np.ascontiguousarray(np.hstack([numbers, truths, self._categories(cells.texts, role)])))

    def _learn(self, data: Any) -> None:
        """Categories are read as text and numbered here, so that those of added rows stay distinct."""
        layout = Schema.learn(data).to_state()
        for column in layout["columns"] or []:
            if column["kind"] == "category":
                column.update(kind="text", levels=[])
        self.layout, schema = layout, Schema.from_state(layout)
        weights = checked_weights(self.feature_weights, schema.names, schema.width)
        order = np.concatenate([schema.positions(home) for home in ("numbers", "codes", "texts")])
        self.feature_weights = np.ones(len(order)) if weights is None else weights[order]

    def _categories(self, texts: np.ndarray, role: Role) -> np.ndarray:
        cells = texts.ravel().tolist()
        keys = {cell: category_key(cell) for cell in dict.fromkeys(cells)}
        numbers = number_symbols((key for key in keys.values() if key not in SURE_GAPS), self.symbols, role)
        by_cell = {cell: numbers.get(key, np.nan) for cell, key in keys.items()}
        return np.fromiter(map(by_cell.__getitem__, cells), np.float64, len(cells)).reshape(texts.shape)

    def rule(self) -> Any:
        return CappedGaps(self.feature_weights, float(self.feature_weights.sum()))

    def screens(self, points: Points) -> list[Screen]:
        return [mixed_screen(points, self.feature_weights)]

    def measuring_cost(self, points: Points) -> float:
        return 3 + 0.12 * points.row_length
