"""A fitted model: all that a prediction reads, and the steps from a query to its answer."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.metrics import Metric
from nearkin.predict.combine import mean
from nearkin.predict.design import Design
from nearkin.predict.examples import Examples
from nearkin.predict.growing import appended
from nearkin.predict.learning.columns import importances_of
from nearkin.predict.memory import Memory
from nearkin.predict.neighbours import Neighbourhoods
from nearkin.predict.vote import tally
from nearkin.storage import State

LOCAL_ROWS = 24  # The neighbours by which a query's difficulty is judged.
SAVED_READY_FROM = 20_000  # Fewer rows are indexed again in a moment, which keeps their file small.

Combine = Callable[[Neighbourhoods], np.ndarray]
"""From weighted neighbours to outputs, of shape (queries, 1 or classes), where there is no blend."""


class Findings(NamedTuple):
    """What one search tells about each query."""

    outputs: np.ndarray
    nearest: np.ndarray  # The distance to the nearest row.
    surroundings: np.ndarray  # Without columns, unless they were asked for.


class Fitted(NamedTuple):
    """Replaced whole, so a failed or concurrent call sees no half state."""

    design: Design
    examples: Examples
    row_weights: np.ndarray | None  # The sample weights times the class weights.
    memory: Memory
    places: np.ndarray  # Each row as the blend's ridge regressions see it.
    trend_values: np.ndarray  # Each row's, or nothing.
    memo: dict[str, Any]  # What is worked out on first use.

    @classmethod
    def hold(
        cls, design: Design, examples: Examples, row_weights: np.ndarray | None, measure: Metric | None = None
    ) -> Self:
        """`measure` is the metric of a model with other rows, whose distances must compare with ours."""
        points = design.space.points(examples.cells, design.setting.metric)
        memory = Memory.of(
            design.space, points, design.setting.metric, design.setting.k is None, design.recall, measure
        )
        return cls(design, examples, row_weights, memory, *_adjusting(design, examples.cells, points), {})

    def grown(self, added: Any, examples: Examples, row_weights: np.ndarray | None) -> Self:
        """With the cells `added`, which are the last of `examples`."""
        points = self.points(added)
        more = _adjusting(self.design, added, points)
        places, trend_values = map(appended, (self.places, self.trend_values), more, strict=True)
        return type(self)(
            self.design, examples, row_weights, self.memory.joined(points), places, trend_values, {}
        )

    def to_state(self) -> State:
        """A large model keeps all that `hold` works out, so it opens at once and processes share it."""
        state = {
            "design": self.design.to_state(),
            "examples": self.examples.to_state(),
            "row_weights": self.row_weights,
            "measured_recall": self.measured_recall(),
        }
        if len(self.examples.targets) < SAVED_READY_FROM or self.design.setting.k is None:
            return state
        return state | {"memory": self.memory.to_state(), "adjusting": [self.places, self.trend_values]}

    @classmethod
    def from_state(cls, state: State) -> Self:
        design, examples = Design.from_state(state["design"]), Examples.from_state(state["examples"])
        memo = {"recall": state["measured_recall"]}
        if "memory" not in state:
            return cls.hold(design, examples, state["row_weights"])._replace(memo=memo)
        memory = Memory.from_state(state["memory"], design.space, design.setting.metric)
        places, trend_values = state["adjusting"]
        return cls(design, examples, state["row_weights"], memory, places, trend_values, memo)

    def measured_recall(self) -> float:
        if "recall" not in self.memo:
            k = self.design.setting.k
            self.memo["recall"] = 1.0 if k is None else self.memory.index.measured_recall(k)
        return self.memo["recall"]

    def importances(self) -> np.ndarray:
        if self.design.importances is not None:
            return self.design.importances
        if "importances" not in self.memo:
            cells = self.examples.cells.take(
                np.random.default_rng(0).permutation(len(self.examples.targets))[:2000]
            )
            self.memo["importances"] = importances_of(self.design.space, cells, self.design.setting.metric)
        return self.memo["importances"]

    def target_range(self) -> tuple[float, float]:
        if "target range" not in self.memo:
            self.memo["target range"] = self.examples.targets.min(), self.examples.targets.max()
        return self.memo["target range"]

    def points(self, cells: Any) -> Any:
        return self.design.space.points(cells, self.design.setting.metric)

    def outputs(self, cells: Any, combine: Combine) -> np.ndarray:
        """Each query's number, or its classes' probabilities, in the shape (queries, 1 or classes)."""
        decided = self.memory.answer(
            self.points(cells), self.design.setting.k, lambda found, own: self.decided(found, own, combine)
        )
        return self.finished(decided, cells)

    def findings(self, cells: Any, combine: Combine, with_surroundings: bool) -> Findings:
        """`outputs`, and what else the same search shows."""
        k, local = self.design.setting.k, self._local_rows() if with_surroundings else 0
        is_shared = with_surroundings and k is not None and self.memory.is_exact
        width = max(k or 0, local) if is_shared else k

        def decide(found: Neighbourhoods, own: Any) -> np.ndarray:
            decided = self.decided(found.first(k) if k and width != k else found, own, combine)
            around = [self._surroundings(found.first(local))] if is_shared else []
            return np.column_stack([decided, found.per_query(np.minimum, found.distances), *around])

        table = self.memory.answer(self.points(cells), width, decide)
        count = 1 if self.examples.classes is None else len(self.examples.classes)
        around = self.surroundings(cells) if with_surroundings and not is_shared else table[:, count + 1 :]
        return Findings(self.finished(table[:, :count].copy(), cells), table[:, count], around)

    def weighted(self, found: Neighbourhoods) -> Neighbourhoods:
        """As the neighbours vote, or as a blend gets them."""
        return self.design.setting.weighting.apply(found, self.row_weights)

    def decided(self, found: Neighbourhoods, points: Any, combine: Combine) -> np.ndarray:
        """The neighbours' part of the outputs."""
        found, blend = self.weighted(found), self.design.blend
        if blend is None:
            return combine(found)
        weights = blend.weigh(found, self.places, blend.places(points))
        # Not a matrix product, whose rounding would depend on the batch.
        mixed, trended = (
            (shares[:, None] * weights).sum(axis=0) for shares in (blend.shares, blend.trend_shares)
        )
        return self._combined(found, mixed, trended)

    def finished(self, decided: np.ndarray, cells: Any) -> np.ndarray:
        """With the queries' own part of the trend, and calibrated."""
        blend, trend, calibration = self.design.blend, self.design.trend, self.design.calibration
        if blend and trend:
            decided = decided + self.as_outputs(blend.trend_shares.sum() * trend.at(cells))
        if calibration is None:
            return decided
        return (calibration.numbers if self.examples.classes is None else calibration.probabilities)(decided)

    def by_member(self, cells: Any) -> np.ndarray:
        """Each member's answer, and then each one's with the trend, of shape (queries, members, outputs)."""
        blend = self.design.blend
        assert blend is not None

        def decide(found: Neighbourhoods, own: Any) -> np.ndarray:
            found = self.weighted(found)
            weights = blend.weigh(found, self.places, blend.places(own))
            answers = [self._combined(found, member, None) for member in weights]
            if self.design.trend:
                answers += [self._combined(found, member, member) for member in weights]
            return np.stack(answers, axis=1)

        answers = self.memory.answer(self.points(cells), self.design.setting.k, decide)
        if self.design.trend:
            answers[:, len(blend.members) :] += self.as_outputs(self.design.trend.at(cells))[:, None]
        return answers

    def _combined(self, found: Neighbourhoods, weights: np.ndarray, trended: np.ndarray | None) -> np.ndarray:
        """The weighted targets, less the `trended` weights' part of the neighbours' trend."""
        targets, classes = self.examples.targets, self.examples.classes
        if classes is None:
            answers = found.per_query(np.add, weights * targets[found.rows])[:, None]
        else:
            answers = tally(found._replace(weights=weights), targets, len(classes))
        if trended is not None and self.design.trend:
            answers -= self.as_outputs(found.per_query(np.add, trended * self.trend_values[found.rows]))
        return answers

    def as_outputs(self, shifts: np.ndarray) -> np.ndarray:
        """What the trend gives to the second of two classes, it takes from the first."""
        return shifts[:, None] if self.examples.classes is None else shifts[:, None] * (-1.0, 1.0)

    def surroundings(self, cells: Any) -> np.ndarray:
        """For each query: how its near rows' targets vary, the same less the trend, and how far they are."""
        return self.memory.answer(
            self.points(cells), self._local_rows(), lambda found, _: self._surroundings(found)
        )

    def _local_rows(self) -> int:
        return min(LOCAL_ROWS, len(self.examples.targets))

    def _surroundings(self, found: Neighbourhoods) -> np.ndarray:
        def spread(values: np.ndarray) -> np.ndarray:
            return mean(found, np.abs(values - found.per_neighbour(mean(found, values))))

        low, high = self.target_range()
        unit = high - low or 1.0
        near = self.examples.targets[found.rows] / unit
        rest = near - self.trend_values[found.rows] / unit if len(self.trend_values) else near
        return np.column_stack([spread(near) * unit, spread(rest) * unit, mean(found, found.distances)])


def _adjusting(design: Design, cells: Any, points: Any) -> tuple[np.ndarray, np.ndarray]:
    places = design.blend.places(points) if design.blend else np.empty((0, 0))
    return places, design.trend.at(cells) if design.trend else np.empty(0)
