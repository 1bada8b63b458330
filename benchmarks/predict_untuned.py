"""The predictors and their commands on inputs that nothing was tuned to.

The jobs are many and short, so they are timed in this process, as a user's session would run them.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin as nk
from benchmarks.harness import print_row
from benchmarks.predict import FIXED, customers
from benchmarks.quality import error, forest, knn, prepared

REPEATED_UNDER = 0.25  # Seconds. A quicker job runs three times.


def mixed(rows):
    X = customers(rows)[0]
    noise = np.random.default_rng(1).normal(0, 5, rows)
    return X, (X["amount_0"] + X["amount_2"] * (X["plan_0"] == "plus") / 5).to_numpy() + noise


def categories(levels, rows):
    rng = np.random.default_rng(0)
    codes = [rng.integers(0, count, rows) for count in levels]
    effects = sum(rng.normal(size=count)[own] for count, own in zip(levels, codes, strict=True))
    table = pd.DataFrame({f"kind_{j}": np.char.add("v", own.astype(str)) for j, own in enumerate(codes)})
    return table, effects + rng.normal(size=rows)


def numbers(draw, columns, rows):
    rng = np.random.default_rng(0)
    X = draw(rng, (rows, columns))
    return X, X[:, :4].sum(axis=1) + rng.normal(size=rows)


skewed = partial(numbers, lambda rng, shape: rng.lognormal(size=shape))
repeated = partial(numbers, lambda rng, shape: rng.integers(0, 3, shape), 4)
small_categories = partial(categories, [2, 3, 3, 4, 4, 5, 6, 8, 10, 12])
large_categories = partial(categories, [1000, 100, 20, 5])

# The name, the table, the training rows, the queries, and whether the target is a label.
DEFAULT_JOBS = [
    ("mixed, 16 columns", mixed, 4000, 4000, False),
    ("10 categories", small_categories, 40_000, 4000, True),
    ("up to 1,000 levels", large_categories, 4000, 1000, True),
    ("5,000 columns", partial(skewed, 5000), 150, 100, True),
    ("81 distinct rows", repeated, 40_000, 10_000, False),
]
# The same, and k.
FIXED_JOBS = [
    *((*job, 5) for job in DEFAULT_JOBS),
    ("skewed, 8 columns", partial(skewed, 8), 20_000, 4000, True, 1),
    ("skewed, 8 columns", partial(skewed, 8), 20_000, 2000, False, 100),
    ("skewed, 8 columns", partial(skewed, 8), 20_000, 1000, True, 1000),
    ("skewed, 2 columns", partial(skewed, 2), 5000, 1_000_000, False, 5),
]


def timed(job, *arguments):
    times = []
    while not times or (len(times) < 3 and min(times) < REPEATED_UNDER):
        start = time.perf_counter()
        answer = job(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), answer


def print_times(job, ours, *peers):
    print_row(job, f"{ours:.3g}", *(f"{peer:.3g} ({peer / ours:.2g}x)" for peer in peers))


def split(make, rows, queries, classify):
    X, y = make(rows + queries)
    y = y > np.median(y) if classify else y
    return X[:rows], y[:rows], X[rows:], y[rows:]


def pipeline(X, model):
    return make_pipeline(prepared() if isinstance(X, pd.DataFrame) else StandardScaler(), model)


def race(name, models, data, classify, slack):
    """Fit and predict with each model, ours first, whose error may be `slack` times the least."""
    X, y, queries, truth = data
    models[0].fit(X, y).predict(queries)  # Compiles or loads the kernels.
    print_times(f"{name}: fit", *(timed(model.fit, X, y)[0] for model in models))
    methods = [model.predict_proba if classify else model.predict for model in models]
    times, answers = zip(*(timed(method, queries) for method in methods), strict=True)
    print_times(f"{name}: {methods[0].__name__} of {len(truth):,}", *times)
    errors = [error(truth, np.argmax(each, axis=1) if classify else each, classify) for each in answers]
    assert errors[0] <= slack * min(errors), (name, errors)


def print_default():
    print("| Default settings | nearkin, s | Random forest, s | KNN pipeline, s |\n|---|--:|--:|--:|")
    own = []
    for name, make, rows, count, classify in DEFAULT_JOBS:
        data = X, y, queries, _ = split(make, rows, count, classify)
        model = nk.Classifier() if classify else nk.Regressor()
        peers = [pipeline(X, peer) for peer in (forest(X, y, classify), knn(classify, n_jobs=-1))]
        race(f"{name}, {rows:,} rows", [model, *peers], data, classify, 1.15)
        jobs = [("explain", queries[:1]), *[("predict_interval", queries)] * (not classify)]
        for method, asked in jobs:
            seconds = (timed(getattr(model, call), asked)[0] for call in (method, "predict"))
            own.append((f"{name}: {method} of {len(asked):,}", *seconds))
    X, y = mixed(1000)
    peers = [pipeline(X, peer) for peer in (forest(X, y, False), knn(False))]
    times = [timed(cross_val_score, peer, X, y)[0] for peer in peers]
    print_times("mixed, 1,000 rows: evaluate", timed(nk.evaluate, nk.Regressor(), X, y)[0], *times)
    print("\n| With no peer | nearkin, s | Its own predict, s |\n|---|--:|--:|")
    for row in own:
        print_times(*row)


def print_fixed():
    print("| Fixed settings | nearkin, s | KNN pipeline, s |\n|---|--:|--:|")
    for name, make, rows, count, classify, k in FIXED_JOBS:
        data = split(make, rows, count, classify)
        model = (nk.Classifier if classify else nk.Regressor)(**FIXED | {"n_neighbors": k}, scale="standard")
        peer = pipeline(data[0], knn(classify, n_neighbors=k, n_jobs=-1))
        race(f"{name}, {rows:,} rows, k={k:,}", [model, peer], data, classify, 1.25)


PREPARING = """
import pickle, pandas as pd
from sklearn import compose, ensemble, impute, model_selection, neighbors, pipeline, preprocessing
X = pd.read_csv("known.csv")
y = X.pop("churn")
prepare = compose.make_column_transformer(
    (pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), X.columns[:4]),
    remainder=preprocessing.OneHotEncoder(handle_unknown="ignore"),
)
model = pipeline.make_pipeline(prepare, ensemble.RandomForestClassifier(n_jobs=-1))
"""
LOADING = """
import pickle, pandas as pd
model, new = pickle.load(open("model.pkl", "rb")), pd.read_csv("new.csv")
"""
COMMANDS = {
    "fit known.csv --target churn -o model.kin": PREPARING
    + "pickle.dump(model.fit(X, y), open('model.pkl', 'wb'))",
    "predict model.kin new.csv -o ours.csv": LOADING
    + "new.assign(probability=model.predict_proba(new)[:, 1]).to_csv('theirs.csv')",
    "explain model.kin new.csv --row 3": LOADING + "print(model.predict_proba(new[2:3]))",
    "evaluate known.csv --target churn": PREPARING + "print(model_selection.cross_val_score(model, X, y))",
    "search new.csv -k 5 -o ours.csv": PREPARING
    + "points = prepare.fit_transform(pd.read_csv('new.csv'))\n"
    + "pd.DataFrame(neighbors.NearestNeighbors().fit(points).kneighbors()[1]).to_csv('theirs.csv')",
}


def print_commands():
    print("| 2,000 known rows and 20,000 new | nearkin, s | pandas and scikit-learn, s |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        X, y = customers(22_000)
        X[:2000].assign(churn=y[:2000]).to_csv(Path(folder, "known.csv"), index=False)
        X[2000:].to_csv(Path(folder, "new.csv"), index=False)
        for command, script in COMMANDS.items():
            calls = ["-m", "nearkin.cli", *command.split()], ["-c", script]
            print_times(f"`nearkin {command}`", *(timed(run, [sys.executable, *call])[0] for call in calls))


REPORTS = {
    "predict-untuned-default": print_default,
    "predict-untuned-fixed": print_fixed,
    "predict-untuned-commands": print_commands,
}
