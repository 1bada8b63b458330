"""`nearkin explain`."""

from typing import Annotated

from typer import Option

from nearkin.cli.options import AsJson, ModelFile, Reading, TableFile, with_option_groups
from nearkin.cli.output import say, show, show_json, working
from nearkin.cli.predict import load_predictor
from nearkin.runtime.errors import InputError
lazy from nearkin.tables import Conventions

UNASKED_ROWS = 3


@with_option_groups
def explain(
    model: ModelFile,
    table: TableFile,
    *,
    row: Annotated[
        list[int] | None, Option(metavar="N", help="The row to explain, counted from 1. May be repeated.")
    ] = None,
    neighbors: Annotated[int, Option(min=1, metavar="N", help="How many neighbours to print.")] = 5,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Say why a row gets its prediction."""
    predictor = load_predictor(model)
    with working():
        cells = predictor.schema_.read(
            reading.cells(table), conventions=Conventions(reading.decimal, reading.day_first)
        )
        if not len(cells):
            raise InputError(f"{table} has no rows to explain.")
        rows = row or list(range(1, min(len(cells), UNASKED_ROWS) + 1))
        for number in (number for number in rows if not 1 <= number <= len(cells)):
            raise InputError(f"There is no row {number}. Those of {table} count from 1 to {len(cells):,}.")
        explanations = predictor.explain(cells.take([number - 1 for number in rows]), neighbors)
    for number, explanation in zip(rows, explanations, strict=True):
        explanation.name = f"Row {number}" if explanation.name is None else explanation.name
        for neighbor in explanation.neighbors:
            neighbor.row += 1
    if as_json:
        show_json(explanations.to_dict())
    else:
        show(explanations)
    if not row and len(rows) < len(cells):
        say(f"These are the first {len(rows)} of {len(cells):,} rows. Choose others with --row.")
