"""`nearkin info`."""

from typing import Any

import nearkin
from nearkin.cli.options import AsJson, ModelFile
from nearkin.cli.output import aligned, show, show_json, working

MOST_LISTED = 12


def info(model: ModelFile, as_json: AsJson = False) -> None:
    """Check a saved model, and show its settings and columns."""
    with working():
        loaded = nearkin.load(model, verify=True)
    show_model(loaded, as_json)


def show_model(model: Any, as_json: bool) -> None:
    facts = _facts(model)
    if as_json:
        show_json(facts)
        return
    if facts.pop("columns", None):
        show(f"{model.columns_}\n")
    show(aligned([(name, _written(value)) for name, value in facts.items()]))


def _facts(model: Any) -> dict[str, Any]:
    kind = type(model).__name__
    if kind == "Index":
        return {"kind": kind, "rows": len(model), "metric": model.metric.name}
    if kind == "Recommender":
        return {"kind": kind, **model.summary()}
    if hasattr(model, "labels_"):
        columns = {"columns": model.columns_.to_dicts()} if hasattr(model, "columns_") else {}
        return {"kind": kind, "rows": model.n_samples_fit_, **model.settings(), **columns}
    classes = {} if model.numeric else {"classes": model.classes_.tolist()}
    return {
        "kind": kind,
        "rows": model.n_samples_fit_,
        **classes,
        **model.settings(),
        "columns": model.columns_.to_dicts(),
    }


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_written(each)}" for name, each in value.items())
    if isinstance(value, list):
        rest = len(value) - MOST_LISTED
        return ", ".join(map(str, value[:MOST_LISTED])) + f" and {rest:,} more" * (rest > 0)
    return f"{value:,}" if isinstance(value, int) else str(value)
