"""What the classifier and the regressor share: fitting, finding neighbours, adding rows and saving."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from nearkin.predict.examples import Examples
from nearkin.predict.memory import Memory
from nearkin.predict.neighbours import Neighbourhoods
from nearkin.predict.options import candidates
from nearkin.predict.space import Space, with_new_levels
from nearkin.predict.tuning import Grid, Judge, LeaveOneOut, Setting, Trial, as_columns, name_of
from nearkin.predict.weighting import Weighting
from nearkin.storage import State, write_model
from nearkin.storage.options import packed, unpacked
from nearkin.tables import Columns, Conventions, Schema


class Fitted(NamedTuple):
    """All that a prediction reads. Replaced whole, so a failed or concurrent call sees no half state."""

    space: Space
    examples: Examples
    row_weights: np.ndarray | None  # The sample weights times the class weights.
    setting: Setting
    memory: Memory

    def answer(self, X: Any, decide: Callable[[Neighbourhoods], np.ndarray]) -> np.ndarray:
        """What `decide` makes of each row's weighted neighbours."""
        _, metric, k, weighting = self.setting
        queries = self.space.points(self.space.read(X), metric)
        return self.memory.answer(queries, k, lambda found: decide(weighting.apply(found, self.row_weights)))


class Predictor(BaseEstimator):
    """The base of `Classifier` and `Regressor`."""

    kind: ClassVar[str]
    numeric: ClassVar[bool]
    random_state: Any
    ids: Any
    features: Any
    decimal: str | None
    day_first: bool | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a raw table or an array. A sample weight multiplies that row's vote."""
        return self._learn(*self._read(X, y, sample_weight))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit if unfitted. Otherwise add the rows, and keep the scales and the settings."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        return self._add(X, y, sample_weight)

    def neighbors(self, X: Any) -> Neighbourhoods:
        """The training rows that each prediction is made from, nearest first, with weights that sum to 1.

        Rows are numbered from 0 as they were given to `fit` and then to `partial_fit`.
        """
        fitted = self._fitted()
        found = Neighbourhoods.of_objects(fitted.answer(X, Neighbourhoods.as_objects))
        return found._replace(rows=fitted.examples.positions[found.rows]).tidied()

    @property
    def schema_(self) -> Schema:
        return self._fitted().space.schema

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

    def settings(self) -> dict[str, Any]:
        """The settings in force, whether given or chosen."""
        scale, metric, k, (curve, _) = self._fitted().setting
        return {
            "n_neighbors": k or "all",
            "metric": name_of(metric),
            "weights": name_of(curve),
            "scale": scale,
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `nearkin.load` opens. It holds the training rows."""
        write_model(path, self.kind, self.to_state())

    def to_state(self) -> State:
        space, examples, row_weights, (_, metric, k, weighting), _ = self._fitted()
        options = self.get_params(deep=False) | {"n_jobs": None}  # The file may move to another machine.
        return {
            "options": {name: packed(name, value) for name, value in options.items()},
            "setting": [packed("metric", metric), k, packed("weights", weighting.curve), weighting.width],
            "space": space.to_state(),
            "examples": examples.to_state(),
            "row_weights": row_weights,
            "cv_results": self.cv_results_,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(**{name: unpacked(value) for name, value in state["options"].items()})
        metric, k, *weighting = state["setting"]
        space, examples = Space.from_state(state["space"]), Examples.from_state(state["examples"])
        setting = Setting(space.scale, metric, k, Weighting(*weighting))
        model._hold(space, examples, state["row_weights"], setting)
        model.cv_results_ = state["cv_results"]
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _candidates(self, examples: Examples) -> Grid:
        return candidates(self, examples.cells)

    def _row_weights(self, examples: Examples) -> np.ndarray | None:
        return examples.weights

    def _judge(self, examples: Examples) -> Judge:
        raise NotImplementedError

    def _check(self, examples: Examples) -> None:
        """Refuse examples that this kind of model cannot learn from."""

    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._state

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Schema, Examples]:
        stated = Conventions(self.decimal, self.day_first)
        schema, cells = Schema.learn_and_read(X, ids=self.ids, features=self.features, conventions=stated)
        conventions = stated if self.decimal else schema.conventions
        return schema, Examples.read(cells, y, sample_weight, numeric=self.numeric, conventions=conventions)

    def _learn(self, schema: Schema, examples: Examples) -> Self:
        self._check(examples)
        grid, row_weights = self._candidates(examples), self._row_weights(examples)
        scaled = cache(lambda scale: Space.learn(schema, examples.cells, scale, self))
        setting = grid.first()
        trials: list[Trial] = []
        if grid.needs_search() and len(examples.targets) > 1:
            judge = self._judge(examples)
            setting, trials = LeaveOneOut(
                grid, scaled, examples, row_weights, judge, self.random_state
            ).choose()
        self._hold(scaled(setting.scale), examples, row_weights, setting)
        self.cv_results_ = as_columns(trials)
        return self

    def _add(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        space, examples, _, setting, memory = self._fitted()
        cells = space.schema.read(X)
        if not len(cells) and not len(y):
            return self
        if (schema := with_new_levels(space.schema, X, cells)) is not space.schema:
            cells = schema.read(X)
        conventions = Conventions(self.decimal) if self.decimal else schema.conventions
        added = Examples.read(cells, y, sample_weight, numeric=self.numeric, conventions=conventions)
        examples = (examples if classes is None else examples.with_classes(classes)).joined(added)
        self._check(examples)
        row_weights = self._row_weights(examples)
        if schema is space.schema:
            memory = memory.joined(space.points(added.cells, setting.metric))
            self._hold(space, examples, row_weights, setting, memory)
        else:  # New categories need new coordinates, in every point.
            space = Space.learn(schema, examples.cells, setting.scale, self, space.scaled_on)
            self._hold(space, examples, row_weights, setting)
        return self

    def _hold(
        self,
        space: Space,
        examples: Examples,
        row_weights: np.ndarray | None,
        setting: Setting,
        memory: Memory | None = None,
    ) -> None:
        memory = memory or Memory(space, space.points(examples.cells, setting.metric), setting.metric)
        self._state = Fitted(space, examples, row_weights, setting, memory)
        self.scale_, self.metric_, self.n_neighbors_ = setting.scale, setting.metric, setting.k or "all"
        self.weights_, self.width_ = setting.weighting
