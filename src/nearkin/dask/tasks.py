"""Building and running tasks.

Everything on the workers is the result of a task, never scattered, so Dask can make a lost part again.
"""

import logging
import os
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import cloudpickle
import dask
from dask.delayed import Delayed
from dask.sizeof import sizeof
from distributed import get_client

from nearkin.predict.fitted import Fitted
from nearkin.runtime.blas import one_blas_thread
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import log, note
from nearkin.runtime.threads import thread_count
from nearkin.search import Index, Matches
from nearkin.search.lloyd import Lloyd
from nearkin.search.matrices import MatrixCells
from nearkin.tables import Cells

FAN_IN = 8


def call(work: Callable[..., Any], *inputs: Any, **constants: Any) -> Delayed:
    """A task on the results of other tasks. Dask does not look inside the `constants`."""
    name = f"nearkin-{work.__name__.strip('_').replace('_', '-')}-{uuid.uuid4().hex}"
    # A tuple makes the task a group of its own. Large groups are placed without regard to where shards are.
    return dask.delayed(partial(_run, partial(work, **constants)))(*inputs, dask_key_name=(name, 0))


def _run(work: Callable[..., Any], *inputs: Any) -> Any:
    with one_blas_thread():
        return work(*inputs)


def call_on_all(work: Callable[..., Any], parts: Sequence[Delayed], **constants: Any) -> Delayed:
    """`work(list of parts)`. Given a list, Dask would let go of the shards that the parts depend on."""
    return call(_wrapped(_listed, work), *parts, **constants)


def _listed(work: Callable[..., Any], *parts: Any, **constants: Any) -> Any:
    return work(list(parts), **constants)


def _wrapped(wrapper: Callable[..., Any], work: Callable[..., Any]) -> Any:
    wrapped: Any = partial(wrapper, work)
    wrapped.__name__ = work.__name__
    return wrapped


def folded(merge: Callable[..., Any], parts: Sequence[Delayed], **constants: Any) -> Delayed:
    """`merge(list of parts)` in a tree that keeps their order, so that no task holds more than a few."""
    while True:
        parts = [call_on_all(merge, parts[i : i + FAN_IN], **constants) for i in range(0, len(parts), FAN_IN)]
        if len(parts) == 1:
            return parts[0]


def computed(tasks: Sequence[Any]) -> list[Any]:
    return list(dask.compute(*tasks))


def persisted(tasks: Sequence[Delayed]) -> list[Delayed]:
    """The same results, kept on the workers for as long as these handles live."""
    return list(dask.persist(*tasks))


def cluster_threads() -> int:
    try:
        return max(1, sum(get_client().nthreads().values()))
    except ValueError:  # There is no client, so Dask's own threads run the tasks.
        return os.cpu_count() or 1


def task_threads(n_jobs: int | None) -> int:
    """Dask already runs a task on each of a worker's threads, so a task takes one unless told otherwise."""
    thread_count(n_jobs)
    return n_jobs or 1


@contextmanager
def counting_from(first_row: int) -> Iterator[None]:
    """An error's row number counts from the start of its partition, so say where that is."""
    try:
        yield
    except InputError as error:
        if not first_row:
            raise
        raise InputError(f"Counting from row {first_row:,}: {error}") from None


def with_notes(work: Callable[..., Any]) -> Callable[..., tuple[Any, list[str]]]:
    """`work`, returning its notes beside its result, since the user does not read the workers' logs."""
    return _wrapped(_noting, work)


def _noting(work: Callable[..., Any], *inputs: Any, **constants: Any) -> tuple[Any, list[str]]:
    notes, thread = [], threading.get_ident()

    def divert(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            notes.append(record.getMessage())
        return record.thread != thread

    log.addFilter(divert)
    try:
        return work(*inputs, **constants), notes
    finally:
        log.removeFilter(divert)


def noted(result: tuple[Any, list[str]]) -> Any:
    """Pass on the notes of a task made `with_notes`, and return its result."""
    for message in result[1]:
        note(message)
    return result[0]


def unsupported(name: str, remedy: str) -> Any:
    """A method of the local class that the Dask class refuses."""

    def refuse(self: Any, *_: Any, **__: Any) -> NoReturn:
        raise InputError(f"nearkin.dask.{type(self).__name__} has no {name}. {remedy}")

    refuse.__doc__ = f"Not supported. {remedy}"
    return refuse


@sizeof.register((Cells, Fitted, Index, Lloyd, Matches, MatrixCells))
def _size(value: Any) -> int:
    """By this, Dask sends a task to its shard rather than the shard to the task, and knows when to spill."""
    arrays: list[Any] = []
    rest = cloudpickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    return len(rest) + sum(memoryview(array).nbytes for array in arrays)
