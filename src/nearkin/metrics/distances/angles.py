"""Cosine and correlation distance: 1 minus the similarity, measured as half the squared chord."""

import math
from typing import Any

import numpy as np

from nearkin.metrics.base import Axioms, Role
from nearkin.metrics.columnar import Columnar
from nearkin.metrics.inputs import rows_a_chunk
from nearkin.metrics.points import Dense, Points, Sparse
from nearkin.metrics.rules import NO_WEIGHTS, Squares
from nearkin.runtime.errors import InputError
from nearkin.runtime.kernels import kernel, method
from nearkin.runtime.threads import run_chunks


class Chord(Squares):
    """|x/|x| - y/|y||² / 2, which unlike 1 - x·y is precise for near points. Zero rows have scale 0."""

    @method
    def scale(self, points: Any, row: int) -> float:
        return points.scales[row]

    @method
    def complete(self, total: float, points: Any, row: int, queries: Any, q: int) -> float:
        if (points.scales[row] == 0) != (queries.scales[q] == 0):
            return 1.0
        if abs(total - 2) < 1e-12:
            return 1.0  # Exactly, so that rounding does not rank unrelated rows.
        return min(total / 2, 2.0)

    @method
    def reach(self, distance: float) -> float:
        return math.sqrt(2 * distance)

    @method
    def unrelated(self) -> float:
        return 1.0


@kernel
def _measure_from(rule: Any, points: Any, origin: Any, start: int, stop: int, lengths: np.ndarray) -> None:
    for row in range(start, stop):
        lengths[row] = rule.distance(points, row, origin, 0, np.inf)


class Cosine(Columnar):
    name = "cosine"
    is_norm = True

    @property
    def axioms(self) -> Axioms:
        return Axioms(identity=False, triangle=False)

    def place(self, points: Points, role: Role) -> Points:
        origin: Points
        if isinstance(points, Sparse):
            origin = Sparse(np.empty(0), np.empty(0, np.int64), np.zeros(2, np.int64))
        else:
            origin = Dense(np.zeros((1, points.values.shape[1])))
            if self.feature_weights is not None:
                points = Dense(points.values * self.feature_weights)
        lengths, rule = np.empty(points.n_rows), Squares(*self.rule())
        step = rows_a_chunk(points.row_length)
        run_chunks(
            lambda a, b: _measure_from(rule, points, origin, a, b, lengths), len(lengths), step, role.n_jobs
        )
        for row in np.flatnonzero((lengths > 1e305) | ((lengths < 1e-305) & (lengths > 0))):
            raise InputError(
                f"Row {row} of the {role.name} has a length outside 1e-305 to 1e305. Rescale it."
            )
        return points._replace(scales=np.divide(1, lengths, out=lengths, where=lengths > 0))

    def rule(self) -> Any:
        return Chord(NO_WEIGHTS if self.sparse else np.ones(self.n_columns or 0), 2.0)


class Correlation(Cosine):
    """The cosine distance of rows less their means."""

    name = "correlation"
    options = ()
    takes_sparse = False

    def place(self, points: Points, role: Role) -> Points:
        centred = np.empty(points.values.shape)

        def centre(start: int, stop: int) -> None:
            rows, out = points.values[start:stop], centred[start:stop]
            np.subtract(rows, rows[:, :1], out=out, dtype=np.float64)  # An offset goes first, and exactly.
            out -= out.mean(axis=1, keepdims=True)

        run_chunks(centre, len(centred), rows_a_chunk(points.row_length), role.n_jobs)
        placed = super().place(Dense(centred), role)
        for row in np.flatnonzero(placed.scales == 0):
            raise InputError(
                f"Row {row} of the {role.name} is constant, so it has no correlation with anything. "
                "Leave it out, or use metric='euclidean'."
            )
        return placed
