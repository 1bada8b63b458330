"""One thread pool, on which kernels run in short chunks with the GIL released.

Numba's own `parallel=True` is not used: one of its threading layers dies after a fork, the other
under concurrent calls.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import task

_pool: ThreadPoolExecutor
# The failures so far of each job, outermost first, that the running code is a chunk of.
_failures: ContextVar[tuple[list[BaseException], ...]] = ContextVar("failures", default=())
_limit: ContextVar[int | None] = ContextVar("limit", default=None)


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(max_workers=256, thread_name_prefix="nearkin")  # Threads start on demand.


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)  # The parent's threads do not exist in the child.


@contextmanager
def thread_limit(n_jobs: int | None) -> Iterator[None]:
    """Within the block, and the chunks that it starts, work that is given no `n_jobs` takes this one."""
    token = _limit.set(_limit.get() if n_jobs is None else n_jobs)
    try:
        yield
    finally:
        _limit.reset(token)


def thread_count(n_jobs: int | None = None) -> int:
    """The threads to use: `n_jobs`, or else every core that `OMP_NUM_THREADS` allows.

    As in scikit-learn, -1 means all of them, -2 all but one, and so on.
    """
    n_jobs = _limit.get() if n_jobs is None else n_jobs
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs is {n_jobs!r}. Give a number of threads, or None for every core.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allowed = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if allowed.isdecimal() and int(allowed) > 0:
        cores = min(cores, int(allowed))
    return max(1, cores + 1 + (n_jobs or -1))


class _Abandoned(Exception):
    """Ends a helper thread's work after another thread of the same job has failed or been interrupted."""


def checkpoint() -> None:
    """Stop here if the job that this thread works for has been abandoned. A long chunk calls this often."""
    if any(_failures.get()):
        raise _Abandoned


def run_chunks(
    work: Callable[[int, int], object],
    total: int,
    step: int,
    n_jobs: int | None = None,
    label: str = "Working",
) -> None:
    """Call `work(start, stop)` over `range(total)` in chunks of `step`, on several threads.

    The caller's thread takes chunks too, so Ctrl-C is noticed after one chunk, and nested calls
    cannot starve. A single chunk runs inline.
    """
    checkpoint()
    if total <= step:
        work(0, total)
        return
    starts = deque(range(0, total, step))
    failures: list[BaseException] = []
    watched = (*_failures.get(), failures)

    @thread_limit(_limit.get())
    def drain() -> None:
        token = _failures.set(watched)
        try:
            while True:
                try:
                    start = starts.popleft()
                except IndexError:
                    return
                checkpoint()
                stop = min(start + step, total)
                work(start, stop)
                advance(stop - start)
        except BaseException as failure:
            failures.append(failure)
        finally:
            _failures.reset(token)

    with task(label, total) as advance:
        helpers = []
        try:
            for _ in range(min(thread_count(n_jobs), len(starts)) - 1):
                helpers.append(_pool.submit(drain))
            drain()
            wait([helper for helper in helpers if not helper.cancel()])
        except BaseException as failure:  # Ctrl-C while starting or waiting.
            failures.append(failure)
    if failures:
        raise failures[0]


def each(
    work: Callable[[Any], Any], items: Sequence[Any], n_jobs: int | None, label: str = "Working"
) -> list[Any]:
    """`work(item)` for every item, on several threads."""
    results = [None] * len(items)

    def chunk(start: int, stop: int) -> None:
        results[start:stop] = map(work, items[start:stop])

    run_chunks(chunk, len(items), 1, n_jobs, label)
    return results
