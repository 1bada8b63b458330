"""Lloyd's iteration: give each row to its nearest centre, move each centre to its rows' mean, repeat.

Rows are coded once. A round sweeps the codes, and reads only the rows in doubt or on the move.
"""

import math
from typing import Self

import numpy as np

from nearkin.metrics import Dense
from nearkin.metrics.bounds.components import ComponentCoder, rough_components
from nearkin.metrics.bounds.grid import BALL, GridCoder
from nearkin.metrics.inputs import rows_a_chunk
from nearkin.metrics.points import LANES
from nearkin.metrics.rules import NO_WEIGHTS, Squares
from nearkin.runtime.blas import one_blas_thread
from nearkin.runtime.errors import InputError
from nearkin.runtime.threads import run_chunks
from nearkin.runtime.tiles import BLOCK_ROWS, GROUP
from nearkin.search.coded import code_rows
from nearkin.search.lloyd_kernels import (
    Assignment,
    Centres,
    Totals,
    assign_blocks,
    measure_rows,
    move_rows,
    small_rounds,
)

SAMPLE_ROWS = 512
CHUNK_WORK = 3e7  # Multiply-adds, or about 0.15 ms.
KEEPING_COLUMNS = 256
SMALL_WORK = 1.5e5
SLAB_VALUES = 1 << 26  # Summed between two chances for Ctrl-C.
PART_VALUES, MOST_PARTS = 1 << 16, 16
SKETCH_COLUMNS, SKETCH_SHARE = 128, 0.7


