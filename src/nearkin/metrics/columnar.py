"""What the metrics over rows of numbers share: the columns that they expect, and their weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from nearkin.metrics.base import Metric, Role
from nearkin.metrics.bounds import Screen
from nearkin.metrics.bounds.grid import grid_screens
from nearkin.metrics.inputs import (
    as_array,
    as_numbers,
    column_names,
    dense_points,
    is_sparse,
    named_row,
    refuse,
    sparse_points,
)
from nearkin.metrics.points import Dense, Points, Sparse
from nearkin.metrics.rules import NO_WEIGHTS
from nearkin.runtime.errors import InputError, suggestion

EXACT_INTEGERS = 2**53  # Past this, float64 skips whole numbers.


@dataclass(eq=False)
class Columnar(Metric):
    """A metric over a fixed set of columns. The first data decides them, and whether rows are sparse."""

    options: ClassVar[tuple[str, ...]] = ("feature_weights",)
    is_additive: ClassVar[bool] = True
    takes_sparse: ClassVar[bool] = True

    feature_weights: Any = None
    n_columns: int | None = None
    names: list[str] | None = None
    sparse: bool = False

    def prepare(self, data: Any, role: Role) -> Points:
        if is_sparse(data) and not self.takes_sparse:
            refuse(data, self.name, "dense rows", role)
        names = column_names(data)
        # A labelled series is a column of data, unless the columns are known and it can only be a row.
        if (isinstance(data, Mapping) or (self.n_columns or 1) > 1) and (row := named_row(data)):
            names, data = list(row), [list(row.values())]
        table = self._shaped(data if is_sparse(data) else self.numbers(as_array(data, role), role), role)
        if self.n_columns is None:
            self.n_columns, self.names, self.sparse = table.shape[1], names, is_sparse(data)
            self.feature_weights = checked_weights(self.feature_weights, names, table.shape[1])
        elif names and self.names and names != self.names:
            table = table[:, _places(self.names, names, role)]
        if table.shape[1] != self.n_columns:
            raise InputError(
                f"The {role.name} have {table.shape[1]} columns, but the data has {self.n_columns}. "
                "Give the same columns, in the same order."
            )
        if self.sparse:
            return self.place(self._weighted(sparse_points(table, role)), role)
        return self.place(
            dense_points(self.recentred(table.toarray() if is_sparse(table) else table, role), role), role
        )

    def numbers(self, array: np.ndarray, role: Role) -> np.ndarray:
        """The user's cells as numbers."""
        return as_numbers(array, self.name, role)

    def recentred(self, array: np.ndarray, role: Role) -> np.ndarray:
        """The last look at dense numbers before they become floats."""
        return array

    def place(self, points: Points, role: Role) -> Points:
        """Move checked points to where the rule measures them."""
        return points

    @property
    def weights(self) -> np.ndarray:
        """The column weights as the rule takes them."""
        if self.sparse:
            return NO_WEIGHTS
        return np.ones(self.n_columns or 0) if self.feature_weights is None else self.feature_weights

    def screens(self, points: Points) -> list[Screen]:
        return grid_screens(self.rule(), points) if self.is_norm and isinstance(points, Dense) else []

    def measuring_cost(self, points: Points) -> float:
        return 5 + 4 * points.row_length if self.sparse else 2.5 + 0.08 * points.row_length

    def _shaped(self, table: Any, role: Role) -> Any:
        if table.ndim < 2:  # One column, unless that cannot be meant.
            one_row = is_sparse(table) or (self.n_columns not in (None, 1) and table.size)
            return table.reshape((1, -1) if one_row else (-1, self.n_columns or 1))
        if table.ndim > 2 or table.shape[1] == 0:
            raise InputError(
                f"The {role.name} have the shape {table.shape}. Give rows by at least one column."
            )
        return table

    def _weighted(self, points: Sparse) -> Sparse:
        if self.feature_weights is None:
            return points
        return points._replace(values=points.values * self.feature_weights[points.columns])


@dataclass(eq=False)
class Translatable(Columnar):
    """A metric that moving all points alike does not change, so huge integers can be brought near zero."""

    origin: np.ndarray | None = None

    def recentred(self, array: np.ndarray, role: Role) -> np.ndarray:
        if self.origin is None:
            huge = array.dtype.kind in "iu" and array.itemsize == 8 and len(array) > 0
            huge = huge and max(int(array.max()), -int(array.min())) > EXACT_INTEGERS
            # An origin that float64 holds exactly serves float queries too.
            self.origin = array.min(axis=0) >> 11 << 11 if huge else np.empty(0, np.int64)
        if not len(self.origin):
            return array
        if array.dtype.kind == "f":
            return array - self.origin
        return (array.astype(object) - self.origin.astype(object)).astype(np.float64)


def checked_weights(weights: Any, names: list[str] | None, n_columns: int) -> np.ndarray | None:
    """One weight a column, from a sequence or from a mapping by name, where others weigh 1."""
    if weights is None:
        return None
    if isinstance(weights, Mapping):
        known: list[Any] = names or list(range(n_columns))
        for name in weights.keys() - set(known):
            raise InputError(
                f"feature_weights names {name!r}, which is no column. {suggestion(name, map(str, known))}"
            )
        weights = [weights.get(name, 1.0) for name in known]
    array = np.array(weights)
    if array.shape != (n_columns,) or array.dtype.kind not in "biuf":
        raise InputError(f"feature_weights must be {n_columns} numbers, one for each column.")
    if not (np.isfinite(array) & (array >= 0)).all() or not array.any():
        raise InputError("feature_weights must be finite, none below zero and at least one above.")
    return array.astype(np.float64)


def _places(wanted: list[str], names: list[str], role: Role) -> list[int]:
    places = {name: place for place, name in enumerate(names)}
    for name in wanted:
        if name not in places:
            raise InputError(f"The {role.name} have no column {name!r}. {suggestion(name, names)}")
    return [places[name] for name in wanted]
