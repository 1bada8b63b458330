"""Write api.md and options.md from the code. `make docs` runs this; a test checks that they are current."""

import dataclasses
import inspect
from collections import Counter
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal, get_args, get_origin

import typer

import nearkin
import nearkin.dask
import nearkin.sklearn
from nearkin.cli import app

NOTICE = "<!-- Written by docs/reference.py. Edit the code, then run `make docs`. -->"
RESULTS = {
    "search:Neighbors": "`Index.search`",
    "search:Matches": "`Index.within`",
    "predict.neighbours:Neighbourhoods": "a predictor's `neighbors`",
    "predict.explanation:Explanation": "a predictor's `explain`, one for each row",
    "predict.scores:Evaluation": "`evaluate` on a predictor",
    "recommend:Evaluation": "`evaluate` on a recommender",
    "cluster.description:Description": "a clusterer's `describe`",
    "cluster.description:Cluster": "a `Description`",
    "cluster.choosing:Choice": "a clusterer's `choice_`",
}
RESULT_MEMBERS = {"counts", "scores", "to_dict", "to_dicts"}
TABLES = "read_cells", "read_lines", "read_batches", "Shelf", "write_table"
# Members by which nearkin's own packages talk to each other.
INTERNAL = {"from_state", "to_state", "over", "points", "subjects_"}
SHARED_BY = 6  # An option that this many commands have alike is listed once.


def signature(name, function):
    """The call without its annotations, whose spelling differs between versions of Python."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def cell(text):
    return " ".join(text.split()).replace("|", r"\|")


def table(heads, rows):
    lines = [f"| {' | '.join(map(cell, row))} |" for row in [heads, *rows]]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def prose(thing):
    """A docstring's first paragraph as it is, and the rest with its layout kept."""
    summary, _, rest = inspect.cleandoc(thing.__doc__ or "").partition("\n\n")
    if summary.startswith(f"{thing.__name__}("):  # Python makes this up for a dataclass that has none.
        return []
    laid_out = "\n  " in rest or ": " in rest.partition("\n")[0][:20]
    return [summary, f"```text\n{rest}\n```" if laid_out else rest]


def members(cls):
    """The methods and properties that nearkin itself defines, and not scikit-learn."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("nearkin"):
            for name, member in vars(base).items():
                is_call = inspect.isfunction(member)
                if (is_call or isinstance(member, property | cached_property)) and name[0] != "_":
                    meaning = member.__doc__ or found.get(name, ("", ""))[1]
                    found[name] = signature(name, member) if is_call else f"`{name}`", meaning
    return {name: row for name, row in sorted(found.items()) if name not in INTERNAL}


def entry(name, thing):
    parts = [f"### {name}", signature(name, thing), *prose(thing)]
    if inspect.isclass(thing) and name in nearkin.__all__:
        rows = members(thing).values()
        parts.append(table(("Member", "Meaning"), [(call, meaning) for call, meaning in rows if meaning]))
        parts.append(listed("Also", [call for call, meaning in rows if not meaning]))
    return parts


def result(cls, source):
    fields = [each.name for each in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else cls._fields
    names = [f"`{name}`" for name in fields if name[0] != "_"]
    names += [call for name, (call, _) in members(cls).items() if name in RESULT_MEMBERS]
    return [f"### {cls.__name__}", f"From {source}.", *prose(cls), listed("It has", names)]


def listed(lead, names):
    return f"{lead} {', '.join(names)}." if names else ""


def calls(module):
    return "\n".join(f"- {signature(name, getattr(module, name))}" for name in module.__all__)


def api_page():
    yield from ("# Python reference", NOTICE)
    yield (
        "A mistake in the input raises a `ValueError` that names the cause and the remedy. Predictors\n"
        "and clusterers are scikit-learn estimators, so they also have `get_params`, `set_params`, and\n"
        "`score` or `fit_predict`. What is not in the manual is internal, and may change."
    )
    yield "## nearkin"
    yield " · ".join(f"[{name}](#{name.lower()})" for name in nearkin.__all__)
    for name in nearkin.__all__:
        yield from entry(name, getattr(nearkin, name))
    yield "## Results"
    for where, source in RESULTS.items():
        yield from result(resolve_name(f"nearkin.{where}"), source)
    yield "## nearkin.tables"
    for name in TABLES:
        yield from entry(name, resolve_name(f"nearkin.tables:{name}"))
    yield "## nearkin.sklearn"
    yield "These have the methods of their namesakes. See [moving from scikit-learn](scikit-learn.md)."
    yield calls(nearkin.sklearn)
    yield "## nearkin.dask"
    yield "These have the methods of the local classes, with [some exceptions](dask.md#not-supported)."
    yield calls(nearkin.dask)
    yield "## nearkin.server"
    yield "From `nearkin.server.app` and `nearkin.server.limits`. See [serving](serving.md)."
    yield from entry("create_app", resolve_name("nearkin.server.app:create_app"))
    yield from entry("Limits", resolve_name("nearkin.server.limits:Limits"))


def commands(command=None, name="nearkin"):
    """Every command that does something, by its full name."""
    command = command or typer.main.get_command(app)
    if not hasattr(command, "commands"):
        return {name: command}
    return {
        full_name: leaf
        for word, child in command.commands.items()
        for full_name, leaf in commands(child, f"{name} {word}").items()
    }


def option_row(command, parameter):
    """How an option or argument is spelled, its default, and its help."""
    if parameter.param_type_name == "argument":
        spelling = f"`{parameter.name.upper()}`"
    else:
        spelling = ", ".join(f"`{each}`" for each in parameter.opts + parameter.secondary_opts)
    meaning, _, default = (parameter.help or "").removesuffix("]").partition("[default: ")
    if parameter.required:
        default = "required"
    elif parameter.default is not None and parameter.default is not False:
        default = f"`{parameter.default}`"
    hint, *_ = get_args(inspect.signature(command.callback).parameters[parameter.name].annotation)
    if get_origin(hint) is Literal:
        meaning += f" One of {', '.join(f'`{each}`' for each in get_args(hint))}."
    return spelling, default, meaning


def options_page():
    yield from ("# Options of every command", NOTICE)
    yield (
        "This is what `nearkin COMMAND --help` lists. [The command line](cli.md) explains the commands.\n"
        "`nearkin --version` prints the version."
    )
    heads = "Option", "Default", "Meaning"
    rows = {
        name: [option_row(command, each) for each in command.params] for name, command in commands().items()
    }
    uses = Counter(row for each in rows.values() for row in each if row[0].startswith("`-"))
    shared = [row for row, count in uses.items() if count >= SHARED_BY]
    for name, command in commands().items():
        yield from (f"## {name}", inspect.cleandoc(command.help))
        yield table(heads, [row for row in rows[name] if row not in shared])
        if also := [row[0] for row in rows[name] if row in shared]:
            yield f"[Shared options](#shared-options): {', '.join(also)}."
    yield from ("## Shared options", table(heads, shared))


def pages():
    """The text of each page, by its path."""
    parts = {"api.md": api_page(), "options.md": options_page()}
    return {
        Path(__file__).parent / name: "\n\n".join(filter(None, each)) + "\n" for name, each in parts.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
