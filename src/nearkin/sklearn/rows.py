"""Check users' rows as scikit-learn does, in fewer passes. Where one is faulty, its checks word the error."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import sort_graph_by_row_values
from sklearn.utils.validation import assert_all_finite, check_array

from nearkin.metrics import Role
from nearkin.metrics.inputs import dense_points, rows_a_chunk
from nearkin.runtime.errors import InputError
from nearkin.runtime.threads import run_chunks

MOST_TREE_COLUMNS = 15  # With more, scikit-learn's "auto" takes brute force.


def is_plain(X: Any) -> bool:
    """Whether `check_array` could fault only the values."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def own_copy(rows: Any, estimator: Any) -> Any:
    """A copy of rows whose values are still to be checked."""
    metric, is_dense = estimator.metric, not sparse.issparse(rows)
    if is_dense and rows.dtype.kind == "f" and isinstance(metric, str):
        with suppress(InputError):
            return dense_points(rows, Role("data", True, estimator.n_jobs)).values
    name = type(estimator).__name__
    assert_all_finite(rows, allow_nan=metric == "nan_euclidean", estimator_name=name, input_name="X")
    if not is_dense:
        return rows.copy()
    # scikit-learn's trees hand a function float64, so it may not be ready for integers that wrap around.
    uses_tree = estimator.algorithm == "ball_tree" or (
        estimator.algorithm == "auto" and rows.shape[1] <= MOST_TREE_COLUMNS
    )
    return np.array(rows, np.float64 if callable(metric) and uses_tree else None, order="C")


def checked_distances(X: Any, n_rows: int, n_jobs: int | None) -> Any:
    """A table or a graph of distances to `n_rows` rows. A table is too large to copy."""
    if sparse.issparse(X):
        X = sort_graph_by_row_values(X, copy=True)
    if not is_plain(X) or not _holds_distances(X, n_jobs):
        X = check_array(
            X, accept_sparse="csr", ensure_non_negative=True, input_name="precomputed distance matrix"
        )
    if X.shape[1] != n_rows:
        raise InputError(
            f"X has {X.shape[1]} features, but metric='precomputed' is expecting {n_rows} features as input: "
            "a distance to each fitted row. The matrix to fit must be square."
        )
    return X


def _holds_distances(table: np.ndarray, n_jobs: int | None) -> bool:
    verdicts = []

    def check(start: int, stop: int) -> None:
        verdicts.append(table[start:stop].min() >= 0 and table[start:stop].max() < np.inf)

    run_chunks(check, len(table), rows_a_chunk(2 * table.shape[1]), n_jobs, "Reading")
    return all(verdicts)
