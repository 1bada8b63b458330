"""Time each contender in a process of its own, check its answers, and print the ratios."""

import multiprocessing
import pickle
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

Contender = Callable[[Any], Callable[[], Any]]
"""Given the input, does its imports and any untimed set-up, and returns the call to time."""

OURS = "nearkin"
MOST_RUNS, ENOUGH_SECONDS = 7, 1.0
HEADER = (
    "| Job | nearkin, s | MB | Fastest peer, s | MB | Ratio | Target | Other peers, s |\n"
    "|---|--:|--:|---|--:|--:|--:|---|"
)


class Unavailable(Exception):
    """A case's data is not on this machine."""


@dataclass(frozen=True)
class Case:
    name: str
    job: str
    target: float | None  # The least that the fastest peer's time over ours should be.
    make_input: Callable[[], Any]
    contenders: dict[str, Contender]  # These must pickle: module-level functions, or partials of them.
    check: Callable[[Any, dict[str, Any]], None]  # Given the input and all answers; raises if any is wrong.
    calls: int = 1  # Times are divided by this, where one run makes many calls.


class Run(NamedTuple):
    seconds: float
    megabytes: float
    answer: Any


def run_case(case: Case, with_peers: bool = True) -> str:
    """The case's row of the table."""
    data = case.make_input()
    runs: dict[str, Run] = {}
    missing = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        path.write_bytes(pickle.dumps(data, protocol=5))
        in_new_process(_compile, case.contenders[OURS], path)
        for name, contender in case.contenders.items():
            if with_peers or name == OURS:
                try:
                    runs[name] = in_new_process(_measure, contender, path)
                except ModuleNotFoundError:
                    missing.append(f"{name} not installed")
    case.check(data, {name: run.answer for name, run in runs.items()})
    ours = runs.pop(OURS)
    peers = [
        (f"{name} {run.seconds / case.calls:.3g}", run)
        for name, run in sorted(runs.items(), key=lambda pair: pair[1].seconds)
    ]
    cells = [case.job, f"{ours.seconds / case.calls:.3g}", f"{ours.megabytes:.0f}"]
    if peers:
        ratio = peers[0][1].seconds / ours.seconds
        verdict = f"{case.target:g}x" + ", missed" * (ratio < case.target) if case.target else ""
        cells += [
            peers[0][0],
            f"{peers[0][1].megabytes:.0f}",
            f"{ratio:.{1 if ratio >= 1 else 2}f}x",
            verdict,
        ]
        cells.append(", ".join([label for label, _ in peers[1:]] + missing))
    return f"| {' | '.join(cells)} |"


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _compile(contender: Contender, path: Path) -> None:
    """Fill the kernel cache, so that the compiler's memory is not counted."""
    contender(pickle.loads(path.read_bytes()))()


def _measure(contender: Contender, path: Path) -> Run:
    with path.open("rb") as file:
        return measure(contender(pickle.load(file)))


def measure(call: Callable[[], Any]) -> Run:
    """The best of several runs, and the most memory that the first took beyond the input and imports."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # Forget the peak so far.
    before, times, megabytes = megabytes_of("VmRSS"), [], 0.0
    # The first run loads code and warms caches, so there is always a second.
    while len(times) < 2 or (len(times) < MOST_RUNS and sum(times[1:]) < ENOUGH_SECONDS):
        answer, start = None, time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
        megabytes = megabytes or megabytes_of("VmHWM") - before
    for (
        worker
    ) in multiprocessing.active_children():  # joblib's idle ones would keep this process for minutes.
        worker.terminate()
    return Run(min(times), megabytes, answer)


def megabytes_of(field: str) -> float:
    """A figure of this process's memory, on Linux."""
    status = Path("/proc/self/status")
    match = re.search(rf"{field}:\s+(\d+) kB", status.read_text()) if status.exists() else None
    return int(match[1]) / 1024 if match else float("nan")
