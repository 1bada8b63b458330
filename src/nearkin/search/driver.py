"""Run a search: cut it into short pieces of work, and share them among the threads."""

import math
from collections.abc import Callable

import numpy as np

from nearkin.metrics.points import offsets_of
from nearkin.runtime.threads import checkpoint, run_chunks, thread_count
from nearkin.search.best import VACANT, Best, sort_piles
from nearkin.search.finders.base import Part
from nearkin.search.job import Job, Plan
from nearkin.search.results import Matches, Neighbors

# In nanoseconds. Waking a thread must pay, and Ctrl-C is noticed only between calls to a kernel.
SHORTEST_CHUNK, LONGEST_CALL = 3e5, 4e7
CHUNK_ENTRIES = 1 << 17  # Of the queries, and of their neighbours.
CLAIMED_AT_ONCE = 1 << 21
FEW_QUERIES = 32
GUESS_ENTRIES = 512  # For fewer neighbours in all, a second call costs more than a guess saves.
FIRST_ROOM, OVERFLOWS_FROM = 16, 100
PILOT_QUERIES = 64

Planner = Callable[[Job], list[Plan]]
Sink = Callable[[slice | np.ndarray, Best], None]


def nearest(job: Job, planner: Planner) -> Neighbors:
    """The k nearest rows of each query."""
    shape = job.queries.n_rows, job.k
    found = Neighbors(np.empty(shape), np.empty(shape, np.int64))
    if found.rows.size > CLAIMED_AT_ONCE:
        # Otherwise the first chunk of sorted queries would touch every page, with Ctrl-C waiting.
        def claim(start: int, stop: int) -> None:
            found.distances.flat[start:stop:512] = found.rows.flat[start:stop:512] = 0

        run_chunks(claim, found.rows.size, CLAIMED_AT_ONCE, job.n_jobs, "Searching")

    def keep(picked: slice | np.ndarray, best: Best) -> None:
        for out, lists in zip(found, (best.distances, best.rows), strict=True):
            _as_records(out)[picked] = _as_records(lists[:, : job.k])

    _run(job, planner, keep)
    return found


def _as_records(table: np.ndarray) -> np.ndarray:
    """One item a row, which NumPy scatters several times as fast as rows of items."""
    return table.view(f"V{table.shape[1] * table.itemsize}")[:, 0]


