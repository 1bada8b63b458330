"""How an index keeps its rows: as a tuple of segments, each with a mask for those that were removed."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Dense, Metric, Points
from nearkin.metrics.inputs import is_read_only_map
from nearkin.search.segment import Segment

SEGMENT_ROWS = 1 << 24  # No step in building a structure over this many keeps Ctrl-C waiting.
LEAN_BYTES, LEAN_SEGMENT_ROWS = 1 << 26, 1 << 22  # A smaller map is not worth being frugal with.
BY_ROW = "offsets", "scales"


class Held(NamedTuple):
    """A segment, and which of its rows have not been removed (None for all)."""

    segment: Segment
    alive: np.ndarray | None = None

    @property
    def span(self) -> slice:
        return slice(self.segment.first_row, self.segment.first_row + self.segment.points.n_rows)

    @property
    def mask(self) -> np.ndarray:
        return np.ones(self.segment.points.n_rows, bool) if self.alive is None else self.alive


def count_rows(held: tuple[Held, ...], masks: list[np.ndarray | None]) -> int:
    pairs = zip(held, masks, strict=True)
    return sum(
        part.segment.points.n_rows if mask is None else int(np.count_nonzero(mask)) for part, mask in pairs
    )


def _mapped_bytes(points: Points) -> int:
    return points.values.nbytes if isinstance(points, Dense) and is_read_only_map(points.values) else 0


def cut(metric: Metric, points: Points, first_row: int) -> tuple[Held, ...]:
    step = LEAN_SEGMENT_ROWS if _mapped_bytes(points) >= LEAN_BYTES else SEGMENT_ROWS
    parts = [points.take(slice(start, start + step)) for start in range(0, points.n_rows, step)]
    return tuple(map(Held, segments_of(metric, parts, first_row)))


def segments_of(metric: Metric, parts: list[Points], first_row: int) -> list[Segment]:
    numbers = np.arange(max((part.n_rows for part in parts), default=0), dtype=np.int32)  # One serves all.
    is_large, segments = sum(map(_mapped_bytes, parts)) >= LEAN_BYTES, []
    for part in parts:
        lean = is_large and _mapped_bytes(part) > 0
        segments.append(Segment(metric, part, first_row, numbers[: part.n_rows], lean))
        first_row += part.n_rows
    return segments


def living_rows(held: tuple[Held, ...]) -> np.ndarray:
    return np.flatnonzero(np.concatenate([part.mask for part in held]))


def drawn_rows(held: tuple[Held, ...], size: int) -> np.ndarray:
    """The same random row numbers every time, ascending."""
    pool: Any = held[-1].span.stop if all(part.alive is None for part in held) else living_rows(held)
    size = min(size, count_rows(held, [part.alive for part in held]))
    return np.sort(np.random.default_rng(1).choice(pool, size, replace=False))


def points_of(held: tuple[Held, ...], rows: np.ndarray) -> Points:
    """The points with these ascending numbers."""
    parts = []
    for part in held:
        points, (start, stop) = part.segment.points, rows.searchsorted([part.span.start, part.span.stop])
        parts.append(
            points if stop - start == points.n_rows else points.take(rows[start:stop] - part.span.start)
        )
    return parts[0] if len(parts) == 1 else type(parts[0]).join(parts)


def blanked(held: Held) -> Points:
    """The points, with a stand-in that is never returned in place of each removed row."""
    points = held.segment.points
    if held.alive is None:
        return points
    if not held.alive.any():
        is_ragged = hasattr(points, "offsets")  # Then the rows become empty, and their entries go.
        fields = points._asdict().items()
        return type(points)(
            *(np.zeros_like(part[:0] if is_ragged and name not in BY_ROW else part) for name, part in fields)
        )
    return points.take(np.flatnonzero(held.alive)[np.maximum(np.cumsum(held.alive) - 1, 0)])


def extended(metric: Metric, held: tuple[Held, ...], points: Points) -> tuple[Held, ...]:
    """Merging only segments of like size copies each row a logarithmic number of times."""
    parts = [*held, *cut(metric, points, held[-1].span.stop)]
    while len(parts) > 1 and _should_merge(parts[-2].segment, parts[-1].segment):
        parts[-2:] = [_merged(metric, parts[-2:])]
    return tuple(parts)


def _should_merge(earlier: Segment, later: Segment) -> bool:
    first, second = earlier.points.n_rows, later.points.n_rows
    return first <= 2 * second and first + second <= SEGMENT_ROWS and not (earlier.lean or later.lean)


def _merged(metric: Metric, parts: list[Held]) -> Held:
    points = type(parts[0].segment.points).join([part.segment.points for part in parts])
    alive = np.concatenate([part.mask for part in parts])
    return Held(segments_of(metric, [points], parts[0].segment.first_row)[0], None if alive.all() else alive)