class Lloyd:
    """The iteration over fixed rows. It keeps the last assignment, so a similar one costs less.

    `weights` must be above zero. With `spherical`, the rows have length 1 and so will the centres.
    """

    def __init__(
        self,
        values: np.ndarray,
        weights: np.ndarray | None = None,
        spherical: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.values, self.spherical, self.n_jobs = values, spherical, n_jobs
        self.weights = NO_WEIGHTS if weights is None else weights
        n_rows, columns = values.shape
        self.rule, self._points = Squares(np.ones(columns), 2.0), Dense(values)
        spread_out = np.random.default_rng(0).choice(n_rows, min(n_rows, SAMPLE_ROWS), replace=False)
        self._coder = GridCoder(self.rule, 2, BALL, self._points.take(spread_out))
        self._coded = code_rows(self._coder, self._points, np.arange(n_rows), n_jobs)
        labels, former, runner_up = np.full((3, len(self._coded.sizes)), -1, np.int32)
        self._state = Assignment(labels, former, runner_up, np.zeros(len(self._coded.blocks), np.int64))
        self._clipped = int((BALL - math.sqrt(self._coder.width) - 1) ** 2 / 2)
        self._origin = np.concatenate([self._coder.centre, np.zeros(-columns % LANES)])
        self._totals, self._centre_codes = self._no_totals(0), np.empty(0, np.int16)
        self.work = 0.0  # Multiply-adds so far, or their equal in time.

    @property
    def labels(self) -> np.ndarray:
        """A view, which the next assignment overwrites."""
        return self._state.labels[: len(self.values)]

    @property
    def masses(self) -> np.ndarray:
        return self._totals.masses

    @property
    def gain(self) -> float:
        """A factor that brings distances to a size whose squares neither overflow nor vanish."""
        return self._coder.tile.gain

    def round_work(self, count: int) -> float:
        return float(len(self._coded.sizes) * (count + 8) * (self._coder.width + 24))

    def run(
        self,
        centres: np.ndarray,
        max_iter: int,
        tolerance: float = 0.0,
        *,
        enough: float = 0.0,
        stride: float = 1.0,
    ) -> tuple[np.ndarray, int]:
        """The centres and the rounds taken, with every row assigned and no cluster empty.

        It stops when no row moves, when the centres' squared shifts sum to at most `tolerance` times the
        columns' mean variance, or when they save at most the share `enough` of the first inertia.
        A `stride` above 1 overshoots the means, which about halves the rounds, but is no longer Lloyd's path.
        """
        centres, rounds, moved = np.array(centres, np.float64, order="C"), 0, 0
        self.assign_all(centres)
        tolerance = tolerance and tolerance * self._variance(centres)
        enough = enough and enough * self.costs().sum()
        if len(self.values) * len(centres) * (centres.shape[1] + 16) < SMALL_WORK and not self.spherical:
            fixed = self.rule, self._points, self.weights, Dense(centres), self.gain
            room = (
                self.labels.copy(),
                np.empty(centres.shape),
                np.empty(len(centres)),
                np.empty(len(centres), int),
            )
            rounds, is_over = small_rounds(*fixed, *room, int(max_iter), float(tolerance), float(enough))
            self.assign_all(centres)
            if is_over:
                return centres, rounds
        while rounds < max_iter:
            rounds += 1
            means = self.means(centres)
            step = means - centres
            shifts = np.square(step * self.gain).sum(axis=1)
            is_last = rounds == max_iter or shifts.sum() <= tolerance or shifts @ self.masses <= enough
            is_plain = stride == 1 or is_last or not moved
            centres = means if is_plain else self._placed(centres + step * stride, means)
            moved = self.assign_all(centres)
            if is_last or (is_plain and not moved):
                break
        return centres, rounds

    def centres_of(self, labels: np.ndarray, count: int) -> np.ndarray:
        """The means of given clusters, none of them empty."""
        self.labels[:] = labels
        self._recount(count)
        return self.means(np.eye(1, self.values.shape[1]).repeat(count, axis=0))

    def sketch(self) -> Self | None:
        """The same rows in their first principal components, if those are far fewer and tell most."""
        n_rows, columns = self.values.shape
        if columns < 2 * SKETCH_COLUMNS or n_rows < SAMPLE_ROWS or self._coded.sizes.max() >= self._clipped:
            return None
        rows = np.random.default_rng(0).choice(n_rows, min(n_rows, 3 * SAMPLE_ROWS), replace=False)
        codes = self._coder.encode(self._points, rows).values.astype(np.float32)
        codes -= codes.mean(axis=0)
        trial = codes[: len(codes) // 8]
        with one_blas_thread():
            basis = rough_components(codes[len(trial) :], SKETCH_COLUMNS - 1)
            if np.square(trial @ basis.T).sum() < SKETCH_SHARE * np.square(trial).sum():
                return None
            coder = ComponentCoder(self._coder, basis)
        values = np.empty((n_rows, coder.width), np.float32)

        def project(start: int, stop: int) -> None:
            values[start:stop] = coder.encode(self._points, np.arange(start, stop)).values

        run_chunks(project, n_rows, rows_a_chunk(columns), self.n_jobs, "Clustering")
        return type(self)(values, self.weights, n_jobs=self.n_jobs)

    def _variance(self, centres: np.ndarray) -> float:
        """The columns' mean variance, times `gain` squared, from the rows' distances to their centres."""
        means = (self._totals.sums / self.masses[:, None])[:, : centres.shape[1]] * self.gain
        offsets, middle = (centres - self._coder.centre) * self.gain, np.average(means, 0, self.masses)
        between = np.square(means - middle).sum(axis=1) - np.square(means - offsets).sum(axis=1)
        return max(self.costs().sum() + between @ self.masses, 0.0) / self.masses.sum() / centres.shape[1]

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return values * self.weights if len(self.weights) else values

    def costs(self) -> np.ndarray:
        """Each row's share of the inertia, with distances times `gain`."""
        return self.weighted(np.square(self.distances() * self.gain))

    def assign_all(self, centres: np.ndarray) -> int:
        """`assign`, moving the centre of any empty cluster, in place, to the rows farthest from theirs."""
        moved = self.assign(centres)
        while len(empty := np.flatnonzero(self._totals.counts == 0)):
            distances = self.distances()
            farthest = np.argsort(-distances, kind="stable")[: len(empty)]
            farthest = farthest[distances[farthest] > 0]
            if not len(farthest):
                raise too_few_rows(len(centres), len(centres) - len(empty))
            centres[empty[: len(farthest)]] = self.values[farthest]
            moved += self.assign(centres)
        return moved

    def assign(self, centres: np.ndarray) -> int:
        """Give each row to its nearest centre, and return how many rows moved."""
        self._label(centres)
        moved = int(np.bitwise_count(self._state.moved.view(np.uint64)).sum())
        self._book(moved, len(centres))
        return moved

    @classmethod
    def labelled(cls, values: np.ndarray, centres: np.ndarray, n_jobs: int | None = None) -> Self:
        """Only for its `labels` and `distances`, since it adds up no means."""
        lloyd = cls(values, n_jobs=n_jobs)
        lloyd._label(centres)
        return lloyd

    def _label(self, centres: np.ndarray) -> None:
        count, state = len(centres), self._state
        self._centres = coded = self._code(centres)

        def sweep(first: int, last: int) -> None:
            room = np.empty((len(coded.words), BLOCK_ROWS), np.int32), np.empty(BLOCK_ROWS, np.int32)
            assign_blocks(
                self.rule, self._points, self._coded, coded, state, first, last, self._scores, *room
            )

        block_work = self.round_work(count) / len(state.moved)
        step = max(CHUNK_WORK / block_work, min(len(state.moved) / 16, 100 * CHUNK_WORK / block_work))
        run_chunks(sweep, len(state.moved), math.ceil(step), self.n_jobs, "Clustering")
        self.work += self.round_work(count) + CHUNK_WORK

    def means(self, centres: np.ndarray) -> np.ndarray:
        """The mean of each cluster. Where that has no direction, a spherical centre stays."""
        means = self._totals.sums / self.masses[:, None] + self._origin
        return self._placed(means[:, : self.values.shape[1]], centres)

    def distances(self) -> np.ndarray:
        """From each row to its centre."""
        return self._measure(np.empty(0))

    def two_distances(self) -> tuple[np.ndarray, np.ndarray]:
        """From each row to its centre, and roughly to the next nearest."""
        second = np.empty(len(self.values))
        return self._measure(second), second

    def _measure(self, second: np.ndarray) -> np.ndarray:
        nearest = np.empty(len(self.values))
        fixed = self.rule, self._points, self._coded, self._centres, self._state
        step = rows_a_chunk(self.values.shape[1] / 4 + 2)
        run_chunks(lambda a, b: measure_rows(*fixed, a, b, nearest, second), len(nearest), step, self.n_jobs)
        return nearest

    def _placed(self, centres: np.ndarray, fallback: np.ndarray) -> np.ndarray:
        if not self.spherical:
            return centres
        lengths = np.linalg.norm(centres, axis=1, keepdims=True)
        return np.divide(centres, lengths, out=fallback.copy(), where=lengths > 1e-12)

    def _code(self, centres: np.ndarray) -> Centres:
        points, numbers = Dense(np.ascontiguousarray(centres)), np.arange(len(centres))
        codes = self._coder.encode(points, numbers)
        stale = self._stale(codes.values)
        padded = stale.take(np.arange(len(stale) + -len(stale) % GROUP), mode="wrap")
        words = self._coder.tile.query_words(codes.values[padded])
        tags = np.where(codes.sizes < self._clipped, numbers, ~numbers).astype(np.int32)
        error = self._coded.error + float(codes.errors.max())
        return Centres(points, stale, words, codes.sizes, tags, error, self._clipped)

    def _stale(self, codes: np.ndarray) -> np.ndarray:
        """The centres to score. Long rows keep their scores, if those take no more room than the rows."""
        former, self._centre_codes = self._centre_codes, codes
        count, width = codes.shape
        blocks = len(self._state.moved) if width >= max(count, KEEPING_COLUMNS) else 0
        if blocks and former.shape == codes.shape:
            return np.flatnonzero((codes != former).any(axis=1))
        self._scores = np.empty((blocks, count, BLOCK_ROWS), np.int32)
        return np.arange(count)

    def _no_totals(self, count: int) -> Totals:
        return Totals(
            np.zeros((count, len(self._origin))),
            np.zeros(count),
            np.zeros(count, np.int64),
            np.zeros((count, 2)),
        )

    def _book(self, moved: int, count: int) -> None:
        """Bring the totals up to date, by the rows that moved if that is quicker and as precise."""
        if 2 * moved < len(self.values):
            if (more := count - len(self.masses)) > 0:
                self._totals = Totals(
                    *map(np.concatenate, zip(self._totals, self._no_totals(more), strict=True))
                )
            self._move(moved)
            self._totals = Totals(*(part[:count] for part in self._totals))
            # A far or heavy row that leaves a cluster leaves rounding errors of its own size behind.
            if (self._bulk() >= 1e-3 * self._totals.peaks).all():
                return
        self._recount(count)

    def _recount(self, count: int) -> None:
        self._totals = self._no_totals(count)
        self._state.former[:] = -1
        self._state.moved.view(np.uint64)[:] = (1 << BLOCK_ROWS) - 1
        self._move(len(self.values))

    def _bulk(self) -> np.ndarray:
        sums = np.abs(self._totals.sums).max(axis=1) * self.gain + BALL * self.masses
        return np.array([sums, self.masses]).T

    def _move(self, moved: int) -> None:
        """Parts are summed apart and added in order. They follow from the data, so threads change no bit."""
        count, blocks = len(self.masses), len(self._state.moved)
        worthwhile = min(moved * self.values.shape[1] // PART_VALUES, moved // (4 * count), MOST_PARTS)
        step = -(-blocks // max(worthwhile, 1 + self.values.size // SLAB_VALUES))
        parts = [self._totals, *(self._no_totals(count) for _ in range(step, blocks, step))]

        def book(first: int, last: int) -> None:
            move_rows(
                self._points, self.weights, self._origin, self._state, parts[first // step], first, last
            )

        run_chunks(book, blocks, step, self.n_jobs, "Clustering")
        for part in parts[1:]:
            for total, addition in zip(self._totals, part, strict=True):
                total += addition
        np.maximum(self._totals.peaks, self._bulk(), out=self._totals.peaks)


def too_few_rows(clusters: int, distinct: int) -> InputError:
    return InputError(
        f"Asked for {clusters} clusters, but the data has only {distinct} distinct "
        f"row{'s' * (distinct != 1)}. Ask for at most {distinct}."
    )
