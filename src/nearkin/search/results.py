"""What searches return."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Neighbors(NamedTuple):
    """Distances and row numbers, ascending by (distance, row) for each query."""

    distances: np.ndarray
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class Matches:
    """The rows near each query, however many they are. `matches[i]` is query i's `Neighbors`.

    The arrays are flat: query i has the entries from `offsets[i]` up to `offsets[i + 1]`.
    """

    distances: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        """The number of matches of each query."""
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, query: int) -> Neighbors:
        span = slice(self.offsets[:-1][query], self.offsets[1:][query])
        return Neighbors(self.distances[span], self.rows[span])

    def __iter__(self) -> Iterator[Neighbors]:
        return (self[query] for query in range(len(self)))
