"""Reading, writing and encoding tables beside Polars and pandas, and model files beside joblib."""

import atexit
import re
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import OURS, Case, print_row

EUROPEAN = {"separator": ";", "decimal_comma": True, "date_format": "%d.%m.%Y"}
FIXED = {"metric": "euclidean", "weights": "uniform", "scale": "standard", "feature_weights": None}
# The peak is the child's own, where `getrusage` would pass on that of the process which started it.
MEASURED_COMMAND = (
    "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()));"
    "from nearkin.cli import main; main()"
)


class Sample(NamedTuple):
    path: Path
    rows: int
    kinds: list[int]  # How many columns are numbers or dates, categories and identifiers.
    separator: str = ","


def scratch(name):
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return Path(folder, name)


def customers(rows):
    """20 columns: an identifier, 8 decimals (one with gaps), 4 integers, a date, 2 booleans, 4 categories."""
    rng = np.random.default_rng(0)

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
    return pl.DataFrame(columns, nan_to_null=True)


def long_file(rows, name="table.csv", **style):
    path, frame = scratch(name), customers(rows)
    write = {".csv": frame.write_csv, ".parquet": frame.write_parquet, ".jsonl": frame.write_ndjson}
    write[path.suffix](path, **style)
    return Sample(path, rows, [13, 6, 1], style.get("separator", ","))


def wide_file(rows, columns):
    path, values = scratch("wide.csv"), np.random.default_rng(0).lognormal(size=(rows, columns)).round(4)
    pl.DataFrame(values, [f"gene_{j}" for j in range(columns)]).write_csv(path)
    return Sample(path, rows, [columns, 0, 0])


def as_points(sample):
    from nearkin.tables import Encoder, Schema, read_cells

    def read():
        schema, cells = Schema.learn_and_read(read_cells(sample.path))
        assert [array.shape[1] for array in (cells.numbers, cells.codes, cells.ids)] == sample.kinds
        return len(Encoder.learn(schema, cells, scale="auto").points(cells, "euclidean"))

    return read


def as_text(sample):
    return lambda: pl.read_csv(sample.path, infer_schema=False, separator=sample.separator).height


def as_typed(sample):
    from nearkin import read_table

    return lambda: read_table(sample.path).height


def by_polars(sample):
    read_csv = partial(pl.read_csv, try_parse_dates=True)
    read = {".csv": read_csv, ".parquet": pl.read_parquet, ".jsonl": pl.read_ndjson}[sample.path.suffix]
    return lambda: read(sample.path).height


def by_pandas(sample):
    import pandas as pd

    read = partial(pd.read_json, lines=True) if sample.path.suffix == ".jsonl" else pd.read_csv
    return lambda: len(read(sample.path))


def check_rows(sample, answers):
    assert set(answers.values()) == {sample.rows}


def writing(is_ours, sample):
    from nearkin.tables import write_table

    frame, path = pl.read_parquet(sample.path), sample.path.with_suffix(".csv")
    write = partial(write_table, frame, path) if is_ours else partial(frame.write_csv, path)
    return lambda: write() or frame.height


def array_file(rows):
    return Sample(scratch("model"), rows, [50, 0, 0])


def keeping(is_ours, is_load, sample):
    """Saving or loading an index of 50 columns. joblib gets its array, and maps it wherever nearkin does."""
    import joblib

    import nearkin
    from nearkin.storage.mapped import MAPPED_BYTES

    data = np.random.default_rng(0).random((sample.rows, 50))
    if is_ours:
        save, load = nearkin.Index(data).save, nearkin.load
    else:
        mode = "r" if data.nbytes >= MAPPED_BYTES else None
        save, load = partial(joblib.dump, data), partial(joblib.load, mmap_mode=mode)
    save(sample.path)
    return (lambda: len(load(sample.path))) if is_load else lambda: (save(sample.path), len(data))[1]


def print_streaming(name):
    """The whole command, from a file to one of the same format, with a small model."""
    import nearkin

    known, model = customers(1000), scratch("model.kin")
    nearkin.Classifier(5, **FIXED).fit(known.select("balance", "joined", "plan"), known["active"]).save(model)
    print("| `nearkin predict`, 20 columns | File, MB | Seconds | Peak MB |\n|---|--:|--:|--:|")
    for rows in (1_000_000, 5_000_000):
        path = long_file(rows, name).path
        command = ["predict", model, path, "-o", path.with_name(f"scored-{name}")]
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", MEASURED_COMMAND, *command], capture_output=True, text=True, check=True
        )
        seconds, peak = time.perf_counter() - start, int(re.search(r"VmHWM:\s+(\d+)", done.stdout)[1])
        assert f"Wrote {rows:,} predictions" in done.stderr
        print_row(f"{name}, {rows:,} rows", path.stat().st_size >> 20, f"{seconds:.1f}", peak >> 10)


ENCODING = {OURS: as_points, "Polars, as text": as_text}
READING = {OURS: as_typed, "Polars": by_polars, "pandas": by_pandas}
SAVING, LOADING = (
    {OURS: partial(keeping, True, is_load), "joblib": partial(keeping, False, is_load)}
    for is_load in (False, True)
)
CASES = [
    Case(name, job, None, make_input, contenders, check_rows)
    for name, job, make_input, contenders in [
        ("read", "Read and encode a CSV, 1M x 20 (target: 2 s)", partial(long_file, 10**6), ENCODING),
        (
            "read-european",
            "The same, with semicolons and decimal commas",
            partial(long_file, 10**6, **EUROPEAN),
            ENCODING,
        ),
        ("read-large", "The same, 10M x 20", partial(long_file, 10**7), ENCODING),
        ("read-small", "`read_table`, CSV, 200 x 20", partial(long_file, 200), READING),
        ("read-wide", "`read_table`, CSV, 500 x 5,000", partial(wide_file, 500, 5000), READING),
        ("read-jsonl", "`read_table`, JSON Lines, 100k x 20", partial(long_file, 10**5, "t.jsonl"), READING),
        (
            "read-parquet",
            "`read_table`, Parquet, 1M x 20",
            partial(long_file, 10**6, "t.parquet"),
            {OURS: as_typed, "Polars": by_polars},
        ),
        (
            "write-csv",
            "`write_table`, CSV, 1M x 20",
            partial(long_file, 10**6, "t.parquet"),
            {OURS: partial(writing, True), "Polars": partial(writing, False)},
        ),
        ("model-save", "Save an index of 80 MB", partial(array_file, 200_000), SAVING),
        ("model-load", "Load an index of 80 MB", partial(array_file, 200_000), LOADING),
        ("model-map", "Load an index of 400 MB, mapped", partial(array_file, 10**6), LOADING),
    ]
]
REPORTS = {f"stream-{kind}": partial(print_streaming, f"table.{kind}") for kind in ("csv", "parquet")}
