"""What `fit` chooses: the space, the setting, and all that is learned beside them."""

from typing import NamedTuple, Self

import numpy as np

from nearkin.predict.learning.blend import Blend
from nearkin.predict.learning.calibration import Calibration, Conformal
from nearkin.predict.learning.trend import Trend
from nearkin.predict.learning.views import Views
from nearkin.predict.tuning import Setting
from nearkin.predict.weighting import Weighting
from nearkin.search.space import Space
from nearkin.storage import State
from nearkin.storage.options import packed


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


def _same_coordinates(coordinates: np.ndarray, old_owners: np.ndarray, new_owners: np.ndarray) -> np.ndarray:
    """Where some coordinates lie once a category has more. Each keeps its place in its column's run."""
    old_runs, new_runs = (np.flatnonzero(np.diff(owners, prepend=-1)) for owners in (old_owners, new_owners))
    runs = old_runs.searchsorted(coordinates, "right") - 1
    return np.minimum(new_runs[runs] + coordinates - old_runs[runs], len(new_owners) - 1)
