"""Check the estimators' options."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from nearkin.metrics import metric_names
from nearkin.predict.space import is_auto
from nearkin.predict.tuning import K_GRID, Grid
from nearkin.predict.weighting import WEIGHTS
from nearkin.runtime.errors import InputError, suggestion
from nearkin.tables import SCALES, Cells

AUTO_METRICS = ("euclidean", "manhattan")
AUTO_SCALES = ("standard", "quantile", "minmax")
FEWEST_ROWS_TO_COMPARE_SCALES = 50
RESCALABLE_METRICS = ("auto", "chebyshev", "euclidean", "manhattan", "minkowski")  # Blind to the origin.
UNSCALED_METRICS = ("hamming", "haversine", "jaccard")  # Scaling would destroy what their numbers mean.


def check_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    """`value` must be "auto", one of `choices`, or a function."""
    if not callable(value) and not (isinstance(value, str) and (value == "auto" or value in choices)):
        raise InputError(f"{name} is {value!r}. {suggestion(value, ['auto', *choices])}")


def candidates(model: Any, cells: Cells) -> Grid:
    """The settings that the model's options leave open, on this table."""
    check_choice("weights", model.weights, WEIGHTS)
    check_choice("metric", model.metric, metric_names())
    metrics: tuple[Any, ...] = (model.metric,)
    if model.metric == "auto":
        implied = (
            "minkowski" if model.p is not None else "mahalanobis" if model.covariance is not None else None
        )
        metrics = (implied,) if implied else AUTO_METRICS
    curves = WEIGHTS if model.weights == "auto" else (model.weights,)
    calls_python = callable(model.weights) or callable(model.metric)
    return Grid(_scales(model, cells), metrics, _ks(model.n_neighbors, len(cells)), curves, calls_python)


def _scales(model: Any, cells: Cells) -> tuple[str | None, ...]:
    if not is_auto(model.scale):
        if model.scale is not None and (not isinstance(model.scale, str) or model.scale not in SCALES):
            raise InputError(f"scale is {model.scale!r}. {suggestion(model.scale, map(str, SCALES))}")
        return (model.scale,)
    if model.covariance is not None or model.metric in UNSCALED_METRICS:
        return (None,)
    # Whoever gives k or feature weights has a geometry in mind, so it is not changed under them.
    is_open = is_auto(model.n_neighbors) and (model.feature_weights is None or is_auto(model.feature_weights))
    comparable = (
        model.metric in RESCALABLE_METRICS
        and cells.numbers.size
        and len(cells) >= FEWEST_ROWS_TO_COMPARE_SCALES
    )
    return AUTO_SCALES if is_open and comparable else AUTO_SCALES[:1]


def _ks(k: Any, rows: int) -> list[int | None]:
    if is_auto(k):
        return [k for k in K_GRID if k < max(rows, 2)]
    if isinstance(k, str) and k == "all":
        return [None]
    if not isinstance(k, Integral) or isinstance(k, bool) or int(k) < 1:
        raise InputError(f"n_neighbors is {k!r}. Give a whole number from 1 up, 'auto' or 'all'.")
    if int(k) > rows:
        raise InputError(
            f"Asked for {k} neighbours, but there are {rows} rows to learn from. "
            f"Ask for at most {rows}, or for 'auto'."
        )
    return [int(k)]
