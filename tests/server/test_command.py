"""`nearkin serve` as an operator meets it."""

import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import nearkin as nk
from nearkin.cli import main
from nearkin.server.running import Port


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, classifier):
    monkeypatch.chdir(tmp_path)
    classifier.save("my churn.kin")
    nk.Index(["apple", "maple"], "edit").save("words.kin")


@pytest.fixture
def error(capsys, monkeypatch):
    monkeypatch.setattr("nearkin.server.running.serve", lambda *_: pytest.fail("It started."))

    def failed(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["serve", "--port", "0", *arguments])
        (line,) = capsys.readouterr().err.splitlines()
        assert stop.value.code == 2
        return line

    return failed


def test_it_serves_on_loopback_until_ctrl_c(rows):
    options = ["--port", "0", "--show", "customer_id", "--max-k", "1", "--allow-host", "box.example"]
    command = [sys.executable, "-m", "nearkin.cli", "serve", "my churn.kin", "fruit=words.kin", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://[\d.]+:\d+", line)))
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, trust_env=False, headers={"host": "box.example"}) as client:
                found = client.post("/models/fruit/search", json={"queries": ["mapel"]}).json()
                why = client.post("/models/my-churn/explain", json={"rows": rows}).json()
                server.send_signal(signal.SIGINT)
                assert server.wait(20) == -signal.SIGINT
        finally:
            server.kill()
        assert not server.stderr.read()
    assert found == {"rows": [[1]], "distances": [[2]]}
    assert why["explanations"][0]["neighbors"][0]["values"].keys() == {"customer_id"}


def test_a_port_in_use(error):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"Port {port} is in use" in error("words.kin", "--port", str(port))


def test_a_damaged_model(error):
    content = bytearray(Path("words.kin").read_bytes())
    content[30] ^= 1  # In the header; the last byte may be padding.
    Path("words.kin").write_bytes(content)
    assert "damaged" in error("words.kin")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["words.kin", "words=my churn.kin"], "would be named 'words'"),
        (["a b=words.kin"], "cannot name a model"),
        (["lost.kin"], "Cannot open the model lost.kin"),
        (["words.kin", "--show", "word"], "no 'word' to show"),
    ],
)
def test_other_mistakes(error, arguments, words):
    assert words in error(*arguments)


def test_without_the_extra(error, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "pip install 'nearkin[serve]'" in error("words.kin")


def test_help_needs_no_extra():
    code = (
        "import sys, nearkin.cli; assert not {'fastapi', 'uvicorn', 'pydantic', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_port_is_closed_until_the_models_are_ready():
    port = Port("127.0.0.1", 0)
    with port.socket, pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port.number), timeout=5)
