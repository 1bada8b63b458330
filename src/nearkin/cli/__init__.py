"""The `nearkin` command: parse, call, print.

Commands import NumPy, Polars and the rest lazily, so that `--help` is quick.
"""

from typing import Annotated

import typer

import nearkin
from nearkin.cli import cluster, evaluate, explain, fit, info, predict, recommend, search, serve, tree
from nearkin.cli.output import Notes, say
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import log

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (fit.fit, predict.predict, explain.explain, evaluate.evaluate, search.search, info.info):
    app.command()(command)
app.command()(cluster.cluster)
app.command()(tree.tree)
app.command()(serve.serve)
app.add_typer(recommend.app, name="recommend")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"nearkin {nearkin.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Learn from what is nearby: search, predict, recommend and cluster."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit: with 0, or with 2 and one message after a user's mistake."""
    notes = Notes()
    log.addHandler(notes)
    try:
        app(arguments, prog_name="nearkin")
    except InputError as error:
        say(f"Error: {error}")
        raise SystemExit(2) from None
    finally:
        log.removeHandler(notes)
