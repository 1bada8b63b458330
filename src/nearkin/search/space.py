"""From the user's rows to what an `Index` takes, for any metric."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.metrics.inputs import is_sparse
from nearkin.runtime.errors import InputError
from nearkin.search.forms import Elements, Verbatim, Worded
from nearkin.search.index import Index
from nearkin.search.matrices import MatrixCells, MatrixSchema, holds_sets
from nearkin.search.measure import pairwise
from nearkin.storage import State
from nearkin.tables import UNSEEN, Cells, Conventions, Encoder, Schema
from nearkin.tables.encoder import column_weights
from nearkin.tables.inputs import as_table
from nearkin.tables.readers import commonest_spellings
from nearkin.tables.words import Words

STRING_METRICS = ("edit", "damerau")
VERBATIM_METRICS = (*STRING_METRICS, "gower", "hamming", "haversine", "jaccard")
UNSCALED_METRICS = (*VERBATIM_METRICS, "braycurtis", "canberra")  # Centring would move their zero.
FORMS: dict[str, Any] = {form.__name__: form for form in (Encoder, Elements, Verbatim, Worded)}


def is_auto(option: Any) -> bool:
    return isinstance(option, str) and option == "auto"


def read_rows(X: Any, metric: Any, ids: Any, features: Any, conventions: Conventions) -> tuple[Any, Any]:
    """The schema and cells of a table, a list of texts or sets, or a sparse matrix."""
    if is_sparse(X) or holds_sets(X):
        if features is not None or not (ids is None or is_auto(ids)):
            raise InputError("Only a table has ids and features. Leave them out for a sparse matrix or sets.")
        matrix = MatrixSchema.learn(X)
        return matrix, matrix.read(X)
    schema, cells = Schema.learn_and_read(X, ids=ids, features=features, conventions=conventions)
    if cells.numbers.shape[1] + cells.codes.shape[1] == 1 and not cells.texts.size:
        position = np.append(schema.positions("numbers"), schema.positions("codes")).item()
        are_strings = metric in STRING_METRICS and not isinstance(as_table(X).column(position), np.ndarray)
        if are_strings or _is_text(schema.columns[position].levels, len(cells), metric):
            schema = with_texts(schema, {position})
            cells = schema.read(X)
    return schema, cells


def _is_text(levels: list[str], rows: int, metric: Any) -> bool:
    """Whether a table's only feature, which could pass for a category, is meant as strings or short texts."""
    if metric == "hamming" and len(set(map(len, levels))) == 1:
        return True
    words = np.mean([len(level.split()) for level in levels] or [1])
    if metric in ("cosine", "jaccard"):
        return bool(words > 1)
    return bool(2 * len(levels) > rows and words > (1.5 if is_auto(metric) else 2.5))


def with_texts(schema: Schema, positions: set[int]) -> Schema:
    """`schema` with some columns read as they are spelled."""
    columns = [
        replace(column, kind="text", levels=[], reason="compared as text") if j in positions else column
        for j, column in enumerate(schema.columns)
    ]
    return Schema(schema.width, schema.names, columns, None)


def with_new_levels(schema: Schema, X: Any, cells: Cells) -> Schema:
    """`schema` with the categories that it met for the first time when it read `X` into `cells`."""
    unseen = dict(zip(schema.positions("codes").tolist(), cells.codes.T == UNSEEN, strict=True))
    growing = {j for j, rows in unseen.items() if rows.any() and schema.columns[j].kind == "category"}
    if not growing:
        return schema
    columns, verbatim = list(schema.columns), with_texts(schema, growing)
    for j, texts in zip(verbatim.positions("texts").tolist(), verbatim.read(X).texts.T, strict=True):
        if j in growing:
            spellings, counts = np.unique_counts(texts[unseen[j]].astype(str))
            levels = commonest_spellings(spellings.tolist(), counts.tolist()).values()
            columns[j] = replace(columns[j], levels=[*columns[j].levels, *levels])
    return Schema(schema.width, schema.names, columns, None)


def cells_from_state(state: State) -> Any:
    return (MatrixCells if "entries" in state else Cells).from_state(state)


def suited_metrics(schema: Any, cells: Any) -> tuple[str, ...]:
    """The metrics worth trying on such rows when none is named, the likeliest first."""
    if isinstance(schema, MatrixSchema):
        return ("jaccard",) if schema.of_sets else ("cosine", "euclidean", "manhattan")
    if not cells.numbers.size and not cells.codes.size:
        return ("cosine",)
    return ("euclidean",) if cells.texts.size else ("euclidean", "manhattan")


class Geometry(NamedTuple):
    """The user's say in how rows are compared."""

    metric: Any = "auto"
    feature_weights: Any = None
    p: float | None = None
    covariance: Any = None
    n_jobs: int | None = None


