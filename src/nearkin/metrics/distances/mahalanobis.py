"""Mahalanobis distance: Euclidean distance after the covariance is taken out of the points."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.metrics.base import Axioms, Role
from nearkin.metrics.columnar import Translatable
from nearkin.metrics.inputs import rows_a_chunk
from nearkin.metrics.points import Dense, Points
from nearkin.metrics.rules import Squares
from nearkin.runtime.errors import InputError
from nearkin.runtime.kernels import kernel
from nearkin.runtime.threads import run_chunks
from nearkin.runtime.vectors import load, splat, store

NEGLIGIBLE = 1e-12  # A direction with less than this share of the largest variance is redundant.
STRIP = 32


@dataclass(eq=False)
class Mahalanobis(Translatable):
    name = "mahalanobis"
    options = ("covariance",)
    is_norm = True
    takes_sparse = False

    covariance: Any = None
    centre: np.ndarray | None = None
    whitener: Any = None  # (columns, independent directions).

    @property
    def axioms(self) -> Axioms:
        """For a covariance of full rank. Otherwise a difference in a lost direction counts for nothing."""
        return Axioms()

    def place(self, points: Points, role: Role) -> Points:
        if self.centre is None:
            self._learn(points.placed())
        rank = self.whitener.shape[1]
        padded = np.pad(self.whitener, ((0, 0), (0, -rank % STRIP)))
        out = np.empty((points.n_rows, rank))

        def whiten(start: int, stop: int) -> None:
            product = np.empty((stop - start, padded.shape[1]))
            _multiply(points.values[start:stop] - self.centre, padded, product)
            out[start:stop] = product[:, :rank]

        run_chunks(whiten, len(out), rows_a_chunk(4 * points.row_length), role.n_jobs)
        return Dense(out)

    def rule(self) -> Any:
        return Squares(np.ones(self.whitener.shape[1]), 2.0)

    def _learn(self, values: np.ndarray) -> None:
        centre = values[0] + (values - values[0]).mean(axis=0)  # Exact for a constant column.
        if self.covariance is not None:
            units, covariance = np.ones(len(centre)), _checked(self.covariance, len(centre))
        elif len(values) < 2:
            raise InputError("A covariance cannot be learned from one row. Give more rows, or covariance=.")
        else:
            values -= centre
            units = np.maximum(np.abs(values).max(axis=0), 1e-300)  # So that no square overflows.
            values /= units
            values -= values.mean(axis=0)
            covariance = values.T @ values / (len(values) - 1)
        spreads = np.sqrt(np.abs(np.diag(covariance)))
        inverse = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0)
        variances, directions = np.linalg.eigh(covariance * inverse * inverse[:, None])
        if variances[0] < -1e-6 * max(variances[-1], 1) or covariance[spreads == 0].any():
            raise InputError(
                "The covariance is not positive semi-definite, so no data has it. Check it, or leave it out."
            )
        kept = variances > NEGLIGIBLE * variances[-1]
        whitener = directions[:, kept] / np.sqrt(variances[kept]) * (inverse / units)[:, None]
        self.covariance, self.centre = None, centre
        self.whitener = np.ascontiguousarray(whitener) if kept.any() else np.zeros((len(centre), 1))


def _checked(covariance: Any, columns: int) -> np.ndarray:
    matrix = np.atleast_2d(covariance)
    if matrix.shape != (columns, columns) or matrix.dtype.kind not in "iuf" or not np.isfinite(matrix).all():
        raise InputError(f"The covariance must be {columns} by {columns} finite numbers, to match the data.")
    spreads = np.sqrt(np.abs(np.diag(matrix)))
    if (np.abs(matrix - matrix.T) > 1e-6 * np.outer(spreads, spreads)).any():
        raise InputError("The covariance is not symmetric. Check it, or leave it out.")
    return matrix.astype(np.float64)


@kernel
def _multiply(rows: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """out = rows @ matrix. BLAS rounds a row differently in different batches; this does not."""
    width = matrix.shape[1]
    for strip in range(0, width, STRIP):
        for i in range(len(rows)):
            total = splat(0.0, STRIP)
            for j in range(len(matrix)):
                total = total + load(matrix, j * width + strip, STRIP) * rows[i, j]
            store(out, i * width + strip, total)
