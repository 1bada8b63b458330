"""A user's own function of two rows. Nothing is assumed of it, so every pair is measured."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.metrics.base import Axioms, Metric, Role
from nearkin.metrics.inputs import column_names, is_sparse
from nearkin.metrics.points import Objects, Points
from nearkin.runtime.errors import InputError
from nearkin.storage import State


@dataclass(eq=False)
class Custom(Metric):
    name = "callable"
    options = ("function",)

    function: Callable[..., float]
    row_shape: tuple[int, ...] | None = None

    @property
    def axioms(self) -> Axioms:
        return Axioms(identity=False, symmetry=False, triangle=False)

    def prepare(self, data: Any, role: Role) -> Points:
        if is_sparse(data):
            data = data.tocsr()
            rows = [data[[row]] for row in range(data.shape[0])]
        elif isinstance(data, str | set | frozenset | dict):
            rows = [data]
        else:
            rows = self._rows(np.asarray(data) if column_names(data) or hasattr(data, "iloc") else data)
        return Objects(np.fromiter(deepcopy(rows) if role.kept else rows, object, len(rows)))

    def _rows(self, data: Any) -> list[Any]:
        """Rows of numbers as arrays, and anything else as it is."""
        try:
            array = np.atleast_1d(data)
        except ValueError:
            return list(data)
        if array.dtype.kind not in "biuf":
            return list(data)
        if self.row_shape is None:
            self.row_shape = array.shape[1:]
        return [array] if array.shape == self.row_shape else list(array)

    def rule(self) -> Any:
        return self.measure

    def measure(self, query: Any, row: Any) -> float:
        distance = self.function(query, row)
        if np.ndim(distance) != 0 or distance is None or not distance >= 0:
            raise InputError(
                f"The metric function gave {distance!r} for {query!r} and {row!r}. "
                "It must give a number, 0 or more."
            )
        return float(distance)

    def measuring_cost(self, points: Points) -> float:
        return 1e4

    def to_state(self) -> State:
        raise InputError(
            "A model whose metric is a function cannot be saved, as model files hold no code. "
            "Use a built-in metric."
        )
