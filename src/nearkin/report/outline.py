"""A dendrogram in text."""

import numpy as np

from nearkin.cluster.tree import Tree
from nearkin.report.branches import Branches, tip_label

LEFT, RIGHT, UP, DOWN = 1, 2, 4, 8
STROKES = " ───│┘└┴│┐┌┬│┤├┼"  # By the sum of the directions that a cell reaches out in.
LONGEST_LABEL = 48


def outline(tree: Tree, names: np.ndarray, n_clusters: int, lines: int, width: int) -> str:
    """The root is on the left, and heights fall to 0 at the labels, each of which starts with its cluster."""
    branches = Branches.of(tree, max(lines, 1), n_clusters)
    width, top = max(width, 8), tree.heights.max() or 1.0
    cells = np.zeros((len(branches.tips), width), int)
    line = {node: place for place, node in enumerate(branches.tips.tolist())}
    column = dict.fromkeys(line, width - 1)
    for node, (upper, lower) in zip(branches.merges.tolist(), branches.children.tolist(), strict=True):
        # A merge stands left of its parts while there is room, so that close heights keep their order.
        at = max(
            0, min(round((1 - tree.heights[node] / top) * (width - 2)), column[upper] - 1, column[lower] - 1)
        )
        for child in (upper, lower):
            cells[line[child], at : column[child]] |= RIGHT
            cells[line[child], at + 1 : column[child] + 1] |= LEFT
        cells[line[upper] : line[lower], at] |= DOWN
        cells[line[upper] + 1 : line[lower] + 1, at] |= UP
        line[node], column[node] = (line[upper] + line[lower]) // 2, at
    text = []
    for strokes, node in zip(cells.tolist(), branches.tips.tolist(), strict=True):
        cluster = (
            "several"
            if branches.clusters[node] < 0
            else f"{branches.clusters[node]:>{len(str(n_clusters - 1))}}"
        )
        label = " ".join(tip_label(tree, names, node).split())
        label = label if len(label) <= LONGEST_LABEL else label[: LONGEST_LABEL - 1] + "…"
        text.append(f"{''.join(STROKES[cell] for cell in strokes)} [{cluster}] {label}")
    return "\n".join([f"{f'{tree.heights.max():.4g}':<{width - 1}}0 [cluster]", *text])
