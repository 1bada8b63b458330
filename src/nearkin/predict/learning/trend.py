"""An additive model: one curve for each number and one effect for each category.

It says how much of the difference between a query and a neighbour to credit to each column, as an
appraiser adjusts comparable sales. Each curve's smoothness, and whether a column counts at all,
comes from the marginal likelihood (MacKay's updates), so nothing is searched over.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit

from nearkin.predict.learning.tables import Curves, Knots, Lookup, softened
from nearkin.runtime.threads import checkpoint
from nearkin.storage import State
from nearkin.tables import UNSEEN, Cells

MOST_TERMS = 600
MOST_KNOTS, ROWS_A_KNOT = 12, 40
MOST_LEVELS = 100
GROUPS_AT_ONCE = 16
ROUNDS, ROUNDS_TO_CHOOSE_LINK = 8, 3
IRRELEVANT = 3e4  # A group of terms with a heavier penalty than this is dropped.


class Trend(NamedTuple):
    curves: Curves
    effects: Lookup
    intercept: float
    link: str  # "identity", "log" or "logit".
    low: float
    high: float

    @classmethod
    def learn(
        cls, cells: Cells, targets: np.ndarray, weights: np.ndarray, is_binary: bool, usable: np.ndarray
    ) -> Self:
        """`usable` marks the columns, numbers then categories, that may count. The weights average 1."""
        basis = _Basis(cells, targets, usable)
        low, high = float(targets.min()), float(targets.max())
        links = (
            ["logit"] if is_binary else ["identity", "log"] if low > 0 and high > 3 * low else ["identity"]
        )
        fits = [_Fit(basis, targets, weights, link).improved(ROUNDS_TO_CHOOSE_LINK) for link in links]
        fit = min(fits, key=_Fit.error).improved(ROUNDS - ROUNDS_TO_CHOOSE_LINK)
        coefficients, intercept = fit.in_target_units()
        return cls(*basis.as_tables(coefficients), intercept, fit.link, low, high)

    def parts(self, cells: Cells) -> np.ndarray:
        """Each column's term, numbers then categories, before the link."""
        return np.concatenate([self.curves.at(cells.numbers), self.effects.at(cells.codes)], axis=1)

    def at(self, cells: Cells) -> np.ndarray:
        """The predicted number, or the probability of the second class."""
        return _unlinked(self.parts(cells).sum(axis=1) + self.intercept, self.link, self.low, self.high)

    def to_state(self) -> State:
        return self._asdict()

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)._replace(curves=Curves(*state["curves"]), effects=Lookup(*state["effects"]))


def _unlinked(scores: np.ndarray, link: str, low: float, high: float) -> np.ndarray:
    if link == "logit":
        return expit(scores)
    return np.minimum(np.maximum(np.exp(np.minimum(scores, 709)) if link == "log" else scores, low), high)


