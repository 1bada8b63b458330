"""Check the estimators' options."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from nearkin.metrics import metric_names
from nearkin.predict.tuning import K_GRID, Grid
from nearkin.predict.weighting import WEIGHTS
from nearkin.runtime.errors import InputError, suggestion
from nearkin.search.matrices import MatrixCells
from nearkin.search.space import UNSCALED_METRICS, VERBATIM_METRICS, is_auto, suited_metrics
from nearkin.tables import SCALES, Cells

AUTO_SCALES = ("standard", "quantile", "minmax")
FEWEST_ROWS_TO_LEARN, FEWEST_ROWS_TO_COMPARE_SCALES = 25, 50  # With fewer, chance would decide.
LEARNABLE_METRICS = ("manhattan", "euclidean")
RESCALABLE_METRICS = ("auto", "chebyshev", "euclidean", "manhattan", "minkowski")  # Blind to the origin.


class Freedom(NamedTuple):
    """What the options and the table leave to be learned, beyond one setting from the grid."""

    grid: Grid
    learnable_metrics: tuple[str, ...] = ()
    derives_views: bool = False
    blends: bool = False
    adjusts: bool = False
    extrapolates: bool = False

    @property
    def learns_weights(self) -> bool:
        return bool(self.learnable_metrics)


def freedom_of(model: Any, grid: Grid, cells: Cells, targets: np.ndarray, combine: Any) -> Freedom:
    has_coordinates = bool(cells.numbers.size or cells.codes.size) and model.metric not in VERBATIM_METRICS
    is_linear = combine == "linear"
    if is_linear and not has_coordinates:
        raise InputError(
            "combine='linear' adjusts along scaled numbers and categories, but there are none. Use 'mean'."
        )
    if len(targets) < 3 or np.ptp(targets) == 0:
        return Freedom(grid)
    can_learn = len(targets) >= FEWEST_ROWS_TO_LEARN and not grid.calls_python
    metrics = (
        LEARNABLE_METRICS if is_auto(model.metric) and grid.metrics[0] in LEARNABLE_METRICS else grid.metrics
    )
    weighs = can_learn and has_coordinates and is_auto(model.feature_weights) and grid.scales[0] is not None
    weighs = weighs and (is_auto(model.scale) or not cells.texts.size) and _varies(cells)
    open_choices = is_auto(model.n_neighbors), is_auto(model.weights) and model.n_neighbors != 1
    return Freedom(
        grid,
        learnable_metrics=tuple(metric for metric in metrics if weighs and metric in LEARNABLE_METRICS),
        derives_views=is_auto(model.scale),
        blends=can_learn and all(open_choices) and combine in ("auto", "linear", "mean"),
        # Whoever gives both k and the weights has said what each neighbour's part is.
        adjusts=is_linear or (can_learn and has_coordinates and combine == "auto" and any(open_choices)),
        extrapolates=is_linear,
    )


def _varies(cells: Cells) -> bool:
    """Whether some column tells more than a few rows from the rest, so that each fold can weigh it."""
    head = cells.take(slice(None, None, len(cells) // 5000 + 1))
    ordered = np.sort(np.hstack([np.nan_to_num(head.numbers), head.codes]), axis=0)
    return bool(cells.texts.size or (ordered[4] != ordered[-5]).any())


def check_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    """`value` must be "auto", one of `choices`, or a function."""
    if not callable(value) and not (isinstance(value, str) and (value == "auto" or value in choices)):
        raise InputError(f"{name} is {value!r}. {suggestion(value, ['auto', *choices])}")


def candidates(model: Any, schema: Any, cells: Cells) -> Grid:
    """The settings that the model's options leave open, on this table."""
    if isinstance(model.random_state, Integral) and int(model.random_state) < 0:
        raise InputError(f"random_state is {model.random_state}. Give a whole number, 0 or more.")
    check_choice("weights", model.weights, WEIGHTS)
    check_choice("metric", model.metric, metric_names())
    metrics: tuple[Any, ...] = (model.metric,)
    if model.metric == "auto":
        implied = (
            "minkowski" if model.p is not None else "mahalanobis" if model.covariance is not None else None
        )
        metrics = (implied,) if implied else suited_metrics(schema, cells)
    curves = WEIGHTS if model.weights == "auto" else (model.weights,)
    calls_python = callable(model.weights) or callable(model.metric)
    return Grid(_scales(model, cells), metrics, _ks(model.n_neighbors, len(cells)), curves, calls_python)


def _scales(model: Any, cells: Cells) -> tuple[str | None, ...]:
    if not is_auto(model.scale):
        if model.scale is not None and (not isinstance(model.scale, str) or model.scale not in SCALES):
            raise InputError(f"scale is {model.scale!r}. {suggestion(model.scale, map(str, SCALES))}")
        return (model.scale,)
    if model.covariance is not None or model.metric in UNSCALED_METRICS or isinstance(cells, MatrixCells):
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
