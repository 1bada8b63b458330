"""Reading and encoding a long CSV, beside Polars reading it as text."""

import atexit
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import OURS, Case


def write_sample(rows, european):
    """20 columns: an identifier, 8 decimals (one with gaps), 4 integers, a date, 2 booleans, 4 categories."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    path, rng = Path(folder, "table.csv"), np.random.default_rng(0)

    def pick(*levels: str) -> pl.Series:
        return pl.Series(levels).gather(rng.integers(0, len(levels), rows))

    columns = {"customer_id": "C" + pl.Series(rng.permutation(rows)).cast(pl.String)}
    columns |= {f"amount_{j}": rng.normal(100, 30, rows).round(2 + 2 * (j % 2)) for j in range(7)}
    columns["balance"] = np.where(rng.random(rows) < 0.05, np.nan, rng.lognormal(6, 1, rows).round(2))
    columns |= {f"count_{j}": rng.integers(0, 10 ** (j + 1), rows) for j in range(4)}
    columns["joined"] = np.datetime64("2015-01-01") + rng.integers(0, 3650, rows)
    columns |= {"active": pick("Yes", "No"), "paperless": pick("true", "false")}
    columns["contract"] = pick("Month-to-month", "One year", "Two year")
    columns["region"] = pick("North", "South", "East", "West", "Centre")
    columns["payment"] = pick("Bank transfer", "Credit card", "Cheque", "Cash")
    columns["plan"] = pick(*(f"plan {letter}" for letter in "ABCDEFGH"))
    style = {"separator": ";", "decimal_comma": True, "date_format": "%d.%m.%Y"} if european else {}
    pl.DataFrame(columns, nan_to_null=True).write_csv(path, **style)
    return path, rows, style.get("separator", ",")


def as_text(sample):
    return lambda: pl.read_csv(sample[0], infer_schema=False, separator=sample[2]).height


def as_points(sample):
    from nearkin.tables import Encoder, Schema, read_cells

    def read():
        schema, cells = Schema.learn_and_read(read_cells(sample[0]))
        assert [array.shape[1] for array in (cells.numbers, cells.codes, cells.ids)] == [13, 6, 1]
        return len(Encoder.learn(schema, cells, scale="auto").points(cells, "euclidean"))

    return read


def check_rows(sample, answers):
    assert set(answers.values()) == {sample[1]}


CASES = [
    Case(
        name,
        job,
        None,
        partial(write_sample, rows, european),
        {OURS: as_points, "Polars, as text": as_text},
        check_rows,
    )
    for name, job, rows, european in [
        ("read", "Read and encode a CSV, 1M x 20 (target: 2 s)", 1_000_000, False),
        ("read-european", "The same, with semicolons and decimal commas", 1_000_000, True),
        ("read-large", "The same, 10M x 20", 10_000_000, False),
    ]
]
