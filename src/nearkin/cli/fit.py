"""`nearkin fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from nearkin.cli.info import show_model
from nearkin.cli.options import AsJson, Reading, TableFile, with_option_groups
from nearkin.cli.output import check_output, say, working
from nearkin.cli.problem import Modelling, pose
from nearkin.runtime.errors import InputError
lazy from nearkin.storage.model_file import MAGIC


@with_option_groups
def fit(
    table: TableFile,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Where to save the model, such as churn.kin.")
    ],
    modelling: Modelling,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Learn to predict one column of a table from the others."""
    check_output(output, table)
    spare_other_files(output.expanduser())
    with working():
        problem = pose(table, modelling, reading)
        problem.model.fit(problem.X, problem.y, problem.sample_weight).save(output)
    show_model(problem.model, as_json)
    say(f"Saved {output}. For a score on unseen rows, run nearkin evaluate.")


def spare_other_files(output: Path) -> None:
    """A slip such as `-o new.csv` must not put a model in the place of a table."""
    if output.suffix == ".kin" or not output.is_file():
        return
    try:
        with output.open("rb") as file:
            is_model = MAGIC.startswith(file.read(len(MAGIC)))
    except OSError:
        is_model = False
    if not is_model:
        raise InputError(
            f"{output} exists and is not a model. Choose another name for -o, such as model.kin."
        )
