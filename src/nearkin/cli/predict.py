"""`nearkin predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import nearkin
from nearkin.cli.options import AsJson, ModelFile, Reading, TableFile, with_option_groups
from nearkin.cli.output import check_output, say, working
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import note

if TYPE_CHECKING:
    import polars as pl

    from nearkin.tables import Cells


@with_option_groups
def predict(
    model: ModelFile,
    table: TableFile,
    *,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="The extension sets the format.  [default: CSV on stdout]"
        ),
    ] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Add a column of predictions to a table."""
    from nearkin.predict import Predictor
    from nearkin.tables import Conventions, write_table

    output = None if output == Path("-") else output
    if output is not None:
        if as_json:
            raise InputError(
                "--json prints to standard output. For a file, drop it and end the name in .json."
            )
        check_output(output, model, table)
    predictor = nearkin.load(model)
    if not isinstance(predictor, Predictor):
        raise InputError(
            f"{model} is a saved {type(predictor).__name__}, which predicts nothing. Use nearkin fit."
        )
    if probabilities and predictor.numeric:
        raise InputError(f"{model} predicts a number, which has no probabilities. Drop --probabilities.")
    with working():
        rows = reading.cells(table)
        cells = predictor.schema_.read(rows, conventions=Conventions(reading.decimal, reading.day_first))
        scored = _beside(rows, _answers(predictor, cells, probabilities))
    if as_json:
        print(scored.write_json())
    else:
        write_table(scored, output)
    if output is not None:
        say(f"Wrote {scored.height:,} prediction{'s' * (scored.height != 1)} to {output}.")


def _answers(predictor: Any, cells: "Cells", probabilities: bool) -> "pl.DataFrame":
    import polars as pl

    if predictor.numeric:
        return pl.DataFrame({"prediction": predictor.predict(cells)})
    shares, labels = predictor.predict_proba(cells), predictor.classes_.tolist()
    columns = {
        "prediction": pl.Series(labels).gather(shares.argmax(axis=1)),
        "probability": shares.max(axis=1),
    }
    if probabilities:
        columns |= {f"probability_{label}": column for label, column in zip(labels, shares.T, strict=True)}
    return pl.DataFrame(columns).with_columns(pl.col("^probability.*$").round_sig_figs(6))


def _beside(rows: "pl.DataFrame", answers: "pl.DataFrame") -> "pl.DataFrame":
    for name in (name for name in answers.columns if name in rows.columns):
        kept = name
        while kept in rows.columns or kept in answers.columns:
            kept += "_old"
        rows = rows.rename({name: kept})
        note(f"The table already had a column {name!r}. It is kept as {kept!r}.")
    return rows.hstack(answers)
