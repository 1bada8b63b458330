"""A model's n_jobs reaches the reading and encoding of its tables."""

import numpy as np
import polars as pl
import pytest

import nearkin as nk
from nearkin.runtime import threads
from nearkin.tables import encoder, learning

FIXED = {"n_neighbors": 3, "metric": "euclidean", "weights": "uniform", "feature_weights": None}
rng = np.random.default_rng(0)
X = pl.DataFrame({"size": rng.normal(size=200), "plan": rng.choice(["a", "b", "c"], 200)})
y = rng.integers(0, 2, 200)
USES = {
    "classifier": lambda n: nk.Classifier(n_jobs=n).fit(X, y).partial_fit(X, y).predict_details(X),
    "regressor": lambda n: nk.Regressor(**FIXED, n_jobs=n).fit(X, y).predict_interval(X),
    "evaluate": lambda n: nk.evaluate(nk.Classifier(**FIXED, n_jobs=n), X, y, folds=2),
    "kmeans": lambda n: nk.KMeans(2, n_jobs=n).fit(X).transform(X),
    "kmedoids": lambda n: nk.KMedoids(2, n_jobs=n).fit(X).predict(X),
    "hierarchy": lambda n: nk.Hierarchy(n_clusters=2, n_jobs=n).fit(X).predict(X),
}


@pytest.fixture
def helpers(monkeypatch):
    """The threads that are asked for, on a machine of four cores where every table counts as long."""
    started, submit = [], threads._pool.submit
    monkeypatch.setattr(threads._pool, "submit", lambda work: started.append(work) or submit(work))
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(4), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(learning, "THREADED_ROWS", 10)
    monkeypatch.setattr(encoder, "CHUNK_VALUES", 64)
    return started


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_one_job_starts_no_thread(use, helpers):
    use(1)
    assert not helpers
    use(None)
    assert helpers


def test_a_recommender_reads_within_its_limit(helpers, monkeypatch):
    from nearkin.recommend import recommender

    counts, read = [], recommender.read_data
    monkeypatch.setattr(
        recommender, "read_data", lambda *given: counts.append(threads.thread_count()) or read(*given)
    )
    nk.Recommender(n_jobs=1).fit({"user": [1, 1, 2], "item": [1, 2, 1]})
    assert counts == [1]
    assert threads.thread_count() == 4
