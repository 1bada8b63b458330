"""Time reading and encoding a long CSV beside Polars reading it as text.

python benchmarks/reading.py [--rows 1000000] [--european]
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

from nearkin.tables import Encoder, Schema, read_cells


def write_sample(path: Path, rows: int, european: bool) -> None:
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
    style = {"separator": ";", "decimal_comma": True, "date_format": "%d.%m.%Y"} if european else {}
    pl.DataFrame(columns, nan_to_null=True).write_csv(path, **style)


def as_text(path: Path, european: bool) -> tuple[int, int]:
    return pl.read_csv(path, infer_schema=False, separator=";" if european else ",").shape


def as_points(path: Path, european: bool) -> tuple[int, int]:
    schema, cells = Schema.learn_and_read(read_cells(path))
    assert [array.shape[1] for array in (cells.numbers, cells.codes, cells.ids)] == [13, 6, 1]
    return Encoder.learn(schema, cells, scale="auto").points(cells, "euclidean").shape


def measure(job, path: Path, european: bool, repeats: int) -> tuple[float, float, tuple[int, int]]:
    """The best time in seconds, the process's peak memory in GB, and the result's shape."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        shape = job(path, european)
        times.append(time.perf_counter() - start)
    return min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, shape


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--european", action="store_true", help="semicolons, decimal commas, day first")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        in_new_process(write_sample, path, options.rows, options.european)
        print(f"{options.rows:,} rows x 20 columns, {path.stat().st_size / 2**20:,.0f} MB")
        seconds = []
        for label, job in (("Polars, as text", as_text), ("nearkin, to points", as_points)):
            best, peak, shape = in_new_process(measure, job, path, options.european, options.repeats)
            assert shape[0] == options.rows
            seconds.append(best)
            print(f"{label:<20}{best:6.2f} s{peak:6.2f} GB   {shape[1]} columns")
    print(f"{'Target':<20}{max(2 * seconds[0], 2 * options.rows / 1e6):6.2f} s")


if __name__ == "__main__":
    main()
