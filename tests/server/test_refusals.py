"""Bad requests, limits, and requests from web pages."""

import json
import socket

import pytest

import nearkin as nk
from nearkin.server.limits import Limits

JSON = {"content-type": "application/json"}
LIMITS = Limits(body=20_000, rows=12, explained=2, k=8, string=40, upload_seconds=0.5)


@pytest.fixture(scope="module")
def client(start, classifier, regressor, recommenders):
    indexes = {"words": nk.Index(["a", "b"], "edit"), "places": nk.Index([[0, 0], [1.5, 1]], "haversine")}
    return start(
        {"churn": classifier, "fee": regressor, "films": recommenders["item"], **indexes}, limits=LIMITS
    )


def refusal(client, path, body):
    text = body if isinstance(body, str | bytes) else json.dumps(body)
    response = client.post(f"/models/{path}", content=text, headers=JSON)
    assert response.status_code == 422, response.text
    return response.json()


@pytest.mark.parametrize("place", [0, 4, 11])
@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("age", "thirty", "'thirty' cannot be read as a number"),
        ("age", float("nan"), "finite"),
        ("salary", -float("inf"), "finite"),
        ("salary", 10**400, "finite"),
        ("salary", "1e999", "cannot be read"),
        ("age", True, "got boolean"),
        ("plan", ["a"], "got array"),
        ("plan", {"a": 1}, "got object"),
        ("plan", "x" * 41, "limit is 40"),
        ("joined", 44000, "got number"),
        ("joined", "2021-13-45", "cannot be read as a date"),
        ("joined", "01/02/2021", "Write it as 2024-12-31"),
        ("Agee", 3, "Did you mean 'age'?"),
    ],
)
def test_a_bad_cell_is_named(client, rows, place, column, value, words):
    asked = [rows[0]] * 12
    asked[place] = rows[0] | {column: value}

    found = refusal(client, "churn/predict", {"rows": asked})

    assert found["field"] == f"rows[{place}].{column}"
    assert words in found["error"]


ROW = {"age": 30, "salary": 1, "plan": "a", "joined": None}


@pytest.mark.parametrize(
    ("path", "body", "field", "words"),
    [
        ("churn/predict", {"rows": [{"age": 3}]}, "rows[0].salary", "missing"),
        ("churn/predict", {"rows": []}, "rows", "at least 1"),
        ("churn/predict", {"rows": [ROW] * 13}, "rows", "limit is 12"),
        ("churn/explain", {"rows": [ROW] * 3}, "rows", "limit is 2"),
        ("churn/predict", {"rows": [ROW], "interval": 0.9}, "interval", "no such field"),
        ("churn/predict", {"rows": ROW}, "rows", "array"),
        ("churn/predict", [ROW], "body", "object"),
        ("churn/predict", "", "body", "Invalid JSON"),
        ("churn/predict", b'{"rows": ["\xff"]}', "body", "Invalid JSON"),
        ("churn/predict", '{"rows": ' + "[" * 9000 + "]" * 9000 + "}", "body", "recursion limit"),
        ("fee/predict", {"rows": [ROW], "interval": 90}, "interval", "less than 1"),
        ("fee/predict", {"rows": [ROW], "interval": float("nan")}, "interval", "than"),
        ("words/search", {"queries": ["\ud800"]}, "body", "Invalid JSON"),
        ("words/search", {"queries": ["a"], "k": 9}, "k", "8"),
        ("words/search", {"queries": ["a"], "k": 3}, "k", "only 2 rows"),
        ("words/search", {"queries": ["a"], "k": True}, "k", "integer"),
        ("words/search", {"queries": ["a"], "radius": float("inf")}, "radius", "finite"),
        ("words/search", {"queries": ["a", "a" * 41]}, "queries[1]", "limit is 40"),
        ("places/search", {"queries": [[1, 2, 3]]}, "queries[0]", "limit is 2"),
        ("places/search", {"queries": [[1, None]]}, "queries[0][1]", "got null"),
        ("places/search", {"queries": [[100, 2]]}, "queries", "atitude"),
        ("films/recommend", {}, "user", "either"),
        ("films/recommend", {"user": " "}, "user", "empty"),
        ("films/recommend", {"user": 1, "n": 9}, "n", "8"),
        ("films/recommend", {"history": {"101": 11}}, "history", "from 1 to 5"),
        ("films/recommend", {"history": {"101": "x"}}, "history.101", "got string"),
        ("films/recommend", {"history": [101, None]}, "history[1]", "got null"),
        ("films/recommend", {"history": list(range(13))}, "history", "limit is 12"),
        ("films/recommend", {"history": dict.fromkeys(range(13), 1)}, "history", "limit is 12"),
        ("films/recommend", {"history": "Film 1"}, "history", "array"),
        ("films/recommend", {"history": ["Twin"]}, "history[0]", "Several items"),
        ("films/explain", {"history": [101], "item": 102, "of": "rating"}, "of", "user's rating"),
        ("films/ratings", {"pairs": [{"user": 1}]}, "pairs[0].item", "missing"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_field_is_named(client, path, body, field, words):
    found = refusal(client, path, body)
    assert found["field"] == field
    assert words in found["error"]


@pytest.mark.parametrize("value", [1.7e308, -1.7e308, 10**30, 5e-324])
def test_an_extreme_number_gets_an_answer(client, ask, value):
    asked = [ROW | {"age": value, "salary": value}]
    for name in ("churn", "fee"):
        (found,) = ask(client, f"{name}/predict", rows=asked)["predictions"]
        assert found["unusual"] and None not in found.values()
        ask(client, f"{name}/explain", rows=asked)


def test_a_body_saved_on_windows(client, ask):
    body = json.dumps({"rows": [ROW]}, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    response = client.post("/models/churn/predict", content=body, headers=JSON)
    assert response.json() == ask(client, "churn/predict", rows=[ROW])


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        (b"Content-Length: 20001\r\n\r\n", b"413"),
        (b"Transfer-Encoding: chunked\r\n\r\n" + (b"1000\r\n" + b" " * 4096 + b"\r\n") * 5, b"413"),
        (b"Content-Length: 10\r\n\r\n{", b"408"),
    ],
    ids=["stated", "chunked", "stalled"],
)
def test_a_refusal_does_not_wait_for_the_end_of_the_body(client, rest, status):
    head = b"POST /models/churn/predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=10) as connection:
        connection.sendall(head + rest)
        assert connection.recv(100).split()[1] == status


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:80", 200), ("LOCALHOST", 200), ("[::1]:80", 200), ("localhost.example", 400), ("", 400)],
)
def test_only_known_hosts_are_answered(client, host, status):
    assert client.get("/openapi.json", headers={"host": host}).status_code == status


def test_a_web_page_can_neither_post_nor_read(client):
    origin, path = {"origin": "http://page.example"}, "/models/churn/predict"
    plain = client.post(
        path, content=json.dumps({"rows": [ROW]}), headers=origin | {"content-type": "text/plain"}
    )
    preflight = client.options(path, headers=origin | {"access-control-request-method": "POST"})

    assert (plain.status_code, preflight.status_code) == (415, 405)
    assert not any(name.startswith("access-control") for name in [*plain.headers, *preflight.headers])
    assert [client.get(page).status_code for page in ("/docs", "/redoc")] == [404, 404]
