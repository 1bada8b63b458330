"""The predictors' speed: tuning, small jobs and start-up."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.harness import OURS, Case, print_row

FIXED = {"n_neighbors": 5, "metric": "euclidean", "weights": "uniform", "feature_weights": None}
REPEATS = 50
UNSEEN_ROWS = 1000


def letters():
    import polars as pl

    table = pl.read_csv(inputs.public("tables/letter.csv"))
    return table.drop("lettr").to_numpy().astype(float), table["lettr"].to_numpy().astype(str)


def made_up(rows):
    from sklearn.datasets import make_classification

    return make_classification(rows + UNSEEN_ROWS, 16, n_informative=8, n_classes=3, random_state=0)


def _fitted_accuracy(model, X, y):
    """The few predictions let the answers be checked, and add little to the time."""
    return np.mean(model.fit(X[UNSEEN_ROWS:], y[UNSEEN_ROWS:]).predict(X[:UNSEEN_ROWS]) == y[:UNSEEN_ROWS])


def our_tuning(data):
    from nearkin import Classifier

    return partial(_fitted_accuracy, Classifier(), *data)


def grid_search(data):
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    grid = {"n_neighbors": range(1, 16), "weights": ["uniform", "distance"]}
    return partial(
        _fitted_accuracy,
        make_pipeline(StandardScaler(), GridSearchCV(KNeighborsClassifier(), grid, n_jobs=-1)),
        *data,
    )


def check_accuracy(data, answers):
    assert answers[OURS] >= max(0.8, *answers.values()) - 0.01, answers


def iris():
    """Jittered, so that nothing ties."""
    from sklearn.datasets import load_iris

    X, y = load_iris(return_X_y=True)
    return X + np.random.default_rng(0).normal(0, 0.01, X.shape), y


def customers(rows):
    """A raw table: 4 columns of numbers, one with gaps, 12 of categories, and a label."""
    import pandas as pd

    rng = np.random.default_rng(0)
    numbers = {f"amount_{i}": rng.normal(50, 10, rows).round(2) for i in range(4)}
    categories = {f"plan_{i}": rng.choice(["basic", "plus", "family"], rows) for i in range(12)}
    churn = np.where(numbers["amount_0"] + rng.normal(0, 5, rows) > 55, "yes", "no")
    numbers["amount_1"][1::50] = np.nan
    return pd.DataFrame(numbers | categories), churn


def _repeated(job):
    return lambda: [np.asarray(job()) for _ in range(REPEATS)][-1]


def our_small_job(data, kind):
    import nearkin

    model = getattr(nearkin, kind)  # This imports it, which is not to be measured.
    return _repeated(lambda: model(**FIXED, scale=None).fit(*data).predict(data[0]))


def their_small_job(data, kind):
    from sklearn import neighbors

    return _repeated(lambda: getattr(neighbors, f"KNeighbors{kind}")(5).fit(*data).predict(data[0]))


def our_one_row(data, **options):
    from nearkin import Classifier

    return _repeated(partial(Classifier(**options).fit(*data).predict, data[0].iloc[[0]]))


def their_one_row(data):
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline

    from benchmarks.quality import prepared

    return _repeated(
        partial(make_pipeline(prepared(), KNeighborsClassifier(5)).fit(*data).predict, data[0].iloc[[0]])
    )


def check_same(data, answers):
    for answer in answers.values():
        assert (np.allclose if answer.dtype.kind == "f" else np.array_equal)(answer, answers[OURS])


def print_start_up():
    def seconds(command):
        start = time.perf_counter()
        arguments = [sys.executable, "-m", "nearkin.cli", *command.split()]
        subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True)
        return time.perf_counter() - start

    print("| Start-up | Seconds | Target |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        X, y = customers(500)
        X.assign(churn=y).to_csv(Path(folder, "small.csv"), index=False)
        environment = os.environ | {"NEARKIN_CACHE_DIR": str(Path(folder, "cache"))}
        fit = "fit small.csv --target churn -o small.kin"
        print_row("`nearkin --help`", f"{min(seconds('--help') for _ in range(3)):.2f}", 0.3)
        print_row("`nearkin fit` on 500 rows, the first time ever", f"{seconds(fit):.1f}", 20)
        print_row("The same, later", f"{min(seconds(fit) for _ in range(2)):.1f}", 3)
    print_row(
        "The longest wait for Ctrl-C, in searching and fitting", f"{_longest_wait_for_ctrl_c():.2f}", 0.5
    )


def _longest_wait_for_ctrl_c():
    import nearkin

    (rows, _), (X, y) = inputs.gaussian(2_000_000, 50, 1), made_up(200_000)
    wide = inputs.gaussian(5_000, 500, 1)[0]
    jobs = [
        lambda count: nearkin.Index(rows[:count]).search(k=10),
        lambda count: nearkin.Index(rows[:count, :5]).search(k=50),
        lambda count: nearkin.Classifier().fit(X[:count], y[:count]),
        lambda count: nearkin.Classifier().fit(wide[: count // 20], wide[: count // 20, 0] > 0),
    ]
    waits = []
    for job in jobs:
        job(20_000)  # Compiling is not interruptible.
        for delay in (0.1, 0.45, 0.8):
            timer, start = threading.Timer(delay, signal.raise_signal, [signal.SIGINT]), time.perf_counter()
            try:
                timer.start()
                job(len(rows))
                while True:
                    time.sleep(0.001)
            except KeyboardInterrupt:
                waits.append(time.perf_counter() - start - delay)
    return max(waits)


TUNERS = {OURS: our_tuning, "GridSearchCV, 30 settings": grid_search}
CASES = [
    Case(
        "fit-letter", "`Classifier().fit`, all tuning, letter, 19k x 16", 10, letters, TUNERS, check_accuracy
    ),
    Case("fit-20k", "The same, made-up data, 20k x 16", 10, partial(made_up, 20_000), TUNERS, check_accuracy),
    Case(
        "fit-1m", "The same, 1M x 16", None, partial(made_up, 1_000_000), {OURS: our_tuning}, check_accuracy
    ),
    *(
        Case(
            f"small-{kind.lower()}",
            f"`{kind}`, fixed settings, fit and predict 150 rows",
            1,
            iris,
            {OURS: partial(our_small_job, kind=kind), "scikit-learn": partial(their_small_job, kind=kind)},
            check_same,
            REPEATS,
        )
        for kind in ("Classifier", "Regressor")
    ),
    *(
        Case(
            f"one-row-{name}",
            f"One raw pandas row through a `Classifier`, {name} settings",
            10,
            partial(customers, 7000),
            {OURS: partial(our_one_row, **options), "scikit-learn pipeline": their_one_row},
            check_same,
            REPEATS,
        )
        for name, options in (("fixed", FIXED), ("default", {}))
    ),
]
REPORTS = {"start-up": print_start_up}
