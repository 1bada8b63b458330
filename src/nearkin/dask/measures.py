"""One metric for all the shards of an index, which knows what it would have learned from the whole data."""

from typing import Any

import numpy as np

from nearkin.dask.learning import Moments, learn_schema
from nearkin.dask.partitions import Partitions, joined, take
from nearkin.dask.tasks import call, computed, counting_from
from nearkin.metrics import Metric, Role, make_metric
from nearkin.metrics.columnar import Translatable, checked_weights
from nearkin.metrics.distances.gower import Gower
from nearkin.metrics.distances.mahalanobis import Mahalanobis
from nearkin.metrics.inputs import is_sparse
from nearkin.tables import Conventions, Schema

DATA = Role("data", True, 1)


def taught(metric: Metric, data: Partitions) -> Metric:
    """A metric learns from the first rows that it sees, so it is shown those that decide the matter."""
    witnesses = data.take(np.arange(1))
    if isinstance(metric, Gower) and not is_sparse(witnesses):
        schema = learn_schema(data, "gower", "auto", None, Conventions())
        _adopt(metric, schema)
        witnesses = joined(computed([call(_extremes, run.rows, schema=schema) for run in data.runs]))
    elif isinstance(metric, Translatable) and np.asarray(witnesses).dtype in (np.int64, np.uint64):
        witnesses = joined(computed([call(_extremes, run.rows) for run in data.runs]))  # They set the origin.
    if (
        isinstance(metric, Mahalanobis)
        and metric.covariance is None
        and len(data) > 1
        and not is_sparse(witnesses)
    ):
        plain = make_metric("euclidean")
        plain.prepare(witnesses, DATA)
        values = [call(_values, run.rows, metric=plain, start=run.start) for run in data.runs]
        metric.covariance = Moments.of_all(values).covariance
    metric.prepare(witnesses, DATA)
    return metric


def _adopt(metric: Gower, schema: Schema) -> None:
    """Gower reads categories as text, so each shard may number them in its own way."""
    metric.layout = schema.to_state()
    for column in metric.layout["columns"] or []:
        if column["kind"] == "category":
            column.update(kind="text", levels=[])
    schema = Schema.from_state(metric.layout)
    weights = checked_weights(metric.feature_weights, schema.names, schema.width)
    order = np.concatenate([schema.positions(home) for home in ("numbers", "codes", "texts")])
    metric.feature_weights = np.ones(len(order)) if weights is None else weights[order]


def _extremes(table: Any, schema: Schema | None = None) -> Any:
    """The first row, and those with each column's least and greatest number."""
    numbers = np.asarray(table).reshape(len(table), -1) if schema is None else schema.read(table).numbers
    numbers = numbers[:, (numbers == numbers).any(axis=0)]
    return take(table, np.unique([0, *np.nanargmin(numbers, axis=0), *np.nanargmax(numbers, axis=0)]))


def _values(table: Any, metric: Metric, start: int) -> np.ndarray:
    with counting_from(start):
        return metric.prepare(table, DATA._replace(kept=False)).placed()
