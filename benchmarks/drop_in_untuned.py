"""The drop-ins on inputs that nothing was tuned to: every class, and the metrics that are translated.

scikit-learn has every core, and the algorithm that was fastest for the case.
"""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.harness import OURS, Case

CLASSES = 5
MOST_DIFFERING = 0.01  # Of the answers, where rounding may decide the last neighbour.

VALUES = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    # Skewed, with a few rows far out.
    "skewed": lambda rng, shape: rng.lognormal(0, 1.5, shape) * (1 + 99 * (rng.random((shape[0], 1)) < 1e-3)),
    "counts": lambda rng, shape: rng.poisson(3, shape),
    "repeated": lambda rng, shape: rng.integers(0, 3, shape),
    "gappy": lambda rng, shape: np.where(rng.random(shape) < 0.1, np.nan, rng.standard_normal(shape)),
}


def made(kind, rows, columns, queries):
    rng = np.random.default_rng(5)
    values = VALUES[kind](rng, (rows + queries, columns))
    return values[:rows], rng.integers(0, CLASSES, rows), values[rows:]


def fit_and_call(name, method, **settings):
    return partial(_fit_and_call, name, method, settings)


def _fit_and_call(name, method, settings, module, data, **tuning):
    rows, targets, queries = data
    return getattr(getattr(module, name)(**settings, **tuning).fit(rows, targets), method)(queries)


def one_at_a_time(module, data, **tuning):
    rows, targets, queries = data
    model = module.KNeighborsClassifier(**tuning).fit(rows, targets)
    return np.concatenate([model.predict(query[None]) for query in queries])


def radius_graph(module, data, algorithm=None, **tuning):
    return module.radius_neighbors_graph(data[0], 0.1, mode="distance", **tuning)


def grid_search(module, data, **tuning):
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    pipeline = Pipeline([("scale", StandardScaler()), ("vote", module.KNeighborsClassifier(**tuning))])
    search = GridSearchCV(pipeline, {"vote__n_neighbors": [1, 15]}, cv=3)
    return search.fit(*data[:2]).cv_results_["mean_test_score"]


def contender(data, job, module, **tuning):
    return partial(job, import_module(module), data, **tuning)


def comparable(answer):
    """One number or row a query, which does not depend on the order of tied or unsorted neighbours."""
    if hasattr(answer, "nnz"):
        return np.asarray(answer.sum(axis=1))
    if isinstance(answer, tuple):
        return np.array([distances.sum() for distances in answer[0]])
    return answer


def check(data, answers):
    ours = comparable(answers[OURS])
    for name, answer in answers.items():
        agree = np.isclose(comparable(answer), ours, rtol=1e-6, atol=1e-6)
        assert agree.mean() >= 1 - MOST_DIFFERING, name


def case(name, label, shape, job, algorithm="brute", intelex=False):
    contenders = {
        OURS: partial(contender, job=job, module="nearkin.sklearn"),
        "scikit-learn": partial(
            contender, job=job, module="sklearn.neighbors", algorithm=algorithm, n_jobs=-1
        ),
    }
    if intelex:
        contenders["intelex"] = partial(contender, job=job, module="sklearnex.neighbors")
    _, rows, columns, queries = shape
    size = f"{rows:,} x {columns:,}" + f"; {queries:,}" * bool(queries)
    return Case(
        f"drop-in-untuned-{name}", f"Drop-in, {label}; {size}", None, partial(made, *shape), contenders, check
    )


classify = partial(fit_and_call, "KNeighborsClassifier", "predict")

CASES = [
    case("wide", "classify", ("normal", 150, 5000, 150), classify()),
    case("few-queries", "classify", ("normal", 100_000, 50, 10), classify()),
    case("single", "one query at a time", ("normal", 20_000, 30, 50), one_at_a_time, intelex=True),
    case("k1", "classify, k=1", ("normal", 100_000, 2, 100_000), classify(n_neighbors=1), "kd_tree", True),
    case(
        "k100",
        "regress, k=100, skewed",
        ("skewed", 20_000, 20, 1000),
        fit_and_call("KNeighborsRegressor", "predict", n_neighbors=100, weights="distance"),
        intelex=True,
    ),
    case(
        "k1000",
        "k=1,000, integers",
        ("counts", 10_000, 20, 500),
        fit_and_call("NearestNeighbors", "kneighbors", n_neighbors=1000),
    ),
    case(
        "repeated",
        "graph of repeated rows",
        ("repeated", 20_000, 4, 5000),
        fit_and_call("KNeighborsTransformer", "transform"),
        "kd_tree",
    ),
    case(
        "radius-vote",
        "classify by radius",
        ("normal", 20_000, 3, 5000),
        fit_and_call("RadiusNeighborsClassifier", "predict_proba", radius=0.4, outlier_label=0),
        "kd_tree",
    ),
    case(
        "radius-long",
        "a tenth of the rows within the radius",
        ("normal", 10_000, 20, 1000),
        fit_and_call("NearestNeighbors", "radius_neighbors", radius=5),
    ),
    case("radius-graph", "radius graph", ("normal", 20_000, 2, 0), radius_graph, "kd_tree"),
    case("grid", "grid search of a pipeline", ("normal", 6000, 20, 0), grid_search),
    case("braycurtis", "Bray-Curtis", ("skewed", 10_000, 20, 500), classify(metric="braycurtis")),
    case("canberra", "Canberra", ("skewed", 20_000, 3, 1000), classify(metric="canberra"), "ball_tree"),
    case("gaps", "nan_euclidean", ("gappy", 10_000, 20, 300), classify(metric="nan_euclidean")),
]
