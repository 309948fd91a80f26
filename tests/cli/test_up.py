"""`bnserve up` as a user runs it."""

import os
import signal
import socket
import subprocess

import httpx
import pytest

from tests.cli.up import refusal, up
from tests.stack import PATIENCE, free_port, wait_until


def test_the_demo_runs_stops_and_is_all_there_after_a_restart(tmp_path):
    home = tmp_path / ("a long name, 100% awkward? #" + "x" * 120)
    only_python = {"PATH": str(tmp_path)}  # so the Redis server is the one from the wheel
    with up(home, tmp_path, "--demo", **only_python) as server:
        shown = server.log.read_text()
        curl = shown.partition("Try:\n")[2].partition("\n\n")[0]
        assert '"posterior"' in subprocess.check_output(curl, shell=True, text=True)
        assert "Another bnserve up is using" in refusal(
            "up", "--home", home, "--port", free_port(), "--ui-port", free_port()
        )
        jobs = httpx.get(f"{server.url}/v1/jobs").json()
        server.stop()

    with up(home, tmp_path, "--demo", **only_python) as server:
        assert httpx.get(f"{server.url}/v1/jobs").json() == jobs
        assert "failed" not in server.log.read_text()
        server.kill()
        wait_until(lambda: not server.survivors())
    assert (home / "mlflow.db").stat().st_size > 100_000
    assert [path.name for path in tmp_path.iterdir() if path.suffix != ".log"] == [home.name]


def test_a_child_that_dies_is_named_and_the_rest_are_stopped(mlflow_server, tmp_path):
    with up(tmp_path / "home", tmp_path, BNSERVE_MLFLOW_URL=mlflow_server.url) as server:
        os.kill(server.child("worker"), signal.SIGKILL)
        assert (server.process.wait(PATIENCE), server.survivors()) == (1, [])
    assert "The worker server was killed by signal 9" in server.log.read_text()


@pytest.mark.parametrize("flag", ["--port", "--ui-port"])
def test_a_taken_port_is_named(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = refusal(
            "up", "--home", tmp_path, "--port", free_port(), "--ui-port", free_port(), flag, port
        )
    assert f"port {port}" in message
    assert f"another with {flag}" in message
