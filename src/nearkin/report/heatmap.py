"""The clustered heat map: a table's numbers, with a tree for the rows and one for the columns."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from nearkin.cluster import Hierarchy
from nearkin.cluster.tree import Tree
from nearkin.report.branches import Branches, tip_label
from nearkin.report.dendrogram import draw_branches
from nearkin.report.figures import FAINT, MUTED, colour, new_figure, plain, save_figure
from nearkin.runtime.errors import InputError
from nearkin.tables.members import means_by_cluster, membership

MOST_ROWS = MOST_COLUMNS = 800  # About one a pixel.
NAMED_ROWS, NAMED_COLUMNS, TIPS, RUNS_NAMED = 90, 70, 300, 40
LIMIT = 2.5  # Standard deviations at the ends of the colour scale.


def has_heatmap(model: Any) -> bool:
    subjects = model.subjects_
    return bool(subjects.is_table and subjects.table.cells.numbers.size and subjects.table.encoder)


def heatmap(model: Any, n_clusters: int, path: Any = None) -> Figure:
    if not has_heatmap(model):
        raise InputError(
            "A heat map shows columns of numbers, and these rows have none. Plot the dendrogram."
        )
    tree, table = model.tree_, model.subjects_.table
    schema, cells, shrink = table.schema, table.cells, table.encoder.scaler.shrink
    n_rows, n_columns = cells.numbers.shape
    values, kept = _standardised(cells.numbers * shrink, shrink)
    bands = np.empty(n_rows, np.int64)  # Rows that would share a line of pixels are averaged.
    bands[tree.leaves] = np.arange(n_rows) * min(n_rows, MOST_ROWS) // n_rows
    values = means_by_cluster(membership(bands), values)
    columns = Hierarchy(scale=None, n_clusters=1).fit(np.nan_to_num(values.T)).tree_

    figure = new_figure(10, float(np.clip(3 + 0.11 * n_rows, 4.5, 11)))
    grid = figure.add_gridspec(2, 3, width_ratios=(1.6, 0.15, 8), height_ratios=(1, 8), wspace=0, hspace=0)
    main = figure.add_subplot(grid[1, 2])
    side, key = (figure.add_subplot(grid[1, j]) for j in (0, 1))
    extent = (-0.5, len(kept) - 0.5, n_rows - 0.5, -0.5)
    style: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest", "extent": extent}
    shades = colormaps["RdBu_r"].with_extremes(bad=MUTED)
    image = main.imshow(values[:, columns.leaves], cmap=shades, vmin=-LIMIT, vmax=LIMIT, **style)
    labels = model.cut(n_clusters)[tree.leaves]
    key.imshow(to_rgba_array([colour(c) for c in labels[:: n_rows // 2000 + 1]])[:, None], **style)
    branches = Branches.of(tree, TIPS, n_clusters, by_size=True)
    draw_branches(side, tree, branches, (tree.sizes[branches.tips] - 1) / 2)
    side.set_ylim(extent[2:])
    for edge in np.flatnonzero(np.diff(labels))[: RUNS_NAMED * (n_clusters <= RUNS_NAMED)]:
        main.axhline(edge + 0.5, color="black", linewidth=0.6)
    _draw_columns(figure.add_subplot(grid[0, 2], sharex=main), columns)
    _name_rows(main, tree, model.subjects_.names, n_clusters)
    names = [schema.columns[j].name for j in schema.positions("numbers")[kept[columns.leaves]].tolist()]
    if len(kept) <= NAMED_COLUMNS:
        main.set_xticks(range(len(kept)), [plain(name, 24) for name in names], rotation=90, fontsize=7)
    else:
        main.set_xticks([])
        some = f"The {len(kept):,} most variable of " * (len(kept) < n_columns)
        main.set_xlabel(f"{some}{n_columns:,} columns")
    corner = figure.add_subplot(grid[0, 0])
    bar = figure.colorbar(image, corner.inset_axes((0.05, 0.6, 0.9, 0.15)), orientation="horizontal")
    bar.set_label("SD from column mean", fontsize=7)
    bar.ax.tick_params(labelsize=7)
    main.spines[:].set_color(FAINT)
    for axes in (side, key, corner):
        axes.set_axis_off()
    return save_figure(figure, path)


def _standardised(shrunk: np.ndarray, shrink: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The most variable columns in standard deviations from their means, and which those are."""
    everyone = membership(np.zeros(len(shrunk), np.int64))
    shrunk -= means_by_cluster(everyone, shrunk)
    spreads = np.sqrt(np.nan_to_num(means_by_cluster(everyone, np.square(shrunk))[0]))
    kept = np.sort(np.argsort(-spreads / shrink, kind="stable")[:MOST_COLUMNS])
    return shrunk[:, kept] / np.where(spreads > 1e-13, spreads, np.inf)[kept], kept


def _draw_columns(axes: Axes, tree: Tree) -> None:
    branches = Branches.of(tree, tree.n_leaves, 1)
    left, right = branches.children.T
    ends = ((left, left), (left, branches.merges), (right, branches.merges), (right, right))
    corners = np.transpose([(branches.places[a], tree.heights[b]) for a, b in ends], (2, 0, 1))
    axes.add_collection(LineCollection(list(corners), colors=MUTED, linewidths=0.6), autolim=False)
    axes.set_ylim(0, 1.03 * (tree.heights.max() or 1))
    axes.set_axis_off()


def _name_rows(axes: Axes, tree: Tree, names: np.ndarray, n_clusters: int) -> None:
    """Every row if there is room, and else each cluster that is tall enough."""
    if tree.n_leaves <= NAMED_ROWS:
        nodes, texts = tree.leaves, [plain(tip_label(tree, names, row), 28) for row in tree.leaves]
    else:
        tall = [
            (c, node)
            for c, node in enumerate(tree.tops(n_clusters))
            if tree.sizes[node] * NAMED_ROWS >= tree.n_leaves
        ]
        nodes = np.array([node for _, node in tall], np.int64)
        texts = [plain(f"{c}: {tip_label(tree, names, node)}", 32) for c, node in tall]
    axes.set_yticks(tree.starts[nodes] + (tree.sizes[nodes] - 1) / 2, texts, fontsize=7)
    axes.tick_params(length=0, labelleft=False, labelright=True)
