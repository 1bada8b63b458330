"""Free text as sparse rows of word counts or TF-IDF.

A word's column is a hash of it, so there is no vocabulary to keep, and new words need no new layout.
"""

import re
import unicodedata
from hashlib import blake2b
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy.sparse import csr_array

COLUMNS = 1 << 52
FIRST_WORD = 1 << 24  # The columns below this are left for a table's other coordinates.
NO_WORDS = ""  # Stands in an empty text, which would otherwise lie close to every short one.

# Chinese and Japanese have no spaces, so each of their letters is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+|[$£¥€%]")


def words_of(cells: Any) -> list[str]:
    """The words in one row's texts, in lower case."""
    text = " ".join(cell for cell in cells if cell)
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold()) or [NO_WORDS]


def column_of(key: str) -> int:
    digest = blake2b(key.encode(errors="surrogatepass"), digest_size=8).digest()
    return FIRST_WORD + int.from_bytes(digest) % (COLUMNS - FIRST_WORD)


def count_keys(rows: list[Any]) -> Any:
    """A sparse matrix of how often each row has each string."""
    keys = list(chain.from_iterable(rows))
    columns = {key: column_of(key) for key in set(keys)}
    indices = np.fromiter(map(columns.__getitem__, keys), np.int64, len(keys))
    counts = csr_array((np.ones(len(keys)), indices, np.cumsum([0, *map(len, rows)])), (len(rows), COLUMNS))
    counts.sum_duplicates()
    return counts


def count_words(texts: np.ndarray) -> Any:
    """All the text columns of a row form one bag of words."""
    return count_keys([words_of(row) for row in texts.tolist()])


class Words(NamedTuple):
    """How rare each word was in training. Without that, rows are plain counts."""

    columns: np.ndarray  # Ascending.
    rarities: np.ndarray | None  # One more than the columns: the last is for any other word.

    @classmethod
    def learn(cls, texts: np.ndarray, *, weighted: bool = True) -> Self:
        if not weighted:
            return cls(np.empty(0, np.int64), None)
        columns, rows_with = np.unique_counts(count_words(texts).indices)
        return cls(columns, 1 + np.log((1 + len(texts)) / (1 + np.append(rows_with, 0))))

    def places(self, columns: np.ndarray) -> np.ndarray:
        """Where each column is among the known ones; one past the end if it is not."""
        found = np.minimum(self.columns.searchsorted(columns), len(self.columns) - 1)
        return np.where(self.columns[found] == columns, found, len(self.columns))

    def points(self, texts: np.ndarray) -> Any:
        """Counts, or else rows of length 1 in which a word weighs (1 + log count) times its rarity."""
        rows = count_words(texts)
        if self.rarities is not None and len(texts):
            rows.data = (1 + np.log(rows.data)) * self.rarities[self.places(rows.indices)]
            rows.data /= np.sqrt(np.add.reduceat(rows.data**2, rows.indptr[:-1])).repeat(np.diff(rows.indptr))
        return rows
