"""Check an estimator's parameters. What scikit-learn refuses is refused, so code can move both ways."""

import warnings
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import VALID_METRICS, VALID_METRICS_SPARSE

from nearkin.runtime.errors import InputError, suggestion

TREES = ("ball_tree", "kd_tree")
METRICS = sorted(set().union(*VALID_METRICS.values()))
NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}

CHOICES = {
    "algorithm": ("auto", "brute", *TREES),
    "metric": METRICS,
    "mode": ("connectivity", "distance"),
    "weights": ("uniform", "distance"),
}
OTHER_VALUES: dict[str, Callable[[Any], bool]] = {
    "metric": lambda value: callable(value) or isinstance(value, DistanceMetric),
    "weights": lambda value: value is None or callable(value),
}
RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "n_neighbors": (
        lambda value: isinstance(value, Integral) and int(value) > 0,
        "a whole number, at least 1",
    ),
    "leaf_size": (lambda value: isinstance(value, Integral) and int(value) > 0, "a whole number, at least 1"),
    "radius": (lambda value: isinstance(value, Real) and float(value) >= 0, "0 or more"),
    "p": (lambda value: isinstance(value, Real) and float(value) > 0, "a number above 0"),
    "metric_params": (lambda value: isinstance(value, dict), "a dict"),
    "n_jobs": (lambda value: isinstance(value, Integral) and value != 0, "a number of threads"),
}


class SettingError(InputError, TypeError):
    """A parameter that cannot be used. As in scikit-learn, it is both a ValueError and a TypeError."""


def check_settings(settings: Mapping[str, Any]) -> None:
    """Check each of these parameters on its own. Other names are passed over."""
    for name, value in settings.items():
        if name in RULES and value is not None and not RULES[name][0](value):
            raise SettingError(f"The {name!r} parameter is {value!r}. Give {RULES[name][1]}.")
        if name in CHOICES and not (isinstance(value, str) and value in CHOICES[name]):
            if name in OTHER_VALUES and OTHER_VALUES[name](value):
                continue
            raise SettingError(f"The {name!r} parameter is {value!r}. {suggestion(value, CHOICES[name], 32)}")


def effective_metric(metric: Any, p: float | None, metric_params: dict | None) -> tuple[Any, dict[str, Any]]:
    """The metric and its options, with Minkowski distance under its plainer name if it has one."""
    options = dict(metric_params or {})
    if "p" in options and p is not None:
        warnings.warn(
            f"metric_params has a p, so p={p} is not used. Set p=None to say so.", SyntaxWarning, stacklevel=4
        )
    if metric != "minkowski":
        return metric, options
    power, weights = options.pop("p", p), options.pop("w", None)
    if not RULES["p"][0](power):
        raise SettingError(f"The metric 'minkowski' has p={power!r}. Give a number above 0.")
    if weights is None and power in NAMED_POWERS:
        return NAMED_POWERS[power], options
    return metric, {**options, "p": power, "w": weights}


def check_combination(algorithm: str, metric: Any, options: dict[str, Any], sparse: bool) -> None:
    """Check that the effective metric suits the algorithm and the layout of the rows."""
    named = isinstance(metric, str)
    if sparse and named and metric not in VALID_METRICS_SPARSE["brute"]:
        raise InputError(
            f"Metric {metric!r} not valid for sparse input. Pass X.toarray(), or use one of "
            f"{', '.join(sorted(VALID_METRICS_SPARSE['brute']))}."
        )
    is_semimetric = metric == "minkowski" and options["p"] < 1
    unsuited = (
        (named and algorithm != "auto" and metric not in VALID_METRICS[algorithm])
        or (algorithm in TREES and is_semimetric)
        or (algorithm == "kd_tree" and (callable(metric) or options.get("w") is not None))
    )
    if unsuited:
        given = f" with {' and '.join(f'this {name}' for name in options)}" if options else ""
        raise InputError(
            f"algorithm={algorithm!r} cannot take metric={metric!r}{given}. Use algorithm='auto'."
        )
    if is_semimetric:
        warnings.warn(f"With p={options['p']}, below 1, the triangle inequality does not hold.", stacklevel=4)
