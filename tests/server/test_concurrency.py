"""Requests that arrive together."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearkin as nk
from nearkin.search.finders.base import Finder
from nearkin.server.lane import Lane
from nearkin.server.limits import Limits, Refusal
from nearkin.server.predicting import Predicting


@pytest.fixture
def stuck(monkeypatch):
    """Makes the prediction for an age of 99 wait until it is released."""
    entered, released, usual = threading.Event(), threading.Event(), nk.Classifier.predict_details

    def predict_details(model, cells, coverage):
        if (cells.numbers == 99).any():
            entered.set()
            released.wait(60)
        return usual(model, cells, coverage)

    monkeypatch.setattr(nk.Classifier, "predict_details", predict_details)
    yield entered, released
    released.set()


def gathered(model, requests):
    lane = Lane(Predicting(model, frozenset(), Limits()).endpoints()[0])

    async def respond():
        return await asyncio.gather(*(lane.respond(json.dumps(request).encode()) for request in requests))

    return asyncio.run(respond())


def test_gathered_requests_get_their_own_answers(regressor, rows, monkeypatch):
    requests = [
        {"rows": [rows[i % 3] | {"age": 20 + i % 50}] * (1 + i % 2)} | [{}, {"interval": 0.8}][i % 5 == 0]
        for i in range(100)
    ]
    alone = [gathered(regressor, [request])[0] for request in requests]
    calls, usual = [], nk.Regressor.predict_details
    monkeypatch.setattr(nk.Regressor, "predict_details", lambda *given: calls.append(1) or usual(*given))

    assert gathered(regressor, requests) == alone
    assert 0 < len(calls) < 10


def test_a_bad_request_fails_alone(classifier, rows, monkeypatch):
    usual = nk.Classifier.predict_details
    monkeypatch.setattr(
        nk.Classifier,
        "predict_details",
        lambda model, cells, coverage: 1 / 0 if 99 in cells.numbers else usual(model, cells, coverage),
    )

    outcomes = gathered(classifier, [{"rows": [rows[0] | {"age": age}]} for age in (30, 31, "x", 99, [], 32)])

    assert list(map(type, outcomes)) == [bytes, bytes, Refusal, ZeroDivisionError, Refusal, bytes]


@pytest.mark.parametrize(("waiting", "status"), [(1000, 200), (1, 503)])
def test_a_slow_request_stalls_no_other(start, ask, classifier, rows, stuck, waiting, status):
    client, (entered, released) = start({"churn": classifier}, limits=Limits(waiting=waiting)), stuck
    with ThreadPoolExecutor(1) as thread:
        slow = thread.submit(ask, client, "churn/predict", rows=[rows[0] | {"age": 99}])
        assert entered.wait(20)

        assert client.get("/health").status_code == 200
        ask(client, "churn/explain", rows=rows)
        ask(client, "churn/predict", status, rows=rows)

        assert not slow.done()
        released.set()
        assert slow.result()["predictions"]


@pytest.mark.parametrize("shape", [(200, 4), (20_000, 3), (20_000, 30)])
def test_nothing_is_left_to_build(start, ask, monkeypatch, shape):
    points = np.random.default_rng(0).normal(1000, 1, shape)
    client, built = start({"index": nk.Index(points)}), []
    for kind in Finder.__subclasses__():
        monkeypatch.setattr(
            kind, "build", lambda *given, build=kind.build: built.append(given) or build(*given)
        )

    for count in [1] * 60 + [3, 40, 1000]:
        ask(client, "index/search", queries=(points[:count] + 0.1).tolist())

    assert not built