class Space(NamedTuple):
    schema: Any
    form: Any  # Turns cells into points.
    scale: str | None
    scaled_on: int  # How many rows, from the first, the scales were learned from.
    options: dict[str, Any]  # For the metric.
    n_jobs: int | None

    @classmethod
    def learn(
        cls, schema: Any, cells: Any, scale: str | None, given: Geometry, scaled_on: int | None = None
    ) -> Self:
        scaled_on = scaled_on or len(cells)
        options = {
            "p": given.p,
            "covariance": None if given.covariance is None else np.array(given.covariance, ndmin=2),
        }
        weights = None if is_auto(given.feature_weights) else given.feature_weights
        if isinstance(schema, MatrixSchema) or given.metric in VERBATIM_METRICS:
            if scale is not None:
                what = (
                    "sparse rows and sets take"
                    if isinstance(schema, MatrixSchema)
                    else f"the metric {given.metric!r} takes"
                )
                raise InputError(f"scale is {scale!r}, but {what} no scaling. Leave it out.")
            form = _unscaled_form(schema, given.metric)
            options |= _unscaled_options(schema, cells.take(slice(scaled_on)), form, given.metric, weights)
        else:
            form = _scaled_form(schema, cells, scale, weights, scaled_on)
            if (
                given.covariance is None
                and given.metric == "mahalanobis"
                and scaled_on > 1
                and isinstance(form, Encoder)
            ):
                # An index of the distinct points would overlook repeated rows.
                options["covariance"] = np.atleast_2d(np.cov(form.points(cells)[:scaled_on], rowvar=False))
        return cls(schema, form, scale, scaled_on, options, given.n_jobs)

    def read(self, X: Any) -> Any:
        return X if isinstance(X, Cells | MatrixCells) else self.schema.read(X)

    def points(self, cells: Any, metric: Any) -> Any:
        """An array of numbers or of strings, or a sparse matrix."""
        return self.form.points(cells, metric, self.options["p"])

    def build_index(self, points: Any, metric: Any) -> Index:
        return Index(points, metric, n_jobs=self.n_jobs, **self.options)

    def pairwise(self, queries: Any, points: Any, metric: Any) -> np.ndarray:
        return pairwise(queries, points, metric, n_jobs=self.n_jobs, **self.options)

    def to_state(self) -> State:
        form = [type(self.form).__name__, self.form.to_state()]
        return self._asdict() | {"schema": self.schema.to_state(), "form": form, "n_jobs": None}

    @classmethod
    def from_state(cls, state: State, *other_forms: Any) -> Self:
        schema = (
            MatrixSchema(**state["schema"])
            if "of_sets" in state["schema"]
            else Schema.from_state(state["schema"])
        )
        name, form = state["form"]
        forms = FORMS | {other.__name__: other for other in other_forms}
        return cls(**state)._replace(schema=schema, form=forms[name].from_state(form))


def _scaled_form(schema: Schema, cells: Cells, scale: str | None, weights: Any, scaled_on: int) -> Any:
    basis = replace(cells, numbers=cells.numbers[:scaled_on])
    if not cells.texts.size:
        return Encoder.learn(schema, basis, scale=scale, feature_weights=weights)
    by_column = np.ones(schema.width) if weights is None else column_weights(schema, weights)
    text_weights = by_column[schema.positions("texts")]
    if np.ptp(text_weights):
        raise InputError(
            "The text columns form one bag of words, so they need one weight. Give them the same."
        )
    others = np.concatenate([schema.positions("numbers"), schema.positions("codes")])
    encoder = (
        Encoder.learn(schema, basis, scale=scale, feature_weights=weights)
        if by_column[others].any()
        else None
    )
    if encoder and not text_weights[0]:
        return encoder
    return Worded(
        Words.learn(cells.texts[:scaled_on], weighted=scale is not None), encoder, float(text_weights[0])
    )


def _unscaled_form(schema: Any, metric: Any) -> Any:
    if isinstance(schema, MatrixSchema):
        return Verbatim("matrix")
    if metric == "jaccard" and (len(schema.positions("codes")) or len(schema.positions("texts"))):
        return Elements(
            np.array([schema.columns[j].kind == "boolean" for j in schema.positions("codes")], bool)
        )
    return Verbatim.learn(schema, metric)


def _unscaled_options(schema: Any, cells: Any, form: Any, metric: Any, weights: Any) -> dict[str, Any]:
    options = {}
    if weights is not None:
        owners = getattr(form, "owners", None)
        options["feature_weights"] = weights if owners is None else column_weights(schema, weights)[owners]
    if metric == "gower" and isinstance(schema, Schema):
        ranges = np.nan_to_num(np.fmax.reduce(cells.numbers) - np.fmin.reduce(cells.numbers))
        options["ranges"] = np.concatenate([ranges, np.ones(cells.codes.shape[1])])
    return options
