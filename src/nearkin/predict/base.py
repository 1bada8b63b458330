"""What the classifier and the regressor share: fitting, finding neighbours, adding rows and saving."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
lazy from matplotlib.figure import Figure

from nearkin.predict.design import Design
from nearkin.predict.examples import Examples
from nearkin.predict.explaining import explain
from nearkin.predict.explanation import Explanations
from nearkin.predict.fitted import Combine, Findings, Fitted
from nearkin.predict.learning.views import Views
from nearkin.predict.listing import listed, nearest_columns
from nearkin.predict.neighbours import Neighbourhoods
from nearkin.predict.options import Freedom, candidates, freedom_of
from nearkin.predict.study import Study
from nearkin.predict.tuning import Judge, LeaveOneOut, Trial, as_columns, name_of
from nearkin.predict.unusual import Familiar
from nearkin.runtime.blas import one_blas_thread
from nearkin.search import checked_recall
from nearkin.search.space import Geometry, Space, is_auto, read_rows, with_new_levels
from nearkin.storage import State, write_model
from nearkin.storage.options import packed, unpacked
from nearkin.tables import Columns, Conventions, Schema, like_input
from nearkin.tables.threads import within_n_jobs


class Predictor(BaseEstimator):
    """The base of `Classifier` and `Regressor`."""

    kind: ClassVar[str]
    numeric: ClassVar[bool]
    metric: Any
    feature_weights: Any
    p: float | None
    covariance: Any
    recall: float
    n_jobs: int | None
    random_state: Any
    weights_: Any
    ids: Any
    features: Any
    decimal: str | None
    day_first: bool | None

    @within_n_jobs
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a raw table or an array. A sample weight multiplies that row's vote."""
        return self._learn(*self._read(X, y, sample_weight))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit if unfitted. Otherwise add the rows, and keep the scales and the settings."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        return self._add(X, y, sample_weight)

    @within_n_jobs
    def predict_details(self, X: Any, coverage: float | None = None, neighbors: int = 0) -> dict[str, Any]:
        """The prediction and what goes with it, as named columns, in one pass.

        These are `prediction`; for labels `probability` and `probabilities`; with a `coverage`, `low` and
        `high`; `unusual`; and the name, target and distance of as many `neighbors` as are asked for.
        """
        fitted = self._fitted()
        cells = fitted.design.space.read(X)
        findings = fitted.findings(cells, self._combiner(fitted), coverage is not None)
        columns = self._details(fitted, findings, coverage)
        columns["unusual"] = Familiar.of(fitted).assess(fitted, cells, findings.nearest).is_unusual
        return columns | nearest_columns(fitted, cells, neighbors) if neighbors else columns

    @within_n_jobs
    def neighbors(self, X: Any) -> Neighbourhoods:
        """The training rows that each prediction is made from, nearest first, with weights that sum to 1.

        Rows are numbered from 0 as they were given to `fit` and then to `partial_fit`.
        """
        fitted = self._fitted()
        found = listed(fitted, fitted.design.space.read(X))
        return found._replace(rows=fitted.examples.positions[found.rows])

    @within_n_jobs
    def explain(self, X: Any, shown: int = 5) -> Explanations:
        """Why each row gets its answer. `shown` is how many neighbours are printed; all are kept."""
        fitted = self._fitted()
        return explain(
            fitted, fitted.design.space.read(X), self._combiner(fitted), self._combine_name(), shown
        )

    @within_n_jobs
    def is_unusual(self, X: Any) -> Any:
        """Whether each row is so unlike the training rows that its answer deserves doubt."""
        fitted = self._fitted()
        cells = fitted.design.space.read(X)
        nearest = fitted.memory.nearest_distances(fitted.points(cells))
        return like_input(X, Familiar.of(fitted).assess(fitted, cells, nearest).is_unusual, "unusual")

    def plot(self, kind: str = "both", path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw the "importances", the "curve" of error against k, or "both". `path` also saves the figure."""
        from nearkin.report.prediction import model_figure

        return model_figure(self, kind, path)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of the distance between two typical rows, in the order of `columns_`.

        It is under the learned weights, if any were learned, even where equal ones then did as well.
        """
        return self._fitted().importances().copy()

    @property
    def cells_(self) -> Any:
        """The training rows as `schema_` read them. Like any cells, they can stand in the place of `X`."""
        return self._fitted().examples.cells

    @property
    def schema_(self) -> Schema:
        return self._fitted().design.space.schema

    @property
    def columns_(self) -> Columns:
        """What became of each input column, and why."""
        return self.schema_.columns

    @property
    def n_features_in_(self) -> int:
        return self.schema_.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.schema_.names is None:
            raise AttributeError("The training table had no column names.")
        return np.array(self.schema_.names, object)

    @property
    def n_samples_fit_(self) -> int:
        return len(self._fitted().examples.targets)

    @property
    def recall_(self) -> float:
        """The share of the true neighbours that is found, measured on the training rows."""
        return self._fitted().measured_recall()

    def settings(self) -> dict[str, Any]:
        """The settings in force, whether given or chosen, and under a recall below 1 what is reached."""
        recall = self._fitted().design.recall
        weights = "equal" if self.feature_weights is None or is_auto(self.feature_weights) else "given"
        return {
            "n_neighbors": self.n_neighbors_,
            "metric": name_of(self.metric_),
            "weights": name_of(self.weights_),
            "scale": self.scale_,
            "feature_weights": "learned" if isinstance(self._fitted().design.space.form, Views) else weights,
        } | ({"recall": recall, "measured_recall": round(self.recall_, 4)} if recall < 1 else {})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `nearkin.load` opens. It holds the training rows."""
        write_model(path, self.kind, self.to_state(), self)

    def to_state(self) -> State:
        options = self.get_params(deep=False) | {"n_jobs": None}  # The file may move to another machine.
        return {
            "options": {name: packed(name, value) for name, value in options.items()},
            "fitted": self._fitted().to_state(),
            "cv_results": self.cv_results_,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(**{name: unpacked(value) for name, value in state["options"].items()})
        model._keep(Fitted.from_state(state["fitted"]))
        model.cv_results_ = state["cv_results"]
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _freedom(self, schema: Schema, examples: Examples) -> Freedom:
        freedom = freedom_of(
            self, candidates(self, schema, examples.cells), examples.cells, examples.targets, "auto"
        )
        return freedom._replace(adjusts=freedom.adjusts and freedom.blends)  # Otherwise votes stay votes.

    def _row_weights(self, examples: Examples) -> np.ndarray | None:
        return examples.weights

    def _judge(self, examples: Examples) -> Judge:
        raise NotImplementedError

    def _combiner(self, fitted: Fitted) -> Combine:
        raise NotImplementedError

    def _combine_name(self) -> str:
        return "mean"

    def _details(self, fitted: Fitted, findings: Findings, coverage: float | None) -> dict[str, Any]:
        raise NotImplementedError

    @within_n_jobs
    def _outputs(self, fitted: Fitted, X: Any) -> np.ndarray:
        return fitted.outputs(fitted.design.space.read(X), self._combiner(fitted))

    def _check(self, examples: Examples) -> None:
        """Refuse examples that this kind of model cannot learn from."""

    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._state

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Schema, Examples]:
        stated = Conventions(self.decimal, self.day_first)
        schema, cells = read_rows(X, self.metric, self.ids, self.features, stated)
        conventions = stated if self.decimal else schema.conventions
        return schema, Examples.read(cells, y, sample_weight, numeric=self.numeric, conventions=conventions)

    def _space(self, schema: Schema, cells: Any, scale: str | None, scaled_on: int | None = None) -> Space:
        given = Geometry(self.metric, self.feature_weights, self.p, self.covariance, self.n_jobs)
        return Space.learn(schema, cells, scale, given, scaled_on)

    def _learn(self, schema: Schema, examples: Examples) -> Self:
        self._check(examples)
        scaled = cache(lambda scale: self._space(schema, examples.cells, scale))
        return self._tune(schema, examples, self._row_weights(examples), scaled)

    def _tune(
        self,
        schema: Schema,
        examples: Examples,
        row_weights: np.ndarray | None,
        scaled: Callable[[str | None], Space],
    ) -> Self:
        """Choose the design on these examples, and hold them. `scaled` gives the space for each scale."""
        freedom, recall = self._freedom(schema, examples), checked_recall(self.recall)
        trials: list[Trial] = []
        if freedom.learns_weights or freedom.blends or freedom.adjusts:
            with one_blas_thread():
                design, trials = Study(
                    examples, row_weights, freedom, scaled, self._judge, self.random_state
                ).design()
        else:
            grid, setting = freedom.grid, freedom.grid.first()
            if grid.needs_search() and len(examples.targets) > 1:
                judge = self._judge(examples)
                setting, trials = LeaveOneOut(
                    grid, scaled, examples, row_weights, judge, self.random_state
                ).choose()
            design = Design(scaled(setting.scale), setting)
        self._keep(Fitted.hold(design._replace(recall=recall), examples, row_weights))
        self.cv_results_ = as_columns(trials)
        return self

    @within_n_jobs
    def _add(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        fitted = self._fitted()
        design, space, before = fitted.design, fitted.design.space, fitted.examples
        cells = space.schema.read(X)
        if not len(cells) and not len(y):
            return self
        if (schema := with_new_levels(space.schema, X, cells)) is not space.schema:
            cells = schema.read(X)
        conventions = Conventions(self.decimal) if self.decimal else schema.conventions
        added = Examples.read(cells, y, sample_weight, numeric=self.numeric, conventions=conventions)
        examples = (before if classes is None else before.with_classes(classes)).joined(added)
        self._check(examples)
        row_weights, design = self._row_weights(examples), design.admitting(added.targets, examples.classes)
        if schema is not space.schema:  # New categories need new coordinates, in every point.
            design = design.relaid(self._space(schema, examples.cells, space.scale, space.scaled_on))
        if design.space is space and design.trend is fitted.design.trend:
            self._keep(fitted._replace(design=design).grown(added.cells, examples, row_weights))
        else:
            self._keep(Fitted.hold(design, examples, row_weights))
        return self

    def _keep(self, fitted: Fitted) -> None:
        self._state, setting, blend = fitted, fitted.design.setting, fitted.design.blend
        self.scale_, self.metric_, self.n_neighbors_ = setting.scale, setting.metric, setting.k or "all"
        self.weights_, self.width_ = (
            ("blend", 0.0) if blend and blend.members[:, :2].any() else setting.weighting
        )
