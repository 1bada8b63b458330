"""A fitted model: all that a prediction reads, and the steps from a query to its answer."""

from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.metrics import Metric
from nearkin.predict.examples import Examples
from nearkin.predict.growing import appended
from nearkin.predict.learning.blend import Blend
from nearkin.predict.learning.calibration import Calibration, Conformal
from nearkin.predict.learning.trend import Trend
from nearkin.predict.learning.views import Views
from nearkin.predict.memory import Decide, Memory
from nearkin.predict.neighbours import Neighbourhoods
from nearkin.predict.tuning import Setting
from nearkin.predict.vote import tally
from nearkin.predict.weighting import Weighting
from nearkin.search.space import Space
from nearkin.storage import State
from nearkin.storage.options import packed

LOCAL_ROWS = 24  # The neighbours by which a query's difficulty is judged.
SAVED_READY_FROM = 20_000  # Fewer rows are indexed again in a moment, which keeps their file small.


class Design(NamedTuple):
    """What `fit` chose. Adding rows leaves it as it is."""

    space: Space
    setting: Setting
    blend: Blend | None = None
    trend: Trend | None = None
    calibration: Calibration | None = None
    conformal: Conformal | None = None
    importances: np.ndarray | None = None
    recall: float = 1.0  # For predicting. Settings are chosen by exact search.

    def admitting(self, targets: np.ndarray, classes: np.ndarray | None) -> Self:
        """For more rows, whose `targets` may widen the range of a number, or for a third class."""
        if classes is not None:
            return self._replace(trend=None) if len(classes) > 2 else self
        if self.calibration is None:
            return self
        low, high = min(self.calibration.low, targets.min()), max(self.calibration.high, targets.max())
        return self._replace(calibration=Calibration(float(low), float(high)))

    def relaid(self, plain: Space) -> Self:
        """The same in a space whose encoder knows more levels."""
        old = self.space.form
        form = (
            old.changed(encoder=getattr(plain.form, "encoder", plain.form))
            if isinstance(old, Views)
            else plain.form
        )
        blend = self.blend
        if blend is not None and len(blend.coordinates):
            blend = blend._replace(coordinates=_same_coordinates(blend.coordinates, old.owners, form.owners))
        return self._replace(space=plain._replace(form=form), blend=blend)

    def to_state(self) -> State:
        _, metric, k, weighting = self.setting
        return self._asdict() | {
            "space": self.space.to_state(),
            "setting": [packed("metric", metric), k, packed("weights", weighting.curve), weighting.width],
            "trend": self.trend and self.trend.to_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        space, (metric, k, *weighting) = Space.from_state(state["space"], Views), state["setting"]
        return cls(
            space,
            Setting(space.scale, metric, k, Weighting(*weighting)),
            state["blend"] and Blend(*state["blend"]),
            state["trend"] and Trend.from_state(state["trend"]),
            state["calibration"] and Calibration(*state["calibration"]),
            state["conformal"] and Conformal(*state["conformal"]),
            state["importances"],
            state["recall"],
        )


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
        places, trend_values = map(appended, (self.places, self.trend_values), more)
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

    def points(self, cells: Any) -> Any:
        return self.design.space.points(cells, self.design.setting.metric)

    def answer(self, points: Any, decide: Decide) -> np.ndarray:
        """What `decide` makes of each query's weighted neighbours. It is also given those queries' points."""
        _, _, k, weighting = self.design.setting
        return self.memory.answer(
            points, k, lambda found, own: decide(weighting.apply(found, self.row_weights), own)
        )

    def blended(self, cells: Any) -> np.ndarray:
        """The blend's answer before calibration, of shape (queries, 1 or classes)."""
        blend = self.design.blend
        assert blend is not None

        def decide(found: Neighbourhoods, own: Any) -> np.ndarray:
            weights = blend.weigh(found, self.places, blend.places(own))
            # Not a matrix product, whose rounding would depend on the batch.
            mixed, trended = (
                (shares[:, None] * weights).sum(axis=0) for shares in (blend.shares, blend.trend_shares)
            )
            return self._combined(found, mixed, trended)

        return self._with_trend(self.answer(self.points(cells), decide), cells, blend.trend_shares.sum())

    def by_member(self, cells: Any) -> np.ndarray:
        """Each member's answer, and then each one's with the trend, of shape (queries, members, outputs)."""
        blend = self.design.blend
        assert blend is not None

        def decide(found: Neighbourhoods, own: Any) -> np.ndarray:
            weights = blend.weigh(found, self.places, blend.places(own))
            answers = [self._combined(found, member, None) for member in weights]
            if self.design.trend:
                answers += [self._combined(found, member, member) for member in weights]
            return np.stack(answers, axis=1)

        answers = self.answer(self.points(cells), decide)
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

    def _with_trend(self, answers: np.ndarray, cells: Any, share: float) -> np.ndarray:
        trend = self.design.trend
        return answers + self.as_outputs(share * trend.at(cells)) if trend else answers

    def as_outputs(self, shifts: np.ndarray) -> np.ndarray:
        """What the trend gives to the second of two classes, it takes from the first."""
        return shifts[:, None] if self.examples.classes is None else shifts[:, None] * (-1.0, 1.0)

    def surroundings(self, cells: Any) -> np.ndarray:
        """For each query: how its near rows' targets vary, the same less the trend, and how far they are."""
        targets, unit = self.examples.targets, np.ptp(self.examples.targets) or 1.0

        def spread(found: Neighbourhoods, values: np.ndarray) -> np.ndarray:
            return mean(found, np.abs(values - found.per_neighbour(mean(found, values))))

        def mean(found: Neighbourhoods, values: np.ndarray) -> np.ndarray:
            return found.per_query(np.add, found.weights * values) / found.per_query(np.add, found.weights)

        def decide(found: Neighbourhoods, own: Any) -> np.ndarray:
            near = targets[found.rows] / unit
            rest = near - self.trend_values[found.rows] / unit if len(self.trend_values) else near
            return np.column_stack(
                [spread(found, near) * unit, spread(found, rest) * unit, mean(found, found.distances)]
            )

        return self.memory.answer(self.points(cells), min(LOCAL_ROWS, len(targets)), decide)


def _same_coordinates(coordinates: np.ndarray, old_owners: np.ndarray, new_owners: np.ndarray) -> np.ndarray:
    """Where some coordinates lie once a category has more. Each keeps its place in its column's run."""
    old_runs, new_runs = (np.flatnonzero(np.diff(owners, prepend=-1)) for owners in (old_owners, new_owners))
    runs = old_runs.searchsorted(coordinates, "right") - 1
    return np.minimum(new_runs[runs] + coordinates - old_runs[runs], len(new_owners) - 1)


def _adjusting(design: Design, cells: Any, points: Any) -> tuple[np.ndarray, np.ndarray]:
    places = design.blend.places(points) if design.blend else np.empty((0, 0))
    return places, design.trend.at(cells) if design.trend else np.empty(0)
