"""What `nearkin cluster` and `nearkin tree` share: their options, their input and their outputs."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option
lazy import numpy as np
lazy import polars as pl

from nearkin.cli.fit import spare_other_files
from nearkin.cli.options import AsJson, Jobs, Reading
from nearkin.cli.output import check_output, check_page, say, show, show_json
from nearkin.cli.predict import beside
from nearkin.cli.problem import column_weight, columns_option, named_columns
from nearkin.cli.search import read_table_or_list
from nearkin.runtime.errors import InputError
lazy from nearkin.report.figures import picture_format
lazy from nearkin.search.space import STRING_METRICS
lazy from nearkin.tables import Conventions, Schema, write_table

STDOUT = Path("-")


@dataclass
class Comparing:
    metric: Annotated[
        str,
        Option(metavar="NAME", help="euclidean, cosine, correlation, gower, edit, precomputed and others."),
    ] = "euclidean"
    p: Annotated[float | None, Option("-p", metavar="POWER", help="For the metric minkowski.")] = None
    scale: Annotated[str, Option(metavar="NAME", help="standard, minmax, robust, quantile or none.")] = "auto"
    drop: Annotated[list[str] | None, columns_option("--drop", "Leave these out, separated by commas.")] = (
        None
    )
    features: Annotated[list[str] | None, columns_option("--features", "Compare rows by these alone.")] = None
    ids: Annotated[list[str] | None, columns_option("--id", "These name the rows.  [default: detected]")] = (
        None
    )
    feature_weight: Annotated[
        list[str] | None, Option(metavar="COLUMN=NUMBER", help="Multiply a scaled column. May be repeated.")
    ] = None
    transpose: Annotated[bool, Option("--transpose", help="Cluster the columns of numbers instead.")] = False
    seed: Annotated[int, Option(min=0, metavar="N", help="For starting points and samples.")] = 0
    jobs: Jobs = None

    def read(self, path: Path, reading: Reading, *set_aside: str) -> tuple[pl.DataFrame, Any, dict[str, Any]]:
        """The table to label, what to fit on, and the estimator's options."""
        table = read_rows(path, reading, self.metric)
        if table.is_empty():
            raise InputError(f"{path} has no rows to cluster.")
        features, ids, dropped = (
            named_columns(table.columns, given) for given in (self.features, self.ids, self.drop)
        )
        X: Any = table.drop({*dropped, *named_columns(table.columns, list(set_aside))})
        if not X.width:
            raise InputError(f"{path} has no column left to compare rows by.")
        if self.metric == "precomputed":
            X, features, ids = _distances(X, X.height, reading), [], []
        elif self.transpose:
            X, features, ids = _transposed(X, features, ids, reading), [], ["column"]
            table, reading = X.select("column"), Reading()
        elif self.metric in STRING_METRICS:
            X = strings_in(X.select(features) if features else X.drop(ids))
        options = {
            "metric": self.metric,
            "scale": None if self.scale.lower() == "none" else self.scale,
            "feature_weights": dict(map(column_weight, self.feature_weight or [])) or None,
            "ids": ids or "auto",
            "features": features or None,
            "decimal": reading.decimal,
            "day_first": reading.day_first,
            "random_state": self.seed,
            "n_jobs": self.jobs,
        }
        return table, X, options


@dataclass
class Outputs:
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="The table with a column `cluster`; - is standard output."
        ),
    ] = None
    plot: Annotated[Path | None, Option(metavar="FILE", help="A picture: .png, .svg or .pdf.")] = None
    report: Annotated[Path | None, Option(metavar="FILE", help="An HTML page with the pictures in it.")] = (
        None
    )
    save: Annotated[Path | None, Option(metavar="FILE", help="A model, for nearkin predict.")] = None
    as_json: AsJson = False

    def check(self, source: Path, picture: Path | None = None, text: Path | None = None) -> None:
        """Refuse, before any work, what could not be written. `picture` and `text` are further outputs."""
        if self.output == STDOUT and self.as_json:
            raise InputError("--json and -o - both print to standard output. Give -o a file, or drop --json.")
        paths = [path for path in (self.plot, self.report, self.save, picture, text) if path]
        paths += [self.output] if self.output not in (None, STDOUT) else []
        for place, path in enumerate(paths):
            check_output(path, source)
            if path.expanduser().resolve() in [other.expanduser().resolve() for other in paths[:place]]:
                raise InputError(f"Two outputs are named {path}. Give each its own name.")
        for path in filter(None, (self.plot, picture)):
            picture_format(path)
        if self.report:
            check_page(self.report)
        if self.save:
            spare_other_files(self.save.expanduser())

    def write(self, model: Any, table: pl.DataFrame, source: Path, preface: str = "") -> None:
        if self.output:
            write_table(
                beside(table, pl.DataFrame({"cluster": model.labels_})),
                self.output if self.output != STDOUT else None,
            )
        if self.save:
            model.save(self.save)
        if self.plot:
            model.plot(self.plot)
        if self.report:
            model.report(self.report, "Clusters" if source == STDOUT else f"Clusters in {source.name}")
        description, choice = model.describe(), model.choice_
        if self.as_json:
            show_json(
                {**model.settings(), "choice": choice and asdict(choice), "clusters": description.to_dicts()}
            )
        else:
            (say if self.output == STDOUT else show)(f"{preface}{description}")
        if written := [
            str(path) for path in (self.output, self.save, self.plot, self.report) if path and path != STDOUT
        ]:
            say(f"Wrote {', '.join(written)}.")


