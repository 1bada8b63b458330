"""Edit distances between strings: Levenshtein's, and Damerau's, in which a swap of neighbours is one edit."""

from typing import Any

import numpy as np

from nearkin.metrics.base import Axioms, Metric, Role
from nearkin.metrics.bounds import Screen
from nearkin.metrics.bounds.letters import letter_screen
from nearkin.metrics.inputs import string_points
from nearkin.metrics.points import LETTERS_A_WORD, Points
from nearkin.metrics.rules import Count
from nearkin.runtime.kernels import helper, method, rare_helper
from nearkin.runtime.vectors import bits, count_bits, load

SHORTEST, SHORT = 16, 32  # A query of up to this many letters needs fewer comparisons and no scratch room.


@helper
def _advance(matches: int, rises: int, falls: int, rise_in: int, fall_in: int) -> tuple[int, int, int, int]:
    """One letter's step through 64 cells of the edit table (Myers' bit-vector algorithm).

    Bit i of `rises` or `falls` says that cell i + 1 of the column is one more or less than cell i.
    The other two say the same of the step from the last column, at the top and then at the bottom.
    """
    either = matches | fall_in
    carried = np.int64(np.uint64(either & rises) + np.uint64(rises))  # Only unsigned sums may wrap.
    same_diagonal: Any = (carried ^ rises) | either | falls
    step_rises, step_falls = falls | ~(same_diagonal | rises), same_diagonal & rises
    above_rises, above_falls = (step_rises << 1) | rise_in, (step_falls << 1) | fall_in
    rises, falls = above_falls | ~(same_diagonal | above_rises), same_diagonal & above_rises
    return rises, falls, (step_rises >> 63) & 1, (step_falls >> 63) & 1


@helper
def _net_rise(rises: int, falls: int, cells: int) -> int:
    used = ~(-1 << cells) if cells < 64 else -1
    return count_bits(rises & used) - count_bits(falls & used)


@rare_helper
def _long_levenshtein(text: np.ndarray, queries: Any, start: int, length: int) -> int:
    words = (length + LETTERS_A_WORD - 1) // LETTERS_A_WORD
    column = queries.scratch
    for word in range(words):
        column[2 * word], column[2 * word + 1] = -1, 0
    for letter in text:
        rise, fall = 1, 0
        for word in range(words):
            matches = bits(load(queries.letters, start + word * LETTERS_A_WORD, LETTERS_A_WORD) == letter)
            column[2 * word], column[2 * word + 1], rise, fall = _advance(
                matches, column[2 * word], column[2 * word + 1], rise, fall
            )
    distance = len(text)
    for word in range(words):
        distance += _net_rise(column[2 * word], column[2 * word + 1], length - word * LETTERS_A_WORD)
    return distance


class Levenshtein(Count):
    @method
    def edits(self, text: np.ndarray, queries: Any, start: int, length: int, cutoff: float) -> float:
        return float(_levenshtein(text, queries, start, length))

    @method
    def distance(self, points: Any, row: int, queries: Any, q: int, cutoff: float) -> float:
        text = points.letters[points.offsets[row] : points.offsets[row + 1]]
        length = queries.offsets[q + 1] - queries.offsets[q]
        if abs(len(text) - length) > cutoff:
            return np.inf
        return self.edits(text, queries, queries.offsets[q], length, cutoff)


@helper
def _levenshtein(text: np.ndarray, queries: Any, start: int, length: int) -> int:
    if length > SHORT:
        return _long_levenshtein(text, queries, start, length)
    if length > SHORTEST:
        return _short_levenshtein(text, load(queries.letters, start, SHORT), length)
    return _short_levenshtein(text, load(queries.letters, start, SHORTEST), length)


@helper
def _short_levenshtein(text: np.ndarray, query: Any, length: int) -> int:
    rises, falls = -1, 0
    for letter in text:
        rises, falls, _, _ = _advance(bits(query == letter), rises, falls, 1, 0)
    return len(text) + _net_rise(rises, falls, length)


@helper
def _common_letters(text: np.ndarray, query: Any, length: int) -> int:
    """The length of the longest common subsequence. A bit is cleared for each letter that lengthens it."""
    unused = everywhere = (1 << length) - 1
    for letter in text:
        taken = unused & bits(query == letter)
        unused = ((unused + taken) | (unused - taken)) & everywhere
    return length - count_bits(unused)


class WithSwaps(Levenshtein):
    @method
    def edits(self, text: np.ndarray, queries: Any, start: int, length: int, cutoff: float) -> float:
        least = 1
        if length <= SHORT:  # No edit, not even a swap, takes more than one letter from what is in common.
            common = _common_letters(text, load(queries.letters, start, SHORT), length)
            least = max(len(text), length) - common
            if least > cutoff:
                return np.inf
        plain = _levenshtein(text, queries, start, length)
        if plain <= least:
            return float(plain)
        if plain > 2 * cutoff:  # A swap stands for at most two plain edits.
            return np.inf
        return float(_damerau(text, queries.letters[start : start + length], queries.scratch))


@rare_helper
def _damerau(text: np.ndarray, query: np.ndarray, scratch: np.ndarray) -> int:
    """The unrestricted distance, in memory linear in the query.

    A swap with letters between the pair in both strings is never better than substituting, so only
    swaps that are adjacent in one of them are tried. For each query letter, `since_match` holds the
    cost before its last match in the text, less that match's row.
    """
    n = len(query)
    far = 4 * (len(text) + n) + 4
    above, here, since_match = scratch[: n + 1], scratch[n + 1 : 2 * n + 2], scratch[2 * n + 2 : 3 * n + 3]
    for j in range(n + 1):
        above[j], here[j], since_match[j] = far, j, far
    for i in range(1, len(text) + 1):
        above, here = here, above  # Until it is overwritten, `here` is the row before `above`.
        two_above, here[0] = here[0], i
        along_row = far
        for j in range(1, n + 1):
            best = min(above[j] + 1, here[j - 1] + 1, above[j - 1] + (text[i - 1] != query[j - 1]))
            if text[i - 1] == query[j - 1]:
                since_match[j] = above[j - 2] - i if j > 1 else far
                along_row = two_above - j
            else:
                if j > 1 and text[i - 1] == query[j - 2]:
                    best = min(best, since_match[j] + i)
                if i > 1 and text[i - 2] == query[j - 1]:
                    best = min(best, along_row + j)
            two_above, here[j] = here[j], best
    return here[n]


class Edit(Metric):
    name = "edit"

    @property
    def axioms(self) -> Axioms:
        return Axioms()

    def prepare(self, data: Any, role: Role) -> Points:
        return string_points(data, self.name, role)

    def rule(self) -> Any:
        return Levenshtein()

    def screens(self, points: Points) -> list[Screen]:
        return [letter_screen(points)]

    def measuring_cost(self, points: Points) -> float:
        return 8 + 2 * points.row_length * (1 + points.row_length / LETTERS_A_WORD)


class Damerau(Edit):
    name = "damerau"

    def rule(self) -> Any:
        return WithSwaps()

    def measuring_cost(self, points: Points) -> float:
        return super().measuring_cost(points) + points.row_length**2
