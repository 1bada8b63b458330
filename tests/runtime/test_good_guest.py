"""Threads, forks, Ctrl-C, read-only installs and the compile cache."""

import multiprocessing
import os
import platform
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import nearkin
from nearkin import Index
from nearkin.runtime.threads import run_chunks, thread_count
from tests.oracles import R, assert_same

ROWS = R(0).normal(size=(20_000, 12))
MEASURE = "import nearkin; print(nearkin.distance([0, 0], [3, 4], 'manhattan'))"


def python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_many_threads_share_one_index_while_it_grows():
    expected, index = Index(ROWS).search(ROWS[:600]), Index(ROWS)
    with ThreadPoolExecutor(8) as pool:
        searches = [pool.submit(index.search, ROWS[:600]) for _ in range(8)]
        added = list(pool.map(index.add, [np.full((3, 12), 1e3)] * 20))
        searches += [pool.submit(index.search, ROWS[:600]) for _ in range(4)]
    for search in searches:
        assert_same(search.result(), expected)
    assert sorted(np.concatenate(added)) == list(range(20_000, 20_060))


def search_rows(_):
    return Index(ROWS, n_jobs=2).search(ROWS[:600])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_searches_while_the_parent_does():
    expected = search_rows(0)
    with ThreadPoolExecutor(1) as busy:
        parent = busy.map(search_rows, range(10))
        with multiprocessing.get_context("fork").Pool(2) as children:
            answers = children.map_async(search_rows, range(4)).get(timeout=120)
    for answer in [*answers, *parent]:
        assert_same(answer, expected)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_abandons_a_search_that_would_take_hours(request):
    # A job started in the background inherits an ignored SIGINT, and would indeed take hours.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    index = Index(R(0).normal(size=(300_000, 40)), "minkowski", p=0.7, method="exhaustive", n_jobs=2)
    before = index.search(np.zeros(40), k=3)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        index.search(k=3)
    assert_same(index.search(np.zeros(40), k=3), before)


def test_an_error_in_one_chunk_stops_the_rest():
    started = []

    def work(start, stop):
        started.append(start)
        time.sleep(0.001)
        if start == 3:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        run_chunks(work, 100_000, 1, n_jobs=2)
    assert len(started) < 100_000


def test_thread_limits_are_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(), thread_count(-1), thread_count(-5), thread_count(3)) == (1, 1, 1, 3)
    script = """
        import threading, numpy as np, nearkin
        nearkin.Index(np.random.default_rng(0).normal(size=(30_000, 12)), n_jobs={}).search(k=2)
        print(threading.active_count())
    """
    assert python(script.format(None)) == python(script.format(1), OMP_NUM_THREADS="2") == "1"


def test_importing_and_searching_load_no_heavy_library():
    script = """
        import sys, nearkin
        print(sorted({"numpy", "numba"} & set(sys.modules)))
        nearkin.Index([[0.0], [1.0]]).search(k=1)
        print(sorted({"sklearn", "polars", "pandas"} & set(sys.modules)))
    """
    assert python(script) == "[]\n[]"


@pytest.fixture
def install(tmp_path):
    """A copy of the package, and the environment that runs it with a cache of its own."""
    package = tmp_path / "site" / "nearkin"
    shutil.copytree(Path(nearkin.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    places = {
        "PYTHONPATH": package.parent,
        "NEARKIN_CACHE_DIR": tmp_path / "cache",
        "PYTHONDONTWRITEBYTECODE": 1,
    }
    return package, {name: str(value) for name, value in places.items()}


def test_a_read_only_install_with_nowhere_to_cache(install, tmp_path):
    package, environment = install
    (tmp_path / "cache").write_text("A file in the way stops even root from making the folder.")
    before = sorted(package.rglob("*"))
    assert python(MEASURE, **environment) == "7.0"
    assert sorted(package.rglob("*")) == before


def test_the_cache_is_used_mended_and_outdated(install, tmp_path):
    package, environment = install
    assert python(MEASURE, **environment) == "7.0"
    (entry,) = (tmp_path / "cache").glob("*/*")
    written = entry.stat().st_ino
    assert python(MEASURE, **environment) == "7.0"
    assert entry.stat().st_ino == written

    entry.write_bytes(b"")
    assert python(MEASURE, **environment) == "7.0"
    assert entry.stat().st_size > 0

    rules = package / "metrics" / "rules.py"
    rules.write_text(rules.read_text().replace("absolute(a - b) * weight", "absolute(a - b) * weight * 2.0"))
    assert python(MEASURE, **environment) == "14.0"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")
@pytest.mark.parametrize(("cpu", "features"), [("generic", ""), ("haswell", "+avx,+avx2")])
def test_other_cpus_give_the_same_bits(cpu, features):
    script = """
        import hashlib, numpy as np, nearkin
        rng = np.random.default_rng(0)
        rows = np.cumsum(rng.normal(size=(900, 70)), axis=1)
        for data, metric, method in [
            (rows, "euclidean", "components"), (rows, "euclidean", "bytes"), (rows, "manhattan", "screen"),
            (rows[:, :3], "euclidean", "tree"), (rows > 0, "jaccard", "screen"),
        ]:
            found = nearkin.Index(data, metric, method=method).search(k=20)
            print(hashlib.sha256(found.rows.tobytes() + found.distances.tobytes()).hexdigest())
    """
    assert python(script, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features) == python(script)
