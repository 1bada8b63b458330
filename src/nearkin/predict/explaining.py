"""Gather what explains each prediction, in the user's own names and units."""

from numbers import Integral
from typing import Any

import numpy as np

from nearkin.predict.combine import mean
from nearkin.predict.explanation import Explanation, Explanations, Neighbor, written
from nearkin.predict.fitted import Combine, Fitted
from nearkin.predict.learning.columns import column_shares
from nearkin.predict.listing import adjusted, targets_of
from nearkin.predict.neighbours import Neighbourhoods
from nearkin.predict.unusual import Assessment, Familiar
from nearkin.predict.vote import vote
from nearkin.predict.weighting import Weighting
from nearkin.runtime.errors import InputError
from nearkin.tables import GAP, Cells
from nearkin.tables.traits import Baseline
from nearkin.tables.words import Words, column_of, words_of

OTHER_KS = (1, 3, 5, 15, 50)
RAREST = 0.02  # So that one neighbour's rare level does not outshine what all of them have.
MOST_SHARED_WORDS = 8


def explain(fitted: Fitted, cells: Any, combine: Combine, combine_name: str, shown: int) -> Explanations:
    if not isinstance(shown, Integral) or int(shown) < 1:
        raise InputError(f"shown is {shown!r}. Give the number of neighbours to print, at least 1.")
    if "explainer" not in fitted.memo:  # It gets no memo, or the cycle would keep a dropped model in memory.
        fitted.memo["explainer"] = _Explainer(fitted._replace(memo={}), Familiar.of(fitted))
    explainer, importances = fitted.memo["explainer"], fitted.importances()
    points, k, labels = fitted.points(cells), fitted.design.setting.k, explainer.labels
    lists = fitted.memory.lists(points, k)
    outputs = fitted.finished(fitted.decided(lists, points, combine), cells)
    answers = (
        outputs[:, 0].tolist() if labels is None else [labels[j] for j in outputs.argmax(axis=1).tolist()]
    )
    assessment = explainer.familiar.assess(fitted, cells, lists.per_query(np.minimum, lists.distances))
    by_k = explainer.answers_by_k(points, lists)
    explanations = Explanations()
    for row, answer in enumerate(answers):
        cell, verdict = cells.take([row]), Assessment(*(part[row : row + 1] for part in assessment))
        point = points[row : row + 1]
        found, adjustments = adjusted(fitted, cell, point, lists.of_query(row))
        near = fitted.examples.cells.take(found.rows)
        shares = explainer.distance_shares(point, near, found.weights)
        explanations.append(
            Explanation(
                name=cell.ids[0, 0] if cell.ids.size else None,
                query=explainer.records(cell)[0],
                prediction=answer,
                probabilities=None if labels is None else explainer.by_class(outputs[row]),
                neighbors=explainer.neighbours(cell, near, found, adjustments),
                combine=combine_name,
                combined=explainer.combined(found, adjustments)
                if fitted.design.blend or labels is not None
                else answer,
                calibration=explainer.calibration(),
                in_common=explainer.baseline.traits(near, found.weights) if explainer.baseline else [],
                distance_shares=shares,
                by_k={k: answers_at[row] for k, answers_at in by_k.items()},
                remoteness=float(verdict.percentiles[0]),
                unusual=explainer.reasons(cell, verdict),
                columns=explainer.by_importance(importances, shares),
                shown=shown,
            )
        )
    return explanations


