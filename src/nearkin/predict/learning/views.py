"""Several views of each column, with one weight each.

A number is seen standardised, with its tails softened, and as a rank; a category as one coordinate a
level, and as the mean target of its level; free text as the mean target of its words.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy.sparse import csr_array

from nearkin.predict.learning.tables import Curves, Knots, Lookup, softened
from nearkin.runtime.threads import run_chunks
from nearkin.storage import State
from nearkin.tables import UNSEEN, Cells, Encoder, Schema
from nearkin.tables.words import Words

RANK_KNOTS = 40
LEVEL_PRIOR, WORD_PRIOR = 10, 3  # Rows' worth of the overall mean that each mean is shrunk with.
MOST_CLASSES = 8  # Means are kept for the commonest classes.
CHUNK_VALUES = 1 << 17


class Derived(NamedTuple):
    """The views beyond the encoder's. Each has a spread of about 1."""

    spreads: np.ndarray  # Of the softened numbers.
    ranks: Curves
    averaged: np.ndarray  # The columns of codes that have means: those with more than two levels.
    level_means: Lookup
    words: Words | None
    word_means: np.ndarray

    def blocks(self, cells: Cells) -> list[np.ndarray]:
        means = self.level_means.at(cells.codes.take(self.averaged, axis=1))
        blocks = [self.ranks.at(cells.numbers), means.reshape(len(means), means.shape[1] * means.shape[2])]
        return (
            blocks if self.words is None else [*blocks, _by_known_word(self.words, cells) @ self.word_means]
        )


