"""What `fit` fixes, learned from all the partitions by the local code: columns, scales and covariance."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.dask.partitions import Partitions, Run, by_columns, joined
from nearkin.dask.tasks import call, call_on_all, computed, folded, noted, with_notes
from nearkin.metrics.inputs import is_sparse
from nearkin.predict.census import Census
from nearkin.runtime.errors import InputError
from nearkin.search.space import VERBATIM_METRICS, Geometry, Space, read_rows
from nearkin.tables import Cells, Column, Conventions, Encoder, Schema
from nearkin.tables.encoder import Digest
from nearkin.tables.inputs import as_table, placeholder
from nearkin.tables.learning import learn_columns
from nearkin.tables.roles import column_roles, require_features
from nearkin.tables.scales import STATISTICS, Scaler
from nearkin.tables.spelling import MARKS
from nearkin.tables.survey import Survey, settle, survey

HEAD_ROWS = 200  # All that `Schema.learn` looks at to tell whether a table is plain numbers.


def learn_schema(data: Partitions, metric: Any, ids: Any, features: Any, stated: Conventions) -> Any:
    """The schema that `read_rows` would give for the whole table."""
    head, options = data.take(np.arange(min(HEAD_ROWS, len(data)))), (metric, ids, features, stated)
    if is_sparse(head):
        return read_rows(head, *options)[0]
    if head.ndim == 1 or head.shape[1] <= 1:
        return by_columns(_whole_schema, data.runs, 1, _everything, options=options)[0]
    table = as_table(head)
    if table.matrix() is not None and _plain_summary(head, ids, features) is not None:
        summaries = computed([call(_plain_summary, run.rows) for run in data.runs])
        if all(summary is not None for summary in summaries):
            gaps, largest = np.swapaxes(summaries, 0, 1)
            return Schema(table.shape[1], table.names, None, np.array([gaps.sum(0), np.fmax.reduce(largest)]))
    return _mixed_schema(data, table.names, table.shape[1], *options)


def _mixed_schema(
    data: Partitions, given_names: Any, width: int, metric: Any, ids: Any, features: Any, stated: Conventions
) -> Schema:
    names = given_names or [placeholder(j) for j in range(width)]
    if len(set(names)) < width:
        Schema.learn(data.take(np.arange(1)))  # It names the column that comes twice.
    roles = column_roles(names, ids, features, given_names is not None)
    # One column's cells may settle how another's numbers or dates are read, so all are surveyed first.
    surveys = _chained(by_columns(_surveys, data.runs, width, _columns, roles=roles, stated=stated))
    valued = [j for j, found in enumerate(surveys) if found.fits]
    conventions = [stated] * width
    for j, side in zip(valued, settle([(names[j], surveys[j]) for j in valued], stated), strict=True):
        if side is not None:
            is_date = surveys[j].kind == "date"
            conventions[j] = Conventions(day_first=bool(side)) if is_date else Conventions(MARKS[side])
    described = list(zip(names, roles, conventions, strict=True))
    columns = _chained(by_columns(_learned, data.runs, width, _columns, described=described))
    used = [j for j, column in enumerate(columns) if column.is_feature]
    require_features(columns)
    if len(used) == 1 and columns[j := used[0]].kind != "text":  # A lone feature may be meant as strings.
        lone = call_on_all(joined, [call(_columns, run.rows, band=slice(j, j + 1)) for run in data.runs])
        options = metric, None, None, conventions[j]
        column = call(with_notes(_whole_schema), lone, band=None, options=options).compute()[0].columns[0]
        columns[j] = replace(column, name=names[j]) if column.kind == "text" else columns[j]
    return Schema(width, given_names, columns, None)


def _chained(lists: list[list[Any]]) -> list[Any]:
    return [item for items in lists for item in items]


def _everything(table: Any, band: slice) -> Any:
    return table


def _columns(table: Any, band: slice) -> Any:
    return table.iloc[:, band] if hasattr(table, "iloc") else table[:, band]


def _whole_schema(table: Any, band: slice, options: tuple[Any, ...]) -> Any:
    return read_rows(table, *options)[0]


def _plain_summary(table: Any, ids: Any = None, features: Any = None) -> np.ndarray | None:
    """Each column's gaps and largest value, or None unless the table is plain numbers."""
    try:
        return with_notes(Schema.learn)(table, ids=ids, features=features)[0].to_state()["plain"]
    except InputError:  # What is wrong with a part may be right in the whole.
        return None


