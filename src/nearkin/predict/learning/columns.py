"""A space in which each column counts as much as it helps to predict."""

from typing import Any

import numpy as np

from nearkin.predict.examples import Examples
from nearkin.predict.learning.trend import Trend
from nearkin.predict.learning.views import MOST_CLASSES, Views
from nearkin.predict.learning.weights import Problem, learn_weights, typical_gaps, without_negligible
from nearkin.predict.point_sets import is_dense
from nearkin.search.space import Space
from nearkin.tables import UNSEEN, Cells
from nearkin.tables.encoder import metric_power

MOST_COORDINATES = 48  # A category with more is compared by its codes while weights are learned.


class ColumnLearner:
    """The examples must be in random order, and their weights average 1."""

    def __init__(
        self, plain: Space, examples: Examples, row_weights: np.ndarray, derives_views: bool
    ) -> None:
        self.plain, self.cells, self.row_weights, self.derives_views = (
            plain,
            examples.cells,
            row_weights,
            derives_views,
        )
        self.are_classes = examples.classes is not None
        targets = examples.targets
        if self.are_classes:
            counts = np.bincount(targets)
            common = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else MOST_CLASSES]
            self.targets, self.averaged_targets = (
                targets.astype(np.float64),
                1.0 * (targets[:, None] == common),
            )
        else:
            centred = (targets - targets.mean()) / np.ptp(targets)
            self.targets = centred / centred.std()
            self.averaged_targets = self.targets[:, None]

    def _views(self, rows: Any) -> tuple[Views, np.ndarray]:
        encoder = getattr(self.plain.form, "encoder", self.plain.form)
        return Views.learn(
            self.plain.schema,
            self.cells.take(rows),
            self.averaged_targets[rows],
            encoder,
            derive=self.derives_views,
        )

    def learn(self, rows: np.ndarray, power: int, trend: Trend | None, seed: int, n_jobs: int) -> Space:
        """From these rows alone. Their trend gives a first guess at which columns matter."""
        views, left_out = self._views(rows)
        views, cells = views.changed(power=power), self.cells.take(rows)
        points = views.points(cells).astype(np.float32)
        queries = points.copy()
        queries[:, points.shape[1] - left_out.shape[1] :] = left_out
        relevance = np.zeros(self.plain.schema.width)
        if trend is None:
            np.maximum.at(relevance, views.owners, _association(queries, self.averaged_targets[rows]))
        else:
            relevance[np.concatenate(views.homes[:2])] = np.abs(trend.parts(cells)).mean(axis=0)
            relevance[views.homes[2]] = relevance.max()
        problem = Problem(
            *_with_codes(views, cells, points, queries),
            views.layout[1],
            relevance,
            self.targets[rows],
            self.row_weights[rows],
            self.are_classes,
            power,
        )
        weights = learn_weights(problem, np.random.default_rng(seed), n_jobs)
        return self._weighted(views, weights, points)

    def averaged(self, spaces: list[Space]) -> Space:
        """Views learned from all the rows, under the mean of these spaces' weights."""
        views = self._views(slice(None))[0].changed(power=spaces[0].form.power)
        weights = np.mean([space.form.weights for space in spaces], axis=0)
        return self._weighted(views, weights, views.points(self.cells.take(slice(2001))))

    def _weighted(self, views: Views, weights: np.ndarray, points: np.ndarray) -> Space:
        gaps = np.bincount(views.layout[0], typical_gaps(points, views.power))
        return self.plain._replace(form=views.changed(weights=without_negligible(weights, gaps)))


def _with_codes(
    views: Views, cells: Cells, points: np.ndarray, queries: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The first fields of a `Problem`, with one coordinate for each category of many levels."""
    view_of, first_view = views.layout[0], len(views.homes[0]) + np.count_nonzero(views.encoder.scaler.gappy)
    wide = np.flatnonzero(np.bincount(view_of) > MOST_COORDINATES)
    kept, codes = np.flatnonzero(~np.isin(view_of, wide)), cells.codes[:, wide - first_view] - UNSEEN
    caps = np.repeat(np.array([np.inf, 1], np.float32), [len(kept), len(wide)])
    both = (np.hstack([part.take(kept, axis=1), codes], dtype=np.float32) for part in (points, queries))
    return next(both), next(both), np.append(view_of[kept], wide), caps


def _association(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How strongly each coordinate correlates with the targets' columns."""
    centred = (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-9)
    return np.linalg.norm(centred.T.astype(np.float32) @ points, axis=0) / (points.std(axis=0) + 1e-3)


def distance_terms(space: Space, metric: Any, gaps: np.ndarray) -> np.ndarray:
    """What each coordinate's gap adds to a distance. Metrics that are no sum are taken as Euclidean."""
    if metric == "hamming":
        terms = 1.0 * (gaps != 0)
    elif metric == "gower":
        terms = np.nan_to_num(
            np.minimum(np.abs(gaps) / np.where(space.options["ranges"] > 0, space.options["ranges"], 1), 1)
        )
    else:
        terms = (np.abs(gaps) / (np.abs(gaps).max(initial=0) or 1)) ** min(
            metric_power(metric, space.options["p"]), 16
        )
    return terms * space.options.get("feature_weights", 1)


def column_shares(space: Space, metric: Any, first: Any, second: Any, weights: np.ndarray) -> np.ndarray:
    """Each input column's share of the weighted distances between two sets of points, row by row."""
    schema, owners = space.schema, getattr(space.form, "owners", None)
    if owners is not None and is_dense(first):
        totals = np.bincount(owners, weights @ distance_terms(space, metric, first - second), schema.width)
    else:
        totals = np.array([float(column.is_feature) for column in schema.columns])
    return totals / (totals.sum() or 1)


def importances_of(space: Space, cells: Any, metric: Any) -> np.ndarray:
    """Each input column's share of the distance between two rows. The rows must be in random order."""
    count = min(len(cells), 2000)
    points = space.points(cells.take(slice(count)), metric)
    return column_shares(space, metric, points, points[np.roll(np.arange(count), 1)], np.ones(count))
