"""Sparse matrices and lists of sets, in the place of a table's `Schema` and `Cells`."""

from collections.abc import Sequence, Set
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
lazy from scipy.sparse import csr_array, vstack

from nearkin.metrics.inputs import is_sparse
from nearkin.metrics.vocabulary import spelling
from nearkin.runtime.errors import InputError
from nearkin.storage import State
from nearkin.tables import Column, Columns, Conventions
from nearkin.tables.words import COLUMNS, count_keys


def holds_sets(X: Any) -> bool:
    is_list = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return is_list and not is_sparse(X) and isinstance(next(iter(X), None), Set)


class MatrixCells:
    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.numbers = self.codes = self.texts = self.ids = np.empty((matrix.shape[0], 0))

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def take(self, rows: Any) -> Self:
        return type(self)(self.matrix[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(vstack([part.matrix for part in parts], "csr"))

    def to_state(self) -> State:
        return {
            "entries": [self.matrix.data, self.matrix.indices, self.matrix.indptr],
            "shape": self.matrix.shape,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(csr_array(tuple(state["entries"]), tuple(state["shape"])))


@dataclass
class MatrixSchema:
    width: int
    of_sets: bool
    names = None
    conventions = Conventions()

    @classmethod
    def learn(cls, X: Any) -> Self:
        if is_sparse(X) and (X.ndim != 2 or 0 in X.shape):
            raise InputError(f"The sparse matrix has the shape {X.shape}. Give at least one row and column.")
        return cls(X.shape[1], False) if is_sparse(X) else cls(COLUMNS, True)

    @property
    def columns(self) -> Columns:
        reason = (
            "one set a row" if self.of_sets else f"a sparse matrix of {self.width:,} columns, used as it is"
        )
        return Columns([Column("all", "set" if self.of_sets else "number", reason)])

    def positions(self, home: str) -> np.ndarray:
        return np.empty(0, np.intp)

    def read(self, X: Any, conventions: Conventions | None = None) -> MatrixCells:
        if self.of_sets:
            rows = [X] if isinstance(X, Set) else X
            if not holds_sets(rows) or not all(isinstance(row, Set) for row in rows):
                raise InputError("The model was fitted on sets. Give a list with a set for each row.")
            return MatrixCells(count_keys([set(map(spelling, row)) for row in rows]))
        try:
            matrix = csr_array(X if is_sparse(X) else np.atleast_2d(X), dtype=np.float64, copy=True)
        except TypeError, ValueError:
            raise InputError("The model was fitted on a sparse matrix. Give rows of numbers.") from None
        if matrix.shape[1:] != (self.width,):
            raise InputError(
                f"X has {matrix.shape[-1]} features, but nearkin is expecting {self.width} features "
                "as input. Give the columns of the training matrix."
            )
        matrix.sum_duplicates()
        return MatrixCells(matrix)

    def to_state(self) -> State:
        return asdict(self)
