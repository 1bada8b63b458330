"""Search rows that are grouped into cells, nearest cells first. Far cells are skipped."""

import copy
import math
from typing import NamedTuple

import numpy as np

from nearkin.metrics import Points
from nearkin.metrics.bounds import Coder, Codes, Screen
from nearkin.metrics.bounds.components import aligned
from nearkin.runtime.threads import run_chunks
from nearkin.runtime.tiles import BLOCK_ROWS, Dot, Tile
from nearkin.search.best import Best, Source
from nearkin.search.coded import rows_to_encode
from nearkin.search.finders.base import Finder, Ordering, Part, Rows, insertion_cost
from nearkin.search.finders.cell_build import Centres, Grouping, group_rows, learn_centres, nearest_centres
from nearkin.search.finders.cell_visits import Bounds, visit_cells
from nearkin.search.finders.scan import learn_coder, measuring_cost, sweeping_cost
from nearkin.search.finders.sweep import OPENING_QUERIES, OPENING_ROWS, Party, as_query_codes

MOST_CELLS, FEWEST_BLOCKS = 2048, 3
SAMPLE_A_CELL = 24
TRIAL_QUERIES, SORTED_FROM = 32, 256
USUAL_SHARE, USUAL_K = 0.05, 10  # The search that the codes' width is chosen for.
UNDERSTATED = 1.25  # A sample's cells are tighter than the whole's.
ENTRIES = 2.5  # The rows that enter a list for each that stays.


class Stop(NamedTuple):
    """Where a search stops. (1, 1) is exact."""

    reach: float = 1.0  # A cell is swept if its bound is within this share of the query's radius.
    alignment: float = 1.0  # The cosine assumed between what components leave out of a query and a row.


