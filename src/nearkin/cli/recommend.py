"""`nearkin recommend` and its commands."""

import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer
lazy import polars as pl

import nearkin
from nearkin.cli.fit import spare_other_files
from nearkin.cli.info import show_model
from nearkin.cli.options import AsJson, Jobs, ModelFile, Reading, with_option_groups
from nearkin.cli.output import aligned, check_output, say, show, show_json, table_writer, working
from nearkin.runtime.errors import InputError
lazy from nearkin.recommend import Recommender
lazy from nearkin.tables import read_lines

app = Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Recommend items from ratings, purchases or baskets."
)

DataFile = Annotated[
    Path, Argument(help="Ratings, interactions, a users-by-items grid or baskets; - is standard input.")
]
Titles = Annotated[Path | None, Option(metavar="FILE", help="A table of the items' ids and titles.")]
Length = Annotated[int, Option("-n", min=1, metavar="N", help="The length of a list.")]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="The extension sets the format.")
]


def _column(text: str) -> Any:
    return Option(metavar="COLUMN", help=f"{text}  [default: by its name]")


@dataclass
class Columns:
    user: Annotated[str | None, _column("Who.")] = None
    item: Annotated[str | None, _column("What.")] = None
    rating: Annotated[str | None, _column("How well it was liked.")] = None
    count: Annotated[str | None, _column("How often it was played or bought.")] = None
    time: Annotated[str | None, _column("When.")] = None
    no_time: Annotated[bool, Option("--no-time", help="Ignore any time column.")] = False
    layout: Annotated[
        Literal["auto", "long", "grid", "baskets"], Option(help="A row is a pair, a user or a basket.")
    ] = "auto"
    kind: Annotated[Literal["auto", "ratings", "counts", "plain"], Option(help="What the numbers are.")] = (
        "auto"
    )

    def keywords(self, reading: Reading) -> dict[str, Any]:
        given = asdict(self) | asdict(reading)
        if given.pop("no_time"):
            given["time"] = False
        return {name: value for name, value in given.items() if value is not None}


@dataclass
class Settings:
    method: Annotated[str, Option(metavar="NAME", help="user, item, rp3beta, ease or svd.")] = "auto"
    similarity: Annotated[str, Option(metavar="NAME", help="cosine, pearson or jaccard.")] = "auto"
    k: Annotated[str, Option("-k", metavar="N", help="How many neighbours: a number, all or auto.")] = "auto"
    shrinkage: Annotated[
        float | None, Option(metavar="NUMBER", help="Distrust of few shared ratings.  [default: auto]")
    ] = None
    center: Annotated[str, Option(metavar="NAME", help="baseline, user, item, mean or none.")] = "auto"
    seed: Annotated[int, Option(min=0, metavar="N", help="For holding rows out.")] = 0
    jobs: Jobs = None

    def recommender(self) -> Recommender:
        return nearkin.Recommender(
            self.method,
            self.similarity,
            int(self.k) if self.k.isdecimal() else self.k,
            "auto" if self.shrinkage is None else self.shrinkage,
            None if self.center.lower() == "none" else self.center,
            random_state=self.seed,
            n_jobs=self.jobs,
        )


