"""`load` and `evaluate`, which hand over to the job that a model belongs to."""

import os
from typing import Any

import nearkin
from nearkin.runtime.errors import InputError
from nearkin.storage import State, load_model
lazy from nearkin import recommend
lazy from nearkin.predict import Predictor, evaluation

KINDS = ("Classifier", "Hierarchy", "Index", "KMeans", "KMedoids", "Recommender", "Regressor")


def load(path: str | os.PathLike[str], *, verify: bool = False) -> Any:
    """Open the model or index that `save` wrote. No code from the file is run.

    An array of 256 MB or more is mapped, not read, and only with `verify` is its checksum tested.
    """

    def build(kind: str, state: State) -> Any:
        if kind not in KINDS:
            raise InputError(f"{path} holds a {kind!r}, which this nearkin does not know. Upgrade nearkin.")
        return getattr(nearkin, kind).from_state(state)

    return load_model(path, build, verify)


def evaluate(model: Any, *data: Any, **options: Any) -> Any:
    """Score `model` on rows that took no part in fitting it, beside baselines. `model` is left as it is.

    For a `Classifier` or `Regressor`: `evaluate(model, X, y, folds=5, time=None, groups=None,
    sample_weight=None, random_state=0)`. For a `Recommender`: `evaluate(model, data, n=10, holdout=0.2,
    random_state=0)`, and the keywords of its `fit` that say how to read the data.
    """
    if isinstance(model, recommend.Recommender):
        return recommend.evaluate(model, *data, **options)

    if not isinstance(model, Predictor):
        given = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
        raise InputError(f"Cannot evaluate {given}. Give a model, such as nearkin.Classifier().")
    return evaluation.evaluate(model, *data, **options)
