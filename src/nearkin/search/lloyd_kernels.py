"""The compiled steps of Lloyd's iteration.

Rows lie across the lanes and centres stream past, so a few centres waste no lanes. Codes settle a
row only if its nearest centre leads by more than rounding can explain; the rest are measured.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics.points import LANES
from nearkin.metrics.rules import SLACK
from nearkin.runtime.kernels import helper, kernel
from nearkin.runtime.tiles import BLOCK_ROWS, GROUP, store_scores
from nearkin.runtime.vectors import bits, load, load_first, lowest_bit, splat, store, where, widen

HIGHEST = 2**31 - 1
WIDE = 16  # Lanes of scores.
AHEAD = 4  # Blocks by which fetching runs ahead.
BLUNT = 64  # A code distance of fewer errors than this says little about the true one.


class Centres(NamedTuple):
    points: Any  # Dense float64.
    stale: np.ndarray  # Those to score, which is all unless the last scores were kept.
    words: np.ndarray  # The codes of those as queries, padded to whole groups.
    sizes: np.ndarray
    tags: np.ndarray  # Centre c's number, or ~c if its code was clipped, and so bounds only from below.
    error: float  # Of a row's code and a centre's together.
    clipped: int  # The size from which a code may have been clipped.


class Assignment(NamedTuple):
    """int32 arrays, padded to whole blocks."""

    labels: np.ndarray  # -1 before the first round.
    former: np.ndarray  # The label before the last round, for rows that moved in it.
    runner_up: np.ndarray  # Half the squared code distance to the second nearest centre.
    moved: np.ndarray  # int64: a bit for each row, a word for each block.


@kernel
def assign_blocks(
    rule: Any, points: Any, coded: Any, centres: Any, state: Any, first: int, last: int,
    kept: np.ndarray, spare: np.ndarray, leaders: np.ndarray,
) -> None:  # fmt: skip
    """Label each row with its nearest centre, the lowest among equals.

    Scores are laid out [centre][row of a block], in `kept` for each block if it has room, or else in `spare`.
    """
    count, n_rows = len(centres.tags), len(points.values)
    lead = 8 * centres.error * centres.error * SLACK
    for block in range(first, last):
        base = block * BLOCK_ROWS
        blocks, sizes = coded.blocks[block:], coded.sizes[base:]
        scores = kept[block] if len(kept) else spare
        for c in range(0, len(centres.stale), GROUP):
            store_scores(coded.tile, blocks, sizes, 0, centres.words, sizes, c, GROUP, spare, BLOCK_ROWS)
        for i in range(len(centres.stale) if len(kept) else 0):
            for at in range(0, BLOCK_ROWS, WIDE):
                store(scores, centres.stale[i] * BLOCK_ROWS + at, load(spare, i * BLOCK_ROWS + at, WIDE))
        doubtful = differs = 0
        for at in range(0, BLOCK_ROWS, WIDE):
            best = second = tag = splat(np.int32(HIGHEST), WIDE)
            for c in range(count):
                score = load(scores, c * BLOCK_ROWS + at, WIDE) + centres.sizes[c]
                leads = score < best
                second = where(leads, best, where(score < second, score, second))
                best, tag = where(leads, score, best), where(leads, centres.tags[c], tag)
            # A score s stands for a squared distance from 2s to 2s + 2, and √a - √b > (a - b) / 2√a.
            gap = widen(second) - widen(best) - 1.0
            close = (gap <= 0.0) | (gap * gap <= widen(second) * lead)
            doubtful |= bits(close | (tag < 0) | (load(sizes, at, WIDE) >= centres.clipped)) << at
            differs |= bits(tag != load(state.labels, base + at, WIDE)) << at
            store(leaders, at, tag)
            store(state.runner_up, base + at, second)
        _fetch(points, base, doubtful)
        pending, moved = doubtful | differs, 0
        while pending:
            place = lowest_bit(pending)
            pending ^= 1 << place
            row = base + place
            label: Any = np.int64(leaders[place])
            if row >= n_rows:
                break
            if doubtful >> place & 1:
                label = _nearest(rule, points, row, centres, max(label, ~label), scores, coded.tile.gain)
            if label != state.labels[row]:
                state.former[row], state.labels[row] = state.labels[row], label
                moved |= 1 << place
        state.moved[block] = moved


@helper
def _nearest(
    rule: Any, points: Any, row: int, centres: Any, leader: int, scores: np.ndarray, gain: float
) -> int:
    """Measure the leading centre, and then each that its score cannot rule out."""
    label, least = leader, rule.distance(points, row, centres.points, leader, np.inf)
    reach = (least * gain + centres.error) * SLACK
    highest = np.int64(min(reach * reach / 2, float(HIGHEST)))
    for c in range(len(centres.tags)):
        if scores[c, row % BLOCK_ROWS] + centres.sizes[c] <= highest and c != leader:
            distance = rule.distance(points, row, centres.points, c, np.inf)
            if distance < least or (distance == least and c < label):
                label, least = c, distance
    return label


class Totals(NamedTuple):
    sums: np.ndarray  # Of weight * (row - origin), padded to whole vectors.
    masses: np.ndarray
    counts: np.ndarray
    peaks: np.ndarray  # How large the sums and masses have been, which sets their rounding errors.


@kernel
def move_rows(
    points: Any, weights: np.ndarray, origin: np.ndarray, state: Any, totals: Any, first: int, last: int
) -> None:
    """Take the moved rows of some blocks off their former clusters' totals, and onto their new ones'."""
    values, sums = points.values, totals.sums
    columns, width = values.shape[1], sums.shape[1]
    for block in range(first, last):
        coming = min(block + AHEAD, last - 1)
        _fetch(points, coming * BLOCK_ROWS, state.moved[coming])
        pending = state.moved[block]
        while pending:
            row = block * BLOCK_ROWS + lowest_bit(pending)
            pending &= pending - 1
            for sign in range(-1, 2, 2):
                cluster = state.labels[row] if sign > 0 else state.former[row]
                if cluster >= 0:
                    weight = sign * (weights[row] if len(weights) else 1.0)
                    totals.masses[cluster] += weight
                    totals.counts[cluster] += sign
                    for j in range(0, columns, LANES):
                        value = widen(load_first(values, row * columns + j, columns - j, LANES))
                        share = (value - load(origin, j, LANES)) * weight
                        store(sums, cluster * width + j, load(sums, cluster * width + j, LANES) + share)


@helper
def _fetch(points: Any, base: int, mask: int) -> None:
    while mask:
        points.fetch(base + lowest_bit(mask))
        mask &= mask - 1


@kernel
def measure_rows(
    rule: Any, points: Any, coded: Any, centres: Any, state: Any, start: int, stop: int,
    nearest: np.ndarray, second: np.ndarray,
) -> None:  # fmt: skip
    """Each row's exact distance to its centre and, if `second` has room, the rough one to the next."""
    for row in range(start, stop):
        label = state.labels[row]
        nearest[row] = rule.distance(points, row, centres.points, np.int64(label), np.inf)
        if len(second):
            rough = math.sqrt(2.0 * max(state.runner_up[row], 0))
            second[row] = rough / coded.tile.gain
            if coded.sizes[row] >= centres.clipped or rough < BLUNT * centres.error:
                second[row] = np.inf
                for c in range(len(centres.tags)):
                    if c != label:
                        second[row] = min(second[row], rule.distance(points, row, centres.points, c, np.inf))


