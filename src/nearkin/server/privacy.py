"""What the operator lets a model show of its training rows. By default, nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

import nearkin
from nearkin.runtime.errors import InputError, suggestion

ROW, TARGET, HISTORY, USERS = "@row", "@target", "@history", "@users"


def showable(model: Any) -> list[str]:
    if isinstance(model, nearkin.Recommender):
        return [HISTORY, USERS]
    if isinstance(model, nearkin.Classifier | nearkin.Regressor):
        return [ROW, TARGET, *(column.name for column in model.columns_ if column.kind != "unused")]
    return []


def shown_by_model(models: Mapping[str, Any], listed: Sequence[str]) -> dict[str, frozenset[str]]:
    """Read entries such as "age,city" or "churn:@target". No entry opens more than one model."""
    offers = {name: showable(model) for name, model in models.items()}
    shown: dict[str, set[str]] = {name: set() for name in models}
    for entry in listed:
        prefix, colon, rest = entry.partition(":")
        owners, entry = ([prefix], rest) if colon and prefix in models else (list(models), entry)
        known = list(dict.fromkeys(part for owner in owners for part in offers[owner]))
        for part in [entry] if entry in known else map(str.strip, entry.split(",")):
            having = [owner for owner in owners if part in offers[owner]]
            if not having:
                hint = suggestion(part, known) if known else "Only predictors and recommenders hold any back."
                raise InputError(f"There is no {part!r} to show. {hint}")
            if len(having) > 1:
                raise InputError(
                    f"Both {having[0]} and {having[1]} have {part!r}. Say whose, as in {having[0]}:{part}."
                )
            shown[having[0]].add(part)
    return {name: frozenset(parts) for name, parts in shown.items()}
