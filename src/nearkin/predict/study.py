"""Choose a model's design: the column weights, the single best setting, and the blend.

Weights and trends are learned without a part of the rows, and judged and blended on that part. So
the blend, its calibration and the widths of intervals come from rows that took no part in learning.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearkin.predict.design import Design
from nearkin.predict.examples import Examples
from nearkin.predict.fitted import Fitted
from nearkin.predict.learning.blend import AS_GIVEN, KERNELS, LONGEST_LIST, SLOPES, Blend, best_shares
from nearkin.predict.learning.calibration import Calibration, Conformal
from nearkin.predict.learning.columns import ColumnLearner, importances_of
from nearkin.predict.learning.trend import Trend
from nearkin.predict.learning.views import Views
from nearkin.predict.learning.weights import METRICS
from nearkin.predict.options import Freedom
from nearkin.predict.point_sets import canonical_order
from nearkin.predict.tuning import Grid, Judge, LeaveOneOut, Setting, Trial
from nearkin.predict.weighting import Weighting
from nearkin.runtime.threads import each, thread_count, thread_limit
from nearkin.search.space import Space
from nearkin.tables import Encoder

MOST_ROWS = 20_000
FOLDS = 5
ENOUGH_HELD_OUT = 3000  # Folds are taken until they hold this many rows.
ENOUGH_TO_COMPARE, ENOUGH_FOR_A_CURVE = 500, 1500
MOST_ANSWERS = 1_000_000  # Held-out rows times classes.


class Fold(NamedTuple):
    known: np.ndarray
    held_out: np.ndarray


class Rehearsal(NamedTuple):
    """Every member's answers for some held-out rows."""

    rows: np.ndarray
    answers: np.ndarray
    surroundings: np.ndarray


