"""Sweep the codes of all the rows, and measure only those that the bound lets through."""

from typing import Any

import numpy as np

from nearkin.metrics import Points
from nearkin.metrics.bounds import Coder, Screen, SearchCost
from nearkin.runtime.kernels import kernel
from nearkin.runtime.tiles import BLOCK_ROWS, GROUP, Dot, Tile
from nearkin.search.best import Best, Source, sort_piles
from nearkin.search.coded import CodedRows, code_rows
from nearkin.search.finders.base import Finder, Part, Rows, improvements, insertion_cost
from nearkin.search.finders.sweep import (
    OPENING_QUERIES,
    OPENING_ROWS,
    Party,
    as_query_codes,
    open_with_blocks,
    sweep_blocks,
)

CACHED_BYTES = 4 << 20  # Codes larger than this come from memory, once for each batch.
GUESS_FROM, GUESS_SHARE = 32, 24
OPENING_WIDTH, BRIEF_ROWS, BRIEF_QUERIES = 48, 20_000, 256
GOLDEN_RATIO = (5**0.5 - 1) / 2


def sweeping_cost(n_rows: float, width: int, tile: Tile) -> float:
    return n_rows * (width + 4) * tile.cost


def measuring_cost(rows: Rows, count: float) -> float:
    """Of rows that lie scattered in memory."""
    return count * (15 + 3 * rows.measuring_cost)


def learn_coder(rows: Rows, screen: Screen, cost: SearchCost) -> Coder:
    size = min(screen.sample_rows, len(rows.numbers))
    return screen.learn(rows.points.take(np.random.default_rng(0).choice(rows.numbers, size, False)), cost)


