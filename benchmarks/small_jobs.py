"""Small jobs and start-up, where fixed costs are all there is.

python benchmarks/small_jobs.py
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin as nk

FIXED = {"n_neighbors": 5, "metric": "euclidean", "weights": "uniform", "feature_weights": None}


def seconds(job):
    job()
    return min(timeit.repeat(job, number=20, repeat=7)) / 20


def customers(rows):
    """A raw table: 4 columns of numbers, one with gaps, 12 of categories, and a label."""
    rng = np.random.default_rng(0)
    numbers = {f"amount_{i}": rng.normal(50, 10, rows).round(2) for i in range(4)}
    categories = {f"plan_{i}": rng.choice(["basic", "plus", "family"], rows) for i in range(12)}
    churn = np.where(numbers["amount_0"] + rng.normal(0, 5, rows) > 55, "yes", "no")
    numbers["amount_1"][1::50] = np.nan
    return pd.DataFrame(numbers | categories), churn


def fit_and_predict_150_rows(ours=nk.Classifier, theirs=KNeighborsClassifier):
    """Our seconds and scikit-learn's, with fixed settings, on iris jittered so that nothing ties."""
    X, y = load_iris(return_X_y=True)
    X = X + np.random.default_rng(0).normal(0, 0.01, X.shape)
    jobs = [lambda: ours(**FIXED, scale=None).fit(X, y).predict(X), lambda: theirs(5).fit(X, y).predict(X)]
    np.testing.assert_allclose(jobs[0](), jobs[1]())
    return tuple(map(seconds, jobs))


def predict_one_raw_row():
    """Our seconds and those of a scikit-learn pipeline, both fitted on 7,000 raw rows."""
    X, y = customers(7000)
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    models = [nk.Classifier(**FIXED), make_pipeline(prepare, KNeighborsClassifier(5))]
    return tuple(seconds(partial(model.fit(X, y).predict, X.iloc[[0]])) for model in models)


def start_up():
    """Seconds for `--help`, for the first `fit` ever (with an empty compile cache), and for a later one."""
    with tempfile.TemporaryDirectory() as folder:
        X, y = customers(500)
        X.assign(churn=y).to_csv(Path(folder, "small.csv"), index=False)
        environment = os.environ | {"NEARKIN_CACHE_DIR": str(Path(folder, "cache"))}

        def run(command):
            start = time.perf_counter()
            arguments = [sys.executable, "-m", "nearkin.cli", *command.split()]
            subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True)
            return time.perf_counter() - start

        fit = "fit small.csv --target churn -o small.kin"
        return {"--help": min(run("--help") for _ in range(3)), "first fit": run(fit), "later fit": run(fit)}


def main():
    for name, (ours, theirs) in {
        "Classify 150 rows": fit_and_predict_150_rows(),
        "Regress 150 rows": fit_and_predict_150_rows(nk.Regressor, KNeighborsRegressor),
        "One raw row": predict_one_raw_row(),
    }.items():
        print(f"{name:20}{ours * 1e3:7.3f} ms   scikit-learn {theirs * 1e3:7.3f} ms   {theirs / ours:5.1f}x")
    for name, taken in start_up().items():
        print(f"{name:20}{taken:7.2f} s")


if __name__ == "__main__":
    main()