def _surveys(columns: Any, band: slice, roles: list[str], stated: Conventions) -> list[Survey]:
    table, surveys = as_table(columns), []
    for j, role in enumerate(roles[band]):
        found = survey(table.column(j), thorough=stated.decimal == ",")
        has_no_say = role == "unused" or (role in ("spare", "identifier") and found.ambiguous)
        surveys.append(replace(found, plain=None, fits=found.fits and not has_no_say))
    return surveys


def _learned(columns: Any, band: slice, described: list[tuple[str, str, Conventions]]) -> list[Column]:
    return [
        learn_columns(as_table(_columns(columns, slice(j, j + 1))), [name], [role], conventions)[0][0]
        for j, (name, role, conventions) in enumerate(described[band])
    ]


def read_quietly(table: Any, schema: Any) -> Any:
    """The cells of a training partition. Its stray cells were reported when the schema was learned."""
    return with_notes(schema.read)(table)[0]


class Spread(NamedTuple):
    """The cells of a table, in runs on the workers."""

    schema: Any
    runs: list[Run]
    census: Census

    @classmethod
    def of(cls, schema: Any, runs: list[Run]) -> Self:
        return cls(schema, runs, folded(Census.merged, [call(Census.of, run.rows) for run in runs]).compute())

    def space(self, scale: str | None, given: Geometry, takes_words: bool = True) -> Space:
        """The space that `Space.learn` would give for all the cells."""
        is_scaled = isinstance(self.schema, Schema) and given.metric not in VERBATIM_METRICS
        digest = self._digest(self._scaler(scale) if is_scaled else None)
        learns_covariance = given.metric == "mahalanobis" and given.covariance is None
        texts = None
        if is_scaled and takes_words and len(self.schema.positions("texts")):
            texts = call_on_all(joined, [call(_texts, run.rows) for run in self.runs])
        given = given._replace(metric="euclidean") if learns_covariance else given
        options = {"schema": self.schema, "scale": scale, "given": given, "scaled_on": self.census.n_rows}
        space = noted(call(with_notes(_space), texts, digest=digest, **options).compute())
        if learns_covariance and isinstance(space.form, Encoder) and self.census.n_rows > 1:
            points = [call(_points, run.rows, space=space) for run in self.runs]
            space.options["covariance"] = Moments.of_all(points).covariance
        return space

    def _digest(self, scaler: Scaler | None) -> Cells:
        _, lows, highs, counts = self.census
        nothing = np.empty((2, 0), object)
        extremes = np.array([lows, highs]), np.zeros((2, len(counts)), np.int32), nothing, nothing
        return Cells(*extremes) if scaler is None else Digest(*extremes, scaler, counts)

    def _scaler(self, scale: str | None) -> Scaler:
        width = len(self.census.lows)
        if not width:
            return Scaler(**_scaler_state(np.empty((1, 0)), slice(0), scale))
        states = by_columns(_scaler_state, self.runs, width, _numbers, scale=scale)
        return Scaler(
            scale, **{name: np.concatenate([state[name] for state in states]) for name in STATISTICS}
        )


def _space(texts: np.ndarray | None, digest: Cells, **options: Any) -> Space:
    return Space.learn(cells=digest if texts is None else replace(digest, texts=texts), **options)


def _numbers(cells: Cells, band: slice) -> np.ndarray:
    return cells.numbers[:, band]


def _texts(cells: Cells) -> np.ndarray:
    return cells.texts


def _points(cells: Cells, space: Space) -> np.ndarray:
    return space.points(cells, "mahalanobis")


def _scaler_state(numbers: np.ndarray, band: slice, scale: str | None) -> dict[str, Any]:
    return Scaler.learn(numbers, scale).to_state()


class Moments(NamedTuple):
    """Means are taken from a first row, so a constant column keeps a variance of exactly 0."""

    n_rows: int
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def of_all(cls, arrays: Sequence[Any]) -> Self:
        return folded(cls.merged, [call(cls.of, values) for values in arrays]).compute()

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        mean = values[0] + (values - values[0]).mean(axis=0)
        centred = values - mean
        return cls(len(values), mean, centred.T @ centred)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        sizes, means, scatters = map(np.array, zip(*parts, strict=True))
        mean = means[0] + np.average(means - means[0], 0, sizes)
        return cls(int(sizes.sum()), mean, scatters.sum(axis=0) + ((means - mean).T * sizes) @ (means - mean))

    @property
    def covariance(self) -> np.ndarray:
        return self.scatter / (self.n_rows - 1)
