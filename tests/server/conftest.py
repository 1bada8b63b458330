import threading

import httpx
import numpy as np
import polars as pl
import pytest

import nearkin as nk
from nearkin.server.app import create_app
from nearkin.server.running import Port, Server


@pytest.fixture(scope="module")
def start():
    """Runs real servers on free loopback ports, and gives a client for each."""
    running = []

    def started(models, **options):
        port, ready = Port("127.0.0.1", 0), threading.Event()
        server = Server(create_app(models, **options), port, ready.set)
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        assert ready.wait(20)
        client = httpx.Client(base_url=port.url, trust_env=False, timeout=30)
        running.append((server, thread, client))
        return client

    yield started
    for server, _, client in running:
        client.close()
        server.should_exit = True
    for _, thread, _ in running:
        thread.join()


@pytest.fixture(scope="session")
def ask():
    """Posts fields to an endpoint, checks the status, and gives the answer."""

    def asked(client, path, status=200, **fields):
        response = client.post(f"/models/{path}", json=fields)
        assert response.status_code == status, response.text
        return response.json()

    return asked


@pytest.fixture(scope="session")
def customers():
    """Every private string starts with "secret", and every salary and fee with 7654."""
    rng, count = np.random.default_rng(0), 120
    age = rng.integers(20, 70, count)
    return pl.DataFrame(
        {
            "customer_id": [f"secret-{i:04}" for i in range(count)],
            "age": age,
            "salary": 765_400 + rng.integers(0, 99, count),
            "plan": np.where(age > 45, "secret gold", rng.choice(["secret tin", "secret zinc"], count)),
            "joined": np.datetime64("2020-01-01") + rng.integers(0, 900, count),
            "churn": np.where(age + rng.normal(0, 5, count) > 45, "yes", "no"),
            "fee": 7_654_000.0 + age * 10 + rng.integers(0, 9, count),
        }
    )


@pytest.fixture(scope="session")
def classifier(customers):
    return nk.Classifier().fit(customers.drop("churn", "fee"), customers["churn"])


@pytest.fixture(scope="session")
def regressor(customers):
    return nk.Regressor().fit(customers.drop("churn", "fee"), customers["fee"])


@pytest.fixture(scope="session")
def rows():
    return [
        {"age": 30, "salary": 1000.5, "plan": "other", "joined": "2021-03-04"},
        {"age": "61", "salary": None, "plan": None, "joined": "4 March 2020", "customer_id": 7},
        {"age": 44.5, "salary": "1,250.00", "plan": 3, "joined": None},
    ]


@pytest.fixture(scope="session")
def ratings():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((40, 30)) < 0.4)
    stars = np.clip(3 + 2 * (users % 2 == items % 2) - rng.integers(0, 3, len(users)), 1, 5)
    return pl.DataFrame({"user": [f"secret{u}" for u in users], "item": items + 100, "rating": stars})


@pytest.fixture(scope="session")
def recommenders(ratings):
    titles = {100 + j: f"Film {j}" for j in range(28)} | {128: "Twin", 129: "Twin"}
    fixed = {"similarity": "cosine", "n_neighbors": 10, "shrinkage": 1, "center": "baseline"}
    return {
        method: nk.Recommender(method, **fixed).fit(ratings, titles=titles) for method in ("item", "user")
    }
