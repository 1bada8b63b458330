"""Gather what explains each prediction, in the user's own names and units."""

from numbers import Integral
from typing import Any

import numpy as np

from nearkin.predict.combine import mean
from nearkin.predict.explanation import Explanation, Explanations, Neighbor, written
from nearkin.predict.fitted import Fitted
from nearkin.predict.learning.columns import column_shares
from nearkin.predict.listing import adjusted, targets_of
from nearkin.predict.neighbours import Neighbourhoods
from nearkin.predict.unusual import Assessment, Familiar
from nearkin.predict.vote import vote
from nearkin.runtime.errors import InputError
from nearkin.tables import GAP, Cells, Encoder
from nearkin.tables.traits import EncodedTable, find_traits
from nearkin.tables.words import Words, column_of, words_of

OTHER_KS = (1, 3, 5, 15, 50)
DRAWS = 200
MOST_SHARED_WORDS = 8


def explain(model: Any, cells: Any, shown: int) -> Explanations:
    if not isinstance(shown, Integral) or int(shown) < 1:
        raise InputError(f"shown is {shown!r}. Give the number of neighbours to print, at least 1.")
    fitted: Fitted = model._fitted()
    importances = model.feature_importances_
    explainer = _Explainer(fitted)
    combine = model.settings().get("combine", "mean").replace("linear", "mean")
    answers = np.asarray(model.predict(cells)).tolist()
    chances = None if model.numeric else model.predict_proba(cells)
    assessment = explainer.familiar.assess(fitted, cells)
    by_k = explainer.answers_by_k(cells)
    explanations = Explanations()
    for row, answer in enumerate(answers):
        cell, verdict = cells.take([row]), Assessment(*(part[row : row + 1] for part in assessment))
        found, adjustments = adjusted(fitted, cell)
        shares = explainer.distance_shares(cell, found)
        explanations.append(
            Explanation(
                name=cell.ids[0, 0] if cell.ids.size else None,
                query=explainer.records(cell)[0],
                prediction=answer,
                probabilities=None if chances is None else explainer.by_class(chances[row]),
                neighbors=explainer.neighbours(cell, found, adjustments),
                combine=combine,
                combined=explainer.combined(found, adjustments)
                if fitted.design.blend or not model.numeric
                else answer,
                calibration=explainer.calibration(),
                in_common=explainer.in_common(found),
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
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.examples, self.schema = fitted, fitted.examples, fitted.design.space.schema
        self.is_table, self.familiar = isinstance(fitted.examples.cells, Cells), Familiar.of(fitted)
        self.labels = None if self.examples.classes is None else self.examples.classes.tolist()
        texts = self.familiar.typical.texts
        is_prose = texts.size and fitted.design.setting.metric not in ("edit", "damerau", "hamming")
        self.words = Words.learn(texts) if is_prose else None

    def records(self, cells: Any) -> list[dict[str, Any]]:
        return self.schema.restore(cells).to_dicts() if self.is_table else [{} for _ in range(len(cells))]

    def by_class(self, values: np.ndarray) -> dict[Any, float]:
        return dict(zip(self.labels or [], values.tolist(), strict=True))

    def by_importance(self, importances: np.ndarray, shares: dict[str, float]) -> list[str]:
        importances = importances + [shares.get(column.name, 0) / 2 for column in self.schema.columns]
        columns = [self.schema.columns[j] for j in np.argsort(-importances, kind="stable").tolist()]
        return [column.name for column in columns if column.is_feature and self.is_table]

    def neighbours(self, cell: Any, found: Neighbourhoods, adjustments: np.ndarray) -> list[Neighbor]:
        cells, targets = self.examples.cells.take(found.rows), self.examples.targets[found.rows].tolist()
        return [
            Neighbor(
                row=int(self.examples.positions[found.rows[i]]),
                name=cells.ids[i, 0] if cells.ids.size else None,
                values=values,
                target=targets[i] if self.labels is None else self.labels[targets[i]],
                distance=float(found.distances[i]),
                weight=float(found.weights[i]),
                adjustment=float(adjustments[i, 0]) if self.labels is None else self.by_class(adjustments[i]),
                shared_words=self._shared_words(cell.texts[0], cells.texts[i]),
            )
            for i, values in enumerate(self.records(cells))
        ]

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

    def in_common(self, found: Neighbourhoods) -> list[Any]:
        """The neighbours, each as often as its weight says, are set against a sample of all the rows."""
        cells = self.examples.cells
        if not cells.numbers.size and not cells.codes.size:
            return []
        draws = found.weights.cumsum().searchsorted((np.arange(DRAWS) + 0.5) / DRAWS)
        compared = Cells.concatenate([cells.take(found.rows[draws]), self.familiar.typical])
        table = EncodedTable(self.schema, compared, Encoder.learn(self.schema, compared, scale="standard"))
        return find_traits(table, (np.arange(len(compared)) >= DRAWS).astype(int), slice(DRAWS, None))[0]

    def distance_shares(self, cell: Any, found: Neighbourhoods) -> dict[str, float]:
        space, metric = self.fitted.design.space, self.fitted.design.setting.metric
        if getattr(space.form, "owners", None) is None:
            return {}
        near = self.fitted.points(self.examples.cells.take(found.rows))
        shares = column_shares(space, metric, near, self.fitted.points(cell), found.weights)
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        return {self.schema.columns[j].name: float(shares[j]) for j in order.tolist()}

    def answers_by_k(self, cells: Any) -> dict[int, list[Any]]:
        """What plain votes, or plain means, of other numbers of neighbours would give."""
        points, targets, labels = self.fitted.points(cells), self.examples.targets, self.labels

        def decide(found: Neighbourhoods, own: Any) -> np.ndarray:
            if self.fitted.row_weights is not None:
                found = found._replace(weights=found.weights * self.fitted.row_weights[found.rows])
            return (
                mean(found, targets[found.rows])
                if labels is None
                else vote(found, targets, len(labels)).argmax(axis=1)
            )

        answers = {
            k: self.fitted.memory.answer(points, k, decide).tolist() for k in OTHER_KS if k <= len(targets)
        }
        return (
            answers
            if labels is None
            else {k: [labels[code] for code in codes] for k, codes in answers.items()}
        )

    def reasons(self, cell: Any, verdict: Assessment) -> list[str]:
        reasons = []
        if verdict.is_empty[0]:
            is_bare = np.isnan(cell.numbers).all() and (cell.codes == GAP).all() and not any(cell.texts[0])
            reasons.append(f"{'all' if is_bare else 'most'} of its cells are empty")
        numbers, codes = (self.schema.positions(home).tolist() for home in ("numbers", "codes"))
        for j in np.flatnonzero(verdict.outside[0]).tolist():
            column = self.schema.columns[numbers[j]]
            value = written(self.records(cell)[0][column.name])
            reasons.append(f"{column.name} is {value}, where training had {column.reason}")
        reasons += [
            f"{self.schema.columns[codes[j]].name} has a value that training did not"
            for j in np.flatnonzero(verdict.unseen[0]).tolist()
        ]
        return reasons + ["even its nearest neighbour is far away"] * bool(verdict.is_far[0])
