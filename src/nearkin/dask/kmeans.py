"""k-means with the rows on the workers: the local class searches a sample, and Lloyd's iteration finishes."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import dask
import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError

from nearkin.cluster import KMeans as LocalKMeans
from nearkin.cluster.centres import Totals, centres_in_units
from nearkin.dask.learning import Spread, learn_schema, read_quietly
from nearkin.dask.lloyd import Rounds, Shard
from nearkin.dask.partitions import Partitions
from nearkin.dask.tasks import call, computed, counting_from, folded, persisted, task_threads, unsupported
from nearkin.metrics import Metric, Role, make_metric
from nearkin.runtime.errors import InputError
from nearkin.search import Index, pairwise
from nearkin.search.lloyd import Lloyd
from nearkin.search.space import Geometry, Space, is_auto
from nearkin.tables import Columns, Conventions, Schema, like_input
from nearkin.tables.members import sample_rows

SAMPLE_ROWS, ROWS_A_CLUSTER = 20_000, 40
ON_A_SAMPLE = "Fit nearkin.KMeans on a sample for that."


class Placing(NamedTuple):
    """From rows to coordinates, and from those to clusters."""

    space: Space
    metric: Metric
    centres: np.ndarray

    def values(self, table: Any, start: int = 0) -> np.ndarray:
        with counting_from(start):
            cells = self.space.read(table)
            if self.metric.name == "correlation":
                for row, _ in np.argwhere(np.isnan(cells.numbers))[:1]:
                    raise InputError(
                        f"Row {row} has a gap, so its correlation is unknown. Fill the gap, leave out the "
                        "row or the column, or use the metric 'euclidean', which allows gaps."
                    )
            points = self.space.points(cells, self.metric.name)
            prepared = self.metric.prepare(points, Role("rows", False, self.space.n_jobs))
        return prepared.placed() if len(prepared.scales) else prepared.values

    def lloyd(self, table: Any, start: int) -> Lloyd:
        return Shard(self.values(table, start), n_jobs=self.space.n_jobs)

    def labels(self, table: Any, start: int = 0) -> np.ndarray:
        return Index(self.centres, n_jobs=self.space.n_jobs).search(self.values(table, start), 1).rows[:, 0]

    def distances(self, table: Any, start: int = 0) -> np.ndarray:
        found = pairwise(self.values(table, start), self.centres, n_jobs=self.space.n_jobs)
        return found if self.metric.name == "euclidean" else self.costs(found)

    def costs(self, distances: np.ndarray) -> np.ndarray:
        """Squared distances, or between directions, 1 minus the similarity."""
        return np.square(distances) / (1 if self.metric.name == "euclidean" else 2)

    def inertia(self, table: Any, start: int = 0) -> float:
        found = Index(self.centres, n_jobs=self.space.n_jobs).search(self.values(table, start), 1)
        return float(self.costs(found.distances).sum())

    def settled(self, shard: Lloyd) -> tuple[np.ndarray, float]:
        """A shard's labels, and its part of the inertia."""
        shard.assign(self.centres)
        return shard.labels.astype(np.int64), float(self.costs(shard.distances()).sum())


