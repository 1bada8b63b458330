"""Fit, evaluate and predict from the command line, on the wine table that scikit-learn bundles.

The table holds 13 chemical measurements of 178 wines from three cultivars (M. Forina and others, PARVUS;
UCI Machine Learning Repository).
"""

import subprocess
import sys
from pathlib import Path

import polars as pl
from sklearn.datasets import load_wine

FOLDER = Path("build/demo")


def write_tables():
    """Most of the wines with their cultivar, and every thirtieth without it, to be predicted."""
    wine = load_wine()
    table = pl.DataFrame(wine.data, schema=wine.feature_names).select(
        pl.format("wine-{}", pl.int_range(pl.len()) + 1).alias("wine_id"),
        pl.all(),
        pl.Series("cultivar", wine.target_names[wine.target]),
    )
    held_back = pl.int_range(pl.len()) % 30 == 0
    FOLDER.mkdir(parents=True, exist_ok=True)
    table.filter(~held_back).write_csv(FOLDER / "wines.csv")
    table.filter(held_back).drop("cultivar").write_csv(FOLDER / "new.csv")
    return table.filter(held_back)["cultivar"]


def nearkin(command):
    print(f"\n$ nearkin {command}", flush=True)
    subprocess.run([sys.executable, "-m", "nearkin.cli", *command.split()], cwd=FOLDER, check=True)


def main():
    truth = write_tables()
    print(f"Working in {FOLDER}. The first run compiles nearkin's kernels; later runs reuse them.")
    nearkin("fit wines.csv --target cultivar -o wines.kin")
    nearkin("evaluate wines.csv --target cultivar")
    nearkin("predict wines.kin new.csv -o scored.csv")
    scored = pl.read_csv(FOLDER / "scored.csv").with_columns(truth=truth)
    print("\nThe predictions in scored.csv, beside the cultivars that were held back:")
    for wine, prediction, probability, cultivar in scored[
        "wine_id", "prediction", "probability", "truth"
    ].rows():
        print(f"{wine:10}{prediction} ({probability:4.0%})   truly {cultivar}")


if __name__ == "__main__":
    main()
