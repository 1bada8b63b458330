"""Reading a linkage matrix: the order of its leaves, its cuts and its Newick text. Nothing recurses."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nearkin.runtime.kernels import kernel


class Tree:
    """Nodes are numbered as SciPy does: the leaves from 0, then the merges in order."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.n_leaves = n = len(matrix) + 1
        self.root = 2 * n - 2
        self.children = matrix[:, :2].astype(np.int64)
        self.heights = np.concatenate([np.zeros(n), matrix[:, 2]])
        self.sizes = np.concatenate([np.ones(n, np.int64), matrix[:, 3].astype(np.int64)])

    @cached_property
    def starts(self) -> np.ndarray:
        """The place of each node's first leaf, from the left of the dendrogram."""
        _place_nodes(self.children, self.sizes, starts := np.zeros_like(self.sizes))
        return starts

    @cached_property
    def leaves(self) -> np.ndarray:
        """The rows from left to right."""
        return np.argsort(self.starts[: self.n_leaves])

    def tops(self, count: int) -> np.ndarray:
        """The nodes that are left when the last `count - 1` merges are undone, from left to right."""
        kept = self.n_leaves - count
        nodes = self.children[kept:].ravel() if count > 1 else np.array([self.root])
        nodes = nodes[nodes < self.n_leaves + kept]
        return nodes[np.argsort(self.starts[nodes])]

    def cut(self, count: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The cluster of each row, numbered from the left."""
        places = self.starts[: self.n_leaves][rows]
        return self.starts[self.tops(count)].searchsorted(places, "right") - 1

    def count_at(self, height: float) -> int:
        """The clusters that are left when merging stops at the first merge above `height`."""
        return 1 + int((np.maximum.accumulate(self.heights) > height).sum())

    def newick(self, names: Sequence[object]) -> str:
        """A branch's length is the height of the merge above it less that of the merge below."""
        heights, children, parts = self.heights.tolist(), self.children.tolist(), []
        waiting: list[int | str] = [";", self.root]
        while waiting:
            node = waiting.pop()
            if isinstance(node, str):
                parts.append(node)
            elif node < self.n_leaves:
                parts.append(_quoted(str(names[node])))
            else:
                left, right = children[node - self.n_leaves]
                lengths = [f":{heights[node] - heights[child]:.12g}" for child in (left, right)]
                waiting += [lengths[1] + ")", right, lengths[0] + ",", left, "("]
        return "".join(parts)


@kernel
def _place_nodes(children: np.ndarray, sizes: np.ndarray, starts: np.ndarray) -> None:
    for merge in range(len(children) - 1, -1, -1):
        left, right = children[merge, 0], children[merge, 1]
        starts[left] = starts[len(children) + 1 + merge]
        starts[right] = starts[left] + sizes[left]


def _quoted(name: str) -> str:
    """Outside quotes, Newick would take an underscore for a space."""
    if re.fullmatch(r"[A-Za-z0-9.+\-/]+", name):
        return name
    return "'" + re.sub(r"[\x00-\x1f]", " ", name).replace("'", "''") + "'"
