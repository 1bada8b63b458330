"""The part of a tree that fits on a page: its last merges, with whole subtrees as tips."""

from collections import Counter
from typing import NamedTuple, Self

import numpy as np

from nearkin.cluster.tree import Tree


class Branches(NamedTuple):
    tips: np.ndarray  # Nodes, in the order of their leaves.
    merges: np.ndarray  # The nodes above them, lowest first.
    children: np.ndarray  # Two for each merge.
    places: np.ndarray  # Along the leaves, for each node of the whole tree.
    clusters: np.ndarray  # The cluster that a node lies in, or -1 if it spans several.

    @classmethod
    def of(cls, tree: Tree, n_tips: int, n_clusters: int, *, by_size: bool = False) -> Self:
        """Tips stand 1 apart from 0, or `by_size` in the middle of their leaves."""
        n_tips = min(n_tips, tree.n_leaves)
        tips, merges = tree.tops(n_tips), np.arange(tree.root + 2 - n_tips, tree.root + 1)
        children, places = tree.children[merges - tree.n_leaves], np.zeros(tree.root + 1)
        places[tips] = tree.starts[tips] + (tree.sizes[tips] - 1) / 2 if by_size else np.arange(n_tips)
        for node, (left, right) in zip(merges.tolist(), children.tolist(), strict=True):
            places[node] = (places[left] + places[right]) / 2
        clusters = tree.starts[tree.tops(n_clusters)].searchsorted(tree.starts, "right") - 1
        clusters[tree.root + 2 - n_clusters :] = -1
        return cls(tips, merges, children, places, clusters)


def tip_label(tree: Tree, names: np.ndarray, node: int) -> str:
    """A leaf's name, or a subtree's size and commonest name."""
    rows = tree.leaves[tree.starts[node] :][: tree.sizes[node]]
    if names.dtype != object:
        return f"row {rows[0]}" if len(rows) == 1 else f"{len(rows):,} rows"
    name, times = Counter(names[rows[:2000]].tolist()).most_common(1)[0]
    if len(rows) == 1:
        return str(name)
    if times == min(len(rows), 2000):
        return f"{name} ({len(rows):,})"
    return f"{name} and {len(rows) - 1:,} more" if times == 1 else f"{len(rows):,} rows, {times:,} {name}"
