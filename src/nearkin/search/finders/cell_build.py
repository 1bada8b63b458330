"""Group coded rows into cells: each row goes to the centre whose code is nearest its own.

All distances here are between codes, as the tile scores them. A saturated sum is a metric too.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import Points
from nearkin.metrics.bounds import Coder, Codes, in_blocks
from nearkin.runtime.kernels import kernel
from nearkin.runtime.threads import run_chunks
from nearkin.runtime.tiles import BLOCK_ROWS, Dot
from nearkin.runtime.vectors import bits, load, lowest_bit, smallest, widen
from nearkin.search.coded import HIGHEST_INT32, CodedRows, blank_blocks, rows_to_encode
from nearkin.search.finders.sweep import OPENING_QUERIES, lane_minima, score_blocks
from nearkin.search.lloyd import Lloyd

ROUNDS = 4  # Rough centres serve nearly as well as settled ones.
MOST_CHUNKS = 256


class Centres(NamedTuple):
    """Arrays are padded to whole blocks with copies of the first centre, which no row chooses."""

    tile: Any
    blocks: np.ndarray
    sizes: np.ndarray
    closeness: np.ndarray  # For a dot product: at most 1 over the distance between each two centres.


class Grouping(NamedTuple):
    centres: Centres
    radii: np.ndarray  # No row of a cell lies farther from its centre. -inf for an empty cell.
    starts: np.ndarray  # Cell c has the blocks from starts[c] up to starts[c + 1].
    coded: CodedRows


def learn_centres(coder: Coder, sample: np.ndarray, count: int, n_jobs: int | None) -> Centres:
    """Up to `count` centres for a sample of codes that is in random order."""
    firsts = np.unique(sample[: 4 * count].view(f"V{2 * coder.width}"), return_index=True)[1]
    values = sample.astype(np.float32)
    means = Lloyd(values, n_jobs=n_jobs).run(values[np.sort(firsts)[:count]], ROUNDS)[0]
    means = np.rint(np.concatenate([means, means[:1].repeat(-len(means) % BLOCK_ROWS, axis=0)]))
    blocks, sizes = blank_blocks(len(means) // BLOCK_ROWS, coder.width, byte_codes=False)
    blocks[:] = in_blocks(means.astype(np.int16))
    centres = Centres(coder.tile, blocks, sizes, np.empty((0, 0), np.float32))
    if not isinstance(coder.tile, Dot):
        return centres
    sizes[:] = np.vecdot(means, means) // 2
    scores = np.empty((len(means), len(means)), np.int32)
    _score_all(centres, coder.tile.query_words(means.astype(np.int16)), sizes, scores)
    closeness = np.empty(scores.shape, np.float32)
    for line, own_scores, size in zip(closeness, scores, sizes, strict=True):
        line[:] = (1 - 1e-6) / np.sqrt(np.maximum(2 * (own_scores + (size + 1.0)), 1))
    return centres._replace(closeness=closeness)


@kernel
def _score_all(centres: Any, words: np.ndarray, sizes: np.ndarray, scores: np.ndarray) -> None:
    score_blocks(centres.tile, centres.blocks, centres.sizes, words, sizes, scores)


def nearest_centres(centres: Centres, codes: Codes) -> tuple[np.ndarray, np.ndarray]:
    """The cell of each code, and at least the distance to its centre."""
    cells, scores = np.empty(len(codes.sizes), np.int16), np.empty(len(codes.sizes))
    room = np.empty((OPENING_QUERIES, len(centres.sizes)), np.int32)
    _locate(centres, centres.tile.query_words(codes.values), codes.sizes, room, cells, scores)
    return cells, np.sqrt(2 * (scores + codes.sizes + 1)) if isinstance(centres.tile, Dot) else scores


@kernel
def _locate(
    centres: Any, words: np.ndarray, sizes: np.ndarray, room: np.ndarray, cells: np.ndarray, lows: np.ndarray
) -> None:
    for start in range(0, len(words), len(room)):
        some = words[start : start + len(room)]
        score_blocks(centres.tile, centres.blocks, centres.sizes, some, sizes[start:], room)
        for i in range(len(some)):
            low, at = np.int32(smallest(widen(lane_minima(room[i])))), 0
            while not bits(load(room[i], at, BLOCK_ROWS) == low):
                at += BLOCK_ROWS
            cells[start + i] = at + lowest_bit(bits(load(room[i], at, BLOCK_ROWS) == low))
            lows[start + i] = low


def group_rows(
    coder: Coder, centres: Centres, points: Points, numbers: np.ndarray, n_jobs: int | None, byte_codes: bool
) -> Grouping:
    """One pass finds the rows' cells and a second puts them in place, so the points are read in order.

    With `byte_codes`, memory is short, so the second pass encodes them again.
    """
    n_cells, step = len(centres.sizes), rows_to_encode(coder, points)
    span = step * math.ceil(len(numbers) / step / MOST_CHUNKS)
    counts = np.zeros((math.ceil(len(numbers) / span), n_cells), np.int64)
    reaches, cells = np.full(counts.shape, -np.inf), np.empty(len(numbers), np.int16)
    kept: dict[int, Codes] = {}
    errors = []

    def encode(start: int) -> Codes:
        return coder.encode(points, numbers[start : start + step].astype(np.int64))

    def locate(first: int, last: int) -> None:
        for start in range(first, last, step):
            codes = encode(start)
            cells[start : start + step], distances = nearest_centres(centres, codes)
            np.maximum.at(reaches[first // span], cells[start : start + step], distances)
            errors.append(codes.errors.max())
            if not byte_codes:
                kept[start] = codes
        counts[first // span] = np.bincount(cells[first:last], minlength=n_cells)

    run_chunks(locate, len(numbers), span, n_jobs, "Indexing")
    starts = np.concatenate([[0], np.cumsum(-(-counts.sum(axis=0) // BLOCK_ROWS))])
    next_places = starts[:-1] * BLOCK_ROWS + np.cumsum(counts, axis=0) - counts
    blocks, sizes = blank_blocks(starts[-1], coder.width, byte_codes)
    placed = np.full(len(sizes), -1, np.int32)
    coded = CodedRows(coder.tile, blocks, sizes, placed, len(blocks), float(max(errors)))

    def place(first: int, last: int) -> None:
        for start in range(first, last, step):
            codes, some = kept.pop(start, None) or encode(start), slice(start, start + step)
            words = codes.values.astype(np.int8 if byte_codes else np.int16, copy=False).view(blocks.dtype)
            _place(coded, words, codes.sizes, numbers[some], cells[some], next_places[first // span])

    run_chunks(place, len(numbers), span, n_jobs, "Indexing")
    _push_padding_away(coded, byte_codes)
    return Grouping(centres, reaches.max(axis=0), starts, coded)


@kernel
def _place(
    coded: Any, words: np.ndarray, sizes: np.ndarray, numbers: np.ndarray, cells: np.ndarray,
    next_places: np.ndarray,
) -> None:  # fmt: skip
    for i in range(len(words)):
        place = np.uint64(next_places[cells[i]])
        next_places[cells[i]] += 1
        coded.numbers[place], coded.sizes[place] = numbers[i], sizes[i]
        for word in range(words.shape[1]):
            coded.blocks[place // np.uint64(BLOCK_ROWS), word, place % np.uint64(BLOCK_ROWS)] = words[i, word]


def _push_padding_away(coded: CodedRows, byte_codes: bool) -> None:
    """Give the padding high scores, so that it seldom passes the screen."""
    padding = np.flatnonzero(coded.numbers < 0)
    if isinstance(coded.tile, Dot):
        coded.sizes[padding] = HIGHEST_INT32
    else:
        coded.blocks[padding // BLOCK_ROWS, :, padding % BLOCK_ROWS] = 0x7F7F if byte_codes else 0x3FFF3FFF