@kernel
def small_rounds(
    rule: Any, points: Any, weights: np.ndarray, centres: Any, gain: float, labels: np.ndarray,
    sums: np.ndarray, masses: np.ndarray, firsts: np.ndarray, most: int, tolerance: float, enough: float,
) -> tuple[int, bool]:  # fmt: skip
    """Whole rounds from `labels`, for rows so few that a call from Python would cost more than a round.

    Moves `centres`, and returns the rounds made and whether they are the last. An empty cluster stops it.
    """
    values, places = points.values, centres.values
    for done in range(most):
        for c in range(len(masses)):
            masses[c] = 0.0
            for j in range(values.shape[1]):
                sums[c, j] = 0.0
        for row in range(len(values)):
            c, weight = labels[row], weights[row] if len(weights) else 1.0
            if masses[c] == 0:  # Offsets from a member keep their digits, however far the centre has to go.
                firsts[c] = row
            masses[c] += weight
            for j in range(values.shape[1]):
                sums[c, j] += (np.float64(values[row, j]) - values[firsts[c], j]) * weight
        for mass in masses:
            if mass == 0:
                return done, False
        shifted = saved = 0.0
        for c in range(len(masses)):
            for j in range(values.shape[1]):
                mean = values[firsts[c], j] + sums[c, j] / masses[c]
                square, places[c, j] = ((mean - places[c, j]) * gain) ** 2, mean
                shifted, saved = shifted + square, saved + square * masses[c]
        moved = 0
        for row in range(len(values)):
            label, least = 0, np.inf
            for c in range(len(masses)):
                distance = rule.distance(points, row, centres, c, np.inf)
                label, least = (c, distance) if distance < least else (label, least)
            moved += label != labels[row]
            labels[row] = label
        if not moved or shifted <= tolerance or saved <= enough:
            return done + 1, True
    return most, True