def inside(job: Job, planner: Planner) -> Matches:
    """The rows within each query's radius, up to k of them.

    This is a search for the nearest rows whose lists start out full of vacancies at the radius. A few
    queries go first to tell how much room the lists need, and any that fills up runs again with more.
    """
    count = job.queries.n_rows
    counts = np.zeros(count, np.int64)
    pieces: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def search(waiting: np.ndarray, room: int) -> None:
        while len(waiting):
            waiting, room = attempt(waiting, min(room, job.k)), 6 * room

    def attempt(waiting: np.ndarray, room: int) -> np.ndarray:
        def keep(picked: slice | np.ndarray, best: Best) -> None:
            done = (best.filled < room) | (room == job.k)
            counts[waiting[picked]] = found = np.where(done, np.minimum(best.filled, room), -1)
            taken = np.arange(room) < found[:, None]
            pieces.append(
                (waiting[picked][done], best.distances[:, :room][taken], best.rows[:, :room][taken])
            )

        _run(job.take(waiting)._replace(k=room, may_overflow=OVERFLOWS_FROM <= room < job.k), planner, keep)
        return waiting[counts[waiting] < 0]

    is_pilot = np.arange(count) % (count // PILOT_QUERIES + 1) == 0
    search(np.flatnonzero(is_pilot), 4 * FIRST_ROOM)
    if count:
        search(np.flatnonzero(~is_pilot), FIRST_ROOM + int(1.25 * np.quantile(counts[is_pilot], 0.93)))
    offsets = offsets_of(counts)
    matches = Matches(np.empty(offsets[-1]), np.empty(offsets[-1], np.int64), offsets)

    def place(start: int, stop: int) -> None:
        for queries, distances, rows in pieces[start:stop]:
            shifts = offsets[queries] - offsets_of(counts[queries])[:-1]
            places = np.arange(len(rows)) + np.repeat(shifts, counts[queries])
            matches.distances[places], matches.rows[places] = distances, rows

    run_chunks(place, len(pieces), 4, job.n_jobs, "Gathering")
    return matches


def _run(job: Job, planner: Planner, sink: Sink) -> None:
    count = job.queries.n_rows
    if count == 0:
        return
    plans = planner(job)
    costs = [plan.finder.query_cost(job.k, count) for plan in plans]
    threads = thread_count(job.n_jobs) if count * sum(costs) > SHORTEST_CHUNK else 1

    def fill(chunk: Job, share: Part, plans: list[Plan] = plans) -> Best:
        queries, best = (
            chunk.queries.as_queries(),
            Best.vacant(job.k, chunk.radii, chunk.own_rows, job.may_overflow),
        )
        for (finder, source), cost in zip(plans, costs, strict=True):
            calls = math.ceil(cost * queries.n_rows / share.parts / LONGEST_CALL) if finder.divisible else 1
            for call in range(calls):
                checkpoint()
                finder.fill(queries, best, source, Part(share.number * calls + call, share.parts * calls))
        sort_piles(best)
        return best

    if (
        count < FEW_QUERIES
        and threads > 1
        and not job.may_overflow
        and all(plan.finder.divisible for plan in plans)
    ):
        sink(slice(None), _fill_by_rows(job, threads, fill))
        return
    order, codes = (plans and plans[0].finder.ordering(job.queries, job.n_jobs)) or (None, None)

    def search_chunk(start: int, stop: int) -> None:
        picked = slice(start, stop) if order is None else order[start:stop]
        chunk = job if stop - start == count and order is None else job.take(picked)
        if codes is not None:
            first = plans[0]._replace(finder=plans[0].finder.given(codes.take(picked)))
            sink(picked, fill(chunk, Part(), [first, *plans[1:]]))
        else:
            sink(picked, _fill_from_guess(chunk, plans[0], fill) if plans else fill(chunk, Part()))

    run_chunks(search_chunk, count, _chunk_size(job, plans, costs, threads), threads, "Searching")


def _fill_from_guess(job: Job, plan: Plan, fill: Callable[[Job, Part], Best]) -> Best:
    """A guessed radius keeps out rows that would be pushed out again. Where it falls short, start over."""
    is_open = not job.may_overflow and job.k * len(job.radii) >= GUESS_ENTRIES and np.isinf(job.radii).all()
    guesses = plan.finder.likely_radii(job.queries, job.k, job.own_rows, plan.source) if is_open else None
    if guesses is None:
        return fill(job, Part())
    best = fill(job._replace(radii=guesses), Part())
    short = np.flatnonzero((best.filled < job.k) & (guesses < np.inf))
    if len(short):
        again = fill(job.take(short), Part())
        best.distances[short], best.rows[short], best.filled[short] = (
            again.distances,
            again.rows,
            again.filled,
        )
    return best


def _fill_by_rows(job: Job, threads: int, fill: Callable[[Job, Part], Best]) -> Best:
    """For too few queries to share out: each thread takes a share of the rows, and the lists are merged."""
    shares: list[Best] = []
    run_chunks(
        lambda number, _: shares.append(fill(job, Part(number, threads))), threads, 1, threads, "Searching"
    )
    best = shares.pop()
    distances = np.hstack([share.distances[:, : job.k] for share in shares])
    rows = np.hstack([share.rows[:, : job.k] for share in shares])
    for q, taken in enumerate(rows != VACANT):
        best.absorb(q, distances[q, taken], rows[q, taken])
    return best


def _chunk_size(job: Job, plans: list[Plan], costs: list[float], threads: int) -> int:
    count = job.queries.n_rows
    most = CHUNK_ENTRIES / max(job.k, job.queries.row_length / 2)
    for plan, cost in zip(plans, costs, strict=True):
        most = min(most, plan.finder.batch, math.inf if plan.finder.divisible else LONGEST_CALL / cost)
    if threads == 1:
        return max(1, int(most))
    # Several chunks a thread even out the load, but a chunk must be long enough to share a sweep of the rows.
    balanced = min(count / threads, max(count / (8 * threads), 128, 4 * SHORTEST_CHUNK / sum(costs)))
    chunks = threads * math.ceil(count / max(1, min(most, balanced)) / threads)
    return math.ceil(count / chunks)
