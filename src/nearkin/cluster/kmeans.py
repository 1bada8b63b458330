"""k-means: Lloyd's iteration from the user's starting points, or from the best that a search finds."""

from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from nearkin.cluster.across import Across
from nearkin.cluster.base import Clusterer, chosen_count, largest_first, whole_number
from nearkin.cluster.breathing import STRIDE, breathe, settle
from nearkin.cluster.centres import Totals, centres_in_units
from nearkin.cluster.choosing import choose_by_kmeans
from nearkin.cluster.polishing import polished
from nearkin.cluster.seeding import abridged, plus_plus, random_rows
from nearkin.metrics import Dense
from nearkin.metrics.inputs import is_sparse
from nearkin.runtime.errors import InputError, suggestion
from nearkin.search.lloyd import Lloyd
from nearkin.tables import like_input
from nearkin.tables.members import members_of, sample_rows
from nearkin.tables.threads import within_n_jobs

METRICS = ("euclidean", "cosine", "correlation")
SEEDERS = {"k-means++": plus_plus, "random": random_rows}
CHOOSING_ROWS = 8000
SKLEARN_TOLERANCE = 1e-4
CHEAP_ROUND, COSTLY_ROUND = 1e8, 1e9  # Multiply-adds. The cheaper a round, the more precision is bought.
ENOUGH = 2e-4  # The share of the inertia that a costly round must save.


