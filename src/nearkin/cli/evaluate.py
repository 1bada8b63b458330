"""`nearkin evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

import nearkin
from nearkin.cli.options import AsJson, Reading, TableFile, with_option_groups
from nearkin.cli.output import check_page, say, show, show_json, working
from nearkin.cli.problem import Modelling, pose
lazy from nearkin.report.prediction import evaluation_page
lazy from nearkin.tables import find_column


@dataclass
class Splitting:
    folds: Annotated[int, Option(min=2, metavar="N", help="How many parts to hold out in turn.")] = 5
    time: Annotated[str | None, Option(metavar="COLUMN", help="Predict later rows from earlier ones.")] = None
    groups: Annotated[
        str | None, Option(metavar="COLUMN", help="Hold out whole groups, such as patients.")
    ] = None


@with_option_groups
def evaluate(
    table: TableFile,
    modelling: Modelling,
    splitting: Splitting,
    reading: Reading,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Also write an HTML page, with pictures.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score predictions on held-out rows, beside two baselines."""
    if report is not None:
        check_page(report, table)
    with working():
        problem = pose(table, modelling, reading)
        # Taken from the whole table, so that a column can set the split and still be dropped.
        time, groups = (
            None if name is None else problem.table[find_column(problem.table.columns, name)]
            for name in (splitting.time, splitting.groups)
        )
        result = nearkin.evaluate(
            problem.model,
            problem.X,
            problem.y,
            folds=splitting.folds,
            time=time,
            groups=groups,
            sample_weight=problem.sample_weight,
            random_state=modelling.seed,
        )
    if as_json:
        show_json(result.to_dict())
    else:
        show(result)
    if report is not None:
        evaluation_page(result, f"Predicting {problem.y.name} from {table.name}").save(report)
        say(f"Wrote {report}.")
