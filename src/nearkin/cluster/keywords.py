"""The words that set each cluster of texts apart."""

from collections import Counter
from itertools import chain

import numpy as np

from nearkin.cluster.table import Table
from nearkin.tables.members import sample_rows
from nearkin.tables.traits import MOST_TRAITS, NOTABLE, Trait
from nearkin.tables.words import NO_WORDS, words_of

READ_ROWS = 2000  # Of each cluster.


class Keyword(Trait):
    """Its `level` is the word, and its `value` the share of the cluster's rows that have it."""

    @property
    def subject(self) -> str:
        return f'{self.column} has "{self.level}"'


def find_keywords(table: Table, groups: list[np.ndarray]) -> list[list[Trait]]:
    """`groups` holds each cluster's rows."""
    column = " or ".join(table.schema.columns[j].name for j in table.schema.positions("texts").tolist())
    shares, overall = [_shares(table.cells.texts, rows) for rows in groups], dict[str, float]()
    for rows, own in zip(groups, shares, strict=True):
        for word, share in own.items():
            overall[word] = overall.get(word, 0) + share * len(rows) / len(table.cells)

    def keyword(word: str, share: float) -> Trait:
        usual = overall[word]
        return Keyword(column, word, share, usual, (share - usual) / max(usual * (1 - usual), 1e-12) ** 0.5)

    def strength(trait: Trait) -> float:
        return trait.deviations * trait.value**0.5  # A word says little if few members have it.

    ranked = (
        sorted(map(keyword, own, own.values(), strict=True), key=strength, reverse=True) for own in shares
    )
    return [[trait for trait in traits[:MOST_TRAITS] if strength(trait) >= NOTABLE / 2] for traits in ranked]


def _shares(texts: np.ndarray, rows: np.ndarray) -> dict[str, float]:
    read = texts[rows[sample_rows(len(rows), READ_ROWS, np.random.default_rng(0))]].tolist()
    counts = Counter(chain.from_iterable(dict.fromkeys(words_of(row)) for row in read))
    return {word: count / len(read) for word, count in counts.items() if word != NO_WORDS}
