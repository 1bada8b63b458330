"""scikit-learn's metrics in terms of ours: which kernel, on what rows, and in what units."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.metrics import Metric, make_metric
from nearkin.metrics.distances.gappy import GappyEuclidean
from nearkin.metrics.distances.haversine import EARTH_RADIUS
from nearkin.metrics.distances.mahalanobis import Mahalanobis

Conversion = Callable[[Any], Any]

NORMS = {
    "euclidean": "euclidean",
    "l2": "euclidean",
    "manhattan": "manhattan",
    "cityblock": "manhattan",
    "l1": "manhattan",
    "chebyshev": "chebyshev",
    "infinity": "chebyshev",
}


def unchanged(values: Any) -> Any:
    return values


class Translation(NamedTuple):
    metric: Metric
    convert: Conversion = unchanged  # From the user's rows to the kernel's.
    reported: Conversion = unchanged  # From the kernel's distances to scikit-learn's. It keeps their order.
    reach: Conversion = unchanged  # The inverse, up to rounding.
    convert_fitted: Conversion | None = None  # If the fitted rows need other treatment than queries.


def translate(name: Any, options: dict[str, Any], rows: Any) -> Translation | None:
    """How to get this metric from a kernel, if one is equivalent. A ValueError also means that none is."""
    columns = rows.shape[1]
    given = {option: value for option, value in options.items() if value is not None}
    match name, sorted(given):
        case str(), [] if name in NORMS:
            return Translation(make_metric(NORMS[name]))
        case "minkowski" | "p", [] | ["p"]:
            return Translation(make_metric("minkowski", **given))
        case "minkowski" | "p", ["p", "w"] if given["p"] < math.inf:
            factors = _powers(given["w"], 1 / given["p"])
            return Translation(make_metric("minkowski", p=given["p"], feature_weights=factors))
        case "seuclidean", ["V"]:
            return Translation(make_metric("euclidean", feature_weights=_powers(given["V"], -0.5)))
        case "sqeuclidean", []:
            return Translation(make_metric("euclidean"), reported=_squared, reach=np.sqrt)
        case "mahalanobis", ["V"] | ["VI"]:
            return _mahalanobis(given["VI"] if "VI" in given else np.linalg.inv(given["V"]), rows)
        case "cosine", []:
            return _cosine(rows)
        case "correlation" | "braycurtis" | "canberra", []:
            return Translation(make_metric(name))
        case "nan_euclidean", []:
            return Translation(GappyEuclidean(columns), reported=lambda d: np.where(d < np.inf, d, np.nan))
        case "dice", []:
            return Translation(make_metric("braycurtis"), _bits)
        case "haversine", []:
            return _in_units(
                make_metric("haversine"), EARTH_RADIUS, lambda X: np.degrees(X, dtype=np.float64)
            )
        case "hamming", []:
            return _in_units(make_metric("hamming"), columns, _as_codes(rows))
        case "jaccard", []:
            return Translation(make_metric("jaccard"), _bits)
        case "rogerstanimoto" | "sokalmichener", []:
            return Translation(
                make_metric("hamming"),
                _bits,
                reported=lambda unequal: 2 * unequal / (columns + unequal),
                reach=lambda radius: columns * radius / (2 - np.minimum(radius, 1)),
            )
    return None


def _powers(values: Any, exponent: float) -> np.ndarray:
    with np.errstate(all="ignore"):  # The metric refuses what is not finite.
        return np.asarray(values, np.float64) ** exponent


def _bits(rows: np.ndarray) -> np.ndarray:
    return rows.astype(bool, copy=False)


def _as_codes(rows: np.ndarray) -> Conversion:
    """The Hamming kernel takes whole numbers, so other values are numbered. Unseen ones match nothing."""
    if rows.dtype.kind != "f":
        return unchanged
    levels = np.unique(rows)

    def convert(X: np.ndarray) -> np.ndarray:
        places = levels.searchsorted(X)
        return np.where(levels.take(places, mode="clip") == X, places, len(levels))

    return convert


def _in_units(metric: Metric, unit: float, convert: Conversion = unchanged) -> Translation:
    return Translation(metric, convert, lambda distances: distances / unit, lambda radius: radius * unit)


def _squared(distances: np.ndarray) -> np.ndarray:
    """Of the few numbers with this root, prefer a short one: √2 gives 2, not 2.0000000000000004."""
    squares = distances * distances
    fractions, exponents = np.frexp(squares)
    short = np.ldexp(np.rint(fractions * 2.0**48), exponents - 48)
    return np.where(np.sqrt(short) == distances, short, squares)


def _mahalanobis(precision: Any, rows: np.ndarray) -> Translation | None:
    """Factoring the inverse covariance as given loses less than inverting it back."""
    matrix = np.asarray(precision, np.float64)
    if matrix.shape != (rows.shape[1],) * 2 or not np.isfinite(matrix).all():
        return None
    metric = Mahalanobis(
        centre=rows.mean(axis=0, dtype=np.float64), whitener=np.linalg.cholesky((matrix + matrix.T) / 2)
    )
    return Translation(metric, lambda X: X.astype(np.float64, copy=False))


def _cosine(rows: Any) -> Translation:
    """In scikit-learn even two zero rows are 1 apart. So fitted zero rows point where no query does."""
    is_zero = np.ravel((rows != 0).sum(axis=1) == 0) if sparse.issparse(rows) else ~rows.any(axis=1)
    if not is_zero.any():
        return Translation(make_metric("cosine"))
    return Translation(
        make_metric("cosine"),
        lambda X: _with_column(X, np.zeros(X.shape[0], bool)),
        convert_fitted=lambda X: _with_column(X, is_zero),
    )


def _with_column(rows: Any, column: np.ndarray) -> Any:
    if sparse.issparse(rows):
        return sparse.hstack([rows, sparse.csr_array(column[:, None])], "csr")
    return np.column_stack([rows, column])
