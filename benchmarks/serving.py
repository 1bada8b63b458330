"""`nearkin serve` in a process of its own, under load from this one."""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

import nearkin as nk
from benchmarks.harness import print_row
from benchmarks.inputs import gaussian, public
from benchmarks.load import message, offer

RATE, SECONDS, MOST_P99 = 1000, 10, 20.0  # The target, with the 99th percentile in milliseconds.
HIGHER_RATES, HIGHER_SECONDS = (1500, 2000, 2500, 3000, 4000), 2
REPEATS = 9


@contextmanager
def server(models):
    """Yields the port."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{name}.kin") for name in models]
        for model, path in zip(models.values(), files, strict=True):
            model.save(path)
        command = [sys.executable, "-m", "nearkin.cli", "serve", *files, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                for line in process.stderr:
                    if found := re.search(r"http://127.0.0.1:(\d+)", line):
                        break
                else:
                    raise RuntimeError("The server did not start.")
                yield int(found[1])
            finally:
                process.kill()


def print_serving():
    table = nk.read_table(public("tables/telco_churn.csv"))
    features, rng = table.drop("Churn"), np.random.default_rng(0)
    points, queries = gaussian(100_000, 50, 1)
    users, items = rng.integers(2000, size=50_000), (rng.random(50_000) ** 2 * 1000).astype(int)
    ratings = pl.DataFrame({"user": users, "item": items, "rating": 1 + (users + items) % 5})
    models = {
        "churn": nk.Classifier().fit(features, table["Churn"]),
        "bill": nk.Regressor(15, metric="euclidean", weights="uniform", feature_weights=None).fit(
            features.drop("MonthlyCharges"), features["MonthlyCharges"]
        ),
        "index": nk.Index(points),
        "groups": nk.KMeans(6).fit(features),
        "films": nk.Recommender("item", "cosine", 40, 10, "baseline").fit(ratings.unique(["user", "item"])),
    }
    rows = features.to_dicts()
    with server(models) as port:
        print_endpoints(port, models, rows[0], queries.astype(float).tolist())
        print()
        print_load(port, models["churn"], rows)


def print_endpoints(port, models, row, queries):
    """Each endpoint's very first request, and then its usual one."""
    churn, bill, index, groups, films = models.values()
    unbilled, history = {name: row[name] for name in row if name != "MonthlyCharges"}, {"3": 5, "40": 2}
    calls = [
        ("churn/predict", {"rows": [row]}, lambda: (churn.predict_proba(row), churn.is_unusual(row))),
        ("churn/explain", {"rows": [row]}, lambda: churn.explain(row)),
        (
            "bill/predict",
            {"rows": [unbilled], "interval": 0.9},
            lambda: (bill.predict(unbilled), bill.predict_interval(unbilled), bill.is_unusual(unbilled)),
        ),
        ("index/search", {"queries": queries}, lambda: index.search(queries)),
        ("groups/assign", {"rows": [row]}, lambda: groups.predict(row)),
        ("films/recommend", {"user": 7}, lambda: films.recommend(7)),
        ("films/recommend", {"history": history}, lambda: films.recommend(history=history)),
        ("films/ratings", {"pairs": [{"user": 7, "item": 3}]}, lambda: films.predict(7, 3, details=True)),
        ("films/similar-items", {"item": 3}, lambda: films.similar_items(3)),
        ("films/explain", {"user": 7, "item": 3}, lambda: films.explain(7, 3)),
    ]
    print("| Endpoint, and fields | First request, ms | Median, ms | Library call, ms |\n|---|--:|--:|--:|")
    for path, fields, call in calls:
        times = []
        for _ in range(REPEATS):
            ((seconds, body),) = offer(port, [message(f"/models/{path}", fields)], 1, 1).values()
            assert "error" not in json.loads(body), body
            times.append(seconds)
        direct = np.median([timed(call) for _ in range(2 * REPEATS)])
        figures = (f"{1000 * seconds:.2f}" for seconds in (times[0], np.median(times), direct))
        print_row(f"{path}: {', '.join(fields)}", *figures)


def print_load(port, model, rows):
    """An answer that is missing, or not exactly the library's, is an error."""
    messages = [message("/models/churn/predict", {"rows": [row]}) for row in rows]
    expected = model.predict_proba(rows).tolist()

    def is_right(number, body):
        (answer,) = json.loads(body).get("predictions", [{"probabilities": {}}])
        return list(answer["probabilities"].values()) == expected[number % len(rows)]

    print(f"| Rows a second | Seconds | Median, ms | p99, ms | Most, ms | Errors | p99 < {MOST_P99:g} ms |")
    print("|--:|--:|--:|--:|--:|--:|---|")
    for rate, seconds in [(RATE, SECONDS), *((rate, HIGHER_SECONDS) for rate in HIGHER_RATES)]:
        answers = offer(port, messages, rate, rate * seconds)
        errors = rate * seconds - sum(is_right(number, body) for number, (_, body) in answers.items())
        median, p99, most = np.percentile([1000 * latency for latency, _ in answers.values()], [50, 99, 100])
        is_met = p99 < MOST_P99 and not errors
        figures = (f"{figure:.1f}" for figure in (median, p99, most))
        print_row(f"{rate:,}", seconds, *figures, errors, "yes" if is_met else "no")
        if not is_met:
            break


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


REPORTS = {"serving": print_serving}
