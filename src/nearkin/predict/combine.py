"""From weighted neighbours to a number."""

import inspect
from collections.abc import Callable
from functools import partial

import numpy as np

from nearkin.predict.neighbours import Neighbourhoods
from nearkin.predict.vote import TIED
from nearkin.runtime.errors import InputError
from nearkin.runtime.kernels import kernel

Combiner = Callable[[Neighbourhoods, np.ndarray], np.ndarray]
"""Takes the neighbours and one target a neighbour; gives one number a query."""


def mean(neighbours: Neighbourhoods, targets: np.ndarray) -> np.ndarray:
    weights = neighbours.weights
    return neighbours.per_query(np.add, weights * targets) / neighbours.per_query(np.add, weights)


def median(neighbours: Neighbourhoods, targets: np.ndarray) -> np.ndarray:
    """The weighted median; midway between two targets if the weight splits evenly between them."""
    medians = np.empty(len(neighbours.offsets) - 1)
    _median(neighbours.offsets, targets, neighbours.weights, medians)
    return medians


def smallest(neighbours: Neighbourhoods, targets: np.ndarray) -> np.ndarray:
    return neighbours.per_query(np.minimum, np.where(neighbours.weights > 0, targets, np.inf))


def largest(neighbours: Neighbourhoods, targets: np.ndarray) -> np.ndarray:
    return -smallest(neighbours, -targets)


COMBINERS: dict[str, Combiner] = {"mean": mean, "median": median, "min": smallest, "max": largest}


def combiner(combine: str | Callable[..., float]) -> Combiner:
    """The built-in of that name, or the user's `f(targets)` or `f(targets, weights)` for each query."""
    return partial(_call, combine) if callable(combine) else COMBINERS[combine]


def takes_weights(combine: str | Callable[..., float]) -> bool:
    if not callable(combine):
        return combine in ("mean", "median")
    return _weights_parameter(combine) is not None


def _weights_parameter(function: Callable[..., float]) -> str | None:
    """The parameter named `weights`, or else a second one without a default. np.median has neither."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # Built-ins such as max have no signature.
        return None
    needed = [
        p.name for p in parameters.values() if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD
    ]
    return "weights" if "weights" in parameters else needed[1] if len(needed) > 1 else None


def _call(function: Callable[..., float], neighbours: Neighbourhoods, targets: np.ndarray) -> np.ndarray:
    name = _weights_parameter(function)
    answers = []
    for values, weights in zip(neighbours.split(targets), neighbours.split(neighbours.weights), strict=True):
        counted = weights > 0
        answer = function(values[counted], **({name: weights[counted] / weights.sum()} if name else {}))
        if np.ndim(answer) != 0 or not np.isfinite(answer):
            raise InputError(
                f"The combine function turned the targets {values[:8]} into {answer!r}. "
                "It must return one finite number."
            )
        answers.append(answer)
    return np.array(answers, np.float64)


@kernel
def _median(offsets: np.ndarray, targets: np.ndarray, weights: np.ndarray, medians: np.ndarray) -> None:
    for query in range(len(medians)):
        start, stop = offsets[query], offsets[query + 1]
        half = weights[start:stop].sum() / 2
        below, low = 0.0, np.nan
        for place in np.argsort(targets[start:stop]):
            target = targets[start + place]
            below += weights[start + place]
            if np.isnan(low) and below >= half * (1 - TIED):
                low = target
            if below > half * (1 + TIED):
                medians[query] = low + (target - low) / 2
                break
