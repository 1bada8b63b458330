"""A table after reading: numbers, category codes, texts and identifiers, one array each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.storage import State

GAP, UNSEEN = -1, -2  # Codes that are no level.


@dataclass(frozen=True, eq=False, slots=True)
class Cells:
    """Each array has one row a row, and its columns in the table's order.

    numbers: float64, finite or NaN for a gap; dates are days since 1970.
    codes: int32 positions among a category's or boolean's levels, or GAP, or UNSEEN.
    texts, ids: objects; str (ids also int), or None for a gap.
    """

    numbers: np.ndarray
    codes: np.ndarray
    texts: np.ndarray
    ids: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.numbers, self.codes, self.texts, self.ids

    def take(self, rows: Any) -> Cells:
        """The rows at some positions, under a mask or in a slice."""
        return Cells(*(array[rows] for array in self._arrays()))

    def code_counts(self) -> list[np.ndarray]:
        """For each category: the rows with each code, from UNSEEN up to the highest that occurs."""
        return [np.bincount(codes - UNSEEN) for codes in self.codes.T]

    @staticmethod
    def concatenate(parts: Sequence[Cells]) -> Cells:
        return Cells(*map(np.concatenate, zip(*(part._arrays() for part in parts), strict=True)))

    def to_state(self) -> State:
        texts, ids = self.texts.T.tolist(), self.ids.T.tolist()
        return {"numbers": self.numbers, "codes": self.codes, "texts": texts, "ids": ids}

    @classmethod
    def from_state(cls, state: State) -> Cells:
        rows = len(state["numbers"])
        texts, ids = (
            np.array(state[key], object).reshape(len(state[key]), rows).T for key in ("texts", "ids")
        )
        return cls(state["numbers"], state["codes"], texts, ids)