def assigned(model: Any, path: Path, reading: Reading) -> pl.DataFrame:
    """A list of strings or a matrix of distances, with the cluster that a saved model gives each row."""
    rows = read_rows(path, reading, model.metric)
    X = _distances(rows, model.n_samples_fit_, reading) if model.metric == "precomputed" else strings_in(rows)
    return beside(rows, pl.DataFrame({"cluster": np.asarray(model.predict(X))}))


def cluster_count(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def read_rows(path: Path, reading: Reading, metric: Any) -> pl.DataFrame:
    """A file's table. Under a metric for strings, it may be a plain list."""
    return read_table_or_list(path, reading, True)[0] if metric in STRING_METRICS else reading.cells(path)


def strings_in(table: pl.DataFrame) -> list[str]:
    if table.width != 1:
        raise InputError(
            f"This metric compares one column of text, but there are {table.width}. "
            "Name it with --features, or give a file with only that column."
        )
    return table.to_series().cast(str).fill_null("").to_list()


def _numbers(X: pl.DataFrame, features: list[str], ids: list[str], reading: Reading) -> tuple[Any, list[str]]:
    """The numbers in a table, and the names of their columns."""
    stated = Conventions(reading.decimal, reading.day_first)
    schema, cells = Schema.learn_and_read(X, ids=ids or "auto", features=features or None, conventions=stated)
    if not cells.numbers.size:
        raise InputError(
            "The table has no columns of numbers. Check the file, or drop the option that needs them."
        )
    return cells.numbers, [schema.columns[j].name for j in schema.positions("numbers").tolist()]


def _row_names(X: pl.DataFrame, ids: list[str], numbered: list[str]) -> list[str]:
    """From the first column that holds no numbers. A name that repeats gets its row number too."""
    column = next(iter(ids or [name for name in X.columns if name not in numbered]), None)
    if column is None:
        return [f"row {row}" for row in range(X.height)]
    names = X[column].cast(str).fill_null("")
    is_odd = names.is_duplicated() | names.is_in(["", "column"])
    return [
        f"{name} (row {row})" if odd else name
        for row, (name, odd) in enumerate(zip(names, is_odd, strict=True))
    ]


def _transposed(X: pl.DataFrame, features: list[str], ids: list[str], reading: Reading) -> pl.DataFrame:
    numbers, names = _numbers(X, features, ids, reading)
    turned = pl.DataFrame(numbers.T, schema=_row_names(X, ids, names), orient="row")
    return turned.insert_column(0, pl.Series("column", names))


def _distances(X: pl.DataFrame, count: int, reading: Reading) -> pl.DataFrame:
    """Distances to `count` rows, which the columns name. One more column may name the table's own rows."""
    if X.width == count + 1:
        spelled = ((name, X[name].cast(str).fill_null("").to_list()) for name in X.columns)
        listing = next(
            (order for name, order in spelled if sorted([name, *order]) == sorted(X.columns)), None
        )
        X = X.select(listing) if listing else X[:, 1:]
    numbers, names = _numbers(X, X.columns, [], reading)
    for name in (name for name in X.columns if name not in names):
        raise InputError(
            f"Column {name!r} should hold distances, but not all its cells are numbers. Correct them."
        )
    return pl.DataFrame(numbers, schema=names, orient="row")
