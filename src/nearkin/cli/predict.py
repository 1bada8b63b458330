"""`nearkin predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import nearkin
from nearkin.cli.options import AsJson, ModelFile, Reading, TableFile, TableOutput, with_option_groups
from nearkin.cli.output import say, table_writer, working
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note

if TYPE_CHECKING:
    import polars as pl

    from nearkin.tables import Cells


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
    from nearkin.tables import Conventions

    write, predictor = table_writer(output, as_json, model, table), nearkin.load(model)
    if hasattr(predictor, "labels_"):
        from nearkin.cli.clustering import assigned

        if extras != Extras():
            raise InputError(
                f"{model} gives clusters alone. Drop --probabilities, --interval and --neighbors."
            )
        write(assigned(predictor, table, reading))
        return
    require_predictor(predictor, model)
    if extras.probabilities and predictor.numeric:
        raise InputError(f"{model} predicts a number, which has no probabilities. Drop --probabilities.")
    if extras.interval is not None and not predictor.numeric:
        raise InputError(f"{model} predicts a label, which has no interval. Use --probabilities.")
    with working():
        rows = reading.cells(table)
        cells = predictor.schema_.read(rows, conventions=Conventions(reading.decimal, reading.day_first))
        answers = _answers(predictor, cells, extras)
    write(beside(rows, answers))
    if unusual := answers["unusual"].sum():
        say(f"{unusual:,} of {rows.height:,} rows are unlike the training data. nearkin explain says how.")
    if output not in (None, Path("-")):
        say(f"Wrote {rows.height:,} prediction{'s' * (rows.height != 1)} to {output}.")


def load_predictor(path: Path) -> Any:
    return require_predictor(nearkin.load(path), path)


def require_predictor(model: Any, path: Path) -> Any:
    from nearkin.predict import Predictor

    if not isinstance(model, Predictor):
        raise InputError(
            f"{path} is a saved {type(model).__name__}, which predicts nothing. Use nearkin fit."
        )
    return model


def _answers(predictor: Any, cells: "Cells", extras: Extras) -> "pl.DataFrame":
    import polars as pl

    from nearkin.predict.listing import nearest_columns

    columns: dict[str, Any]
    if predictor.numeric:
        columns = {"prediction": predictor.predict(cells)}
        if extras.interval is not None:
            columns["low"], columns["high"] = predictor.predict_interval(cells, extras.interval).T
    else:
        shares, labels = predictor.predict_proba(cells), predictor.classes_.tolist()
        columns = {
            "prediction": pl.Series(labels).gather(shares.argmax(axis=1)),
            "probability": shares.max(axis=1),
        }
        if extras.probabilities:
            columns |= {
                f"probability_{label}": column for label, column in zip(labels, shares.T, strict=True)
            }
    columns["unusual"] = predictor.is_unusual(cells)
    if extras.neighbors:
        columns |= nearest_columns(predictor._fitted(), cells, extras.neighbors)
    return pl.DataFrame(columns).with_columns(
        pl.col("^(probability.*|neighbor_.*_distance)$").round_sig_figs(6)
    )


def beside(rows: "pl.DataFrame", answers: "pl.DataFrame") -> "pl.DataFrame":
    for name in (name for name in answers.columns if name in rows.columns):
        kept = name
        while kept in rows.columns or kept in answers.columns:
            kept += "_old"
        rows = rows.rename({name: kept})
        note(f"The table already had a column {name!r}. It is kept as {kept!r}.")
    return rows.hstack(answers)
