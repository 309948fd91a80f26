"""`bnserve up` as a user runs it."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from bnserve_cli.servers.children import Program
from bnserve_cli.servers.home import Home
from tests.stack import PATIENCE, Server, free_port, plain_environment, wait_until

BNSERVE = [sys.executable, "-c", "from bnserve_cli.main import main; main()"]


@contextmanager
def up(home, folder, *flags, **variables):
    port, ui_port = free_port(), free_port()
    command = [*BNSERVE, "up", "--home", str(home), "--port", str(port), "--ui-port", str(ui_port), *flags]
    environment = {**plain_environment(), **variables}
    server = Server(
        Program("up", command, environment), folder / f"up-{port}.log", f"http://127.0.0.1:{port}"
    )
    try:
        server.wait_until(lambda: "Press Ctrl-C" in server.log.read_text())
        server.groups = server.children()
        yield server
    finally:
        server.kill()


def survivors(server):
    listing = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat=,args="], text=True)
    processes = (line.split(maxsplit=2) for line in listing.splitlines())
    return [args for group, state, args in processes if int(group) in server.groups and state[0] != "Z"]


def refusal(*flags):
    ended = subprocess.run(
        [*BNSERVE, "up", *map(str, flags)], capture_output=True, text=True, timeout=PATIENCE
    )
    assert (ended.returncode, "Traceback" in ended.stderr) == (1, False)
    return ended.stderr


def test_the_demo_runs_stops_and_is_all_there_after_a_restart(tmp_path):
    home = tmp_path / ("a long name, 100% awkward? #" + "x" * 120)
    only_python = {"PATH": str(tmp_path)}  # so the Redis server is the one from the wheel
    with up(home, tmp_path, "--demo", **only_python) as server:
        shown = server.log.read_text()
        curl = shown.partition("Try:\n")[2].partition("\n\n")[0]
        assert '"posterior"' in subprocess.check_output(curl, shell=True, text=True)
        assert "Another bnserve up is using" in refusal(
            "--home", home, "--port", free_port(), "--ui-port", free_port()
        )
        jobs = httpx.get(f"{server.url}/v1/jobs").json()
        server.signal_all(signal.SIGINT)
        assert (server.process.wait(PATIENCE), survivors(server)) == (0, [])

    with up(home, tmp_path, "--demo", **only_python) as server:
        assert httpx.get(f"{server.url}/v1/jobs").json() == jobs
        assert "failed" not in server.log.read_text()
        server.kill()
        wait_until(lambda: not survivors(server))
    assert (home / "mlflow.db").stat().st_size > 100_000
    assert [path.name for path in tmp_path.iterdir() if path.suffix != ".log"] == [home.name]


def test_a_child_that_dies_is_named_and_the_rest_are_stopped(mlflow_server, tmp_path):
    with up(tmp_path / "home", tmp_path, BNSERVE_MLFLOW_URL=mlflow_server.url) as server:
        listing = subprocess.check_output(["ps", "-o", "pid=,args=", *map(str, server.groups)], text=True)
        (worker,) = [line.split()[0] for line in listing.splitlines() if line.endswith(" worker")]
        os.kill(int(worker), signal.SIGKILL)
        assert (server.process.wait(PATIENCE), survivors(server)) == (1, [])
    assert "The worker server was killed by signal 9" in server.log.read_text()


@pytest.mark.parametrize("flag", ["--port", "--ui-port"])
def test_a_taken_port_is_named(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = refusal("--home", tmp_path, "--port", free_port(), "--ui-port", free_port(), flag, port)
    assert f"port {port}" in message
    assert f"another with {flag}" in message


def test_only_a_database_whose_making_was_interrupted_is_begun_again(tmp_path):
    home = Home(tmp_path)
    home.prepare_database()
    home.database.write_bytes(b"half made")
    home.prepare_database()
    assert home.database.read_bytes() != b"half made"
    home.database_is_ready()
    home.database.write_bytes(b"all the models")
    home.prepare_database()
    assert home.database.read_bytes() == b"all the models"
    home.release()