class _Basis:
    """The terms, in groups that share a penalty.

    A number has a straight line, one ramp between each two knots, and a flag for gaps. A category has
    a flag for each level.
    """

    def __init__(self, cells: Cells, targets: np.ndarray, usable: np.ndarray) -> None:
        rows, numbers = cells.numbers.shape
        ramps = min(MOST_KNOTS, rows // ROWS_A_KNOT, MOST_TERMS * 3 // 4 // max(numbers, 1) - 1)
        knots = Knots.of(cells.numbers, max(ramps, 6))
        self.knots, longest = knots.values, knots.values.shape[1]
        # Each knot's number, and then that of the knot at which gaps are put.
        at_knots = np.column_stack(
            [
                np.minimum(np.arange(longest), knots.counts[:, None] - 1),
                (self.knots < knots.medians[:, None]).sum(axis=1),
            ]
        )
        lines = np.take_along_axis(_lines(self.knots, cells.numbers), at_knots, axis=1)
        positions, straight = (self._curves(table).at(cells.numbers) for table in (1.0 * at_knots, lines))
        positions, gaps = positions.astype(np.float32), np.isnan(cells.numbers)
        is_gappy = gaps.any(axis=0)
        self.code_counts = cells.codes.max(axis=0, initial=0) + 1 - UNSEEN

        # Each group is its column, its terms' values by row, and the same by knot (then gap) or by code.
        groups: list[tuple[Any, ...]] = []
        for j in np.flatnonzero(usable[:numbers]).tolist():
            count = knots.counts[j]
            if count > 1:
                groups.append((j, straight[:, j, None], lines[j, :, None]))
            if count > 2 and ramps > 1:
                steps = np.arange(count - 1, dtype=np.float32)
                groups.append(
                    (j, *(np.clip(at[:, None] - steps, 0, 1) for at in (positions[:, j], at_knots[j])))
                )
            if is_gappy[j]:
                groups.append((j, gaps[:, j, None], np.arange(longest + 1)[:, None] == longest))
        for j in np.flatnonzero(usable[numbers:]).tolist():
            codes = cells.codes[:, j] - UNSEEN
            counts = np.bincount(codes)
            levels = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(counts > 1))]
            if len(levels):
                groups.append(
                    (numbers + j, codes[:, None] == levels, np.arange(self.code_counts[j])[:, None] == levels)
                )
        self.groups = _strongest(groups, targets)
        self.group_of = np.arange(len(self.groups)).repeat([terms.shape[1] for _, terms, _ in self.groups])
        self.terms = np.concatenate(
            [*(terms for _, terms, _ in self.groups), np.ones((rows, 1))], axis=1, dtype=np.float32
        )
        self.means = self.terms[:, :-1].mean(axis=0, dtype=np.float64).astype(np.float32)
        self.terms[:, :-1] -= self.means

    def as_tables(self, coefficients: np.ndarray) -> tuple[Curves, Lookup]:
        heights = np.zeros((len(self.knots), self.knots.shape[1] + 1))
        effects = [np.zeros(count) for count in self.code_counts]
        tables = [*heights, *effects]
        for number, (column, _, by_place) in enumerate(self.groups):
            own = self.group_of == number
            tables[column] += (by_place - self.means[own]) @ coefficients[own]
        return self._curves(heights), Lookup.of(effects)

    def _curves(self, heights: np.ndarray) -> Curves:
        """From the heights at the knots, and then for a gap."""
        return Curves(self.knots, heights[:, :-1].copy(), heights[:, -1].copy())


