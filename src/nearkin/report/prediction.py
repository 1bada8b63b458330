"""Pictures of a predictor, and the page that reports its evaluation."""

import os
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator, PercentFormatter, StrMethodFormatter

from nearkin.predict.scores import Evaluation, HeldOut
from nearkin.predict.tuning import error_curves
from nearkin.report.figures import FAINT, INK, MUTED, colour, new_figure, plain, save_figure
from nearkin.report.page import Page
from nearkin.runtime.errors import InputError, suggestion

KINDS = ("both", "importances", "curve")
MOST_BARS, MOST_CLASSES, MOST_DOTS = 20, 26, 5000


def model_figure(model: Any, kind: str, path: str | os.PathLike[str] | None) -> Figure:
    if kind not in KINDS:
        raise InputError(f"There is no plot {kind!r}. {suggestion(kind, KINDS)}")
    curves = error_curves(model.cv_results_, model.scale_, model.metric_)
    if not curves and kind == "curve":
        raise InputError(
            "The model was given its n_neighbors, so it has no curve over k. Fit it with 'auto'."
        )
    parts = KINDS[1 : 2 + bool(curves)] if kind == "both" else (kind,)
    figure = new_figure(6 * len(parts), 4.6)
    for part, axes in zip(parts, figure.subplots(1, len(parts), squeeze=False)[0], strict=True):
        if part == "curve":
            _draw_curves(axes, curves, model.numeric)
        else:
            pairs = zip(model.columns_, model.feature_importances_.tolist(), strict=True)
            _draw_importances(axes, {column.name: share for column, share in pairs if column.is_feature})
    return save_figure(figure, path)


def evaluation_page(result: Evaluation, title: str) -> Page:
    held_out, is_numeric = result.held_out, result.task == "regress"
    header, *rows = result.table()
    page = Page(title).paragraph(result.heading()).table(header, rows)
    for verdict in result.verdicts():
        page.paragraph(verdict)
    if result.warnings:
        page.heading("Before you trust these scores")
        for warning in result.warnings:
            page.paragraph(warning)
    page.heading("Where it is wrong")
    if is_numeric:
        page.figure(_residuals(held_out), "Each dot is a held-out row.")
    else:
        page.figure(
            _confusion(held_out),
            "Held-out rows by true and predicted class, shaded by their share of the true class.",
        )
    figure = new_figure(7, 1.2 + 0.25 * min(len(held_out.importances), MOST_BARS))
    _draw_importances(figure.subplots(), held_out.importances)
    page.heading("Which columns matter").figure(
        figure, "Each column's share of the distance between two typical rows, averaged over the folds."
    )
    if held_out.curves:
        figure = new_figure(7, 4)
        _draw_curves(figure.subplots(), held_out.curves, is_numeric)
        caption = "Leave-one-out error of single settings, in the first fold. It is no estimate."
        page.heading("Error against k").figure(figure, caption)
    settings = [[fold + 1, *chosen.values()] for fold, chosen in enumerate(result.settings)]
    return page.heading("What each fold chose").table(["fold", *result.settings[0]], settings)


def _tidy(axes: Axes, grid: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, color=FAINT)
    axes.set_axisbelow(True)


def _draw_importances(axes: Axes, shares: dict[str, float]) -> None:
    ranked = sorted(shares.items(), key=lambda pair: -pair[1])
    bars = [(plain(name, 28), share) for name, share in ranked[:MOST_BARS]]
    if rest := ranked[MOST_BARS:]:
        bars.append((f"the other {len(rest):,} together", sum(share for _, share in rest)))
    names, sizes = zip(*bars, strict=True)
    axes.barh(range(len(bars)), sizes, color=[colour(0)] * len(ranked[:MOST_BARS]) + [MUTED] * bool(rest))
    axes.set_yticks(range(len(bars)), names)
    axes.set(xlabel="Share of the distance", ylim=(len(bars) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _tidy(axes, "x")


def _draw_curves(axes: Axes, curves: dict[str, dict[int, float]], is_numeric: bool) -> None:
    for number, (name, errors) in enumerate(curves.items()):
        axes.plot(
            list(errors),
            list(errors.values()),
            marker="o",
            markersize=3,
            color=colour(number),
            label=plain(name),
        )
    ks = list(next(iter(curves.values())))
    axes.set(
        xscale="log", xlabel="Neighbours, k", ylabel="Mean absolute error" if is_numeric else "Error rate"
    )
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xticks(ks[::2], map(str, ks[::2]))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}") if is_numeric else PercentFormatter(1))
    axes.legend(title="weights", frameon=False)
    _tidy(axes, "y")


def _confusion(held_out: HeldOut) -> Figure:
    """The rarest classes share the last row and column if there are too many."""
    labels = list(map(str, held_out.classes or []))
    counts = np.bincount(held_out.truth, minlength=len(labels))
    kept = np.sort(np.argsort(-counts, kind="stable")[:MOST_CLASSES])
    names = [plain(labels[code], 18) for code in kept] + ["(others)"] * (len(kept) < len(labels))
    places = np.full(len(labels), len(kept))
    places[kept] = np.arange(len(kept))
    matrix = np.zeros((len(names), len(names)), int)
    np.add.at(matrix, (places[held_out.truth], places[held_out.predicted]), 1)
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    side = min(3 + 0.4 * len(names), 9)
    figure = new_figure(side + 0.4, side)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(matrix):
        ink = "white" if shares[row, column] > 0.55 else INK
        axes.text(
            column,
            row,
            f"{matrix[row, column]:,}",
            ha="center",
            va="center",
            color=ink,
            size=10 if len(names) < 12 else 7,
        )
    is_crowded = len(names) * max(map(len, names)) > 10 * side
    axes.set_xticks(range(len(names)), names, rotation=90 * is_crowded)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="True")
    return figure


def _residuals(held_out: HeldOut) -> Figure:
    step = len(held_out.truth) // MOST_DOTS + 1
    truth, predicted = held_out.truth[::step], held_out.predicted[::step]
    figure = new_figure(9, 4.2)
    left, right = figure.subplots(1, 2)
    for axes, values, label, slope in (
        (left, truth, "True", 1),
        (right, truth - predicted, "True less predicted", 0),
    ):
        axes.scatter(predicted, values, s=8, alpha=0.35, color=colour(0), linewidths=0)
        axes.axline((predicted.mean(), slope * predicted.mean()), slope=slope, color=MUTED, linewidth=1)
        axes.set(xlabel="Predicted", ylabel=label)
        if np.ptp(truth) > 1e4:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        _tidy(axes, "both")
    return figure