class Study:
    def __init__(
        self,
        examples: Examples,
        row_weights: np.ndarray | None,
        freedom: Freedom,
        scaled: Callable[[str | None], Space],
        judge: Callable[[Examples], Judge],
        seed: Any,
    ) -> None:
        self.freedom, self.grid, self.seed = freedom, freedom.grid, seed
        self.scaled, self.judge = scaled, judge
        self.everyone, self.all_weights = examples, row_weights
        self.plain = scaled(self.grid.scales[0])
        self.n_jobs = self.plain.n_jobs
        self.rng = np.random.default_rng(seed)
        count = len(examples.targets)
        sample = np.arange(count) if count <= MOST_ROWS else self.rng.choice(count, MOST_ROWS, replace=False)
        # The shuffle starts from an order that the rows' content gives, so the file's order has no say.
        points = self.plain.points(examples.cells.take(sample), self.grid.metrics[0])
        sample = self.rng.permutation(sample[canonical_order(points, examples.targets[sample])])
        self.sample, self.examples = sample, examples.take(sample)
        self.weights = (
            np.ones(len(sample)) if row_weights is None else row_weights[sample] / row_weights[sample].mean()
        )
        self.outputs = 1 if examples.classes is None else len(examples.classes)
        self.folds = folds_of(len(sample), max(MOST_ANSWERS // self.outputs // FOLDS, 100))
        self.inner_jobs = max(1, thread_count(self.n_jobs) // len(self.folds))
        self.trend_for = cache(self._trend)

    def design(self) -> tuple[Design, list[Trial]]:
        """The design, and the leave-one-out trials of single settings."""
        numbers = range(len(self.folds))
        self._each(self.trend_for, [None, *numbers], "Fitting the trend")
        grid, scaled, importances = self.grid, self.scaled, None
        spaces: list[Space] = []
        rehearsals: list[Rehearsal] = []
        if self.freedom.learns_weights:
            space, spaces, metric, rehearsals, importances = self._weigh_columns()
            grid, scaled = grid._replace(scales=grid.scales[:1], metrics=[metric]), lambda scale: space
        setting, trials = self._best_setting(grid, scaled, spaces)
        design = Design(scaled(setting.scale), setting, importances=importances)
        if not (self.freedom.blends or self.freedom.adjusts):
            return design, trials
        if self.freedom.blends:
            design = design._replace(setting=_listing(setting.scale, setting.metric))
        members = self._members(design, trials)
        if not rehearsals or not self.freedom.blends:
            designs = [design._replace(space=space) for space in spaces or [design.space] * len(numbers)]
            rehearsals = self._each(lambda f: self._rehearse(f, designs[f], members), numbers, "Blending")
        return self._blended(design, members, _joined(rehearsals)), trials

    def _each(self, work: Callable[[Any], Any], items: Sequence[Any], label: str) -> list[Any]:
        """The threads go to the items, and only those left over to the work within one."""
        return each(thread_limit(self.inner_jobs)(work), items, self.n_jobs, label)

    def _best_setting(
        self, grid: Grid, scaled: Callable[[str | None], Space], spaces: list[Space]
    ) -> tuple[Setting, list[Trial]]:
        """A single k is chosen among all the rows. A blend needs none, so the sample will do."""
        if not grid.needs_search():
            return grid.first(), []
        examples, weights, rows = self.everyone, self.all_weights, self.sample
        if self.freedom.blends:
            examples, weights, rows = self.examples, self.weights, np.arange(len(rows))
        # Under learned weights a blend takes nothing from the trials, which only draw the curve of errors.
        most = ENOUGH_FOR_A_CURVE // len(self.folds) if self.freedom.blends else None
        unseen = [
            (space, rows[fold.held_out[:most]]) for space, fold in zip(spaces, self.folds, strict=False)
        ]
        return LeaveOneOut(grid, scaled, examples, weights, self.judge(examples), self.seed, unseen).choose()

    def _trend(self, fold: int | None) -> Trend | None:
        """For one fold's known rows, or for all."""
        schema, encoder = self.plain.schema, getattr(self.plain.form, "encoder", self.plain.form)
        if not isinstance(encoder, Encoder) or self.outputs > 2:
            return None
        rows = np.arange(len(self.weights)) if fold is None else self.folds[fold].known
        usable = np.zeros(schema.width, bool)
        usable[encoder.owners if encoder.weights is None else encoder.owners[encoder.weights > 0]] = True
        columns = np.concatenate([schema.positions("numbers"), schema.positions("codes")])
        cells, targets = self.examples.cells.take(rows), self.examples.targets[rows].astype(np.float64)
        return Trend.learn(cells, targets, self.weights[rows], self.outputs == 2, usable[columns])

    def _weigh_columns(self) -> tuple[Space, list[Space], str, list[Rehearsal], np.ndarray]:
        """The space for all rows and for each fold, their metric, their rehearsals, and the importances."""
        learner = ColumnLearner(self.plain, self.examples, self.weights, self.freedom.derives_views)
        members, seeds = self._allowed(KERNELS), self.rng.integers(2**32, size=len(self.folds))

        @cache
        def attempt(job: tuple[int, int]) -> tuple[Space, Rehearsal]:
            fold, power = job
            space = learner.learn(
                self.folds[fold].known, power, self.trend_for(fold), seeds[fold], self.inner_jobs
            )
            return space, self._rehearse(fold, Design(space, _listing(space.scale, METRICS[power])), members)

        def losses(folds: range, power: int) -> np.ndarray:
            return self._losses(_joined([attempt((fold, power))[1] for fold in folds]))

        powers = [power for power, metric in METRICS.items() if metric in self.freedom.learnable_metrics]
        every = range(len(self.folds))
        first = every[: math.ceil(ENOUGH_TO_COMPARE / len(self.folds[0].held_out))]
        self._each(attempt, [(fold, power) for fold in first for power in powers], "Choosing a metric")
        power = min(powers, key=lambda power: losses(first, power).mean())
        metric = METRICS[power]
        equal = Design(self.plain, _listing(self.plain.scale, metric))
        unscaled_members = members[members[:, 1] == 0]
        done = self._each(attempt, [(fold, power) for fold in every], "Weighing the columns")
        unweighted = self._each(
            lambda fold: self._rehearse(fold, equal, unscaled_members), every, "Comparing"
        )
        spaces, rehearsals = map(list, zip(*done, strict=True))
        space = learner.averaged(spaces)
        importances = importances_of(space, self.examples.cells, metric)
        # The average of the folds' weights does better than each did, so a small loss is forgiven.
        gains = self._losses(_joined(unweighted)) - losses(every, power)
        if gains.mean() < -0.5 * gains.std() / math.sqrt(len(gains)):
            return self.plain, [], metric, [], importances
        return space, spaces, metric, rehearsals, importances

    def _members(self, design: Design, trials: list[Trial]) -> np.ndarray:
        members = self._allowed(KERNELS if self.freedom.blends else AS_GIVEN)
        if self.freedom.blends and not isinstance(design.space.form, Views):
            # Learned weights set the scale of distances. Otherwise the best Gaussian bandwidth does.
            alike = (trial for trial in trials if trial.setting[:2] == design.setting[:2])
            best = min((t for t in alike if t.setting.weighting.curve == "gaussian"), key=lambda t: t.loss)
            members[:, 1] *= 2 * min(best.setting.weighting.width, 1e150) ** 2
        return members

    def _allowed(self, members: tuple[Any, ...]) -> np.ndarray:
        return np.array([member for member in members if self.freedom.adjusts or not member[2]], float)

    def _unmixed(self, design: Design, members: np.ndarray) -> Blend:
        coordinates = np.empty(0, np.intp)
        if isinstance(design.space.form, Encoder | Views):
            points = design.space.points(self.examples.cells.take(slice(2000)), design.setting.metric)
            spreads = np.abs(points - points.mean(axis=0)).mean(axis=0)
            coordinates = np.argsort(-spreads, kind="stable")[: min(SLOPES, np.count_nonzero(spreads))]
        power = float(getattr(design.space.form, "power", 2))
        return Blend(members, np.empty(0), np.empty(0), power, coordinates)

    def _rehearse(self, fold: int, design: Design, members: np.ndarray) -> Rehearsal:
        known, held_out = self.folds[fold]
        k = design.setting.k and min(design.setting.k, len(known))
        design = design._replace(
            space=design.space._replace(n_jobs=self.inner_jobs),
            setting=design.setting._replace(k=k),
            blend=self._unmixed(design, members),
            trend=self.trend_for(fold) if self.freedom.adjusts else None,
        )
        fitted, cells = (
            Fitted.hold(design, self.examples.take(known), self.weights[known]),
            self.examples.cells.take(held_out),
        )
        surroundings = fitted.surroundings(cells) if self.outputs == 1 else np.empty((len(cells), 0))
        return Rehearsal(held_out, fitted.by_member(cells), surroundings)

    def _mixture(self, rehearsal: Rehearsal) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The best shares, their answers, and the true ones."""
        targets = self.examples.targets[rehearsal.rows]
        truth = (
            targets[:, None]
            if self.examples.classes is None
            else 1.0 * (targets[:, None] == np.arange(self.outputs))
        )
        shares = best_shares(rehearsal.answers, truth, self.weights[rehearsal.rows])
        return shares, np.einsum("qmo,m->qo", rehearsal.answers, shares), truth

    def _losses(self, rehearsal: Rehearsal) -> np.ndarray:
        _, answers, truth = self._mixture(rehearsal)
        unit = (np.ptp(self.examples.targets) or 1) if self.outputs == 1 else 1
        return self.weights[rehearsal.rows] * (((answers - truth) / unit) ** 2).sum(axis=1)

    def _blended(self, design: Design, members: np.ndarray, rehearsal: Rehearsal) -> Design:
        shares, answers, truth = self._mixture(rehearsal)
        blend = self._unmixed(design, members).mixed(shares)
        design = design._replace(
            blend=blend, trend=self.trend_for(None) if blend.trend_shares.any() else None
        )
        if self.freedom.blends:
            design = design._replace(
                setting=design.setting._replace(k=min(blend.list_length(), len(self.weights)))
            )
        if self.outputs > 1:
            codes, importance = self.examples.targets[rehearsal.rows], self.weights[rehearsal.rows]
            return design._replace(calibration=Calibration.of_shares(answers, codes, importance))
        low, high = float(self.everyone.targets.min()), float(self.everyone.targets.max())
        calibration = Calibration() if self.freedom.extrapolates else Calibration(low, high)
        design = design._replace(calibration=calibration)
        if len(self.everyone.targets) > MOST_ROWS:  # Misses among the sample would overstate those among all.
            return design
        predicted, surroundings = calibration.numbers(answers[:, 0]), rehearsal.surroundings
        if design.trend is None:
            surroundings = surroundings[:, [0, 0, 2]]
        return design._replace(conformal=Conformal.learn(surroundings, predicted, truth[:, 0]))


def _listing(scale: str | None, metric: Any) -> Setting:
    """The list of neighbours that a blend's kernels choose from."""
    return Setting(scale, metric, LONGEST_LIST, Weighting("uniform"))


def folds_of(count: int, most_held_out: int) -> list[Fold]:
    rows, folds = np.arange(count), min(FOLDS, count)
    parts = [
        rows[first::folds][:most_held_out]
        for first in range(min(folds, math.ceil(ENOUGH_HELD_OUT * folds / count)))
    ]
    return [Fold(np.delete(rows, part), part) for part in parts]


def _joined(rehearsals: list[Rehearsal]) -> Rehearsal:
    return Rehearsal(*map(np.concatenate, zip(*rehearsals, strict=True)))