def _lines(knots: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Each column, standardised and softened, at its knots."""
    units = np.maximum(np.abs(knots).max(axis=1), np.finfo(float).tiny)
    values, is_present = numbers / units, ~np.isnan(numbers)
    sizes = np.maximum(is_present.sum(axis=0), 1)
    means = values.sum(axis=0, where=is_present) / sizes
    spreads = np.sqrt(np.square(values - means).sum(axis=0, where=is_present) / sizes)
    return softened((knots.T / units - means) / np.maximum(spreads, 1e-300)).T


def _strongest(groups: list[Any], targets: np.ndarray) -> list[Any]:
    """All the groups if they fit, or else those whose terms best follow the target."""
    sizes = np.array([terms.shape[1] for _, terms, _ in groups])
    most = min(MOST_TERMS, 4 * len(targets))
    if sizes.sum() <= most:
        return groups
    centred = (targets - targets.mean()) / (np.ptp(targets) or 1)
    strengths = []
    for start in range(0, len(groups), GROUPS_AT_ONCE):
        some = slice(start, start + GROUPS_AT_ONCE)
        terms = np.concatenate([terms for _, terms, _ in groups[some]], axis=1, dtype=np.float32)
        by_term = np.abs(centred.astype(np.float32) @ terms) / (terms.std(axis=0) + 1e-9)
        strengths += np.maximum.reduceat(by_term, np.cumsum(sizes[some]) - sizes[some]).tolist()
    order = np.argsort(strengths, kind="stable")[::-1]
    return [groups[i] for i in np.sort(order[np.cumsum(sizes[order]) <= most])]


class _Fit:
    """Ridge or logistic regression with one penalty a group."""

    def __init__(self, basis: _Basis, targets: np.ndarray, weights: np.ndarray, link: str) -> None:
        self.basis, self.targets, self.weights, self.link = basis, targets, weights, link
        self.penalties, self.coefficients = np.full(len(basis.groups), 10.0), np.zeros(basis.terms.shape[1])
        self.rounds = 0
        if link == "logit":
            self.centre, self.spread, self.noise, self.response = 0.0, 1.0, 1.0, targets
            self.coefficients[-1] = np.log((weights @ targets + 0.5) / (weights @ (1 - targets) + 0.5))
        else:
            linked = np.log(targets) if link == "log" else targets
            unit = np.ptp(linked) or 1.0
            self.centre, self.spread, self.noise = linked.mean(), unit * (linked / unit).std() or 1.0, 0.3
            self.response = (linked - self.centre) / self.spread
            self.system = self._normal_equations(weights, weights * self.response)

    def _normal_equations(
        self, weights: np.ndarray, weighted_response: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        scaled = self.basis.terms * np.sqrt(weights, dtype=np.float32)[:, None]
        return (scaled.T @ scaled).astype(np.float64), weighted_response.astype(np.float32) @ self.basis.terms

    def _scores(self) -> np.ndarray:
        return (self.basis.terms @ self.coefficients.astype(np.float32)).astype(np.float64)

    def improved(self, rounds: int) -> Self:
        for _ in range(rounds):
            checkpoint()
            if self.link == "logit":
                scores = self._scores()
                chances = expit(scores)
                slopes = chances * (1 - chances) + 1e-5
                self.system = self._normal_equations(
                    self.weights * slopes, self.weights * (slopes * scores + self.response - chances)
                )
            self._solve()
            self.rounds += 1
        return self

    def _solve(self) -> None:
        (gram, moments), count = self.system, len(self.penalties)
        live = np.flatnonzero(np.append(self.penalties[self.basis.group_of] < IRRELEVANT, True))
        group_of, gram = self.basis.group_of[live[:-1]], gram[np.ix_(live, live)]
        # The last part outweighs the rounding in a float32 Gram matrix.
        ridge = np.append(self.penalties[group_of] * self.noise, 1e-3) + 1e-5 * np.diag(gram)
        inverse = np.linalg.inv(gram + np.diag(ridge))
        self.coefficients[:] = 0
        self.coefficients[live] = inverse @ moments[live]
        freedoms = np.bincount(group_of, np.clip(1 - ridge * np.diag(inverse), 0, 1)[:-1], count)
        squares = np.bincount(group_of, self.coefficients[live[:-1]] ** 2, count)
        if self.link != "logit" or self.rounds >= 2:  # Early logistic steps understate every effect.
            # A weak prior pulls each group's variance towards a fifth of the typical one.
            typical = (squares.sum() + 1e-12) / (freedoms.sum() + 1e-9)
            updated = np.maximum((freedoms + 0.5) / (squares + 0.1 * typical), 0.02)
            self.penalties = np.where(self.penalties < IRRELEVANT, updated, self.penalties)
        if self.link != "logit":
            misses = self.response - self._scores()
            self.noise = max(self.weights @ misses**2 / max(len(misses) - freedoms.sum() - 1, 1), 1e-4)

    def in_target_units(self) -> tuple[np.ndarray, float]:
        intercept = self.coefficients[-1] * self.spread + self.centre
        if (
            self.link == "log"
        ):  # The mean of a skewed target lies above the exponential of its mean logarithm.
            predicted = np.exp(self._scores() * self.spread + self.centre)
            intercept += np.log(self.weights @ self.targets / (self.weights @ predicted))
        return self.coefficients[:-1] * self.spread, float(intercept)

    def error(self) -> float:
        intercept = self.in_target_units()[1]
        scores = (self._scores() - self.coefficients[-1]) * self.spread + intercept
        return float(
            self.weights
            @ np.abs(_unlinked(scores, self.link, self.targets.min(), self.targets.max()) - self.targets)
        )