@app.command()
@with_option_groups
def fit(
    data: DataFile,
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Where to save the model, such as films.kin.")
    ],
    titles: Titles = None,
    columns: Columns,
    settings: Settings,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Learn what goes with what."""
    check_output(output, data, *filter(None, [titles]))
    spare_other_files(output.expanduser())
    with working():
        recommender = settings.recommender().fit(data, titles=titles, **columns.keywords(reading))
        recommender.save(output)
    show_model(recommender, as_json)
    say(f"Saved {output}. For lists, run nearkin recommend top; for a score, nearkin recommend evaluate.")


@app.command()
def top(
    model: ModelFile,
    users: Annotated[list[str] | None, Argument(help="Whose lists.  [default: everyone's]")] = None,
    user: Annotated[list[str] | None, Option(metavar="ID", help="The same as naming a user.")] = None,
    history: Annotated[
        list[str] | None,
        Option(metavar="ITEM[=RATING]", help="Serve a visitor who liked or rated this. May be repeated."),
    ] = None,
    n: Length = 10,
    why: Annotated[bool, Option("--why", help="Add the main reasons.")] = False,
    among: Annotated[Path | None, Option(metavar="FILE", help="Offer only these items, one a line.")] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="ITEM", help="Never offer this. May be repeated.")
    ] = None,
    output: Output = None,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """List the best unseen items for users, or for a visitor."""
    deliver = _delivery(output, as_json, model, *filter(None, [among]))
    with working():
        recommender = _load(model, jobs)
        recommender.frames_ = "polars"
        lists = recommender.recommend(
            [*(users or []), *(user or [])] or None,
            n,
            history=dict(_rated(recommender, entry) for entry in history) if history else None,
            among=among and read_lines(among),
            exclude=exclude and [recommender.find_item(item) for item in exclude],
            why=why,
        )
    deliver(lists, "There is no unseen item left to offer.")


@app.command()
def similar(
    model: ModelFile,
    name: Annotated[str | None, Argument(metavar="[ITEM]", help="An item's id or title.")] = None,
    item: Annotated[str | None, Option("--item", metavar="ITEM", help="The same as naming an item.")] = None,
    user: Annotated[str | None, Option(metavar="ID", help="List users like this one instead.")] = None,
    n: Length = 10,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """List the items that go with an item, or the users like a user."""
    if [name, item, user].count(None) != 2:
        raise InputError("Name one item, or one user with --user.")
    deliver, recommender = _delivery(output, as_json, model), _load(model, None)
    recommender.frames_ = "polars"
    found = recommender.similar_items(name or item, n) if user is None else recommender.similar_users(user, n)
    deliver(found, "Nothing in the data has enough in common with it.")


@app.command()
@with_option_groups
def add(
    model: ModelFile,
    data: DataFile,
    *,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Save here, and leave MODEL as it is.")
    ] = None,
    titles: Titles = None,
    columns: Columns,
    reading: Reading,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Add rows to a model, keeping its settings."""
    output = output or model
    check_output(output, data, *filter(None, [titles]))
    with working():
        recommender = _load(model, jobs)
        spare_other_files(output.expanduser())
        recommender.partial_fit(data, titles=titles, **columns.keywords(reading)).save(output)
    show_model(recommender, as_json)
    say(f"Saved {output}.")


@app.command()
@with_option_groups
def evaluate(
    data: DataFile,
    *,
    n: Length = 10,
    holdout: Annotated[
        float, Option(metavar="SHARE", help="Of the rows: the latest, if there are times.")
    ] = 0.2,
    columns: Columns,
    settings: Settings,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Score lists and ratings on held-out rows, beside baselines."""
    with working():
        keywords = columns.keywords(reading)
        result = nearkin.evaluate(
            settings.recommender(), data, n=n, holdout=holdout, random_state=settings.seed, **keywords
        )
    if as_json:
        show_json(result.to_dict())
    else:
        show(result)


def _load(path: Path, jobs: int | None) -> Recommender:
    model = nearkin.load(path)
    if not isinstance(model, nearkin.Recommender):
        raise InputError(
            f"{path} is a saved {type(model).__name__}, not a recommender. Use nearkin recommend fit."
        )
    model.n_jobs = jobs
    return model


def _rated(recommender: Recommender, entry: str) -> tuple[Any, str | None]:
    """An item's id and its rating, from "Alien=5" or "Alien". A title may itself hold an equals sign."""
    try:
        return recommender.find_item(entry), None
    except InputError:
        if "=" not in entry:
            raise
    item, _, rating = entry.rpartition("=")
    return recommender.find_item(item), rating.replace(",", ".")


def _delivery(output: Path | None, as_json: bool, *inputs: Path) -> Callable[[pl.DataFrame, str], None]:
    """As `table_writer`, but a person at a terminal gets columns, and an empty result a word of why."""
    write, is_printed = table_writer(output, as_json, *inputs), output in (None, Path("-"))

    def deliver(result: pl.DataFrame, if_empty: str) -> None:
        result = result.with_columns(pl.selectors.float().round_sig_figs(4))
        if is_printed and not as_json and sys.stdout.isatty():
            rows = (["" if cell is None else cell for cell in row] for row in result.rows())
            show(aligned([result.columns, *rows]))
        else:
            write(result)
        if result.is_empty():
            say(if_empty)
        elif not is_printed:
            say(f"Wrote {result.height:,} row{'s' * (result.height != 1)} to {output}.")

    return deliver