class KMeans(TransformerMixin, Clusterer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Divide rows into clusters around their means.

    Parameters
    ----------
    n_clusters : int or "auto"
        "auto" chooses, and keeps the evidence in `choice_`.
    metric : "euclidean", "cosine" or "correlation"
    scale : "auto", "standard", "minmax", "robust", "quantile" or None
    init : "k-means++", "random", or rows in the table's own columns and units
        Given rows start plain Lloyd's iteration. Otherwise the least useful centres are also moved.
    n_init : int or "auto"
        How many searches to keep the best of. "auto" is one.
    max_iter : int
        The most rounds of the final iteration.
    tol : float or "auto"
        It stops when the centres' squared shifts sum to this share of the columns' mean variance.
        "auto" is 1e-4 from given rows; else 0, but a large job stops once a round saves under 0.02%.
    feature_weights, ids, features, decimal, day_first, random_state, n_jobs
        As for `Classifier`, except that weights are never learned.
    """

    kind = "KMeans"
    learned = ("_centres", "_weights", "inertia_", "n_iter_")

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        metric: str = "euclidean",
        scale: str | None = "auto",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float | str = "auto",
        feature_weights: Any = None,
        ids: Any = "auto",
        features: Any = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters, self.metric, self.scale, self.feature_weights = (
            n_clusters,
            metric,
            scale,
            feature_weights,
        )
        self.init, self.n_init, self.max_iter, self.tol = init, n_init, max_iter, tol
        self.ids, self.features, self.decimal, self.day_first = ids, features, decimal, day_first
        self.random_state, self.n_jobs = random_state, n_jobs

    @within_n_jobs
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster a raw table or an array. A row of weight 2 counts as two rows."""
        self._check_options(X)
        subjects, rng = self._read(X), self._rng()
        values = _coordinates(subjects.distances.points)
        weights = _checked_weights(sample_weight, len(values))
        rows = np.arange(len(values)) if weights is None else np.flatnonzero(weights)
        lloyd = self._lloyd(values, weights, rows)
        count, choice = self._wanted(len(rows)), None
        if isinstance(self.init, str):
            if count is None:
                some = rows[sample_rows(len(rows), CHOOSING_ROWS, rng)]
                choice = choose_by_kmeans(subjects.distances, some, self._lloyd(values, weights, some), rng)
                count = chosen_count(choice)
            centres, rounds = self._search(lloyd, count, rng)
        else:
            starts = _coordinates(subjects.new_points(self.init))
            if len(starts) != (count or len(starts)) or not len(starts):
                raise InputError(
                    f"init has {len(starts)} rows, but n_clusters is {count}. Give one for each."
                )
            centres, rounds = lloyd.run(starts, self.max_iter, self._tolerance(SKLEARN_TOLERANCE))
        self._centres, self._across, self._weights = centres, Across.of(centres), weights
        self.n_iter_ = rounds
        self.inertia_ = float(lloyd.weighted(self._costs(lloyd.distances())).sum())
        labels = lloyd.labels if len(rows) == len(values) else self._assign(subjects.distances.points)
        return self._hold(subjects, labels, choice)

    @property
    def cluster_centers_(self) -> Any:
        """In the table's own units: an array, or a Polars frame if there are dates or categories.

        Under cosine and correlation, the centres of unscaled numbers are directions, of length 1.
        """
        if self.subjects_.is_plain:
            return self._centres.copy()
        table = self.subjects_.table
        totals = partial(
            Totals.of, table.cells, self.labels_, table.schema, len(self._centres), self._weights
        )
        return centres_in_units(table.space, self._centres, self.metric == "euclidean", totals)

    @within_n_jobs
    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre, after scaling."""
        values = _coordinates(self.subjects_.new_points(X))
        table = self._across.table(values, self.n_jobs)
        table = table if self.metric == "euclidean" else self._costs(table)
        if isinstance(X, np.ndarray):
            return table
        return like_input(X, dict(zip(self.get_feature_names_out(), table.T, strict=True)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"cluster_{c}" for c in range(len(self.subjects_ and self._centres))], object)

    @within_n_jobs
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of `X`, so that higher is better."""
        costs = self._costs(self._distances(self.subjects_.new_points(X)))
        weights = _checked_weights(sample_weight, len(costs))
        return -float(costs.sum() if weights is None else costs @ weights)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = super().from_state(state)
        model._across = Across.of(model._centres)
        return model

    def _check_options(self, X: Any) -> None:
        if self.metric not in METRICS:
            raise InputError(
                f"k-means takes means, which suit the metrics {', '.join(map(repr, METRICS))}, but not "
                f"{self.metric!r}. Use KMedoids for any other."
            )
        if is_sparse(X):
            raise InputError("k-means does not take sparse input. Pass X.toarray(), or use KMedoids.")
        if isinstance(self.init, str) and self.init not in SEEDERS:
            raise InputError(f"init is {self.init!r}. {suggestion(self.init, SEEDERS)}")
        if self.tol != "auto" and not (isinstance(self.tol, Real) and self.tol >= 0):
            raise InputError(f"tol is {self.tol!r}. Give a number, 0 or more, or 'auto'.")
        whole_number("max_iter", self.max_iter)
        whole_number("n_init", 1 if self.n_init == "auto" else self.n_init, ", or 'auto'")

    def _lloyd(self, values: np.ndarray, weights: np.ndarray | None, rows: np.ndarray) -> Lloyd:
        if len(rows) < len(values):
            values, weights = values[rows], None if weights is None else weights[rows]
        return Lloyd(values, weights, self.metric != "euclidean", self.n_jobs)

    def _tolerance(self, default: float) -> float:
        return default if isinstance(self.tol, str) else self.tol

    def _search(self, lloyd: Lloyd, count: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        is_costly = lloyd.round_work(count) > COSTLY_ROUND
        rough = (is_costly and lloyd.sketch()) or lloyd
        searched = abridged(rough, count, rng)
        searches = (
            breathe(searched, settle(searched, SEEDERS[self.init](searched, count, rng), rng), rng)
            for _ in range(1 if isinstance(self.n_init, str) else self.n_init)
        )
        centres = min(searches, key=lambda solution: solution.inertia).centres
        if lloyd.round_work(count) < CHEAP_ROUND and not lloyd.spherical:
            centres = polished(lloyd, centres)
        rough.assign_all(centres)
        if rough is not lloyd:
            centres = lloyd.centres_of(rough.labels, count)
        centres = centres[largest_first(rough.masses)]
        if is_costly and self.tol == "auto":
            return lloyd.run(centres, self.max_iter, enough=ENOUGH, stride=STRIDE)
        return lloyd.run(centres, self.max_iter, self._tolerance(0.0))

    def _costs(self, distances: np.ndarray) -> np.ndarray:
        """Squared distances, or between directions, 1 minus the similarity."""
        with np.errstate(over="ignore"):
            return np.square(distances) / (1 if self.metric == "euclidean" else 2)

    def _distances(self, points: Dense) -> np.ndarray:
        return self._across.nearest(_coordinates(points), self.n_jobs)[0]

    def _takes_sparse(self) -> bool:
        return False

    def _assign(self, points: Any) -> np.ndarray:
        return self._across.nearest_rows(_coordinates(points), self.n_jobs)

    def _typical_rows(self) -> np.ndarray:
        distances = self._distances(self.subjects_.distances.points)
        return np.array([rows[distances[rows].argmin()] for rows in members_of(self.labels_)])

    def _unsaved_options(self) -> dict[str, Any]:
        """Starting rows may be any kind of table, and have done their work."""
        fixed = {} if isinstance(self.init, str) else {"init": "k-means++", "n_clusters": self.n_clusters_}
        return super()._unsaved_options() | fixed


def _coordinates(points: Any) -> np.ndarray:
    return points.placed() if len(points.scales) else points.values


def _checked_weights(given: Any, n_rows: int) -> np.ndarray | None:
    if given is None:
        return None
    try:
        weights = np.array(given, np.float64)
    except TypeError, ValueError:
        raise InputError("The sample weights are not all numbers. Give numbers, 0 or more.") from None
    if weights.shape != (n_rows,):
        raise InputError(
            f"The sample weights have shape {weights.shape}. Give one for each of the {n_rows} rows."
        )
    for row in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1]:
        raise InputError(
            f"The sample weight in row {row} is {weights[row]:g}. Give a finite number, 0 or more."
        )
    if not weights.any():
        raise InputError("Every sample weight is zero. Give at least one row a weight.")
    return weights
