"""The forms that a table's rows take for the metrics that do not want scaled coordinates.

Each stands in for `Encoder`: it has `points`, and `owners` where a coordinate belongs to one column.
"""

from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy.sparse import csr_array

from nearkin.metrics.distances.haversine import is_longitude_first
from nearkin.runtime.errors import InputError
from nearkin.storage import State
from nearkin.tables import GAP, Cells, Encoder, Schema
from nearkin.tables.columns import counted
from nearkin.tables.words import COLUMNS, Words, count_keys, words_of

GAP_CODE = -(2.0**50)  # Under Hamming distance a gap is one more value.


class Worded(NamedTuple):
    """Sparse rows: the words, beside the other columns' coordinates if there are any."""

    words: Words
    encoder: Encoder | None
    weight: float

    def points(self, cells: Cells, metric: Any, p: float | None = None) -> Any:
        rows = self.words.points(cells.texts)
        if self.encoder is None:
            return rows
        others = csr_array(self.encoder.points(cells, metric, p))
        # Texts with no word in common are then 1 apart in Euclidean distance, as two categories are.
        return rows * (self.weight / 2**0.5) + csr_array(
            (others.data, others.indices, others.indptr), (len(cells), COLUMNS)
        )

    def to_state(self) -> State:
        return {
            "words": self.words,
            "encoder": self.encoder and self.encoder.to_state(),
            "weight": self.weight,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            Words(*state["words"]), state["encoder"] and Encoder.from_state(state["encoder"]), state["weight"]
        )


class Verbatim(NamedTuple):
    """The cells as they are, arranged as a metric takes them."""

    arrangement: str
    owners: np.ndarray | None = None

    @classmethod
    def learn(cls, schema: Schema, metric: str) -> Self:
        numbers, codes, texts = map(schema.positions, ("numbers", "codes", "texts"))
        features = [column.name for column in schema.columns if column.is_feature]
        listed = ", ".join(map(repr, features[:6])) + ", ..." * (len(features) > 6)
        if metric == "jaccard":
            return cls("flags", numbers)
        if metric == "haversine":
            if len(numbers) != 2 or len(features) != 2:
                raise InputError(
                    f"The metric 'haversine' compares latitude and longitude, but the features are {listed}. "
                    "Name those two in features, or use the metric 'euclidean'."
                )
            return cls("reversed" if is_longitude_first(features) else "degrees")
        if metric != "gower" and len(texts) == len(features) == 1:
            return cls("strings")
        if metric in ("edit", "damerau"):
            raise InputError(
                f"The metric {metric!r} compares one column of strings, but the features are {listed}. "
                "Name such a column in features, or use the metric 'euclidean' or 'gower'."
            )
        for j in texts:
            raise InputError(
                f"The metric {metric!r} cannot compare the free text in {schema.columns[j].name!r}. "
                "Leave that column out, or use the metric 'cosine'."
            )
        return cls("mixed" if metric == "gower" else "codes", np.concatenate([numbers, codes]))

    def points(self, cells: Any, metric: Any = None, p: float | None = None) -> Any:
        match self.arrangement:
            case "matrix":
                return cells.matrix
            case "degrees" | "reversed":
                if gaps := int(np.isnan(cells.numbers).any(axis=1).sum()):
                    raise InputError(
                        f"{counted(gaps, 'row')} with no latitude or longitude cannot be placed."
                        " Leave such rows out."
                    )
                return cells.numbers if self.arrangement == "degrees" else cells.numbers[:, ::-1]
            case "flags":
                return np.nan_to_num(cells.numbers)
            case "codes":
                return np.hstack([np.nan_to_num(cells.numbers, nan=GAP_CODE), cells.codes])
            case "mixed":
                return np.hstack([cells.numbers, np.where(cells.codes == GAP, np.nan, cells.codes)])
            case "strings":
                return np.array([text or "" for text in cells.texts[:, 0]], object)
        raise AssertionError(self.arrangement)

    def to_state(self) -> State:
        return self._asdict()

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)


class Elements(NamedTuple):
    """Each row as a set: its columns that are 1 or true, its categories and its words."""

    is_boolean: np.ndarray  # For each column of codes.

    def points(self, cells: Cells, metric: Any = None, p: float | None = None) -> Any:
        flags = np.nan_to_num(cells.numbers)
        for value in flags[(flags != 0) & (flags != 1)]:
            raise InputError(
                f"The metric 'jaccard' compares sets, but the table has numbers such as {value:g}. "
                "Leave those columns out, or use the metric 'gower'."
            )
        is_element = (cells.codes != GAP) & ~(self.is_boolean & (cells.codes == 0))
        return count_keys(
            [
                {f"#{j}" for j in np.flatnonzero(flags[row])}
                | {f"{j}={cells.codes[row, j]}" for j in np.flatnonzero(is_element[row])}
                | set(filter(None, words_of(cells.texts[row])))
                for row in range(len(cells))
            ]
        )

    def to_state(self) -> State:
        return self._asdict()

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)
