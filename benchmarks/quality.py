"""Our error beside scikit-learn's on public tables, with default settings.

    python benchmarks/quality.py --data FOLDER [--tables ames letter]

Each table is cut to at most 12,000 rows and scored over three folds, by error rate plus 0.01 or by
RMSE. The peers get median imputation, standard scaling and one-hot encoding; we get the raw table.
The peers' scores are kept on disk, so that they are computed once.
"""

import argparse
import hashlib
import json
import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
import sklearn
from scipy.stats import gmean
from sklearn import ensemble, neighbors
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin as nk

MOST_ROWS = 12_000
GRID_K = (1, 3, 5, 7, 11, 15, 25, 51)


def load(folder, entry):
    gaps = ["", *entry.get("missing", [])]
    table = pd.read_csv(folder / entry["file"], keep_default_na=False, na_values=gaps)
    table = table.drop(columns=entry["drop"]).sample(min(len(table), MOST_ROWS), random_state=0)
    return table.drop(columns=entry["target"]), table[entry["target"]].to_numpy()


def folds(count, y, classify):
    splitter = StratifiedKFold if classify and np.unique_counts(y).counts.min() >= count else KFold
    return splitter(count, shuffle=True, random_state=0).split(y, y)


def error(truth, predicted, classify):
    return np.mean(truth != predicted) + 0.01 if classify else np.sqrt(np.mean((truth - predicted) ** 2))


def knn(classify, **settings):
    return (neighbors.KNeighborsClassifier if classify else neighbors.KNeighborsRegressor)(**settings)


def grid_searched_knn(X, y, classify):
    """The best of 32 settings over five folds. Settings with the same p share one search a fold."""
    errors = {}
    for train, test in folds(5, y, classify):
        unused = scipy.sparse.identity(len(train), format="csr")  # Predicting reads only the test graph.
        for p in (1, 2):
            finder = neighbors.NearestNeighbors(n_neighbors=max(GRID_K), p=p, algorithm="brute")
            graph = finder.fit(X[train]).kneighbors_graph(X[test], mode="distance")
            for k in GRID_K:
                for weights in ("uniform", "distance"):
                    model = knn(classify, n_neighbors=k, weights=weights, metric="precomputed")
                    predicted = model.fit(unused, y[train]).predict(graph)
                    errors.setdefault((k, weights, p), []).append(error(y[test], predicted, classify))
    k, weights, p = min(errors, key=lambda setting: np.mean(errors[setting]))
    return knn(classify, n_neighbors=k, weights=weights, p=p, algorithm="brute")


def forest(X, y, classify):
    kind = ensemble.RandomForestClassifier if classify else ensemble.RandomForestRegressor
    return kind(random_state=0, n_jobs=-1)


def boosting(X, y, classify):
    kind = ensemble.HistGradientBoostingClassifier if classify else ensemble.HistGradientBoostingRegressor
    return kind(random_state=0)


PEERS = {
    "knn": lambda X, y, classify: knn(classify),
    "grid": grid_searched_knn,
    "forest": forest,
    "boosting": boosting,
}


def predict_with_peer(choose, X, y, queries, classify):
    prepare = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    points = prepare.fit_transform(X)
    return choose(points, y, classify).fit(points, y).predict(prepare.transform(queries))


def predict_with_ours(X, y, queries, classify):
    return np.asarray((nk.Classifier() if classify else nk.Regressor()).fit(X, y).predict(queries))


def score(predict, X, y, classify):
    if classify:
        y = np.unique(y, return_inverse=True)[1]
    errors = [
        error(y[test], predict(X.iloc[train], y[train], X.iloc[test], classify), classify)
        for train, test in folds(3, y, classify)
    ]
    return float(np.mean(errors))


def peer_score(peer, X, y, classify, cache):
    table = pd.concat([X, pd.Series(y, index=X.index)], axis=1)
    content = pd.util.hash_pandas_object(table).to_numpy().tobytes()
    key = hashlib.sha256(content + f"{sklearn.__version__} {GRID_K}".encode()).hexdigest()[:16]
    path = cache / f"{peer}-{key}.json"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(score(partial(predict_with_peer, PEERS[peer]), X, y, classify)))
    return json.loads(path.read_text())


def compare(data, tables=None, peers=tuple(PEERS), cache=Path("build/peers")):
    """Yield each table's name, our seconds, our error, and the peers' errors by name."""
    for entry in json.loads((data / "tables" / "manifest.json").read_text()):
        name = entry["file"].split(".")[0]
        if not tables or name in tables:
            problem = (*load(data / "tables", entry), entry["task"] == "classification")
            theirs = {peer: peer_score(peer, *problem, cache) for peer in peers}
            start = time.perf_counter()
            ours = score(predict_with_ours, *problem)
            yield name, time.perf_counter() - start, ours, theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=os.environ.get("NEARKIN_DATA"))
    parser.add_argument("--tables", nargs="+", help="names without the extension (default: all)")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--cache", type=Path, default=Path("build/peers"))
    options = parser.parse_args()
    if options.data is None:
        parser.error("give the folder of public data sets with --data or NEARKIN_DATA")

    print(f"{'table':20}{'seconds':>8}{'error':>11}", *(f"{'/ ' + peer:>10}" for peer in options.peers))
    ratios = []
    for name, seconds, ours, theirs in compare(options.data, options.tables, options.peers, options.cache):
        ratios.append([ours / peer for peer in theirs.values()])
        print(f"{name:20}{seconds:8.1f}{ours:11.5g}", *(f"{r:10.3f}" for r in ratios[-1]), flush=True)
    if not ratios:
        parser.error("none of those tables is in the manifest")
    print(f"{'geometric mean':39}", *(f"{ratio:10.3f}" for ratio in gmean(ratios)))


if __name__ == "__main__":
    main()
