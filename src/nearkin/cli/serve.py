"""`nearkin serve`."""

import logging
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import nearkin
from nearkin.cli.options import with_option_groups
from nearkin.cli.output import aligned, say, working
from nearkin.runtime.errors import InputError
from nearkin.runtime.progress import log
from nearkin.server.limits import Limits
lazy from nearkin.server import running
lazy from nearkin.server.app import create_app


def _limit(about: str) -> object:
    return Option(min=1, metavar="N", help=about)


@dataclass
class Most:
    max_body: Annotated[int, _limit("The most bytes in a request.")] = Limits.body
    max_rows: Annotated[int, _limit("The most rows, queries, pairs or items in a request.")] = Limits.rows
    max_explained: Annotated[int, _limit("The most rows in a request to explain.")] = Limits.explained
    max_k: Annotated[int, _limit("The most neighbours or items in a list.")] = Limits.k
    max_text: Annotated[int, _limit("The most characters in a cell of free text.")] = Limits.text
    max_string: Annotated[int, _limit("The most characters in any other string.")] = Limits.string

    def limits(self) -> Limits:
        return Limits(**{name.removeprefix("max_"): value for name, value in vars(self).items()})


@with_option_groups
def serve(
    models: Annotated[
        list[str],
        Argument(metavar="MODEL", help="Saved models. Each is named after its file, or as NAME=FILE."),
    ],
    *,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen; 0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")] = 8000,
    show: Annotated[
        list[str] | None,
        Option(
            metavar="[MODEL:]A,B",
            help="What answers may show of the training rows: a predictor's columns, @target and @row, "
            "or a recommender's @history and @users.  [default: nothing]",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name by which clients may call the server.")
    ] = None,
    most: Most,
) -> None:
    """Answer predictions, searches and recommendations over HTTP."""
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise InputError("Serving needs FastAPI and uvicorn. Install them: pip install 'nearkin[serve]'")

    files, listener = _by_name(models), running.Port(host, port)
    with listener.socket:
        with working():
            loaded = {name: nearkin.load(path, verify=True) for name, path in files.items()}
            hosts = listener.hosts(allow_host or ())
            app = create_app(loaded, show=show or (), limits=most.limits(), hosts=hosts)
        log.setLevel(logging.ERROR)  # From here, notes would be about clients' input, and without end.
        running.serve(app, listener, lambda: _announce(app.state.listing, listener.url, listener.is_local))


def _by_name(models: list[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for given in models:
        name, equals, path = given.partition("=")
        if not equals or Path(given).exists() or Path(name).name != name:
            name, path = re.sub(r"[^\w.-]+", "-", Path(given).stem).strip(".-"), given
        if name in files:
            raise InputError(
                f"Both {files[name]} and {path} would be named {name!r}. Name one, as in other={path}."
            )
        files[name] = Path(path)
    return files


def _announce(listing: dict[str, dict], url: str, is_local: bool) -> None:
    rows = [
        (f"POST {path}", model["kind"], f"shows {', '.join(model['shows'])}" if model["shows"] else "")
        for model in listing.values()
        for path in model["endpoints"]
    ]
    for line in aligned(rows).splitlines():
        say(line)
    if not is_local:
        say("Anyone who can reach this machine can ask these models: there is no login and no encryption.")
    say(f"Serving on {url}. Ctrl-C stops it.")
