"""The rows that a model learns from: their cells, targets and weights."""

import warnings
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning

from nearkin.predict.growing import appended
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note
from nearkin.search.space import cells_from_state
from nearkin.storage import State
from nearkin.tables import Cells, Conventions, read_target
from nearkin.tables.spelling import category_key


class Examples(NamedTuple):
    """Rows with no target or no weight are not among them, so `positions` says where each one was."""

    cells: Cells
    targets: np.ndarray  # Numbers, or places in `classes`.
    classes: np.ndarray | None  # Ascending; None if the targets are numbers.
    weights: np.ndarray | None
    positions: np.ndarray  # Among all the rows offered, over every call.
    offered: int

    @classmethod
    def read(
        cls, cells: Cells, y: Any, sample_weight: Any, *, numeric: bool, conventions: Conventions
    ) -> Self:
        values, missing = read_target(y, numeric=numeric, conventions=conventions)
        offered = len(cells)
        if len(values) != offered:
            raise InputError(
                f"The table has {offered} rows, but the target has {len(values)}. Give one a row."
            )
        if getattr(y, "ndim", 1) == 2:
            message = "A column-vector y was passed when a 1d array was expected; it is read as one."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
        if gaps := np.count_nonzero(missing):
            if gaps == offered:
                raise InputError("The target is empty or NaN in every row. Give the column to be predicted.")
            note(f"Left out {gaps:,} of {offered:,} rows, because they have no target.")
        weights = None if sample_weight is None else _read_weights(sample_weight, missing, conventions)
        kept = (~missing if weights is None else weights > 0).nonzero()[0]
        if len(kept) < offered:
            cells, values, weights = (
                cells.take(kept),
                values[kept],
                None if weights is None else weights[kept],
            )
        classes, targets = (None, values) if numeric else _number_classes(values)
        return cls(cells, targets, classes, weights, kept, offered)

    def take(self, rows: np.ndarray | slice) -> Self:
        """Some of the rows. All the classes stay, so that probabilities from different parts line up."""
        weights = None if self.weights is None else self.weights[rows]
        cells, targets, positions = self.cells.take(rows), self.targets[rows], self.positions[rows]
        return self._replace(cells=cells, targets=targets, weights=weights, positions=positions)

    def weights_or_ones(self) -> np.ndarray:
        return np.ones(len(self.targets)) if self.weights is None else self.weights

    def with_classes(self, more: Any) -> Self:
        """The same rows, among classes that include `more`, which may be spelled a little differently."""
        assert self.classes is not None
        known = {category_key(label) for label in self.classes.tolist()}
        more = read_target(more, numeric=False).values
        more = more[[category_key(label) not in known for label in more.tolist()]]
        if not len(more):
            return self
        if (more.dtype == object) != (self.classes.dtype == object):
            raise InputError(
                f"The new label {more.tolist()[0]!r} is unlike the model's {self.classes.tolist()[0]!r}. "
                "Give all labels as text, or all as numbers."
            )
        return self._among(np.union1d(self.classes, more))

    def joined(self, later: Self) -> Self:
        ours = self
        if later.classes is not None:
            ours = self.with_classes(later.classes)
            later = later._among(ours.classes)
        unweighted = ours.weights is None and later.weights is None
        return ours._replace(
            cells=_joined_cells(ours.cells, later.cells),
            targets=appended(ours.targets, later.targets),
            weights=None if unweighted else appended(ours.weights_or_ones(), later.weights_or_ones()),
            positions=appended(ours.positions, later.positions + ours.offered),
            offered=ours.offered + later.offered,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Parts that were taken from the same examples, together again."""
        cells, targets, _, weights, positions, _ = zip(*parts, strict=True)
        return parts[0]._replace(
            cells=type(cells[0]).concatenate(cells),
            targets=np.concatenate(targets),
            weights=None if weights[0] is None else np.concatenate(weights),
            positions=np.concatenate(positions),
        )

    def _among(self, classes: Any) -> Self:
        assert self.classes is not None
        place = {category_key(label): code for code, label in enumerate(classes.tolist())}
        codes = np.array([place[category_key(label)] for label in self.classes.tolist()])
        return self._replace(targets=codes[self.targets], classes=classes)

    def to_state(self) -> State:
        classes: Any = self.classes
        if classes is not None and classes.dtype == object:
            classes = classes.tolist()
            if not isinstance(classes[0], str | int):
                raise InputError(
                    f"Labels such as {classes[0]!r} cannot be saved. Give them as text or numbers."
                )
        return self._asdict() | {"cells": self.cells.to_state(), "classes": classes}

    @classmethod
    def from_state(cls, state: State) -> Self:
        classes = (
            np.array(state["classes"], object) if isinstance(state["classes"], list) else state["classes"]
        )
        return cls(**state)._replace(cells=cells_from_state(state["cells"]), classes=classes)


def _joined_cells(first: Any, later: Any) -> Any:
    if not isinstance(first, Cells):
        return type(first).concatenate([first, later])
    return Cells(*(appended(getattr(first, home.name), getattr(later, home.name)) for home in fields(Cells)))


def _number_classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if labels.dtype != object:
        classes = np.unique(labels)
        return classes, classes.searchsorted(labels)
    # Hashing every label and sorting the few distinct ones is far quicker than sorting them all.
    place = {label: code for code, label in enumerate(sorted(set(labels)))}
    return np.array(list(place), object), np.fromiter(map(place.__getitem__, labels), np.int64, len(labels))


def _read_weights(given: Any, unused: np.ndarray, conventions: Conventions) -> np.ndarray:
    if (shape := np.asarray(given).shape) != unused.shape:
        raise InputError(
            f"The sample weights have shape {shape}. Give one for each of the {len(unused)} rows."
        )
    try:
        weights = np.where(unused, 0, read_target(given, numeric=True, conventions=conventions).values)
    except InputError as error:
        raise InputError("The sample weights are not all finite numbers. Give numbers, 0 or more.") from error
    for row in (~(weights >= 0)).nonzero()[0]:
        raise InputError(f"The sample weight in row {row} is negative or missing. Give a number, 0 or more.")
    if weights.max() > 1e100:
        raise InputError(
            f"A sample weight is {weights.max():g}, which sums cannot hold. Scale them all down."
        )
    if not weights.any():
        raise InputError("Every sample weight is zero. Give at least one row a weight.")
    return weights
