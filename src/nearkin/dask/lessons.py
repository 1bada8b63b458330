"""The training rows of a predictor, read into runs on the workers."""

from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.dask.learning import Spread, learn_schema, read_quietly
from nearkin.dask.partitions import Partitions, Run, on_one_worker, picks
from nearkin.dask.tasks import call, computed, counting_from, noted, persisted, with_notes
from nearkin.predict import Predictor
from nearkin.predict.examples import Examples
from nearkin.predict.excerpt import blank_cells
from nearkin.tables import Conventions


class Lesson(NamedTuple):
    examples: Examples
    row_weights: np.ndarray | None

    def take(self, picked: Any) -> Self:
        return type(self)(
            self.examples.take(picked), None if self.row_weights is None else self.row_weights[picked]
        )


class Lessons(NamedTuple):
    """Rows with no target or no weight are not among them, and `runs` number only the rest."""

    runs: list[Run]
    spread: Spread
    target_range: np.ndarray

    @classmethod
    def read(cls, model: Predictor, X: Any, y: Any, sample_weight: Any) -> Self:
        # The target meets on one worker like any column, so it need not be partitioned as X is.
        data = Partitions.of_data(X, model.kind, beside=[on_one_worker(y), on_one_worker(sample_weight)])
        stated = Conventions(model.decimal, model.day_first)
        schema = learn_schema(data, model.metric, model.ids, model.features, stated)
        conventions = stated if model.decimal else schema.conventions
        (read,) = persisted(
            [
                call(
                    with_notes(_read_targets),
                    *data.beside,
                    model=model,
                    n_rows=len(data),
                    conventions=conventions,
                )
            ]
        )
        bounds = [run.start for run in data.runs] + [len(data)]
        starts, target_range = noted(call(_outline, read, bounds=bounds).compute())
        filled = [
            (run, start, stop)
            for run, start, stop in zip(data.runs, starts, starts[1:], strict=False)
            if stop > start
        ]
        parts = persisted(
            [
                call(
                    _lesson,
                    run.rows,
                    call(_share, read, start=start, stop=stop),
                    schema=schema,
                    first_row=run.start,
                )
                for run, start, stop in filled
            ]
        )
        runs = [Run(part, start, stop) for part, (_, start, stop) in zip(parts, filled, strict=True)]
        cells = [run._replace(rows=call(_cells, run.rows)) for run in runs]
        return cls(runs, Spread.of(schema, cells), target_range)

    def take(self, rows: np.ndarray) -> Lesson:
        """A few rows, by ascending numbers."""
        examples, weights = zip(*computed(picks(Lesson.take, self.runs, rows)), strict=True)
        return Lesson(Examples.concatenate(examples), None if weights[0] is None else np.concatenate(weights))


def _read_targets(
    y: Any, sample_weight: Any, model: Predictor, n_rows: int, conventions: Conventions
) -> Lesson:
    examples = Examples.read(
        blank_cells(n_rows), y, sample_weight, numeric=model.numeric, conventions=conventions
    )
    model._check(examples)
    return Lesson(examples, model._row_weights(examples))


def _outline(read: tuple[Lesson, list[str]], bounds: list[int]) -> tuple[Any, list[str]]:
    """How many examples come before each partition, and the extremes of the targets."""
    (examples, _), notes = read
    extremes = np.array([examples.targets.min(), examples.targets.max()])
    return (examples.positions.searchsorted(bounds).tolist(), extremes), notes


def _share(read: tuple[Lesson, list[str]], start: int, stop: int) -> Lesson:
    return read[0].take(np.arange(start, stop))  # A slice would keep the whole column alive.


def _lesson(table: Any, share: Lesson, schema: Any, first_row: int) -> Lesson:
    with counting_from(first_row):
        cells = read_quietly(table, schema)
    if len(share.examples.positions) < len(cells):
        cells = cells.take(share.examples.positions - first_row)
    return share._replace(examples=share.examples._replace(cells=cells))


def _cells(lesson: Lesson) -> Any:
    return lesson.examples.cells
