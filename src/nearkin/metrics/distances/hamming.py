"""Hamming distance: the number of places where bits, integer codes, categories or letters differ."""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from nearkin.metrics.base import Axioms, Role
from nearkin.metrics.bounds import Screen
from nearkin.metrics.bounds.symbols import bit_screen, hash_screen
from nearkin.metrics.columnar import Columnar
from nearkin.metrics.inputs import refuse, require, string_points
from nearkin.metrics.points import Dense, Points
from nearkin.metrics.rules import Count
from nearkin.metrics.vocabulary import number_symbols
from nearkin.runtime.errors import InputError
from nearkin.runtime.kernels import method
from nearkin.runtime.tiles import UnequalBits
from nearkin.runtime.vectors import Lanes, where

PLAIN_INTEGERS = 2**51  # These stand for themselves. Other symbols get the halves in between.


class Unequal(Count):
    """Weights make fractions of it, but then no screen is offered, and only screens rely on whole numbers."""

    @method
    def term(self, a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
        return where(a != b, weight, 0.0)


@dataclass(eq=False)
class Hamming(Columnar):
    name = "hamming"

    symbols: dict[str, int] = field(default_factory=dict)
    of_strings: bool | None = None

    @property
    def axioms(self) -> Axioms:
        return Axioms()

    def numbers(self, array: np.ndarray, role: Role) -> np.ndarray:
        if self.of_strings is None:
            self.of_strings = array.ndim < 2 and array.size > 0 and isinstance(array.flat[0], str)
        if self.of_strings:
            return self._letters(array, role)
        if array.dtype.kind in "bu" and array.itemsize < 8:
            return array
        if array.dtype.kind in "iuf" and array.size:
            low, high = array.min(), array.max()
            if (
                low > -float(PLAIN_INTEGERS)
                and high < float(PLAIN_INTEGERS)
                and (array.dtype.kind != "f" or (array == np.rint(array)).all())
            ):
                return array.astype(np.uint8) if low >= 0 and high < 256 else array
        return self._symbol_numbers(array, role)

    def _letters(self, array: np.ndarray, role: Role) -> np.ndarray:
        strings = string_points(array, self.name, role)
        lengths = np.diff(strings.offsets)
        length = self.n_columns or int(lengths[0])
        for row in np.flatnonzero(lengths != length):
            raise InputError(
                f"The metric 'hamming' compares strings of one length, but row {row} of the {role.name} has "
                f"{lengths[row]} letters, not {length}. Use metric='edit'."
            )
        return strings.letters.reshape(len(lengths), length).astype(np.float32)

    def _symbol_numbers(self, array: np.ndarray, role: Role) -> np.ndarray:
        cells = array.ravel().tolist()
        try:
            numbers = dict.fromkeys(cells, 0.0)
        except TypeError:
            refuse(array, self.name, "codes or categories", role)
        others = []
        for cell in numbers:
            if cell is None or type(cell).__name__ == "NAType" or cell != cell:
                numbers[cell] = np.nan  # Reported with its place when the numbers are checked.
            elif isinstance(cell, Real) and cell % 1 != 0:
                raise InputError(
                    f"The metric 'hamming' compares codes or categories, but the {role.name} hold "
                    f"real values such as {cell}. Use metric='manhattan', or 'gower' for a mixed table."
                )
            elif isinstance(cell, Real) and abs(float(cell)) < PLAIN_INTEGERS:
                numbers[cell] = float(cell)
            else:
                others.append(cell)
        numbers.update(
            (cell, number + 0.5) for cell, number in number_symbols(others, self.symbols, role).items()
        )
        return np.fromiter(map(numbers.__getitem__, cells), np.float64, len(cells)).reshape(array.shape)

    def place(self, points: Points, role: Role) -> Points:
        if self.sparse:
            if self.feature_weights is not None:
                raise InputError(
                    "The metric 'hamming' takes no feature_weights on sparse rows. Use metric='manhattan'."
                )
            require(
                points,
                lambda values: values % 1 == 0,
                role,
                "Real values need metric='manhattan' or 'cosine'.",
            )
        return points

    def rule(self) -> Any:
        return Unequal(self.weights, 1.0)

    def screens(self, points: Points) -> list[Screen]:
        if not isinstance(points, Dense) or self.feature_weights is not None:
            return []
        is_binary = points.values.dtype == np.uint8 and points.values.max() <= 1
        return [bit_screen(points, UnequalBits()) if is_binary else hash_screen(points)]
