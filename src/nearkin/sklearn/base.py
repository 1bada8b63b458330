"""What the drop-ins share: fitting the rows, and the two kinds of search."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.runtime.errors import InputError
from nearkin.search import Matches, Neighbors
from nearkin.sklearn import matches
from nearkin.sklearn.rows import checked_distances, is_plain, own_copy
from nearkin.sklearn.searchers import searcher_for
from nearkin.sklearn.settings import TREES, SettingError, check_combination, check_settings, effective_metric

NO_TARGETS = "no_validation"  # As `validate_data` spells it.


class DropIn(BaseEstimator):
    """Holds the fitted rows, and checks queries against them."""

    def _fit_rows(self, X: Any, y: Any = NO_TARGETS, **target_checks: Any) -> Self:
        """Index X and keep y. A failure leaves the estimator unfitted, never with another fit's targets."""
        given = _rows_of(X)
        self.__dict__.pop("_searcher", None)
        check_settings(vars(self))
        metric, options = effective_metric(self.metric, self.p, self.metric_params)
        rows = validate_data(self, given, y, accept_sparse="csr", ensure_all_finite=False, **target_checks)
        if y is not NO_TARGETS:
            rows, y = rows
            self._keep_targets(y.toarray() if sparse.issparse(y) else y)
        check_combination(self.algorithm, metric, options, sparse.issparse(rows))
        if metric == "precomputed":
            rows = checked_distances(rows, rows.shape[0], self.n_jobs)
        else:
            rows = own_copy(rows, self)
        searcher = searcher_for(rows, metric, options, self.n_jobs)
        if isinstance(X, BallTree | KDTree):
            _check_same_metric(X, searcher)
        self._searcher, self.n_samples_fit_ = searcher, rows.shape[0]
        self.effective_metric_, self.effective_metric_params_ = metric, options
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_searcher")

    def _queries(self, X: Any) -> Any:
        """X checked, or the fitted rows if it is None."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if X is None:
            return self._searcher.rows
        if self.effective_metric_ == "precomputed":
            return checked_distances(X, self.n_samples_fit_, self.n_jobs)
        queries = validate_data(
            self,
            X,
            reset=False,
            skip_check_array=is_plain(X) and bool(np.isfinite(X).all()),
            accept_sparse="csr",
            ensure_all_finite="allow-nan" if self.effective_metric_ == "nan_euclidean" else True,
        )
        if sparse.issparse(queries) and not sparse.issparse(self._searcher.rows):
            if self.algorithm in TREES:
                raise InputError(
                    f"algorithm={self.algorithm!r} takes no sparse queries. Use algorithm='auto'."
                )
            check_combination("auto", self.effective_metric_, self.effective_metric_params_, sparse=True)
        return queries


class ByCount(DropIn):
    """Searches for a number of neighbours."""

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances and numbers of each query's nearest rows, in arrays of shape (queries, n_neighbors).

        Without X, each fitted row is a query, and is not its own neighbour.
        """
        queries = self._queries(X)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if not isinstance(k, Integral) or k < 1:
            raise SettingError(f"n_neighbors is {k!r}. Give a whole number, at least 1.")
        most = self.n_samples_fit_ - (X is None)
        if k > most:
            raise InputError(
                f"n_neighbors = {k}, but with n_samples_fit = {self.n_samples_fit_} a query has at most "
                f"{most} neighbours. Ask for fewer, or fit more rows."
            )
        found = self._searcher.nearest(queries, int(k) + (X is None), self.n_jobs)
        distances, rows = _without_own_rows(found) if X is None else found
        return (distances, rows) if return_distance else rows


class ByRadius(DropIn):
    """Searches for the neighbours within a distance."""

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """The distances and numbers of the rows within `radius` of each query, as arrays of arrays.

        They come in row order, or nearest first with `sort_results`. Without X, each fitted row is a query,
        and is not its own neighbour.
        """
        if sort_results and not return_distance:
            raise InputError("To sort the results, return_distance must be True. Or leave sort_results out.")
        found = self._within(X, radius, sort_results)
        rows = matches.ragged(found.rows, found.offsets)
        return (matches.ragged(found.distances, found.offsets), rows) if return_distance else rows

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """The same neighbours as a sparse matrix of shape (queries, fitted rows), of ones or of distances."""
        check_settings({"mode": mode})
        found = self._within(X, radius, sort_results and mode == "distance")
        values = found.distances if mode == "distance" else np.ones(len(found.rows))
        kind = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
        return kind((values, found.rows, found.offsets), shape=(len(found), self.n_samples_fit_))

    def _within(self, X: Any, radius: Any, nearest_first: bool) -> Matches:
        queries = self._queries(X)
        count = queries.shape[0]
        radius = self.radius if radius is None else radius
        radii = np.ravel(radius)
        if radii.dtype.kind not in "iuf" or len(radii) not in (1, count) or not (radii >= 0).all():
            raise InputError(
                f"The radius is {radius!r}. Give a distance of 0 or more, or one for each query."
            )
        found = self._searcher.within(queries, np.full(count, radii, np.float64), self.n_jobs)
        if X is None:
            found = matches.kept(found, found.rows != np.arange(count).repeat(found.counts))
        is_graph = self.effective_metric_ == "precomputed" and sparse.issparse(queries)
        if not nearest_first and not is_graph:
            matches.sort_by_row(found, self.n_samples_fit_, self.n_jobs)
        return found


def _without_own_rows(found: Neighbors) -> Neighbors:
    """Drop each query's own row. If its copies crowded it out, the first goes, as in scikit-learn."""
    count, width = found.rows.shape
    own_places = (found.rows == np.arange(count)[:, None]).argmax(axis=1)
    others = np.arange(width) != own_places[:, None]
    return Neighbors(*(table[others].reshape(count, width - 1) for table in found))


def _rows_of(X: Any) -> Any:
    """`fit` also takes a tree or a fitted estimator, for the rows that it holds."""
    if isinstance(X, BallTree | KDTree):
        return np.asarray(X.data)
    if isinstance(X, DropIn):
        return X._queries(None)
    if isinstance(X, BaseEstimator):
        raise InputError(
            f"The rows of scikit-learn's own {type(X).__name__} are private. Pass the rows instead."
        )
    return X


def _check_same_metric(tree: Any, searcher: Any) -> None:
    """A tree does not say which metric it has, but its answers do."""
    probes, k = searcher.rows[:8], min(len(searcher.rows), 64)
    if not np.allclose(tree.query(probes, k)[0], searcher.nearest(probes, k, 1).distances, 1e-6, 0):
        raise InputError("The tree was built with another metric. Give the estimator the same one.")
