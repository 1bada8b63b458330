"""The predictors, with their training rows on the workers.

Settings are chosen on a sample. To predict, each shard gives an excerpt of the rows near the queries,
and the local class answers from the merged excerpts.
"""

from collections.abc import Callable
from copy import copy
from functools import cache, partial
from numbers import Integral
from typing import Any, ClassVar, NoReturn, Self

import dask
import numpy as np
from dask.delayed import Delayed
from sklearn.metrics import accuracy_score, r2_score

from nearkin.dask.lessons import Lesson, Lessons
from nearkin.dask.partitions import Partitions, Run, batch_rows, given, spans_of
from nearkin.dask.tasks import call, computed, counting_from, folded, persisted, task_threads, unsupported
from nearkin.dask.widths import with_true_width
from nearkin.metrics import Metric
from nearkin.predict import Classifier as LocalClassifier
from nearkin.predict import Predictor
from nearkin.predict import Regressor as LocalRegressor
from nearkin.predict.census import Census
from nearkin.predict.design import Design
from nearkin.predict.excerpt import Excerpt
from nearkin.predict.explaining import OTHER_KS
from nearkin.predict.explanation import Explanations
from nearkin.predict.fitted import Fitted
from nearkin.predict.neighbours import Neighbourhoods
from nearkin.predict.study import MOST_ROWS
from nearkin.predict.tuning import as_columns
from nearkin.predict.unusual import Familiar, gap_shares, probes
from nearkin.predict.weighting import WIDTHS
from nearkin.runtime.errors import InputError
from nearkin.search.space import Geometry
from nearkin.tables import like_input
from nearkin.tables.members import sample_rows

LOCALLY = "Fit the local class on rows that fit in memory."