class Scan(Finder):
    def __init__(self, rows: Rows, screen: Screen) -> None:
        super().__init__(rows)
        self.name, self.screen, self.width, self.is_built = screen.name, screen, screen.width, False
        self.tile: Tile = Dot()
        self.built: tuple[Coder, CodedRows]

    def build_cost(self) -> float:
        return self.screen.fixed_cost + self.n_rows * self.screen.row_cost

    def query_cost(self, k: int, n_queries: int) -> float:
        usual = 1.3 if self.name == "components" else 1.0
        if self.screen.byte_codes:  # They save memory traffic, which a batch shares anyway, and are blunter.
            usual = 3.0 if n_queries <= 2 * GROUP else 30.0
        return self._cost(k, n_queries, self.width, self._forecast(k, n_queries) * (self.surprise or usual))

    def _cost(self, k: int, n_queries: int, width: int, measured: float) -> float:
        code_bytes = self.n_rows * (width * (1 if self.screen.byte_codes else 2) + 4)
        reading = code_bytes * (0.04 if code_bytes > CACHED_BYTES else 0.01) / min(n_queries, self.batch)
        finding = sweeping_cost(self.n_rows, width, self.tile) + measuring_cost(self.rows, measured)
        opening = 250 + 0.1 * min(self.n_rows, OPENING_ROWS) if self._opens(k, n_queries) else 0
        return 100 + opening + reading + finding + self._entries(k, n_queries) * insertion_cost(k)

    def _forecast(self, k: int, n_queries: int, excess: float = 1.0) -> float:
        """The rows measured, if the bound lets `excess` through for each that enters the list."""
        first_block = 0 if self._opens(k, n_queries) else BLOCK_ROWS
        return min(self._entries(k, n_queries) * excess + first_block, self.n_rows)

    def _entries(self, k: int, n_queries: int) -> float:
        """The rows that enter a list, for however short a time."""
        if self._guesses(k):
            return 1.5 * k
        if self._opens(k, n_queries):
            return 1.3 * improvements(k, max(self.n_rows * k // OPENING_ROWS, k))
        return improvements(k, self.n_rows)

    def _guesses(self, k: int) -> bool:
        return GUESS_FROM <= k <= self.n_rows / 8 and self.n_rows >= GUESS_SHARE * BLOCK_ROWS

    def build(self, k: int, n_jobs: int | None) -> None:
        numbers, scouts = _scanning_order(self.rows.numbers)
        coder = learn_coder(
            self.rows,
            self.screen,
            lambda width, excess: self._cost(k, self.batch, width, self._forecast(k, self.batch, excess)),
        )
        coded = code_rows(coder, self.rows.points, numbers, n_jobs, self.screen.byte_codes)
        self.built = coder, coded._replace(ascending_from=scouts)
        self.width, self.tile = coder.width, coder.tile
        self.is_built = True

    def likely_radii(
        self, queries: Points, k: int, own_rows: np.ndarray, source: Source
    ) -> np.ndarray | None:
        """From the first blocks, since a share of the rows holds about that share of the neighbours."""
        if not self._guesses(k):
            return None
        blocks = len(self.built[1].blocks)
        expected = k * (blocks // GUESS_SHARE) / blocks
        best = Best.vacant(int(expected + 2.5 * expected**0.5 + 2), np.inf, own_rows)
        self._sweep(queries.as_queries(), best, source, Part(0, GUESS_SHARE))
        sort_piles(best)
        return best.distances[:, best.wanted - 1]

    def fill(self, queries: Points, best: Best, source: Source, part: Part) -> None:
        measured = self._sweep(queries, best, source, part)
        self.observe(queries.n_rows * self._forecast(best.wanted, queries.n_rows) / part.parts, measured)

    def _sweep(self, queries: Points, best: Best, source: Source, part: Part) -> int:
        coder, coded = self.built
        count = queries.n_rows
        codes = as_query_codes(coder, coder.encode(queries, np.arange(count)))
        party = Party.of(codes.values, codes.sizes)
        (first, last), rule, measured = part.of(len(coded.blocks)), self.rows.rule, 0
        opening = min(last, min(OPENING_ROWS, self.n_rows) // BLOCK_ROWS)
        if first == 0 < opening and self._opens(best.k, count):
            scores = np.empty((OPENING_QUERIES, opening * BLOCK_ROWS), np.int32)
            first, measured = (
                opening,
                _open(rule, source, coded, opening, queries, codes, best, party, scores),
            )
        return measured + _scan(rule, source, coded, first, last, queries, codes, best, party)

    def _opens(self, k: int, n_queries: int) -> bool:
        """Narrow rows are cheap to measure, so only many brief scans repay compiling another kernel."""
        is_brief = n_queries >= BRIEF_QUERIES and self.n_rows <= BRIEF_ROWS
        pays = (self.width >= OPENING_WIDTH and n_queries >= OPENING_QUERIES) or is_brief
        return k <= BLOCK_ROWS and k < GUESS_FROM and pays and isinstance(self.tile, Dot)


def _scanning_order(numbers: np.ndarray) -> tuple[np.ndarray, int]:
    """The rows, with some blocks from all over brought to the front, and how many those are.

    Without them, each row of sorted data would beat the one before.
    """
    whole = len(numbers) // BLOCK_ROWS
    spread = np.argsort(np.arange(whole) * GOLDEN_RATIO % 1)
    scouts = -(-whole // 8)
    spread[scouts:].sort()
    blocks = numbers[: whole * BLOCK_ROWS].reshape(whole, BLOCK_ROWS)[spread]
    return np.concatenate([blocks.ravel(), numbers[whole * BLOCK_ROWS :]]), scouts


@kernel
def _scan(
    rule: Any, source: Any, coded: Any, first: int, last: int, queries: Any, codes: Any, best: Any, party: Any
) -> int:
    return sweep_blocks(rule, source, coded, first, last, queries, codes, best, party, len(best.rows))


@kernel
def _open(
    rule: Any, source: Any, coded: Any, last: int, queries: Any, codes: Any, best: Any, party: Any,
    scores: np.ndarray,
) -> int:  # fmt: skip
    return open_with_blocks(rule, source, coded, 0, last, queries, codes, best, party, len(best.rows), scores)
