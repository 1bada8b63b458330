import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def processes():
    options = {"host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # For its health checks; else 8787.
    # A worker that asks a dead one for data would otherwise keep trying for 30 seconds.
    with dask.config.set({"distributed.comm.timeouts.connect": "4s"}):
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster:
        yield cluster


@pytest.fixture
def client(processes):
    with Client(processes) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def cut():
    """Makes a Dask collection whose partitions end at the given rows, with their sizes unknown to Dask."""

    def cut(data, *ends):
        spans = list(zip([0, *ends], [*ends, data.shape[0]], strict=True))
        if isinstance(data, pd.DataFrame | pd.Series):
            return dd.from_delayed([dask.delayed(data.iloc[a:b]) for a, b in spans], data.iloc[:0])
        shape = np.nan, *data.shape[1:]
        parts = [da.from_delayed(dask.delayed(data[a:b]), shape, meta=data[:0]) for a, b in spans]
        return da.concatenate(parts)

    return cut


@pytest.fixture
def customers():
    """A raw table and two targets. Some levels, gaps and evidence of a convention come only at the end."""
    rng, n = np.random.default_rng(0), 600
    table = pd.DataFrame(
        {
            "row": np.arange(n),
            "age": rng.integers(18, 30, n).astype(float),
            "plan": rng.choice(["basic", "Basic", "plus", "pro"], n),
            "member": rng.choice(["yes", "no"], n),
            "since": rng.choice(["01/02/2020", "03/04/2021", "05/05/2022"], n),
            "renewed": rng.choice(["01/02/2023", "03/04/2024"], n),
        },
        index=np.arange(n) * 2,
    )
    table.iloc[-30:-20, 1] = np.nan
    table.iloc[-20:-10, 2] = "legacy"
    table.iloc[-1, 4] = "25/12/2022"
    spend = table["age"].fillna(20) * 1.1 + 7 * (table["plan"] == "pro") + rng.normal(size=n)
    return table, pd.Series(np.where(spend > 28, "stays", "leaves"), table.index), spend
