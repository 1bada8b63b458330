"""`nearkin predict`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option
lazy import polars as pl

import nearkin
from nearkin.cli.options import AsJson, ModelFile, Reading, TableFile, TableOutput, with_option_groups
from nearkin.cli.output import say, table_writer, working
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note, task
lazy from nearkin.cli.clustering import assigned
lazy from nearkin.predict import Predictor
lazy from nearkin.tables import Batches, Cells, Conventions, Schema, Shelf


@dataclass
class Extras:
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False
    interval: Annotated[
        float | None,
        Option(metavar="SHARE", help="Add low and high, which hold the truth this often, such as 0.9."),
    ] = None
    neighbors: Annotated[
        int,
        Option(min=0, max=100, metavar="N", help="Add the names, targets and distances of the nearest rows."),
    ] = 0


@with_option_groups
def predict(
    model: ModelFile,
    table: TableFile,
    *,
    output: TableOutput = None,
    extras: Extras,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Add a column of predictions, or of clusters, to a table."""
    write, predictor = table_writer(output, as_json, model, table), nearkin.load(model)
    _check_extras(predictor, model, extras)
    if hasattr(predictor, "labels_") and not predictor.subjects_.is_table:
        write(assigned(predictor, table, reading))
        return
    count = unusual = 0

    def scored(batches: Batches) -> Iterator[pl.DataFrame]:
        nonlocal count, unusual
        read = _cells(predictor.schema_, batches, Conventions(reading.decimal, reading.day_first))
        with task("Predicting", len(batches)) as advance:
            for rows, cells in zip(batches, read, strict=True):
                answers = _answers(predictor, cells, extras)
                count += rows.height
                unusual += int(answers["unusual"].sum()) if "unusual" in answers else 0
                yield beside(rows, answers)
                advance(1)

    # Nothing is written until every row is answered, since the last one can still be a mistake.
    with Shelf(on_disk=True) as shelf:
        with working():
            results = shelf.keep(scored(reading.batches(table, shelf)))
        write(results)
    if unusual:
        say(f"{unusual:,} of {count:,} rows are unlike the training data. nearkin explain says how.")
    if output not in (None, Path("-")):
        say(f"Wrote {count:,} prediction{'s' * (count != 1)} to {output}.")


def _check_extras(model: Any, path: Path, extras: Extras) -> None:
    if hasattr(model, "labels_"):
        if extras != Extras():
            raise InputError(
                f"{path} gives clusters alone. Drop --probabilities, --interval and --neighbors."
            )
        return
    require_predictor(model, path)
    if extras.probabilities and model.numeric:
        raise InputError(f"{path} predicts a number, which has no probabilities. Drop --probabilities.")
    if extras.interval is not None and not model.numeric:
        raise InputError(f"{path} predicts a label, which has no interval. Use --probabilities.")


def _cells(schema: Any, batches: Batches, conventions: Conventions) -> Iterator[Any]:
    if isinstance(schema, Schema):
        return schema.read_batches(batches, conventions=conventions)
    return map(schema.read, batches)  # The columns of a sparse matrix, which have no conventions.


def load_predictor(path: Path) -> Any:
    return require_predictor(nearkin.load(path), path)


def require_predictor(model: Any, path: Path) -> Any:
    if not isinstance(model, Predictor):
        raise InputError(
            f"{path} is a saved {type(model).__name__}, which predicts nothing. Use nearkin fit."
        )
    return model


def _answers(predictor: Any, cells: Cells, extras: Extras) -> pl.DataFrame:
    if hasattr(predictor, "labels_"):
        return pl.DataFrame({"cluster": predictor.predict(cells)})
    columns: dict[str, Any] = {}
    for name, values in predictor.predict_details(cells, extras.interval, extras.neighbors).items():
        if name != "probabilities":
            columns[name] = values
        else:
            labels = predictor.classes_.tolist()
            columns["prediction"] = pl.Series(labels).gather(values.argmax(axis=1))  # Typed even if empty.
            if extras.probabilities:
                columns |= {f"probability_{label}": own for label, own in zip(labels, values.T, strict=True)}
    return pl.DataFrame(columns).with_columns(
        pl.col("^(probability.*|neighbor_.*_distance)$").round_sig_figs(6)
    )


def beside(rows: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    for name in (name for name in answers.columns if name in rows.columns):
        kept = name
        while kept in rows.columns or kept in answers.columns:
            kept += "_old"
        rows = rows.rename({name: kept})
        note(f"The table already had a column {name!r}. It is kept as {kept!r}.")
    return rows.hstack(answers)
