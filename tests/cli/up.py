"""Runs `bnserve up` as a user does."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx

from bnserve_cli.servers.children import Program
from tests.stack import LONG_TIMEOUTS, PATIENCE, Server, free_port, plain_environment, wait_until

BNSERVE = [sys.executable, "-c", "from bnserve_cli.main import main; main()"]


class Up(Server):
    """`http` is a client of its API. `groups` are its children's process groups, once it is ready."""

    def __init__(self, home, folder, flags=(), command=BNSERVE, **variables):
        port, ui_port = free_port(), free_port()
        command = [
            *command,
            "up",
            "--home",
            str(home),
            "--port",
            str(port),
            "--ui-port",
            str(ui_port),
            *flags,
        ]
        program = Program("up", command, {**plain_environment(), **LONG_TIMEOUTS, **variables})
        super().__init__(program, folder / f"up-{port}.log", f"http://127.0.0.1:{port}")
        self.mlflow_url = f"http://127.0.0.1:{ui_port}"
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE)
        self.groups = []

    def child(self, role):
        listing = subprocess.check_output(["ps", "-o", "pid=,args=", *map(str, self.children())], text=True)
        (pid,) = [line.split()[0] for line in listing.splitlines() if line.endswith(f" {role}")]
        return int(pid)

    def stop(self):
        self.signal_all(signal.SIGINT)
        assert (self.process.wait(PATIENCE), self.survivors()) == (0, [])

    def survivors(self):
        listing = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat=,args="], text=True)
        processes = (line.split(maxsplit=2) for line in listing.splitlines())
        return [args for group, state, args in processes if int(group) in self.groups and state[0] != "Z"]


@contextmanager
def up(home, folder, *flags, **options):
    """`folder` takes its output. Options in capitals are environment variables."""
    server = Up(home, folder, flags, **options)
    try:
        server.wait_until(lambda: "Press Ctrl-C" in server.log.read_text())
        server.groups = server.children()
        yield server
    finally:
        server.kill()
        wait_until(lambda: not server.survivors())


def refusal(*arguments, **variables):
    """What a command says as it refuses to start."""
    ended = subprocess.run(
        [*BNSERVE, *map(str, arguments)],
        env={**plain_environment(), **LONG_TIMEOUTS, **variables},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (ended.returncode, "Traceback" in ended.stderr) == (1, False), ended.stderr
    return ended.stderr
