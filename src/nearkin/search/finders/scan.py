"""Screen, then measure: sweep the rows' integer codes, and measure only those that the bound lets through."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Points
from nearkin.metrics.bounds import Coder, Screen, in_blocks
from nearkin.metrics.inputs import rows_a_chunk
from nearkin.metrics.rules import SLACK
from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.threads import run_chunks
from nearkin.runtime.tiles import BLOCK_ROWS, GROUP, Dot, passing_rows, store_scores
from nearkin.runtime.vectors import bits, count_bits, lane, load, lowest_bit, where
from nearkin.search.best import Best, Source, is_barred, limit, offer
from nearkin.search.finders.base import Finder, Part, Rows, improvements, insertion_cost

SAMPLE_ROWS = 2048
CACHED_BYTES = 4 << 20  # Codes larger than this come from memory, once for each batch.
GUESS_FROM, GUESS_SHARE = 32, 24
OPENING_ROWS, OPENING_QUERIES = 2048, 32  # Their scores fit the cache.
OPENING_WIDTH = 48  # Narrower rows are too cheap to measure to repay compiling another kernel.
GOLDEN_RATIO = (5**0.5 - 1) / 2
HIGHEST_INT32 = 2.0**31 - 1


class CodedRows(NamedTuple):
    tile: Any
    blocks: np.ndarray
    sizes: np.ndarray
    numbers: np.ndarray  # The point at each place in the blocks.
    ascending_from: int  # The block from which the numbers ascend.
    error: float  # The largest among the rows.


class Scan(Finder):
    def __init__(self, rows: Rows, screen: Screen) -> None:
        super().__init__(rows)
        self.name, self.screen, self.width, self.is_built = screen.name, screen, screen.width, False
        self.code_cost = 0.0045
        self.built: tuple[Coder, CodedRows]

    def build_cost(self) -> float:
        return self.screen.fixed_cost + self.n_rows * self.screen.row_cost

    def query_cost(self, k: int, n_queries: int) -> float:
        usual = 1.3 if self.name == "components" else 1.0
        if self.screen.byte_codes:  # They save memory traffic, which a batch shares anyway, and are blunter.
            usual = 3.0 if n_queries <= 2 * GROUP else 30.0
        return self._cost(k, n_queries, self.width, self._forecast(k) * (self.surprise or usual))

    def _cost(self, k: int, n_queries: int, width: int, measured: float) -> float:
        code_bytes = self.n_rows * (width * (1 if self.screen.byte_codes else 2) + 4)
        reading = code_bytes * (0.04 if code_bytes > CACHED_BYTES else 0.01) / min(n_queries, self.batch)
        measuring = measured * (15 + 3 * self.rows.measuring_cost)
        sweeping = self.n_rows * (width + 4) * self.code_cost
        return 100 + reading + sweeping + measuring + self._entries(k) * insertion_cost(k)

    def _forecast(self, k: int, excess: float = 1.0) -> float:
        """The rows measured, if the bound lets `excess` through for each that enters the list."""
        return min(self._entries(k) * excess + BLOCK_ROWS, self.n_rows)

    def _entries(self, k: int) -> float:
        """The rows that enter a list, for however short a time."""
        return 1.5 * k if self._guesses(k) else improvements(k, self.n_rows)

    def _guesses(self, k: int) -> bool:
        return GUESS_FROM <= k <= self.n_rows / 8 and self.n_rows >= GUESS_SHARE * BLOCK_ROWS

    def build(self, k: int, n_jobs: int | None) -> None:
        points, (numbers, scouts) = self.rows.points, _scanning_order(self.rows.numbers)
        size = min(SAMPLE_ROWS if self.name == "components" else SAMPLE_ROWS // 4, self.n_rows)
        sample = points.take(np.random.default_rng(0).choice(numbers, size, replace=False))
        coder = self.screen.learn(
            sample, lambda width, excess: self._cost(k, self.batch, width, self._forecast(k, excess))
        )
        coded = code_rows(coder, points, numbers, n_jobs, self.screen.byte_codes)
        self.built = coder, coded._replace(ascending_from=scouts)
        self.width, self.code_cost = coder.width, 0.0045 if isinstance(coder.tile, Dot) else 0.007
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
        return best.distances[:, best.k - 1]

    def fill(self, queries: Points, best: Best, source: Source, part: Part) -> None:
        measured = self._sweep(queries, best, source, part)
        self.observe(queries.n_rows * self._forecast(best.k) / part.parts, measured)

    def _sweep(self, queries: Points, best: Best, source: Source, part: Part) -> int:
        coder, coded = self.built
        count = queries.n_rows
        codes = coder.encode(queries, np.arange(count))
        codes = codes._replace(values=coder.tile.query_words(codes.values))
        work = np.empty(count, np.int32), np.empty(count, np.int64), np.empty(count, np.int64)
        (first, last), rule, measured = part.of(len(coded.blocks)), self.rows.rule, 0
        opening = min(last, min(OPENING_ROWS, self.n_rows) // BLOCK_ROWS)
        if first == 0 < opening and count >= OPENING_QUERIES and self._opens(best.k):
            scores = np.empty((OPENING_QUERIES, opening * BLOCK_ROWS), np.int32)
            first, measured = opening, _open(rule, source, coded, queries, codes, best, scores)
        return measured + _scan(rule, source, coded, first, last, queries, codes, best, *work)

    def _opens(self, k: int) -> bool:
        is_short = k <= BLOCK_ROWS and k < GUESS_FROM
        return is_short and self.width >= OPENING_WIDTH and isinstance(self.built[0].tile, Dot)


def code_rows(
    coder: Coder, points: Points, numbers: np.ndarray, n_jobs: int | None, byte_codes: bool = False
) -> CodedRows:
    """The codes of the points `numbers`, in that order, laid out for the tiles."""
    code_type = np.int8 if byte_codes else np.int16
    shape = -(-len(numbers) // BLOCK_ROWS), coder.width // 2, BLOCK_ROWS
    blocks = _aligned(shape, np.int16 if byte_codes else np.int32)
    sizes, errors = _aligned((len(blocks) * BLOCK_ROWS,), np.int32), []

    def encode(start: int, stop: int) -> None:
        codes = coder.encode(points, numbers[start * BLOCK_ROWS : stop * BLOCK_ROWS])
        blocks[start:stop] = in_blocks(codes.values.astype(code_type, copy=False))
        sizes[start * BLOCK_ROWS :][: len(codes.sizes)] = codes.sizes
        errors.append(codes.errors.max())

    step = rows_a_chunk(max(points.row_length, coder.width) * BLOCK_ROWS / 2)
    run_chunks(encode, len(blocks), step, n_jobs, "Indexing")
    return CodedRows(coder.tile, blocks, sizes, numbers, len(blocks), float(max(errors)))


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


def _aligned(shape: tuple[int, ...], kind: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(kind).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(kind).reshape(shape)


@helper
def _highest_score(rule: Any, coded: Any, codes: Any, best: Any, q: int, least_row: int) -> int:
    """The score past which no row numbered `least_row` or more is of use to a query."""
    distance = limit(best, q)
    if least_row > best.rows[q, best.k - 1]:  # It would lose a tie.
        distance = rule.next_lower(distance)
    radius = (rule.reach(distance) * coded.tile.gain + coded.error + codes.errors[q]) * SLACK
    return int(np.floor(min(coded.tile.highest_score(radius, codes.sizes[q]), HIGHEST_INT32)))


@kernel
def _scan(
    rule: Any, source: Any, coded: Any, first_block: int, last_block: int, queries: Any, codes: Any,
    best: Any, highest: np.ndarray, masks: np.ndarray, hit: np.ndarray,
) -> int:  # fmt: skip
    """Return the number of rows measured. A block stays in the cache while all the queries pass it."""
    tile, blocks, sizes = coded.tile, coded.blocks, coded.sizes
    count, measured = len(masks), 0
    for q in range(count):
        highest[q] = _highest_score(rule, coded, codes, best, q, 0)
    for block in range(first_block, last_block):
        hits = q = 0
        while q + GROUP <= count:
            passing_rows(tile, blocks, sizes, block, codes.values, codes.sizes, q, GROUP, highest, masks)
            for member in range(q, q + GROUP):
                hit[hits] = member
                hits += masks[member] != 0
            q += GROUP
        while q < count:
            passing_rows(tile, blocks, sizes, block, codes.values, codes.sizes, q, 1, highest, masks)
            hit[hits] = q
            hits += masks[q] != 0
            q += 1
        numbers = coded.numbers[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS]
        least_row = numbers[0] + source.first_row if block >= coded.ascending_from else 0
        for i in range(hits):
            source.points.fetch(numbers[min(lowest_bit(masks[hit[i]]), len(numbers) - 1)])
        for i in range(hits):
            q = hit[i]
            mask, cutoff = masks[q], rule.cutoff(limit(best, q))
            while mask:
                place = lowest_bit(mask)
                mask ^= 1 << place
                if place < len(numbers) and not is_barred(source, numbers[place]):
                    measured += 1
                    offer(
                        best,
                        q,
                        source,
                        numbers[place],
                        rule.distance(source.points, numbers[place], queries, q, cutoff),
                    )
            highest[q] = _highest_score(rule, coded, codes, best, q, least_row)
    return measured


@kernel
def _open(rule: Any, source: Any, coded: Any, queries: Any, codes: Any, best: Any, scores: np.ndarray) -> int:
    """As `_scan` over the first blocks, but all are scored before any row is measured.

    A plain scan measures every row that is among the best so far, and early on that is most rows. Here the
    lowest scores go first, which leaves few others within the bound.
    """
    tile, blocks, sizes = coded.tile, coded.blocks, coded.sizes
    (batch, n_rows), measured = scores.shape, 0
    for start in range(0, len(best.rows), batch):
        count = min(batch, len(best.rows) - start)
        words, own_sizes, grouped = codes.values[start:], codes.sizes[start:], count - count % GROUP
        for block in range(n_rows // BLOCK_ROWS):
            for i in range(0, grouped, GROUP):
                store_scores(tile, blocks, sizes, block, words, own_sizes, i, GROUP, scores, n_rows)
            for i in range(grouped, count):
                store_scores(tile, blocks, sizes, block, words, own_sizes, i, 1, scores, n_rows)
        for i in range(count):
            q, low = start + i, _low_score(scores[i], best.k)
            highest = np.int32(_highest_score(rule, coded, codes, best, q, 0))
            for is_early in (True, False):
                for at in range(0, n_rows, BLOCK_ROWS):
                    line = load(scores, i * n_rows + at, BLOCK_ROWS)
                    mask = bits(line <= highest) & (bits(line <= low) if is_early else bits(line > low))
                    while mask:
                        place = lowest_bit(mask)
                        mask ^= 1 << place
                        row = coded.numbers[at + place]
                        if scores[i, at + place] <= highest and not is_barred(source, row):
                            measured += 1
                            cutoff = rule.cutoff(limit(best, q))
                            offer(best, q, source, row, rule.distance(source.points, row, queries, q, cutoff))
                            highest = np.int32(_highest_score(rule, coded, codes, best, q, 0))
    return measured


@helper
def _low_score(scores: np.ndarray, k: int) -> Any:
    """A score that k rows reach, and few more: the k-th lowest of the lanes' minima."""
    minima = load(scores, 0, BLOCK_ROWS)
    for at in range(BLOCK_ROWS, len(scores), BLOCK_ROWS):
        line = load(scores, at, BLOCK_ROWS)
        minima = where(line < minima, line, minima)
    low = np.int32(HIGHEST_INT32)
    for place in range(BLOCK_ROWS):
        if count_bits(bits(minima <= lane(minima, place))) >= k:
            low = min(low, lane(minima, place))
    return low
