"""Choose the scale, the metric, k and the weighting by leave-one-out."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.predict.examples import Examples
from nearkin.predict.learning.weights import others
from nearkin.predict.neighbours import Groups, Neighbourhoods, Shortlist, settle_ties
from nearkin.predict.point_sets import canonical_order, magnitudes
from nearkin.predict.weighting import WIDTHS, Weighting
from nearkin.runtime.threads import run_chunks
from nearkin.search.space import Space

K_GRID = (1, 2, 3, 4, 5, 7, 9, 12, 15, 20, 27, 36, 48, 64, 90, 128)
MOST_QUERIES = 4000
FEW_QUERIES = 500
MOST_NEIGHBOURS = 2_000_000  # Over all queries, or fewer queries are taken.
MOST_ROWS_FOR_ALL = 2000  # Under n_neighbors="all", every query meets every one of these rows.

Judge = Callable[[Neighbourhoods, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Takes the neighbours of some training rows, and those rows. Gives each one's smooth loss and its error."""


class Setting(NamedTuple):
    scale: str | None
    metric: Any
    k: int | None  # None: every row votes.
    weighting: Weighting


class Trial(NamedTuple):
    setting: Setting
    loss: float
    error: float
    losses: np.ndarray  # Each query's part of the loss, times the number of queries.


class Grid(NamedTuple):
    """The candidates for each choice, the default first. What the user fixed has only one."""

    scales: Sequence[str | None]
    metrics: Sequence[Any]
    ks: Sequence[int | None]
    curves: Sequence[Any]
    calls_python: bool = False  # Whether each query costs a call of the user's function.

    def needs_search(self) -> bool:
        """Whether there is anything to choose, or a width to measure."""
        choices = (self.scales, self.metrics, self.ks, self.curves)
        return max(map(len, choices)) > 1 or self.curves[0] in WIDTHS

    def first(self) -> Setting:
        return Setting(self.scales[0], self.metrics[0], self.ks[0], _weightings(self.curves, 1.0)[0])


