"""Progress bars and notes. Library code reports; whoever calls `show_progress` decides to display."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

lazy from rich.console import Console
lazy from rich.progress import Progress

QUIET_SECONDS = 0.5  # Work that ends sooner never shows a bar.

log = logging.getLogger("nearkin")
_display: ContextVar[Progress | None] = ContextVar("display", default=None)


def note(message: str) -> None:
    """Tell the user about something done on their behalf, such as rows left out."""
    log.warning(message)


@contextmanager
def show_progress(console: Console) -> Iterator[None]:
    """Draw a bar on `console`, if it is a terminal, for each long task inside the block."""
    bars = Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    token = _display.set(bars)
    try:
        with bars:
            yield
    finally:
        _display.reset(token)


@contextmanager
def task(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that reports steps done out of `total`. Any thread may call it."""
    bars = _display.get()
    if bars is None:
        yield lambda steps: None
        return
    bar = bars.add_task(label, total=total, visible=False)
    due = time.monotonic() + QUIET_SECONDS
    try:
        yield lambda steps: bars.update(bar, advance=steps, visible=time.monotonic() > due)
    finally:
        bars.remove_task(bar)
