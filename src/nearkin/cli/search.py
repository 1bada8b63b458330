"""`nearkin search`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option
lazy import polars as pl

from nearkin.cli.options import AsJson, Jobs, Reading, TableOutput, with_option_groups
from nearkin.cli.output import say, table_writer, working
from nearkin.cli.problem import named_columns
lazy from nearkin.runtime.threads import thread_limit
lazy from nearkin.search.space import STRING_METRICS, Geometry
lazy from nearkin.search.tables import match_rows
lazy from nearkin.tables import Conventions, read_lines


@dataclass
class Matching:
    k: Annotated[int, Option("-k", min=1, metavar="N", help="How many matches for each query.")] = 1
    metric: Annotated[
        str, Option(metavar="NAME", help="auto is edit for names, cosine for text, otherwise euclidean.")
    ] = "auto"
    cutoff: Annotated[
        float | None, Option(min=0, metavar="DISTANCE", help='Answer "no match" if nothing is this near.')
    ] = None
    features: Annotated[list[str] | None, Option(metavar="COLUMNS", help="Compare rows by these alone.")] = (
        None
    )
    ids: Annotated[
        list[str] | None, Option("--id", metavar="COLUMNS", help="These name the rows.  [default: detected]")
    ] = None
    scale: Annotated[str, Option(metavar="NAME", help="standard, minmax, robust, quantile or none.")] = "auto"
    p: Annotated[float | None, Option("-p", metavar="POWER", help="For the metric minkowski.")] = None
    jobs: Jobs = None


@with_option_groups
def search(
    data: Annotated[Path, Argument(help="The table to search, or a .txt file with one name a line.")],
    queries: Annotated[Path | None, Argument(help="What to look for.  [default: each row of DATA]")] = None,
    *,
    output: TableOutput = None,
    matching: Matching,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Find the nearest rows of a table, or the nearest names in a list."""
    write = table_writer(output, as_json, *filter(None, [data, queries]))
    metric = matching.metric
    with working(), thread_limit(matching.jobs):
        rows, is_list = read_table_or_list(data, reading, metric in STRING_METRICS and not matching.features)
        metric = "edit" if is_list and metric == "auto" else metric
        asked = None if queries is None else read_table_or_list(queries, reading, is_list)[0]
        features = named_columns(rows.columns, matching.features)
        if asked is not None and asked.width == 1 and len(wanted := features or rows.columns) == 1:
            asked.columns = wanted  # Lone columns match, whatever they are called.
        table, metric = match_rows(
            rows,
            asked,
            k=matching.k,
            cutoff=matching.cutoff,
            scale=None if matching.scale.lower() == "none" else matching.scale,
            geometry=Geometry(metric, p=matching.p, n_jobs=matching.jobs),
            ids=named_columns(rows.columns, matching.ids) or "auto",
            features=features or None,
            conventions=Conventions(reading.decimal, reading.day_first),
        )
    write(table)
    count, missed = table["query_row"].n_unique(), table["rank"].null_count()
    say(f"Matched {count - missed:,} of {count:,} by {metric} distance." + f" Wrote {output}." * bool(output))


def read_table_or_list(path: Path, reading: Reading, expects_names: bool) -> tuple[pl.DataFrame, bool]:
    """The file, and whether it is a plain list, in which every line is a name, commas and all."""
    is_plain = path.name.lower().removesuffix(".gz").endswith(".txt")
    if (
        reading.header is None
        and reading.separator is None
        and (is_plain or (expects_names and path == Path("-")))
    ):
        names = pl.Series("name", read_lines(path, encoding=reading.encoding))
        if path == Path("-") or not names.str.contains("\t").all():
            return names.to_frame(), True
    return reading.cells(path), False