class LeaveOneOut:
    """Scores settings on a sample of the rows, each predicted from all the others."""

    def __init__(
        self,
        grid: Grid,
        scaled: Callable[[str | None], Space],
        examples: Examples,
        row_weights: np.ndarray | None,
        judge: Judge,
        seed: Any,
        unseen: Sequence[tuple[Space, np.ndarray]] = (),
        order: np.ndarray | None = None,
    ) -> None:
        """A learned space flatters the rows that taught it, so `unseen` pairs such spaces with others.

        `order` is for rows that have been shuffled already.
        """
        self.grid, self.scaled, self.cells = grid, scaled, examples.cells
        self.row_weights, self.judge = row_weights, judge
        # The shuffle starts from an order that the rows' content gives, so the file's order has no say.
        # It also makes a tie that runs past the search a fair sample of the tied rows.
        if order is None:
            points = scaled(grid.scales[0]).points(self.cells, grid.metrics[0])
            order = np.random.default_rng(seed).permutation(canonical_order(points, examples.targets))
        self.order = order[:MOST_ROWS_FOR_ALL] if grid.ks[-1] is None else order
        self.width, count = extent(grid, len(self.order))
        self.parts = [(space, rows[: count // len(unseen)]) for space, rows in unseen]
        self.queries = np.concatenate([rows for _, rows in self.parts]) if unseen else self.order[:count]
        importance = np.ones(len(self.queries)) if row_weights is None else row_weights[self.queries]
        self.importance = importance / importance.mean()

    def choose(self) -> tuple[Setting, list[Trial]]:
        """The best setting, and all that were tried: each metric, then each other scale under the best."""
        default, *other_scales = self.grid.scales
        trials = [trial for metric in self.grid.metrics for trial in self.score(default, metric)]
        chosen = _best(trials)
        rescaled = [trial for scale in other_scales for trial in self.score(scale, chosen.setting.metric)]
        if rescaled and _clearly_better(_best(rescaled), chosen):
            chosen = _best(rescaled)
        return chosen.setting, trials + rescaled

    def score(self, scale: str | None, metric: Any) -> list[Trial]:
        """Every k and weighting, from one search."""
        space = self.scaled(scale)
        searches = [self._search_others(*part, metric) for part in self.parts or [(space, self.queries)]]
        distances, found = map(np.concatenate, zip(*searches, strict=True))
        groups, everyone, ks = Groups.of_one(self.order), np.arange(len(self.queries)), self.grid.ks
        by_k: list[list[Trial]] = [[] for _ in ks]

        def score_ks(start: int, stop: int) -> None:
            for k, trials in zip(ks[start:stop], by_k[start:stop], strict=True):
                nearest = Shortlist.cut(distances, found, groups, k or self.width).neighbours(everyone)
                for weighting in _weightings(
                    self.grid.curves, _typical(distances, k or math.isqrt(self.width))
                ):
                    judged = self.judge(weighting.apply(nearest, self.row_weights), self.queries)
                    losses, errors = (self.importance * values for values in judged)
                    setting = Setting(scale, metric, k, weighting)
                    trials.append(Trial(setting, losses.mean(), errors.mean(), losses))

        step = 1 if distances.size > 50_000 and not self.grid.calls_python else len(ks)
        run_chunks(score_ks, len(ks), step, space.n_jobs, "Choosing settings")
        return [trial for trials in by_k for trial in trials]

    def _search_others(self, space: Space, rows: np.ndarray, metric: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest other rows, as places in `order`."""
        points, queries = (space.points(self.cells.take(part), metric) for part in (self.order, rows))
        distances, found = space.build_index(points, metric).search(queries, k=self.width + 1)
        kept, shape = others(self.order[found], rows), (len(rows), self.width)
        distances, found = distances[kept].reshape(shape), found[kept].reshape(shape)
        settle_ties(distances, magnitudes(queries))
        return distances, found


def extent(grid: Grid, n_rows: int) -> tuple[int, int]:
    """How many other rows to find for each query, and the most queries."""
    largest = grid.ks[-1] or n_rows
    width = min(largest + max(32, largest // 4), n_rows - 1)
    affordable = 0 if grid.calls_python else MOST_NEIGHBOURS // width
    return width, min(max(affordable, FEW_QUERIES), MOST_QUERIES)


def _best(trials: list[Trial]) -> Trial:
    """The one with the least loss; of those that only rounding separates, the first."""
    least = min(trial.loss for trial in trials)
    return next(trial for trial in trials if trial.loss <= least * (1 + 1e-9))


def _clearly_better(challenger: Trial, holder: Trial) -> bool:
    """By two standard errors, since the challenger is already the luckiest of many."""
    gains = holder.losses - challenger.losses
    return gains.mean() > 2 * gains.std() / math.sqrt(len(gains)) + 1e-9 * holder.loss


def as_columns(trials: list[Trial]) -> dict[str, np.ndarray]:
    """The trials as a table, which any data frame library takes."""
    settings = [trial.setting for trial in trials]
    return {
        "scale": np.array([name_of(setting.scale) for setting in settings], str),
        "metric": np.array([name_of(setting.metric) for setting in settings], str),
        "n_neighbors": np.array([setting.k or "all" for setting in settings]),
        "weights": np.array([name_of(setting.weighting.curve) for setting in settings], str),
        "width": np.array([setting.weighting.width for setting in settings]),
        "loss": np.array([trial.loss for trial in trials]),
        "error": np.array([trial.error for trial in trials]),
    }


def error_curves(results: dict[str, np.ndarray], scale: Any, metric: Any) -> dict[str, dict[int, float]]:
    """From `as_columns`: each weighting's error by k, at its best width. Empty if k was not open."""
    curves: dict[str, dict[int, float]] = {}
    chosen = (results["scale"] == name_of(scale)) & (results["metric"] == name_of(metric))
    for i in sorted(np.flatnonzero(chosen), key=lambda i: (results["n_neighbors"][i], results["loss"][i])):
        curves.setdefault(str(results["weights"][i]), {}).setdefault(
            results["n_neighbors"][i].item(), float(results["error"][i])
        )
    return {name: errors for name, errors in curves.items() if len(errors) > 1}


def name_of(choice: Any) -> str:
    return getattr(choice, "__name__", str(choice))


def _typical(distances: np.ndarray, k: int) -> float:
    """The median distance to the k-th neighbour; if all of those are copies, to the farthest found."""
    for column in (min(k, distances.shape[1]) - 1, -1):
        if (apart := distances[distances[:, column] > 0, column]).size:
            return float(np.median(apart))
    return 1.0


def _weightings(curves: Sequence[Any], typical: float) -> list[Weighting]:
    return [Weighting(curve, part * typical) for curve in curves for part in WIDTHS.get(curve, (0.0,))]
