"""The dendrogram. A large tree shows its top, with a wedge for each subtree below."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from nearkin.cluster.tree import Tree
from nearkin.report.branches import Branches, tip_label
from nearkin.report.figures import MUTED, colour, new_figure, plain, save_figure

MOST_LEAVES, TIPS, MOST_TIPS = 200, 50, 150
LINE_INCHES = 0.15
MOST_MARKED = 40


def dendrogram(model: Any, n_clusters: int, path: Any = None) -> Figure:
    tree, names = model.tree_, model.subjects_.names
    n_tips = tree.n_leaves if tree.n_leaves <= MOST_LEAVES else min(max(TIPS, 2 * n_clusters), MOST_TIPS)
    branches = Branches.of(tree, n_tips, n_clusters)
    figure = new_figure(8, max(3.0, 1.2 + LINE_INCHES * n_tips))
    axes = figure.subplots()
    draw_branches(axes, tree, branches, np.full(n_tips, 0.4))
    axes.set_ylim(n_tips - 0.3, -0.7)
    axes.set_yticks(
        range(n_tips), [plain(tip_label(tree, names, node)) for node in branches.tips], fontsize=8
    )
    axes.tick_params(axis="y", left=False, labelleft=False, labelright=True, length=0)
    for label, node in zip(axes.get_yticklabels(), branches.tips, strict=True):
        label.set_color(_shade(branches.clusters[node]))
    if 1 < n_clusters < tree.n_leaves:
        level = np.maximum.accumulate(tree.heights)[tree.root + 1 - n_clusters :][:2].mean()
        axes.axvline(level, color=MUTED, linestyle=":", linewidth=1)
        for number, node in enumerate(tree.tops(n_clusters) if n_clusters <= MOST_MARKED else []):
            box = {"boxstyle": "round,pad=0.2", "color": colour(number)}
            style: dict[str, Any] = {
                "color": "white",
                "fontsize": 7,
                "ha": "center",
                "va": "center",
                "bbox": box,
            }
            axes.text(level, branches.places[node], str(number), **style)
    settings = model.settings()
    axes.set_xlabel(f"Height: {settings['linkage']} linkage, {plain(settings['metric'])} distance")
    axes.set_title(f"{tree.n_leaves:,} rows in {n_clusters:,} cluster{'s' * (n_clusters != 1)}", loc="left")
    axes.spines[["left", "right", "top"]].set_visible(False)
    return save_figure(figure, path)


def draw_branches(axes: Axes, tree: Tree, branches: Branches, half_widths: np.ndarray) -> None:
    """With the root on the left. A tip of many rows is a wedge that reaches `half_widths` to each side."""
    heights, places = tree.heights, branches.places
    parents, children = branches.merges.repeat(2), branches.children.ravel()
    corners = [
        (heights[a], places[b]) for a, b in ((parents, parents), (parents, children), (children, children))
    ]
    shades = [_shade(cluster) for cluster in branches.clusters[children]]
    axes.add_collection(LineCollection(list(np.transpose(corners, (2, 0, 1))), colors=shades, linewidths=1.1))
    wedges = [
        (
            [(heights[node], places[node]), (0, places[node] - half), (0, places[node] + half)],
            branches.clusters[node],
        )
        for node, half in zip(branches.tips, half_widths, strict=True)
        if tree.sizes[node] > 1
    ]
    shades = [_shade(cluster) for _, cluster in wedges]
    axes.add_collection(
        PolyCollection([shape for shape, _ in wedges], facecolors=shades, linewidths=0, alpha=0.55)
    )
    axes.set_xlim(1.03 * (heights.max() or 1), 0)


def _shade(cluster: int) -> str:
    return MUTED if cluster < 0 else colour(cluster)
