"""From the user's input to points, and all that the predictors assume about what a point is."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.predict.neighbours import Groups
from nearkin.search import Index, pairwise
from nearkin.storage import State
from nearkin.tables import UNSEEN, Cells, Encoder, Schema
from nearkin.tables.readers import commonest_spellings


class Space(NamedTuple):
    """What `fit` fixed about turning rows into points and measuring between them."""

    schema: Schema
    encoder: Encoder
    scaled_on: int  # How many rows, from the first, the scales were learned from.
    p: float | None
    covariance: np.ndarray | None
    n_jobs: int | None

    @classmethod
    def learn(
        cls, schema: Schema, cells: Cells, scale: str | None, options: Any, scaled_on: int | None = None
    ) -> Self:
        """`options` has the estimators' metric, p, covariance, feature_weights and n_jobs."""
        weights, covariance = options.feature_weights, options.covariance
        basis = cells if scaled_on is None else replace(cells, numbers=cells.numbers[:scaled_on])
        encoder = Encoder.learn(
            schema, basis, scale=scale, feature_weights=None if is_auto(weights) else weights
        )
        if covariance is None and options.metric == "mahalanobis" and len(basis) > 1:
            # An index would learn it from the distinct points, and so overlook repeated rows.
            covariance = np.cov(encoder.points(cells)[: len(basis)], rowvar=False)
        covariance = None if covariance is None else np.array(covariance, ndmin=2)
        return cls(schema, encoder, len(basis), options.p, covariance, options.n_jobs)

    @property
    def scale(self) -> str | None:
        return self.encoder.scaler.scale

    def read(self, X: Any) -> Cells:
        return X if isinstance(X, Cells) else self.schema.read(X)

    def points(self, cells: Cells, metric: Any) -> np.ndarray:
        return self.encoder.points(cells, metric, self.p)

    def build_index(self, points: np.ndarray, metric: Any) -> Index:
        return Index(points, metric, p=self.p, covariance=self.covariance, n_jobs=self.n_jobs)

    def pairwise(self, queries: np.ndarray, points: np.ndarray, metric: Any) -> np.ndarray:
        return pairwise(queries, points, metric, p=self.p, covariance=self.covariance, n_jobs=self.n_jobs)

    def to_state(self) -> State:
        parts = {"schema": self.schema.to_state(), "encoder": self.encoder.to_state(), "n_jobs": None}
        return self._asdict() | parts

    @classmethod
    def from_state(cls, state: State) -> Self:
        schema, encoder = Schema.from_state(state["schema"]), Encoder.from_state(state["encoder"])
        return cls(**state)._replace(schema=schema, encoder=encoder)


def is_auto(option: Any) -> bool:
    return isinstance(option, str) and option == "auto"


def with_new_levels(schema: Schema, X: Any, cells: Cells) -> Schema:
    """`schema` with the categories that it met for the first time when it read `X` into `cells`."""
    unseen = dict(zip(schema.positions("codes").tolist(), cells.codes.T == UNSEEN, strict=True))
    growing = {j for j, rows in unseen.items() if rows.any() and schema.columns[j].kind == "category"}
    if not growing:
        return schema
    columns = list(schema.columns)
    as_text = [replace(column, kind="text") if j in growing else column for j, column in enumerate(columns)]
    verbatim = Schema(schema.width, schema.names, as_text, None)
    for j, texts in zip(verbatim.positions("texts").tolist(), verbatim.read(X).texts.T, strict=True):
        if j in growing:
            spellings, counts = np.unique_counts(texts[unseen[j]].astype(str))
            levels = commonest_spellings(spellings.tolist(), counts.tolist()).values()
            columns[j] = replace(columns[j], levels=[*columns[j].levels, *levels])
    return Schema(schema.width, schema.names, columns, None)


def magnitudes(points: np.ndarray) -> np.ndarray:
    """Each point's largest coordinate, which sets how far rounding can have moved it."""
    return np.abs(points).max(axis=1)


def canonical_order(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """An order of the rows that depends only on what they hold."""
    return np.lexsort((targets, _positions_on_a_line(points)))


def distinct(points: np.ndarray) -> tuple[np.ndarray, Groups]:
    """The distinct points, and the rows at each. Rarely a point comes twice, which costs only time."""
    keys = _positions_on_a_line(points)
    order = keys.argsort(kind="stable")
    keys = keys[order]
    alike = (keys[1:] == keys[:-1]).nonzero()[0]
    if not len(alike):
        return points, Groups.of_one(np.arange(len(points)))
    is_start = np.ones(len(points) + 1, bool)
    is_start[alike + 1] = (points[order[alike]] != points[order[alike + 1]]).any(axis=1)
    starts = is_start.nonzero()[0]
    return points[order[starts[:-1]]], Groups(starts, order)


def _positions_on_a_line(points: np.ndarray) -> np.ndarray:
    """A projection on which different points hardly ever meet: sines of squares have no simple ratios."""
    return np.einsum("ij,j->i", points, np.sin(np.arange(1.0, points.shape[1] + 1) ** 2))