class KMeans(ClusterMixin, BaseEstimator):
    """`nearkin.KMeans` over a Dask array or frame, with the same parameters.

    `labels_` is a Dask array. `n_jobs` is the threads of one task, 1 by default.
    """

    __init__ = LocalKMeans.__init__

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows. The scale, the number of clusters and the start are chosen on a sample."""
        if sample_weight is not None:
            raise InputError(
                "nearkin.dask.KMeans takes no sample_weight. Repeat rows, or use nearkin.KMeans."
            )
        pilot: Any = LocalKMeans(**self.get_params(deep=False))
        data, threads = Partitions.of_data(X, "KMeans"), task_threads(pilot.n_jobs)
        is_started, tolerance, max_iter = not isinstance(pilot.init, str), pilot.tol, pilot.max_iter
        schema, sample = _rehearse(pilot, data)
        cells = persisted([call(read_quietly, run.rows, schema=schema) for run in data.runs])
        runs = [run._replace(rows=part) for run, part in zip(data.runs, cells, strict=True)]
        geometry = Geometry(pilot.metric, pilot.feature_weights, n_jobs=threads)
        space = Spread.of(schema, runs).space(pilot.settings()["scale"], geometry, takes_words=False)
        placing = Placing(space, make_metric(pilot.metric), np.empty(0))
        shards = persisted([call(placing.lloyd, run.rows, start=run.start) for run in runs])
        computed([call(bool, shard) for shard in shards])  # Bad rows are reported with their own numbers.
        if is_started:
            starts = placing.values(pilot.init)
        else:
            starts = Lloyd(placing.values(sample), spherical=pilot.metric != "euclidean").centres_of(
                pilot.labels_, pilot.n_clusters_
            )
        tolerance = 1e-4 * is_started if is_auto(tolerance) else tolerance
        centres, rounds = Rounds(shards, pilot.metric != "euclidean").run(starts, max_iter, tolerance)
        placing = placing._replace(centres=centres)
        settled = [call(placing.settled, shard) for shard in shards]
        kept = persisted([part[half] for half in (0, 1) for part in settled])
        labels, costs = kept[: len(runs)], kept[len(runs) :]
        parts = [
            call(Totals.of, *pair, schema=schema, count=len(centres))
            for pair in zip(cells, labels, strict=True)
        ]
        totals = folded(Totals.merged, parts)
        self.cluster_centers_ = centres_in_units(space, centres, pilot.metric == "euclidean", totals.compute)
        self.labels_, self.inertia_ = (
            data.assembled(runs, labels, np.empty(0, np.int64)),
            sum(computed(costs)),
        )
        self.n_clusters_, self.n_iter_, self.choice_ = len(centres), rounds, pilot.choice_
        self._placing, self.n_samples_fit_, self.n_features_in_ = placing, len(data), schema.width
        return self

    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> Any:
        return self.fit(X, **options).predict(X)

    def predict(self, X: Any) -> Any:
        """The cluster of each row: lazy for Dask rows, local for local ones."""
        if dask.is_dask_collection(X):
            return _mapped(self._fitted().labels, X, np.empty(0, np.int64), "cluster")
        return like_input(X, self._fitted().labels(X), "cluster")

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre, after scaling, as a Dask or NumPy array."""
        placing = self._fitted()
        if dask.is_dask_collection(X):
            return _mapped(placing.distances, X, np.empty((0, self.n_clusters_)))
        return placing.distances(X)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the inertia of `X`, so that higher is better."""
        inertia = self._fitted().inertia
        if not dask.is_dask_collection(X):
            return -inertia(X)
        return -sum(computed([call(inertia, run.rows, start=run.start) for run in Partitions.of(X).runs]))

    @property
    def columns_(self) -> Columns:
        """What became of each input column, and why."""
        return self._fitted().space.schema.columns

    def settings(self) -> dict[str, Any]:
        """The settings in force, whether given or chosen."""
        space, metric, centres = self._fitted()
        return {"n_clusters": len(centres), "metric": metric.name, "scale": space.scale}

    describe, report = unsupported("describe", ON_A_SAMPLE), unsupported("report", ON_A_SAMPLE)
    plot, plot_choice = unsupported("plot", ON_A_SAMPLE), unsupported("plot_choice", ON_A_SAMPLE)
    save = unsupported("save", "Keep cluster_centers_, which can start another fit as init.")

    def _fitted(self) -> Placing:
        if "_placing" not in vars(self):
            raise NotFittedError("This KMeans is not fitted yet. Call fit first.")
        return self._placing


def _rehearse(pilot: Any, data: Partitions) -> tuple[Schema, Any]:
    """Fit the local class on a sample. Return the schema of all the rows, and that sample."""
    stated = Conventions(pilot.decimal, pilot.day_first)
    schema = learn_schema(data, pilot.metric, pilot.ids, pilot.features, stated)
    count = pilot.n_clusters if isinstance(pilot.n_clusters, Integral) else 0
    rows = sample_rows(len(data), max(SAMPLE_ROWS, ROWS_A_CLUSTER * int(count)), np.random.default_rng(0))
    sample = data.take(rows)
    guesses_ids = is_auto(pilot.ids) and getattr(sample, "ndim", 0) == 2 and hasattr(sample, "iloc")
    ids, shown = schema.positions("ids").tolist(), sample
    if guesses_ids:  # Row numbers may not look like identifiers in a sample, so they are emptied.
        shown = sample.copy(deep=False)
        for position in ids:
            shown.isetitem(position, np.nan)
    if not isinstance(pilot.init, str) and isinstance(pilot.max_iter, Integral):
        pilot.max_iter = min(pilot.max_iter, 1)  # It need only check the options and choose the scale.
    pilot.decimal = pilot.decimal or schema.conventions.decimal
    pilot.day_first = schema.conventions.day_first if pilot.day_first is None else pilot.day_first
    pilot.fit(shown)
    # The local class may take a lone column of words for the names of the rows.
    if guesses_ids and (names := [c.name for c in pilot.columns_ if c.reason == "given in ids"]):
        schema = learn_schema(data, pilot.metric, [*ids, *names], None, stated)
    return schema, sample


def _mapped(work: Any, X: Any, like: np.ndarray, name: str | None = None) -> Any:
    rows = Partitions.of(X)
    return rows.assembled(rows.runs, [call(work, run.rows, start=run.start) for run in rows.runs], like, name)