class _Sharded(Predictor):
    """What it inherits describes the model. Whatever reads training rows is replaced or refused."""

    local: ClassVar[type[Predictor]]
    n_neighbors: Any
    _model: Predictor  # Unfitted. A copy of it answers from each excerpt.
    _shards: list[Delayed]
    _census: Census

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a Dask array or frame. `y` and `sample_weight` may be Dask collections or local."""
        if isinstance(self.n_neighbors, str) and self.n_neighbors == "all":
            raise InputError(
                "n_neighbors='all' would send every row to every query. Give a number, or 'auto'."
            )
        model, threads = self.local(**self.get_params(deep=False)), task_threads(self.n_jobs)
        lessons = Lessons.read(model, X, y, sample_weight)
        spread, k = lessons.spread, int(self.n_neighbors) if isinstance(self.n_neighbors, Integral) else 0
        sample = lessons.take(
            sample_rows(spread.census.n_rows, max(MOST_ROWS, 2 * k), np.random.default_rng(0))
        )
        geometry = Geometry(self.metric, self.feature_weights, self.p, self.covariance, self.n_jobs)
        model._tune(spread.schema, *sample, cache(lambda scale: spread.space(scale, geometry)))
        tuned = model._fitted()
        design = tuned.design.admitting(lessons.target_range, sample.examples.classes)
        design = design._replace(space=design.space._replace(n_jobs=threads))
        measure = tuned.memory.index.metric
        shards = persisted([call(_shard, run.rows, design=design, measure=measure) for run in lessons.runs])
        computed([call(bool, shard) for shard in shards])  # Bad rows are reported now.
        local, results = self.local(**self.get_params(deep=False) | {"n_jobs": threads}), model.cv_results_
        is_sampled = len(sample.examples.targets) < spread.census.n_rows
        if is_sampled and design.blend is None and design.setting.weighting.curve in WIDTHS:
            grid = local._freedom(spread.schema, sample.examples).grid
            setting, trials = with_true_width(
                local, design, grid.calls_python, lessons, partial(_nearby, shards, design)
            )
            design = design._replace(setting=setting)
            results = results if len(results["loss"]) > len(trials) else as_columns(trials)
        self._keep(tuned._replace(design=design))
        self._model, self._shards, self._census, self.cv_results_ = local, shards, spread.census, results
        return self

    @property
    def n_samples_fit_(self) -> int:
        return self._fitted() and self._census.n_rows

    @property
    def cells_(self) -> NoReturn:
        raise AttributeError("The training rows are on the workers.")

    @property
    def recall_(self) -> float:
        """The mean, over the shards by their size, of the recall measured within each."""
        memo = self._fitted().memo
        if "shards' recall" not in memo:
            found = computed([call(_recall, shard) for shard in self._shards])
            memo["shards' recall"] = sum(size * share for size, share in found) / self._census.n_rows
        return memo["shards' recall"]

    def neighbors(self, X: Any) -> Neighbourhoods:
        """The training rows that each prediction is made from. The result is local."""
        _, batches = self._batches(X)
        lists = [Neighbourhoods.as_objects(part) for part in computed(self._answers("neighbors", batches))]
        return Neighbourhoods.of_objects([each for part in lists for each in part])

    def explain(self, X: Any, shown: int = 5) -> Explanations:
        """Why each row gets its answer. The rows' neighbours come to this machine, so give only a few."""
        fitted = self._fitted()
        if fitted.design.recall < 1:  # The wider search for an explanation could find other neighbours.
            raise InputError("A Dask model with a recall below 1 cannot explain. Use neighbors, or recall=1.")
        cells = fitted.design.space.read(X.compute() if dask.is_dask_collection(X) else X)
        if not len(cells):
            return Explanations()
        k = max(int(self.n_neighbors_), *OTHER_KS)
        near = _nearby(self._shards, fitted.design, cells, k).compute()
        design = fitted.design._replace(importances=self.feature_importances_)
        nearby = Fitted.hold(design, near.examples, near.row_weights, fitted.memory.index.metric)
        nearby.memo["familiar"] = self._familiar()
        return _holding(self._model, nearby).explain(cells, shown)

    def is_unusual(self, X: Any) -> Any:
        """Whether each row is so unlike the training rows that its answer deserves doubt."""
        return self._predicted_for("is_unusual", X, np.empty(0, bool), "unusual")

    partial_fit = unsupported("partial_fit", "Call fit with all the rows.")
    predict_details = unsupported("predict_details", "Call predict and is_unusual.")
    save = to_state = unsupported("save", "Keep settings() and fit again, or save a local model.")

    def _read(self, X: Any, y: Any, sample_weight: Any) -> NoReturn:
        """Only `nearkin.evaluate` comes here, to read all the rows on this machine."""
        raise InputError("A Dask model cannot be evaluated in folds. Hold some rows out, and call score.")

    def _predicted_for(self, method: str, X: Any, like: np.ndarray, name: str | None = None) -> Any:
        partitions, batches = self._batches(X)
        answers = self._answers(method, batches)
        if partitions is not None:
            return partitions.assembled(batches, answers, like, name)
        values = np.concatenate([like[:0], *computed(answers)])
        return values if name is None else like_input(X, values, name)

    def _batches(self, X: Any) -> tuple[Partitions | None, list[Run]]:
        """The queries' cells."""
        space, k = self._fitted().design.space, int(self.n_neighbors_)
        if dask.is_dask_collection(X):
            partitions = Partitions.of(X)
            batches = partitions.batches(batch_rows(len(partitions), k, len(self._shards)))
            return partitions, [
                run._replace(rows=call(_read, run.rows, schema=space.schema, start=run.start))
                for run in batches
            ]
        cells = space.read(X)
        spans = spans_of(len(cells), batch_rows(len(cells), k, len(self._shards)))
        return None, [Run(call(given, value=cells.take(slice(*span))), *span) for span in spans]

    def _answers(self, method: str, batches: list[Run]) -> list[Delayed]:
        design, k = call(given, value=self._fitted().design), int(self.n_neighbors_)
        memo = call(given, value={"familiar": self._familiar()} if method == "is_unusual" else {})
        return [
            call(
                _answer,
                _excerpt(self._shards, design, batch.rows, k),
                batch.rows,
                design,
                memo,
                model=self._model,
                method=method,
            )
            for batch in batches
        ]

    def _familiar(self) -> Familiar:
        fitted = self._fitted()
        if "familiar" not in fitted.memo:
            points = call(given, value=probes(fitted))
            nearest, gaps = zip(
                *computed([call(_apart, shard, points) for shard in self._shards]), strict=True
            )
            apart = np.nan_to_num(np.min(nearest, axis=0), posinf=0)
            fitted.memo["familiar"] = Familiar.learn(apart, self._census, max(gaps), fitted.examples.cells)
        return fitted.memo["familiar"]


