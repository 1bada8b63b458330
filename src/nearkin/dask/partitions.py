"""A Dask array or frame as runs of numbered rows, and answers for its rows as a collection again."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
from dask.array.dispatch import concatenate_lookup
from dask.delayed import Delayed
lazy import dask.dataframe as dd
lazy import pandas as pd

from nearkin.dask.tasks import call, call_on_all, cluster_threads, computed, noted, persisted, with_notes
from nearkin.metrics.inputs import is_sparse
from nearkin.metrics.points import offsets_of
from nearkin.runtime.errors import InputError
from nearkin.tables import like_input, take_rows

BAND_VALUES = 1 << 23  # Columns are gathered on a worker this many values at a time, or else one by one.
BATCH_ENTRIES = 1 << 18  # Queries times neighbours in one task.
FEWEST_QUERIES = 500  # A smaller batch would cost more to schedule than to answer.


class Run(NamedTuple):
    """Consecutive rows."""

    rows: Delayed
    start: int
    stop: int


@dataclass
class Partitions:
    collection: Any
    parts: list[Delayed]
    starts: list[int]  # Each partition's first row, and then the number of rows.
    beside: Sequence[Delayed] = ()

    @classmethod
    def of(cls, collection: Any, parts: list[Delayed] | None = None) -> Self:
        parts = parts or parts_of(collection)
        sizes = collection.chunks[0] if isinstance(collection, da.Array) else [math.nan]
        if np.isnan(sizes).any():
            sizes = computed([call(_length, part) for part in parts])
        return cls(collection, parts, offsets_of(sizes).tolist())

    @classmethod
    def of_data(cls, collection: Any, local_name: str, beside: Sequence[Delayed] = ()) -> Self:
        """The rows that an index or a model is made from. They stay on the workers while this lives.

        What is `beside` them is computed at the same time, so that a source which they share is read once.
        """
        if not dask.is_dask_collection(collection):
            raise InputError(
                f"The data is a {type(collection).__name__}. Give a Dask array or frame, "
                f"or use nearkin.{local_name} for data in memory."
            )
        kept = persisted([*beside, *parts_of(collection)])
        partitions = replace(cls.of(collection, kept[len(beside) :]), beside=kept[: len(beside)])
        if not len(partitions):
            raise InputError("The data has no rows. Give at least one.")
        return partitions

    def __len__(self) -> int:
        return self.starts[-1]

    def released(self) -> Self:
        """The same rows, computed again whenever they are needed."""
        return replace(self, parts=parts_of(self.collection))

    @property
    def runs(self) -> list[Run]:
        """The partitions that have rows."""
        spans = zip(self.parts, pairwise(self.starts), strict=True)
        return [Run(part, start, stop) for part, (start, stop) in spans if stop > start]

    def batches(self, step: int) -> list[Run]:
        """The runs, cut to at most `step` rows."""
        return [
            Run(call(take, run.rows, picked=slice(start, stop)), run.start + start, run.start + stop)
            for run in self.runs
            for start, stop in spans_of(run.stop - run.start, step)
        ]

    def take(self, rows: np.ndarray) -> Any:
        """A few rows, by ascending numbers, as a local table."""
        return joined(computed(picks(take, self.runs, rows)))

    def assembled(
        self, batches: Sequence[Run], answers: Sequence[Delayed], like: np.ndarray, name: str | None = None
    ) -> Any:
        """The batches' answers, whose rows are `like` these, as a collection with our partitions.

        With a `name`, a frame's answers are a series with its index.
        """
        ends = np.searchsorted([batch.start for batch in batches], self.starts)
        parts = [call_on_all(_stacked, answers[a:b], nothing=like[:0]) for a, b in pairwise(ends)]
        if name is None or isinstance(self.collection, da.Array):
            shapes = [(size, *like.shape[1:]) for size in np.diff(self.starts).tolist()]
            return da.concatenate(
                [
                    da.from_delayed(part, shape, meta=like[:0])
                    for part, shape in zip(parts, shapes, strict=True)
                ]
            )

        meta = pd.Series(like, name=name).iloc[:0].set_axis(self.collection._meta.index)
        parts = [call(_series, *pair, meta=meta) for pair in zip(self.parts, parts, strict=True)]
        return dd.from_delayed(parts, meta, self.collection.divisions, verify_meta=False)


def parts_of(collection: Any) -> list[Delayed]:
    """Unoptimised, or X and y would each get a shuffle of their own, and might not line up."""
    if isinstance(collection, da.Array) and collection.ndim in (1, 2):
        if collection.ndim == 2 and collection.numblocks[1] > 1:
            collection = collection.rechunk({1: -1})
        return collection.to_delayed(optimize_graph=False).ravel().tolist()
    if hasattr(collection, "divisions") and collection.ndim:
        return collection.to_delayed(optimize_graph=False)
    what = (
        f"the shape {collection.shape}"
        if isinstance(collection, da.Array)
        else f"a {type(collection).__name__}"
    )
    raise InputError(f"Expected rows, but got {what}. Give a Dask frame, or a Dask array of rows by columns.")


def on_one_worker(column: Any) -> Delayed:
    """A Dask or local column, whole."""
    if dask.is_dask_collection(column):
        return call_on_all(joined, parts_of(column))
    return call(given, value=column)


def given(value: Any) -> Any:
    return value


def spans_of(count: int, most: int) -> list[tuple[int, int]]:
    """Runs of about equal length."""
    runs = math.ceil(count / most)
    return list(pairwise(count * i // runs for i in range(runs + 1))) if count else []


def batch_rows(n_queries: int, k: int, n_shards: int) -> int:
    """Few enough queries to bound a task's memory, and to give every thread of the cluster a task."""
    most = max(1, BATCH_ENTRIES // k)
    if n_queries <= FEWEST_QUERIES:
        return most
    return min(most, max(FEWEST_QUERIES, math.ceil(n_queries / math.ceil(cluster_threads() / n_shards))))


def picks(pick: Callable[..., Any], runs: Sequence[Run], rows: np.ndarray) -> list[Delayed]:
    """`pick(run, picked=...)` for each run that has some of the ascending `rows`."""
    chosen = [rows[slice(*rows.searchsorted([run.start, run.stop]))] - run.start for run in runs]
    return [call(pick, run.rows, picked=own) for run, own in zip(runs, chosen, strict=True) if len(own)]


def by_columns(
    work: Callable[..., Any], runs: Sequence[Run], width: int, pick: Callable[..., Any], **constants: Any
) -> list[Any]:
    """`work(some whole columns, band=their slice)` for all the columns, in order.

    A column meets on one worker, so what the local code learns from it does not depend on the partitions.
    Only a few are under way at a time, so that the table is never held twice.
    """
    threads = cluster_threads()
    step = max(1, min(BAND_VALUES // runs[-1].stop, math.ceil(width / threads)))
    bands = [slice(*span) for span in spans_of(width, step)]
    results: list[Any] = []
    for start in range(0, len(bands), threads):
        wave = [
            call(
                with_notes(work),
                call_on_all(joined, [call(pick, run.rows, band=band) for run in runs]),
                band=band,
                **constants,
            )
            for band in bands[start : start + threads]
        ]
        results += map(noted, computed(wave))
    return results


def take(table: Any, picked: slice | np.ndarray) -> Any:
    if hasattr(table, "iloc"):
        return table.iloc[picked]
    if is_sparse(table):
        return table.tocsr()[picked]
    return table[picked] if isinstance(table, np.ndarray) else take_rows(table, np.r_[picked])


def joined(tables: Sequence[Any]) -> Any:
    tables = [table for table in tables if table.shape[0]] or tables[:1]  # Empty ones may have any type.
    if hasattr(tables[0], "iloc"):
        return pd.concat(tables)
    return concatenate_lookup.dispatch(type(tables[0]))(tables)


def _length(table: Any) -> int:
    return table.shape[0]


def _stacked(answers: list[np.ndarray], nothing: np.ndarray) -> np.ndarray:
    return np.concatenate([nothing, *answers])


def _series(table: Any, answers: np.ndarray, meta: Any) -> Any:
    return like_input(table, answers, meta.name).astype(meta.dtype)
