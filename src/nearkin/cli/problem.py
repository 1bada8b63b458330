"""From a file and options to a model, its features and its target: what `fit` and `evaluate` start with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from typer import Option
lazy import numpy as np
lazy import polars as pl

from nearkin.cli.options import Jobs, Reading
from nearkin.cli.output import say
from nearkin.runtime.errors import InputError
lazy from nearkin.predict import Classifier, Predictor, Regressor
lazy from nearkin.tables import Conventions, Schema, find_column

MOST_CODES = 10  # A target with more different whole numbers than this is taken for a quantity.


def columns_option(flag: str, text: str) -> Any:
    return Option(flag, metavar="COLUMNS", help=text)


@dataclass
class Modelling:
    target: Annotated[str, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")]
    task: Annotated[
        Literal["auto", "classify", "regress"],
        Option(help="Predict a label or a number; auto goes by the target."),
    ] = "auto"
    drop: Annotated[list[str] | None, columns_option("--drop", "Leave these out, separated by commas.")] = (
        None
    )
    features: Annotated[list[str] | None, columns_option("--features", "Compare rows by these alone.")] = None
    ids: Annotated[list[str] | None, columns_option("--id", "These name the rows.  [default: detected]")] = (
        None
    )
    k: Annotated[str, Option("-k", metavar="N", help="How many neighbours: a number, all or auto.")] = "auto"
    metric: Annotated[str, Option(metavar="NAME", help="euclidean, manhattan, cosine and others.")] = "auto"
    p: Annotated[float | None, Option("-p", metavar="POWER", help="For the metric minkowski.")] = None
    weights: Annotated[
        str, Option(metavar="NAME", help="uniform, distance, inverse, inverse_square or gaussian.")
    ] = "auto"
    combine: Annotated[str, Option(metavar="NAME", help="For numbers: linear, mean, median, min or max.")] = (
        "auto"
    )
    scale: Annotated[str, Option(metavar="NAME", help="standard, minmax, robust, quantile or none.")] = "auto"
    feature_weight: Annotated[
        list[str] | None, Option(metavar="COLUMN=NUMBER", help="Multiply a scaled column. May be repeated.")
    ] = None
    sample_weight: Annotated[str | None, Option(metavar="COLUMN", help="Holds each row's weight.")] = None
    balanced: Annotated[bool, Option("--balanced", help="Give every class the same total weight.")] = False
    recall: Annotated[
        float, Option(metavar="SHARE", help="Find only this share of the true neighbours, for speed.")
    ] = 1.0
    seed: Annotated[int, Option(min=0, metavar="N", help="For sampling rows.")] = 0
    jobs: Jobs = None


class Problem(NamedTuple):
    """The types are quoted because a named tuple evaluates them, which would slow down `--help`."""

    model: "Predictor"
    X: "pl.DataFrame"
    y: "pl.Series"
    sample_weight: "pl.Series | None"
    table: "pl.DataFrame"  # With every column.


def pose(path: Path, options: Modelling, reading: Reading) -> Problem:
    table = reading.cells(path)
    if table.is_empty():
        raise InputError(f"{path} has no rows to learn from.")
    y = table[find_column(table.columns, options.target)]
    weights = table[find_column(table.columns, options.sample_weight)] if options.sample_weight else None
    features, ids, dropped = (
        named_columns(table.columns, given) for given in (options.features, options.ids, options.drop)
    )
    if y.name in features + ids:
        raise InputError(f"{y.name!r} is the target, so it cannot be in --features or --id.")
    X = table.drop({y.name, *dropped, *([] if weights is None else [weights.name])})
    if not X.width:
        raise InputError(f"{path} has no column left to predict {y.name!r} from.")
    shared: dict[str, Any] = {
        "n_neighbors": int(options.k) if options.k.isdecimal() else options.k,
        "metric": options.metric,
        "p": options.p,
        "weights": options.weights,
        "scale": None if options.scale.lower() == "none" else options.scale,
        "feature_weights": dict(map(column_weight, options.feature_weight or [])) or "auto",
        "ids": ids or "auto",
        "features": features or None,
        "recall": options.recall,
        "decimal": reading.decimal,
        "day_first": reading.day_first,
        "random_state": options.seed,
        "n_jobs": options.jobs,
    }

    if _task(y, options, reading) == "regress":
        return Problem(Regressor(combine=options.combine, **shared), X, y, weights, table)
    model = Classifier(class_weight="balanced" if options.balanced else None, **shared)
    return Problem(model, X, _labels(y), weights, table)


def named_columns(columns: list[str], given: list[str] | None) -> list[str]:
    """The columns in options such as `--drop a,b --drop c`. A name may itself hold a comma."""
    parts = [part for text in given or [] for part in ([text] if text in columns else text.split(","))]
    return [find_column(columns, part) for part in parts if part.strip()]


def column_weight(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        return name, float(number)
    except ValueError:
        raise InputError(f"--feature-weight is {text!r}. Write it as COLUMN=NUMBER, such as age=2.") from None


def _task(y: pl.Series, options: Modelling, reading: Reading) -> str:
    implied = {"classify": options.balanced, "regress": options.combine != "auto"}
    asked = {task for task, is_implied in implied.items() if is_implied or options.task == task}
    if len(asked) > 1:
        raise InputError(
            "--balanced is for classifying and --combine for regressing. Drop the one that does not apply."
        )
    task, reason = (asked.pop(), "") if asked else _infer_task(y, reading)
    doing, other = ("Classifying", "regress") if task == "classify" else ("Regressing", "classify")
    say(
        f"{doing}: {y.name!r} holds {reason} (--task {other} overrides this)."
        if reason
        else f"{doing} {y.name!r}."
    )
    return task


def _infer_task(y: pl.Series, reading: Reading) -> tuple[str, str]:
    try:
        schema, cells = Schema.learn_and_read(
            y, ids=None, conventions=Conventions(reading.decimal, reading.day_first)
        )
    except (
        InputError
    ):  # Empty or ambiguous by itself. The other columns may settle it; if not, fitting says why.
        return "regress", "no labels" if y.null_count() == len(y) else "numbers"
    (column,) = schema.columns
    if column.kind == "date":
        raise InputError(
            f"The target {y.name!r} holds dates. Predict a number of days instead, or give --task classify."
        )
    if column.kind != "number":
        return "classify", "labels"
    count = len(np.unique(cells.numbers[~np.isnan(cells.numbers)]))
    if column.whole and not column.unit and (count <= 2 or count <= min(MOST_CODES, len(y) / 2)):
        return "classify", f"only {count} different whole number{'s' * (count > 1)}"
    return "regress", "numbers"


def _labels(y: pl.Series) -> pl.Series:
    """Labels that are written as whole numbers become numbers, so that 2 sorts before 10."""
    if y.dtype == pl.String and y.str.contains(r"^(0|-?[1-9][0-9]{0,17})$").all():
        return y.cast(pl.Int64)
    return y
