"""The drop-ins that find neighbours and predict nothing."""

from typing import Any, Self

from sklearn import neighbors

from nearkin.runtime.errors import InputError
from nearkin.sklearn.base import ByCount, ByRadius, DropIn


class Unsupervised(DropIn):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X. y is not used."""
        return self._fit_rows(X)

    @property
    def _n_features_out(self) -> int:
        """What `ClassNamePrefixFeaturesOutMixin` asks of a transformer: a graph has a column a fitted row."""
        return self.n_samples_fit_


class NearestNeighbors(Unsupervised, ByCount, ByRadius, neighbors.NearestNeighbors):
    """Find the nearest rows, or those within a radius. See `sklearn.neighbors.NearestNeighbors`."""


class KNeighborsTransformer(Unsupervised, ByCount, neighbors.KNeighborsTransformer):
    """Turn rows into a graph of their nearest rows. See `sklearn.neighbors.KNeighborsTransformer`."""


class RadiusNeighborsTransformer(Unsupervised, ByRadius, neighbors.RadiusNeighborsTransformer):
    """Turn rows into a graph of those within a radius. See `sklearn.neighbors.RadiusNeighborsTransformer`."""


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph of each row's nearest rows. See `sklearn.neighbors.kneighbors_graph`."""
    finder = _finder(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return finder.kneighbors_graph(_own_queries(finder, include_self, mode), n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph of the rows within `radius` of each row. See `sklearn.neighbors.radius_neighbors_graph`."""
    finder = _finder(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return finder.radius_neighbors_graph(_own_queries(finder, include_self, mode), radius, mode)


def _finder(X: Any, n_jobs: int | None, **distance: Any) -> Any:
    if not isinstance(X, DropIn):
        return NearestNeighbors(**distance, n_jobs=n_jobs).fit(X)
    for name, value in distance.items():
        if value is not getattr(X, name) and value != getattr(X, name):
            raise InputError(
                f"{name} is {value!r}, but the estimator has {getattr(X, name)!r}. Give the same."
            )
    return X


def _own_queries(finder: Any, include_self: bool | str, mode: str) -> Any:
    if include_self not in (True, False, "auto"):
        raise InputError(f"include_self is {include_self!r}. Give True, False or 'auto'.")
    included = mode == "connectivity" if include_self == "auto" else include_self
    return finder._queries(None) if included else None
