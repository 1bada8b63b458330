"""For many clusters at once, the nearest in another group, found by screening codes and measuring.

Distances are multiplied by Ward's factor for the two sizes, which is 1 between single rows.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.cluster.linkage.merging import ward_factor
from nearkin.metrics import Points
from nearkin.metrics.bounds import Screen
from nearkin.metrics.rules import SLACK
from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.threads import run_chunks
from nearkin.runtime.tiles import BLOCK_ROWS, GROUP, passing_rows
from nearkin.runtime.vectors import lowest_bit
from nearkin.search.coded import HIGHEST_INT32, code_rows

SAMPLE_ROWS = 1024
MEASURING_CODES = 600  # The codes swept in the time that a search spends measuring, for each column.
MOST_QUERIES, CHUNK_CODES = 256, 2e10
LOOSEST = 0.9  # Thresholds are renewed when the sizes that they allow for have fallen by this factor.


class Field(NamedTuple):
    """The clusters. Groups are in runs, and sizes descend, along the order in which they are swept."""

    points: Any
    groups: np.ndarray
    sizes: np.ndarray


class Seekers(NamedTuple):
    rows: np.ndarray
    partners: np.ndarray  # Left as they are where none is nearer than the limit.
    limits: np.ndarray  # On return, the distance to the partner.


class Screened:
    def __init__(self, rule: Any, screens: list[Screen], points: Points, n_jobs: int | None) -> None:
        """It uses the last of the screens with 16-bit codes, which is the shortest."""
        screen = next(screen for screen in reversed(screens) if not screen.byte_codes)
        rows = np.random.default_rng(0).choice(points.n_rows, min(points.n_rows, SAMPLE_ROWS), replace=False)
        sample = points.take(rows)
        measuring = MEASURING_CODES * (points.row_length + 60)
        self.coder = screen.learn(sample, lambda width, excess: width * points.n_rows + excess * measuring)
        self.rule, self.n_jobs = rule, n_jobs

    def find_partners(self, field: Field, order: np.ndarray, seekers: Seekers) -> None:
        """Fill in the partners and the limits. Of equally near partners, the first in `order` is taken."""
        rule, coder, n_jobs = self.rule, self.coder, self.n_jobs
        coded = code_rows(coder, field.points, order, n_jobs)

        def seek(start: int, stop: int) -> None:
            some = Seekers(*(part[start:stop] for part in seekers))
            codes = coder.encode(field.points, np.resize(some.rows, len(some.rows) + -len(some.rows) % GROUP))
            codes = codes._replace(values=coder.tile.query_words(codes.values))
            highest, masks = np.zeros(len(codes.sizes), np.int32), np.empty(len(codes.sizes), np.int64)
            _sweep(rule, field, coded, field.points.take(some.rows).as_queries(), codes, some, highest, masks)

        step = min(MOST_QUERIES, CHUNK_CODES / (len(order) * (coder.width + 8)), len(seekers.rows) / 4)
        run_chunks(seek, len(seekers.rows), GROUP * (int(step) // GROUP + 1), n_jobs, "Merging")


@helper
def _highest_score(
    rule: Any, field: Any, coded: Any, codes: Any, seekers: Any, q: int, least_size: float
) -> int:
    apart = rule.next_lower(seekers.limits[q]) / ward_factor(field.sizes[seekers.rows[q]], least_size)
    radius = (rule.reach(apart) * coded.tile.gain + coded.error + codes.errors[q]) * SLACK
    return int(np.floor(min(coded.tile.highest_score(radius, codes.sizes[q]), HIGHEST_INT32)))


@kernel
def _sweep(
    rule: Any, field: Any, coded: Any, queries: Any, codes: Any, seekers: Any,
    highest: np.ndarray, masks: np.ndarray,
) -> None:  # fmt: skip
    count, least_size = len(seekers.rows), np.inf
    for block in range(len(coded.blocks)):
        numbers = coded.numbers[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS]
        if field.sizes[numbers[-1]] < least_size:
            least_size = np.ceil(field.sizes[numbers[-1]] * LOOSEST)
            for q in range(count):
                highest[q] = _highest_score(rule, field, coded, codes, seekers, q, least_size)
        only_group = field.groups[numbers[0]] if field.groups[numbers[0]] == field.groups[numbers[-1]] else -1
        for first in range(0, count, GROUP):
            last = min(first + GROUP, count)
            if (
                only_group >= 0
                and field.groups[seekers.rows[first]] == only_group == field.groups[seekers.rows[last - 1]]
            ):
                continue
            passing_rows(
                coded.tile,
                coded.blocks,
                coded.sizes,
                block,
                codes.values,
                codes.sizes,
                first,
                GROUP,
                highest,
                masks,
            )
            any_passed = 0
            for q in range(first, first + GROUP):
                any_passed |= masks[q]
            for q in range(first, last if any_passed else first):
                mask, seeker, limit = masks[q], seekers.rows[q], seekers.limits[q]
                while mask:
                    place = lowest_bit(mask)
                    mask ^= 1 << place
                    if place < len(numbers) and field.groups[numbers[place]] != field.groups[seeker]:
                        row = numbers[place]
                        distance = rule.distance(field.points, row, queries, q, np.inf)
                        distance *= ward_factor(field.sizes[seeker], field.sizes[row])
                        if distance < seekers.limits[q]:
                            seekers.partners[q], seekers.limits[q] = row, distance
                if seekers.limits[q] < limit:
                    highest[q] = _highest_score(rule, field, coded, codes, seekers, q, least_size)
