"""An index whose rows stay on the workers: one local index a partition, merged by (distance, row)."""

from collections.abc import Callable
from copy import deepcopy
from numbers import Integral
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from nearkin.dask.measures import taught
from nearkin.dask.partitions import Partitions, Run, batch_rows, given, spans_of, take
from nearkin.dask.tasks import call, computed, counting_from, folded, persisted, task_threads, unsupported
from nearkin.metrics import Metric, Role, make_metric
from nearkin.metrics.points import offsets_of
from nearkin.predict.matches import as_matches, filtered_matches, merged_matches, shortened_matches
from nearkin.runtime.errors import InputError
from nearkin.search import Index as LocalIndex
from nearkin.search import Matches, Neighbors, checked_recall

USUAL_MATCHES = 64  # Of a query within a radius, for sizing the batches.
REBUILD = "Make a new index of the changed data, or leave rows out of a search with `where`."


class Index:
    """`nearkin.Index` over a Dask array or frame, with the same parameters and the same answers.

    Rows are numbered from 0 through the partitions. `n_jobs` is the threads of one task, 1 by default.
    """

    def __init__(
        self,
        data: Any,
        metric: str | Callable[..., float] = "euclidean",
        *,
        recall: float = 1.0,
        method: str = "auto",
        n_jobs: int | None = None,
        **options: Any,
    ) -> None:
        threads, untaught = task_threads(n_jobs), make_metric(metric, **options)
        self.recall = checked_recall(recall)
        rows = Partitions.of_data(data, "Index")
        self.metric: Metric = taught(untaught, rows)
        settings = {"metric": self.metric, "recall": self.recall, "method": method, "n_jobs": threads}
        shards = persisted([call(_shard, run.rows, start=run.start, **settings) for run in rows.runs])
        computed([call(len, shard) for shard in shards])  # Bad data is reported now.
        self._shards = [run._replace(rows=shard) for run, shard in zip(rows.runs, shards, strict=True)]
        self._data = rows.released()

    def __len__(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        return f"Index({len(self):,} rows in {len(self._shards):,} shards, metric={self.metric.name!r})"

    def search(self, queries: Any = None, k: int = 10, *, where: Any = None) -> Neighbors:
        """The `k` nearest rows of each query, as in `nearkin.Index.search`.

        For Dask queries, or none, the result is two lazy Dask arrays; for local ones, two NumPy arrays.
        """
        k, masks, is_own = _checked_k(k), self._masks(where), queries is None
        available = max(sum(count for _, count in masks) - is_own, 0)
        if k > available:
            limits = "" if where is None else " that `where` allows"
            raise InputError(
                f"Asked for {k} neighbours, but the index holds {available} rows{limits}"
                f"{' besides the query itself' * is_own}. Ask for fewer, or index more data."
            )
        partitions, batches = self._batches(queries, k)
        found = [self._merged(_nearest, batch, masks, k, is_own) for batch in batches]
        halves = Neighbors(np.empty((0, k)), np.empty((0, k), np.int64))
        if partitions is None:
            whole = _end_to_end(computed(found))
            return Neighbors(whole.distances.reshape(-1, k), whole.rows.reshape(-1, k))
        return Neighbors._make(
            partitions.assembled(batches, [call(_half, part, name=name, k=k) for part in found], like)
            for name, like in halves._asdict().items()
        )

    def within(
        self, queries: Any = None, radius: Any = None, *, k: int | None = None, where: Any = None
    ) -> Matches:
        """The rows at most `radius` from each query, as in `nearkin.Index.within`. The result is local."""
        k, masks, radii = None if k is None else _checked_k(k), self._masks(where), np.asarray(radius)
        _, batches = self._batches(queries, min(k or USUAL_MATCHES, USUAL_MATCHES))
        count = batches[-1].stop if batches else 0
        if radii.ndim and len(radii) != count:
            raise InputError(f"There are {len(radii)} radii for {count} queries. Give one, or one for each.")
        found = [
            self._merged(
                _inside,
                batch,
                masks,
                k,
                queries is None,
                radius=radii[batch.start : batch.stop] if radii.ndim else radius,
            )
            for batch in batches
        ]
        return _end_to_end(computed(found))

    def measured_recall(self, k: int = 10) -> float:
        """The mean, over the shards by their size, of `nearkin.Index.measured_recall`."""
        shares = computed([call(LocalIndex.measured_recall, shard.rows, k=k) for shard in self._shards])
        return float(np.average(shares, weights=[shard.stop - shard.start for shard in self._shards]))

    add, remove = unsupported("add", REBUILD), unsupported("remove", REBUILD)
    save = unsupported("save", "Store the data with Dask, and index it again.")

    def _masks(self, where: Any) -> list[tuple[Delayed | None, int]]:
        """For each shard: which of its rows are allowed, and how many."""
        if where is None:
            return [(None, shard.stop - shard.start) for shard in self._shards]
        mask = np.asarray(where.compute() if dask.is_dask_collection(where) else where)
        if mask.dtype != bool or mask.shape != (len(self),):
            raise InputError(
                f"`where` must be {len(self)} booleans, one for each row number, but it has the shape "
                f"{mask.shape} and the type {mask.dtype}."
            )
        parts = [mask[shard.start : shard.stop] for shard in self._shards]
        return [(call(given, value=part), int(part.sum())) for part in parts]

    def _batches(self, queries: Any, k: int) -> tuple[Partitions | None, list[Run]]:
        if queries is None or dask.is_dask_collection(queries):
            partitions = self._data if queries is None else Partitions.of(queries)
            return partitions, partitions.batches(batch_rows(len(partitions), k, len(self._shards)))
        count = self.metric.prepare(queries, Role("queries", False)).n_rows
        spans = spans_of(count, batch_rows(count, k, len(self._shards)))
        parts = [queries] if len(spans) == 1 else [take(queries, slice(*span)) for span in spans]
        return None, [Run(call(given, value=part), *span) for part, span in zip(parts, spans, strict=True)]

    def _merged(
        self,
        find: Callable[..., Matches],
        batch: Run,
        masks: list[tuple[Any, int]],
        k: int | None,
        is_own: bool,
        **more: Any,
    ) -> Delayed:
        """Where the queries are the index's own rows, each gets one more and then loses itself."""
        wanted = k and k + is_own
        parts = [
            call(
                find,
                shard.rows,
                batch.rows,
                mask,
                k=wanted and min(wanted, count),
                first_row=shard.start,
                first_query=batch.start,
                **more,
            )
            for shard, (mask, count) in zip(self._shards, masks, strict=True)
            if count or (shard is self._shards[0] and not any(count for _, count in masks))
        ]
        merged = folded(_merge, parts, k=wanted)
        return call(_without_own, merged, first_query=batch.start, k=k) if is_own else merged


def _checked_k(k: Any) -> int:
    if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
        raise InputError(f"k is {k!r}. Give a whole number of neighbours, at least 1.")
    return int(k)


def _shard(table: Any, start: int, metric: Metric, recall: float, method: str, n_jobs: int) -> LocalIndex:
    metric = deepcopy(metric)  # It may learn symbols, whose numbers matter to this shard alone.
    with counting_from(start):
        index = LocalIndex.over(metric, metric.prepare(table, Role("data", True, n_jobs)), n_jobs, recall)
    index.method = method
    return index


def _nearest(
    index: LocalIndex, queries: Any, where: Any, k: int, first_row: int, first_query: int
) -> Matches:
    with counting_from(first_query):
        distances, rows = index.search(queries, k, where=where)
    return as_matches(Neighbors(distances, rows + first_row))


def _inside(
    index: LocalIndex,
    queries: Any,
    where: Any,
    k: int | None,
    first_row: int,
    first_query: int,
    radius: Any,
) -> Matches:
    with counting_from(first_query):
        found = index.within(queries, radius, k=k or None, where=where)
    return Matches(found.distances, found.rows + first_row, found.offsets)


def _merge(parts: list[Matches], k: int | None) -> Matches:
    return shortened_matches(merged_matches(parts), k)


def _without_own(found: Matches, first_query: int, k: int | None) -> Matches:
    own_rows = (first_query + np.arange(len(found))).repeat(found.counts)
    return shortened_matches(filtered_matches(found, found.rows != own_rows), k)


def _half(found: Matches, name: str, k: int) -> np.ndarray:
    return getattr(found, name).reshape(-1, k)


def _end_to_end(parts: list[Matches]) -> Matches:
    return Matches(
        np.concatenate([np.empty(0), *(part.distances for part in parts)]),
        np.concatenate([np.empty(0, np.int64), *(part.rows for part in parts)]),
        offsets_of(np.concatenate([np.empty(0, np.int64), *(part.counts for part in parts)])),
    )
