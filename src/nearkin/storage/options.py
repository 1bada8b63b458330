"""An estimator's options in a form that a model file can hold."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from nearkin.runtime.errors import InputError


def packed(name: str, value: Any) -> Any:
    """An option as JSON can hold it. A mapping becomes pairs, since its keys need not be text."""
    if value is None or isinstance(value, str | Real | np.bool_):
        return value
    if callable(value):
        raise InputError(
            f"{name} is a function, and a model file holds no code. Use a built-in {name} by name, "
            "or keep this model with pickle."
        )
    if hasattr(value, "items"):
        return {"pairs": [[packed(name, key), packed(name, item)] for key, item in value.items()]}
    if not isinstance(value, Iterable):
        raise InputError(f"{name} is {value!r}, which a model file cannot hold. Give numbers or text.")
    return [packed(name, item) for item in value]


def unpacked(value: Any) -> Any:
    return dict(value["pairs"]) if isinstance(value, dict) else value