class Views:
    """Stands in for an `Encoder`. Under its own metric, distance ** power is the weighted sum over views."""

    def __init__(
        self,
        encoder: Encoder,
        derived: Derived | None,
        homes: list[np.ndarray],
        power: int,
        weights: np.ndarray | None = None,
    ) -> None:
        self.encoder, self.derived, self.power, self.weights = encoder, derived, power, weights
        self.homes = homes  # The input columns behind the numbers, the codes and the texts.

    @classmethod
    def learn(
        cls, schema: Schema, cells: Cells, targets: np.ndarray, encoder: Encoder, *, derive: bool
    ) -> tuple[Self, np.ndarray]:
        """The unweighted views, and the coordinates of the means with each row's own target left out.

        `targets` has a column for each class, or one of standardised numbers.
        """
        homes = [schema.positions(home) for home in ("numbers", "codes", "texts")]
        if not derive:
            return cls(encoder, None, homes, 1), np.empty((len(cells), 0))
        targets = targets - targets.mean(axis=0)
        averaged = np.array(
            [j for j, place in enumerate(homes[1]) if len(schema.columns[place].levels) > 2], np.intp
        )
        levels = [_level_means(cells.codes[:, j] - UNSEEN, targets) for j in averaged]
        left_out = [values for _, values in levels]
        words, word_means = None, np.empty((0, targets.shape[1]))
        if cells.texts.size:
            words = Words.learn(cells.texts)
            word_means, values = _word_means(_by_known_word(words, cells), targets)
            left_out.append(values)
        spreads = softened(encoder.scaler.apply(cells.numbers)).std(axis=0)
        lookup = Lookup.of([table for table, _ in levels], targets.shape[1])
        derived = Derived(
            np.where(spreads > 1e-6, spreads, 1), _ranks(cells.numbers), averaged, lookup, words, word_means
        )
        return cls(encoder, derived, homes, 1), np.hstack([np.empty((len(cells), 0)), *left_out])

    def changed(self, **changes: Any) -> Self:
        """The same views with another `power`, other `weights`, or an `encoder` that knows more levels."""
        parts = {name: getattr(self, name) for name in ("encoder", "derived", "homes", "power", "weights")}
        return type(self)(**parts | changes)

    @cached_property
    def layout(self) -> tuple[np.ndarray, np.ndarray]:
        """Each coordinate's view, and each view's input column. The views do not change with the levels."""
        numbers, codes, texts = self.homes
        flags = numbers[self.encoder.scaler.gappy]
        owners = [numbers, flags, codes]
        sizes = [np.ones(len(numbers) + len(flags), int), np.bincount(self.encoder.owners)[codes]]
        if self.derived is not None:
            with_means = np.concatenate([codes[self.derived.averaged], texts[:1]])
            owners += [numbers, with_means]
            sizes += [np.ones(len(numbers), int), np.full(len(with_means), self.derived.word_means.shape[1])]
        counts = np.concatenate(sizes)
        return np.arange(len(counts)).repeat(counts), np.concatenate(owners)

    @cached_property
    def _kept(self) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates with any weight, and the factors on them."""
        view_of = self.layout[0]
        weights = np.ones(len(view_of)) if self.weights is None else self.weights[view_of]
        return np.flatnonzero(weights), weights[weights > 0] ** (1 / self.power)

    @property
    def owners(self) -> np.ndarray:
        view_of, columns = self.layout
        return columns[view_of[self._kept[0]]]

    def points(self, cells: Cells, metric: Any = None, p: float | None = None) -> np.ndarray:
        kept, factors = self._kept
        step = max(1, CHUNK_VALUES // len(self.layout[0]))
        if len(cells) <= step:
            return self._unweighted(cells).take(kept, axis=1) * factors
        points = np.empty((len(cells), len(kept)))

        def fill(start: int, stop: int) -> None:
            points[start:stop] = self.points(cells.take(slice(start, stop)))

        run_chunks(fill, len(cells), step, label="Encoding")
        return points

    def _unweighted(self, cells: Cells) -> np.ndarray:
        points = self.encoder.points(cells, self.power)
        if self.derived is None:
            return points
        numbers = points[:, : cells.numbers.shape[1]]
        np.divide(softened(numbers), self.derived.spreads, out=numbers)
        return np.concatenate([points, *self.derived.blocks(cells)], axis=1)

    def to_state(self) -> State:
        return {
            "encoder": self.encoder.to_state(),
            "derived": self.derived,
            "homes": self.homes,
            "power": self.power,
            "weights": self.weights,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        derived = None
        if state["derived"]:
            spreads, ranks, averaged, level_means, words, word_means = state["derived"]
            derived = Derived(
                spreads, Curves(*ranks), averaged, Lookup(*level_means), words and Words(*words), word_means
            )
        return cls(
            Encoder.from_state(state["encoder"]), derived, state["homes"], state["power"], state["weights"]
        )


def _ranks(numbers: np.ndarray) -> Curves:
    knots = Knots.of(numbers, RANK_KNOTS)
    curves = Curves(knots.values, knots.shares, knots.medians)
    curves = curves._replace(gap_heights=curves.at(knots.medians[None])[0])
    spreads = np.maximum(curves.at(numbers).std(axis=0), 0.01)
    return curves._replace(
        heights=curves.heights / spreads[:, None], gap_heights=curves.gap_heights / spreads
    )


def _unit(values: np.ndarray) -> float:
    """The spread of some means, with a floor so that a column that says nothing is not blown up."""
    return float(np.sqrt(values.var(axis=0).sum())) + 0.02


def _level_means(codes: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = np.bincount(codes)[:, None] + LEVEL_PRIOR
    sums = np.stack([np.bincount(codes, column) for column in targets.T], axis=1)
    unit = _unit((sums / counts)[codes])
    return sums / counts / unit, (sums[codes] - targets) / (counts[codes] - 1) / unit


def _by_known_word(words: Words, cells: Cells) -> Any:
    """Each row's TF-IDF, scaled to sum to 1, with a column for each known word and one for the rest."""
    rows = words.points(cells.texts)
    owners = np.arange(len(cells)).repeat(np.diff(rows.indptr))
    shares = rows.data / np.bincount(owners, rows.data)[owners]
    return csr_array((shares, words.places(rows.indices), rows.indptr), (len(cells), len(words.columns) + 1))


def _word_means(rows: Any, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    has_word = rows.sign()
    counts, sums = has_word.sum(axis=0)[:, None] + WORD_PRIOR, has_word.T @ targets
    left_out = rows @ (sums / (counts - 1)) - targets * (rows @ (1 / (counts - 1)))
    unit = _unit(left_out)
    return sums / counts / unit, left_out / unit