class _Explainer:
    """What all of a model's explanations draw on."""

    def __init__(self, fitted: Fitted, familiar: Familiar) -> None:
        self.fitted, self.examples, self.schema = fitted, fitted.examples, fitted.design.space.schema
        self.is_table, self.familiar = isinstance(fitted.examples.cells, Cells), familiar
        self.labels = None if self.examples.classes is None else self.examples.classes.tolist()
        self.columns, typical = list(self.schema.columns), familiar.typical
        has_values, texts = typical.numbers.size or typical.codes.size, typical.texts
        self.baseline = (
            Baseline(self.schema, typical, familiar.census.counts, rarest=RAREST) if has_values else None
        )
        is_prose = texts.size and fitted.design.setting.metric not in ("edit", "damerau", "hamming")
        self.words = Words.learn(texts) if is_prose else None

    def records(self, cells: Any) -> list[dict[str, Any]]:
        return self.schema.records(cells) if self.is_table else [{} for _ in range(len(cells))]

    def by_class(self, values: np.ndarray) -> dict[Any, float]:
        return dict(zip(self.labels or [], values.tolist(), strict=True))

    def by_importance(self, importances: np.ndarray, shares: dict[str, float]) -> list[str]:
        importances = importances + [shares.get(column.name, 0) / 2 for column in self.columns]
        columns = [self.columns[j] for j in np.argsort(-importances, kind="stable").tolist()]
        return [column.name for column in columns if column.is_feature and self.is_table]

    def neighbours(
        self, cell: Any, near: Any, found: Neighbourhoods, adjustments: np.ndarray
    ) -> list[Neighbor]:
        targets = self.examples.targets[found.rows].tolist()
        fields = (
            self.examples.positions[found.rows].tolist(),
            near.ids[:, 0].tolist() if near.ids.size else [None] * len(near),
            self.records(near),
            targets if self.labels is None else [self.labels[code] for code in targets],
            found.distances.tolist(),
            found.weights.tolist(),
            adjustments[:, 0].tolist() if self.labels is None else list(map(self.by_class, adjustments)),
            [self._shared_words(cell.texts[0], texts) for texts in near.texts],
        )
        return list(map(Neighbor, *fields, strict=True))

    def _shared_words(self, first: np.ndarray, second: np.ndarray) -> list[str] | None:
        """The rarest first."""
        if self.words is None or self.words.rarities is None:
            return None
        shared = sorted(filter(None, set(words_of(first)) & set(words_of(second))))
        rarities = self.words.rarities[self.words.places(np.array(list(map(column_of, shared)), np.int64))]
        return [shared[i] for i in np.argsort(-rarities, kind="stable")[:MOST_SHARED_WORDS]]

    def combined(self, found: Neighbourhoods, adjustments: np.ndarray) -> Any:
        outputs = found.weights @ (targets_of(self.fitted, found.rows) + adjustments)
        return float(outputs[0]) if self.labels is None else self.by_class(outputs)

    def calibration(self) -> dict[str, float] | None:
        if (calibration := self.fitted.design.calibration) is None:
            return None
        names = ("low", "high") if self.labels is None else ("floor", "sharpness")
        return {name: value for name in names if np.isfinite(value := getattr(calibration, name))} or None

    def distance_shares(self, point: Any, near: Any, weights: np.ndarray) -> dict[str, float]:
        space, metric = self.fitted.design.space, self.fitted.design.setting.metric
        if getattr(space.form, "owners", None) is None:
            return {}
        shares = column_shares(space, metric, self.fitted.points(near), point, weights)
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        return {self.columns[j].name: float(shares[j]) for j in order.tolist()}

    def answers_by_k(self, points: Any, lists: Neighbourhoods) -> dict[int, list[Any]]:
        """What plain votes, or plain means, of other numbers of neighbours would give."""
        targets, labels, row_weights = self.examples.targets, self.labels, self.fitted.row_weights
        ks = [k for k in OTHER_KS if k <= len(targets)]
        if (self.fitted.design.setting.k or 0) < ks[-1]:
            lists = self.fitted.memory.lists(points, ks[-1])

        def answers(k: int) -> list[Any]:
            found = Weighting("uniform").apply(lists.first(k), row_weights)
            if labels is None:
                return mean(found, targets[found.rows]).tolist()
            return [labels[code] for code in vote(found, targets, len(labels)).argmax(axis=1).tolist()]

        return {k: answers(k) for k in ks}

    def reasons(self, cell: Any, verdict: Assessment) -> list[str]:
        reasons = []
        if verdict.is_empty[0]:
            is_bare = np.isnan(cell.numbers).all() and (cell.codes == GAP).all() and not any(cell.texts[0])
            reasons.append(f"{'all' if is_bare else 'most'} of its cells are empty")
        numbers, codes = (self.schema.positions(home).tolist() for home in ("numbers", "codes"))
        for j in np.flatnonzero(verdict.outside[0]).tolist():
            column = self.columns[numbers[j]]
            value = written(self.records(cell)[0][column.name])
            reasons.append(f"{column.name} is {value}, where training had {column.reason}")
        reasons += [
            f"{self.columns[codes[j]].name} has a value that training did not"
            for j in np.flatnonzero(verdict.unseen[0]).tolist()
        ]
        return reasons + ["even its nearest neighbour is far away"] * bool(verdict.is_far[0])
