"""Screen, then measure: pass queries over blocks of codes, and measure the rows within the bound."""

from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.metrics.bounds import Coder, Codes
from nearkin.metrics.rules import SLACK
from nearkin.runtime.kernels import helper
from nearkin.runtime.tiles import BLOCK_ROWS, GROUP, passing_rows, store_scores
from nearkin.runtime.vectors import bits, count_bits, lane, load, lowest_bit, smallest, where, widen
from nearkin.search.best import is_barred, limit, offer
from nearkin.search.coded import HIGHEST_INT32

OPENING_ROWS, OPENING_QUERIES = 2048, 32  # Their scores fit the cache.


class Party(NamedTuple):
    """Queries that pass over the same blocks. Each array has an entry for each of them."""

    members: np.ndarray  # Their numbers in the batch.
    words: np.ndarray  # Their codes, as the tile takes them.
    sizes: np.ndarray
    highest: np.ndarray  # This and the rest are working room.
    masks: np.ndarray
    hit: np.ndarray

    @classmethod
    def of(cls, words: np.ndarray, sizes: np.ndarray) -> Self:
        count = len(words)
        return cls(np.arange(count), words, sizes, np.empty(count, np.int32), *np.empty((2, count), np.int64))


def as_query_codes(coder: Coder, codes: Codes) -> Codes:
    return codes._replace(values=coder.tile.query_words(codes.values))


@helper
def code_radius(rule: Any, coded: Any, codes: Any, q: int, distance: float) -> float:
    """How far from a query's code the code of a row at this distance can lie."""
    return (rule.reach(distance) * coded.tile.gain + coded.error + codes.errors[q]) * SLACK


@helper
def highest_score(rule: Any, coded: Any, codes: Any, q: int, distance: float) -> int:
    """The score past which a row is farther than this from a query."""
    radius = code_radius(rule, coded, codes, q, distance)
    return int(np.floor(min(coded.tile.highest_score(radius, codes.sizes[q]), HIGHEST_INT32)))


@helper
def _highest_of_use(rule: Any, coded: Any, codes: Any, best: Any, q: int, least_row: int) -> int:
    """The score past which no row numbered `least_row` or more is of use to a query."""
    distance = limit(best, q)
    if least_row > best.rows[q, best.k - 1]:  # It would lose a tie.
        distance = rule.next_lower(distance)
    return highest_score(rule, coded, codes, q, distance)


@helper
def sweep_blocks(
    rule: Any, source: Any, coded: Any, first: int, last: int, queries: Any, codes: Any, best: Any,
    party: Any, count: int,
) -> int:  # fmt: skip
    """Return the number of rows measured. A block stays in the cache while the whole party passes it."""
    tile, blocks, sizes = coded.tile, coded.blocks, coded.sizes
    members, words, own_sizes, highest, masks, hit = party
    measured = 0
    for i in range(count):
        highest[i] = _highest_of_use(rule, coded, codes, best, members[i], 0)
    for block in range(first, last):
        hits = i = 0
        while i + GROUP <= count:
            if passing_rows(tile, blocks, sizes, block, words, own_sizes, i, GROUP, highest, masks):
                for member in range(i, i + GROUP):
                    hit[hits] = member
                    hits += masks[member] != 0
            i += GROUP
        while i < count:
            passing_rows(tile, blocks, sizes, block, words, own_sizes, i, 1, highest, masks)
            hit[hits] = i
            hits += masks[i] != 0
            i += 1
        numbers = coded.numbers[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS]
        least_row = numbers[0] + source.first_row if block >= coded.ascending_from else 0
        for h in range(hits):
            source.points.fetch(np.int64(numbers[min(lowest_bit(masks[hit[h]]), len(numbers) - 1)]))
        for h in range(hits):
            q, mask = members[hit[h]], masks[hit[h]]
            cutoff = rule.cutoff(limit(best, q))
            while mask:
                place = lowest_bit(mask)
                mask ^= 1 << place
                row: Any = np.int64(numbers[place]) if place < len(numbers) else -1
                if row >= 0 and not is_barred(source, row):
                    measured += 1
                    offer(best, q, source, row, rule.distance(source.points, row, queries, q, cutoff))
            highest[hit[h]] = _highest_of_use(rule, coded, codes, best, q, least_row)
    return measured


@helper
def score_blocks(
    tile: Any, blocks: np.ndarray, sizes: np.ndarray, words: np.ndarray, own_sizes: np.ndarray,
    scores: np.ndarray,
) -> None:  # fmt: skip
    """Write the scores of all these blocks for each of these queries, a line a query."""
    count, stride = len(words), scores.shape[1]
    grouped = count - count % GROUP
    for block in range(len(blocks)):
        for i in range(0, grouped, GROUP):
            store_scores(tile, blocks, sizes, block, words, own_sizes, i, GROUP, scores, stride)
        for i in range(grouped, count):
            store_scores(tile, blocks, sizes, block, words, own_sizes, i, 1, scores, stride)


@helper
def open_with_blocks(
    rule: Any, source: Any, coded: Any, first: int, last: int, queries: Any, codes: Any, best: Any,
    party: Any, count: int, scores: np.ndarray,
) -> int:  # fmt: skip
    """As `sweep_blocks`, but all the blocks are scored before any row is measured.

    A sweep measures every row that is among the best so far, and early on that is most rows. Here the
    lowest scores go first, which leaves few others within the bound.
    """
    base, n_rows, measured = first * BLOCK_ROWS, (last - first) * BLOCK_ROWS, 0
    for start in range(0, count, len(scores)):
        stop = min(start + len(scores), count)
        words, own_sizes = party.words[start:stop], party.sizes[start:stop]
        score_blocks(coded.tile, coded.blocks[first:last], coded.sizes[base:], words, own_sizes, scores)
        for i in range(stop - start):
            q, own_scores = party.members[start + i], scores[i, :n_rows]
            low = _low_score(own_scores, best.k)
            highest = np.int32(_highest_of_use(rule, coded, codes, best, q, 0))
            for is_early in (True, False):
                for at in range(0, n_rows, BLOCK_ROWS):
                    line = load(own_scores, at, BLOCK_ROWS)
                    mask = bits(line <= highest) & (bits(line <= low) if is_early else bits(line > low))
                    while mask:
                        place = lowest_bit(mask)
                        mask ^= 1 << place
                        row: Any = np.int64(coded.numbers[base + at + place])
                        if own_scores[at + place] <= highest and row >= 0 and not is_barred(source, row):
                            measured += 1
                            cutoff = rule.cutoff(limit(best, q))
                            offer(best, q, source, row, rule.distance(source.points, row, queries, q, cutoff))
                            highest = np.int32(_highest_of_use(rule, coded, codes, best, q, 0))
    return measured


@helper
def lane_minima(scores: np.ndarray) -> Any:
    """The lowest score at each place of a block."""
    minima = load(scores, 0, BLOCK_ROWS)
    for at in range(BLOCK_ROWS, len(scores), BLOCK_ROWS):
        line = load(scores, at, BLOCK_ROWS)
        minima = where(line < minima, line, minima)
    return minima


@helper
def _low_score(scores: np.ndarray, k: int) -> Any:
    """A score that k rows reach, and few more: the k-th lowest of the lanes' minima."""
    minima, low = lane_minima(scores), np.int32(HIGHEST_INT32)
    if k == 1:
        return np.int32(smallest(widen(minima)))
    for place in range(BLOCK_ROWS):
        if count_bits(bits(minima <= lane(minima, place))) >= k:
            low = min(low, lane(minima, place))
    return low