class Classifier(_Sharded, LocalClassifier):
    """`nearkin.Classifier` over a Dask array or frame, with the same parameters.

    Dask queries get lazy Dask answers, and local queries local ones. `n_jobs` is the threads of one task.
    """

    local = LocalClassifier

    def predict(self, X: Any) -> Any:
        """The likeliest class; of tied classes the nearer, then the first."""
        return self._predicted_for("predict", X, self.classes_, "prediction")

    def predict_proba(self, X: Any) -> Any:
        """Each class's probability: an array of shape (rows, classes), in the order of `classes_`."""
        return self._predicted_for("predict_proba", X, np.empty((0, len(self.classes_))))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of right answers."""
        return _score(accuracy_score, y, self.predict(X), sample_weight)


class Regressor(_Sharded, LocalRegressor):
    """`nearkin.Regressor` over a Dask array or frame, with the same parameters.

    Dask queries get lazy Dask answers, and local queries local ones. `n_jobs` is the threads of one task.
    """

    local = LocalRegressor

    def predict(self, X: Any) -> Any:
        """One number for each row of `X`."""
        return self._predicted_for("predict", X, np.empty(0), "prediction")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the target's variance that the answers account for."""
        return _score(r2_score, y, self.predict(X), sample_weight)

    predict_interval = unsupported("predict_interval", LOCALLY)


def _excerpt(
    shards: list[Delayed], design: Delayed, cells: Delayed, k: int, with_cells: bool = False
) -> Delayed:
    points = call(_points, cells, design)
    parts = [call(Excerpt.of, shard, points, k=k, with_cells=with_cells) for shard in shards]
    return folded(Excerpt.merged, parts, k=k)


def _nearby(shards: list[Delayed], design: Design, cells: Any, k: int) -> Delayed:
    """The rows near some local ones, with their cells."""
    return _excerpt(shards, call(given, value=design), call(given, value=cells), k, with_cells=True)


def _score(measure: Callable[..., float], *columns: Any) -> float:
    truth, predicted, weights = dask.compute(*columns, traverse=False)
    return float(measure(truth, predicted, sample_weight=weights))


def _shard(lesson: Lesson, design: Design, measure: Metric) -> Fitted:
    return Fitted.hold(design, *lesson, measure)


def _recall(shard: Fitted) -> tuple[int, float]:
    return len(shard.examples.targets), shard.measured_recall()


def _read(table: Any, schema: Any, start: int) -> Any:
    with counting_from(start):
        return schema.read(table)


def _points(cells: Any, design: Design) -> Any:
    return design.space.points(cells, design.setting.metric)


def _holding(model: Predictor, fitted: Fitted) -> Predictor:
    model = copy(model)
    model._keep(fitted)
    return model


def _answer(
    excerpt: Excerpt, cells: Any, design: Design, memo: dict[str, Any], model: Predictor, method: str
) -> Any:
    return getattr(_holding(model, excerpt.as_fitted(design)._replace(memo=dict(memo))), method)(cells)


def _apart(shard: Fitted, points: Any) -> tuple[np.ndarray, float]:
    """From each of some training points to the shard's nearest other one, and the shard's emptiest row."""
    distances = shard.memory.index.search(points, min(2, shard.memory.n_points)).distances
    return np.where(distances > 0, distances, np.inf).min(axis=1), gap_shares(shard.examples.cells).max()