class Cells(Finder):
    """The cells follow from the rows alone, and so are the same whatever has been asked before."""

    name = "cells"
    divisible = False
    batch = 1024

    def __init__(self, rows: Rows, screen: Screen) -> None:
        super().__init__(rows)
        self.screen, self.width, self.is_built = screen, screen.width, False
        self.tile: Tile = Dot()
        cells = min(math.sqrt(self.n_rows), self.n_rows / (FEWEST_BLOCKS * BLOCK_ROWS), MOST_CELLS)
        self.n_cells = 16 * max(round(cells / 16), 1)
        self.share = 1.0  # Of the rows, swept by an exact search.
        self.stop = Stop()
        self.shaping = np.empty(0, np.int64)  # The rows that the centres were placed by.
        self.learned: tuple[Coder, Centres]
        self.grouping: Grouping
        self._codes: Codes | None = None

    def survey_cost(self) -> float:
        if len(self.shaping):
            return 0.0
        return 3e6 + self.screen.fixed_cost / 4 + 4 * SAMPLE_A_CELL * self.n_cells * self._placing_cost()

    def build_cost(self) -> float:
        return self.n_rows * self._placing_cost()

    def _placing_cost(self) -> float:
        return (
            self.screen.row_cost + 1.2 * sweeping_cost(self.n_cells, self.width, self.tile) + 30 + self.width
        )

    def query_cost(self, k: int, n_queries: int) -> float:
        return self._forecast(k) * (self.surprise or 1) * (1 if n_queries >= 64 else 2.5)

    def _forecast(self, k: int) -> float:
        excess = 1.0 if self.screen.name == "screen" else 3.0
        return self._cost(k, self.width, self.share * self.n_rows + k, excess * ENTRIES * k)

    def _cost(self, k: int, width: int, swept: float, measured: float) -> float:
        encoding = 600 + self.screen.row_cost * min(width / self.screen.width, 2)
        locating = 1.5 * self.n_cells + sweeping_cost(self.n_cells, width, self.tile)
        scattering = 0.5 + min(swept / self.n_rows, 1)  # Rows from a few cells stay in the cache.
        finding = 1.1 * sweeping_cost(swept, width, self.tile) + scattering * measuring_cost(
            self.rows, measured
        )
        return encoding + locating + finding + ENTRIES * k * insertion_cost(k)

    def survey(self, n_jobs: int | None) -> None:
        """Place the centres, and learn from a sample what share of the rows a search would sweep."""
        points, rng = self.rows.points, np.random.default_rng(0)

        def cost(width: int, excess: float) -> float:
            return self._cost(USUAL_K, width, USUAL_SHARE * self.n_rows, ENTRIES * USUAL_K * excess)

        coder = learn_coder(self.rows, self.screen, cost)
        sample = rng.choice(self.rows.numbers, min(self.n_rows, SAMPLE_A_CELL * self.n_cells), replace=False)
        centres = learn_centres(
            coder, coder.encode(points, sample.astype(np.int64)).values, self.n_cells, n_jobs
        )
        self.learned, self.width, self.tile = (coder, centres), coder.width, coder.tile
        grouping = group_rows(coder, centres, points, sample, n_jobs, self.screen.byte_codes)
        trial = rng.choice(self.rows.numbers, TRIAL_QUERIES).astype(np.int64)
        best = Best.vacant(1, np.inf, trial)
        swept = self._visit(grouping, points.take(trial).as_queries(), best, Source(points, 0))[0]
        self.share = UNDERSTATED * swept / TRIAL_QUERIES / len(grouping.coded.blocks)
        self.shaping = sample

    def build(self, k: int, n_jobs: int | None) -> None:
        if self.survey_cost():
            self.survey(n_jobs)
        rows = self.rows
        self.grouping = group_rows(*self.learned, rows.points, rows.numbers, n_jobs, self.screen.byte_codes)
        self.is_built = True

    def stopping_at(self, stop: Stop) -> Cells:
        stopping = copy.copy(self)
        stopping.stop, stopping._work = stop, [0.0, 0.0]
        return stopping

    def ordering(self, queries: Points, n_jobs: int | None) -> Ordering | None:
        """By home cell, so that a chunk's queries sweep the same cells and measure the same rows."""
        (coder, centres), count = self.learned, queries.n_rows
        if count <= SORTED_FROM:
            return None
        homes = np.empty(count, np.int16)
        kept = Codes(np.empty((count, coder.width), np.int16), np.empty(count, np.int32), np.empty(count))

        def locate(start: int, stop: int) -> None:
            codes = coder.encode(queries, np.arange(start, stop))
            homes[start:stop] = nearest_centres(centres, codes)[0]
            for whole, part in zip(kept, codes, strict=True):
                whole[start:stop] = part

        run_chunks(locate, count, rows_to_encode(coder, queries), n_jobs, "Sorting queries")
        return Ordering(np.argsort(homes, kind="stable"), kept)

    def given(self, codes: Codes) -> Cells:
        knowing = copy.copy(self)
        knowing._codes = codes
        return knowing

    def fill(self, queries: Points, best: Best, source: Source, part: Part) -> None:
        blocks, measured = self._visit(self.grouping, queries, best, source)
        count = queries.n_rows
        done = self._cost(best.wanted, self.width, blocks * BLOCK_ROWS / count, measured / count)
        self.observe(count * self._forecast(best.wanted), count * done)

    def _visit(self, grouping: Grouping, queries: Points, best: Best, source: Source) -> tuple[int, int]:
        coder, coded = self.learned[0], grouping.coded
        plain = self._codes or coder.encode(queries, np.arange(queries.n_rows))
        codes = as_query_codes(coder, plain)
        bounds = Bounds.of(grouping, codes, min(3 + 2 * best.wanted * self.n_cells // self.n_rows, 32))
        if self.stop.alignment < 1:
            codes = as_query_codes(coder, aligned(plain, self.stop.alignment))
        party = Party.of(np.empty_like(codes.values), np.empty_like(codes.sizes))
        window = np.empty((2, bounds.table.shape[1]), np.float32)
        scores = np.empty((min(queries.n_rows, OPENING_QUERIES), OPENING_ROWS), np.int32)
        cells = self.rows.rule, source, coded, grouping.starts, bounds, self.stop.reach
        return visit_cells(*cells, queries, codes, best, party, window, scores)
