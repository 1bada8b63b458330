"""The cluster map, the curves behind the number of clusters, and the page that gathers it all."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nearkin.cluster import Hierarchy
from nearkin.cluster.choosing import Choice
from nearkin.cluster.projection import project
from nearkin.cluster.subjects import Subjects
from nearkin.report.figures import INK, MUTED, colour, new_figure, plain, save_figure
from nearkin.report.heatmap import has_heatmap
from nearkin.report.page import Page

MOST_MARKED, MOST_DETAILED, MOST_LISTED, MEMBERS_LISTED = 60, 40, 500, 30


def cluster_map(subjects: Subjects, labels: np.ndarray, path: Any = None) -> Figure:
    rows, places, axis_names = project(subjects, labels)
    figure, shown, count = new_figure(8, 6), labels[rows], labels.max() + 1
    axes, size = figure.subplots(), float(np.clip(12_000 / len(rows), 3, 36))
    shades = to_rgba_array([colour(number) for number in range(count)])
    axes.scatter(
        places[:, 0], places[:, 1], s=size, c=shades[shown], alpha=0.65, linewidths=0, rasterized=True
    )
    for number in range(count if count <= MOST_MARKED else 0):
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": colour(number), "alpha": 0.85}
        x, y = np.median(places[shown == number], axis=0)
        axes.annotate(
            str(number),
            (x, y),
            (0, 9),
            textcoords="offset points",
            color=INK,
            ha="center",
            fontsize=8,
            bbox=box,
        )
    sampled = f", {len(rows):,} of them shown" * (len(rows) < len(labels))
    axes.set_title(f"{len(labels):,} rows in {count:,} cluster{'s' * int(count != 1)}{sampled}", loc="left")
    axes.set(xlabel=plain(axis_names[0], 90), ylabel=plain(axis_names[1], 70))
    axes.spines[["right", "top"]].set_visible(False)
    return save_figure(figure, path)


def choice_curves(choice: Choice, path: Any = None) -> Figure:
    figure = new_figure(8, 3.2)
    left, right = figure.subplots(1, 2)
    for axes, values, name in (
        (left, choice.silhouettes, "Silhouette"),
        (right, choice.variance_ratios, "Variance ratio"),
    ):
        axes.plot(choice.counts, values, color=colour(0), marker="." * (len(values) < 50))
        axes.plot(
            choice.n_clusters,
            values[choice.n_clusters - 2],
            "o",
            color=colour(1),
            label=f"chosen: {choice.n_clusters}",
        )
        axes.set(xlabel="Clusters", title=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["right", "top"]].set_visible(False)
    if choice.reference is not None:
        left.plot(choice.n_clusters, choice.reference, "x", color=MUTED, label="data without clusters")
    left.set_ylim(bottom=min(0, *choice.silhouettes))
    left.legend(frameon=False, fontsize=8)
    return save_figure(figure, path)


def cluster_page(model: Any, title: str) -> Page:
    description, page = model.describe(), Page(title)
    settings = ", ".join(
        f"{name} {value or 'none'}" for name, value in model.settings().items() if name != "n_clusters"
    )
    page.paragraph(
        f"{model.n_samples_fit_:,} rows, clustered by {model.kind} with {settings}. {model.choice_ or ''}"
    )
    page.table(
        ["Cluster", "Rows", "Share, %", "Most typical", "What sets it apart"],
        [
            [
                c.number,
                c.size,
                round(100 * c.share, 1),
                c.typical_text,
                "; ".join(t.subject for t in c.traits),
            ]
            for c in description[:MOST_LISTED]
        ],
    )
    if len(description) > MOST_LISTED:
        page.paragraph(f"There are {len(description) - MOST_LISTED:,} more clusters.")
    if isinstance(model, Hierarchy):
        page.heading("The tree").figure(model.plot(), "Rows that join further right are more alike.")
        if has_heatmap(model):
            page.figure(model.heatmap(), "Red is above a column's mean, blue below it, and grey a gap.")
    else:
        caption = (
            "Where the axes leave part of the spread out, clusters overlap here more than they really do."
        )
        page.heading("The map").figure(model.plot(), caption)
    page.heading("The clusters")
    for cluster in description[:MOST_DETAILED]:
        page.heading(cluster.headline, 3, colour(cluster.number))
        if cluster.traits:
            rows = [[trait.subject, *trait.figures, trait.echo] for trait in cluster.traits]
            page.table(["Trait", "Here", "Overall", "Goes with"], rows)
        page.paragraph(f"Members: {cluster.some_members(MEMBERS_LISTED if cluster.size <= 100 else 8)}.")
    if model.choice_ and model.choice_.counts:
        caption = (
            "Higher is better. Of the numbers whose silhouette is near the best, the one with the highest "
            "variance ratio is chosen, if it beats data without clusters."
        )
        page.heading("The number of clusters").figure(model.plot_choice(), caption)
    if model.subjects_.is_table and len(model.columns_) <= MOST_LISTED // 5:
        page.heading("The columns").table(
            ["Column", "Kind", "Gaps", "Why"], [list(column.values()) for column in model.columns_.to_dicts()]
        )
    return page
