"""What only a real cluster shows: where shards live, and what happens when a worker dies."""

import gc
import os
import subprocess
import sys
import time

import dask
import dask.array as da
import numpy as np
from distributed import get_worker
from distributed.protocol import deserialize, serialize
from numpy.testing import assert_allclose, assert_array_equal

import nearkin as nk
from nearkin.dask import Index, KMeans, Regressor
from nearkin.dask.lloyd import Shard

R = np.random.default_rng
FIXED = {"n_neighbors": 5, "metric": "euclidean", "weights": "distance", "feature_weights": None}


def held_indexes(dask_worker):
    return {key: id(value) for key, value in dask_worker.data.items() if isinstance(value, nk.Index)}


def test_shards_stay_on_the_workers_and_are_searched_in_place(client):
    gc.collect()
    index = Index(da.random.default_rng(0).random((40_000, 20), chunks=(10_000, 20)))
    before = client.run(held_indexes)
    for seed in range(3):
        index.search(R(seed).random((5, 20)))
    after = client.run(held_indexes)
    assert all(len(held) for held in before.values()) and sum(map(len, before.values())) == 4
    assert all(before[worker].items() <= after[worker].items() for worker in before)
    assert sum(client.nbytes().values()) > 40_000 * 20 * 8


def test_lazy_answers_outlive_the_objects_that_they_came_from(client):
    X = R(0).random((90, 2))
    lazy = [
        Index(da.from_array(X, 30)).search(da.from_array(X, 50).persist(), 1).rows[:, 0],
        Regressor(**FIXED).fit(da.from_array(X, 30), np.arange(90)).predict(da.from_array(X, 50)),
    ]
    labels = KMeans(2).fit(da.from_array(X, 30)).labels_
    gc.collect()
    time.sleep(0.2)  # For any release to reach the scheduler.
    assert_array_equal(dask.compute(*lazy), [np.arange(90)] * 2)
    assert set(labels.compute()) == {0, 1}


def test_a_worker_killed_during_the_run_changes_no_answer(client, tmp_path):
    def dying(block):
        """The first worker to get here that holds a shard dies on the spot."""
        if any(isinstance(value, nk.Index) for value in get_worker().data.values()):
            try:
                (tmp_path / "died").touch(exist_ok=False)
                os._exit(1)
            except FileExistsError:
                pass
        return block

    X, y = R(0).integers(0, 9, (20_000, 6)).astype(float), R(1).normal(size=20_000)
    data, workers = da.from_array(X, (2500, 6)), set(client.nthreads())
    index, model = Index(data), Regressor(**FIXED).fit(data, y)
    queries = da.from_array(X[:400] + 0.5, (100, 6))
    queries = da.concatenate([queries[:300], queries[300:].map_blocks(dying, meta=X[:0])])

    found, predicted = dask.compute(index.search(queries), model.predict(queries))

    assert (tmp_path / "died").exists() and not workers <= set(client.nthreads())
    assert_array_equal(found, nk.Index(X).search(X[:400] + 0.5))
    assert_array_equal(predicted, nk.Regressor(**FIXED).fit(X, y).predict(X[:400] + 0.5))


def test_shards_of_k_means_can_be_moved_or_spilled():
    X = R(0).random((500, 3))
    shard = Shard(X)
    shard.assign(X[:4])
    moved = deserialize(*serialize(shard))
    for lloyd in (shard, moved):
        lloyd.assign(X[4:8])
    assert_allclose(moved.means(X[4:8]), shard.means(X[4:8]), rtol=1e-12)


def test_without_a_client_the_tasks_run_in_this_process():
    X = R(0).random((90, 2))
    assert_array_equal(Index(da.from_array(X, 30)).search(X, 3), nk.Index(X).search(X, 3))
    model = Regressor(**FIXED).fit(da.from_array(X, 30), X[:, 0])
    assert_array_equal(model.predict(X / 2), nk.Regressor(**FIXED).fit(X, X[:, 0]).predict(X / 2))


def test_importing_without_the_extra_says_what_to_install():
    code = "import sys; sys.modules['dask'] = None; import nearkin.dask"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'nearkin[dask]'" in result.stderr


def test_a_lower_recall_is_met_and_reported(client):
    data = da.random.default_rng(0).normal(size=(80_000, 32), chunks=(40_000, 32))
    y, queries = data[:, 0], R(1).normal(size=(200, 32))
    index, truth = Index(data, recall=0.8), nk.Index(data.compute()).search(queries, 5).rows
    model = Regressor(**FIXED, scale=None, recall=0.8).fit(data, y)
    for found in (index.search(queries, 5).rows, model.neighbors(queries).rows.reshape(-1, 5)):
        assert 0.78 < (found[:, :, None] == truth[:, None]).any(axis=2).mean() < 1
    assert 0.78 < index.measured_recall(5) < 1 and 0.78 < model.recall_ < 1
