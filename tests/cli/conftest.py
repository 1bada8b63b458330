import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearkin.cli import main

CUSTOMERS = """customer_id,gender,age,salary,responds
c1,F,27,"19,000",no
c2,M,51,"64,000",yes
c3,M,52,"105,000",yes
c4,F,33,"55,000",yes
c5,M,45,"45,000",no
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, checks its exit code, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        printed = capsys.readouterr()
        assert stop.value.code == code, printed.err
        return printed

    return run


@pytest.fixture
def run(command):
    """As `command`, beside three small tables."""
    Path("customers.csv").write_text(CUSTOMERS)
    Path("new.csv").write_text("customer_id,gender,age,salary\n007,F,45,45000\n")
    rng = np.random.default_rng(0)
    area = rng.uniform(40, 200, 60).round(1)
    houses = {"area": area, "street": rng.choice(list("abcdef"), 60), "price": (area * 1000).astype(int)}
    pl.DataFrame(houses).with_columns(sold=(pl.col("area") > 90).cast(int)).write_csv("houses.csv")
    return command
