"""The processes that `bnserve up` starts, watches and leaves none of behind."""

import json
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click

from bnserve.errors import BnserveError
from bnserve_cli.servers import guardian
from bnserve_cli.servers.home import Home
from bnserve_store.process.disk import is_full

_LINES_SHOWN = 15
_MOST_RESTARTS_A_MINUTE = 20


@dataclass(frozen=True)
class Program:
    """Servers that others depend on have a higher `rank`, and are stopped later.

    `full_disk_code` is the exit code with which it gives up when a write fails.
    """

    name: str
    command: Sequence[str]
    environment: Mapping[str, str]
    rank: int = 0
    stop_signal: int = signal.SIGTERM
    full_disk_code: int | None = None


class Children:
    def __init__(self, home: Home, temporary: Path) -> None:
        """`temporary` is a folder to remove when all have stopped."""
        self._home = home
        self._running: dict[str, tuple[Program, subprocess.Popen[bytes]]] = {}
        self._awaiting_room: list[Program] = []
        self._restarts: list[float] = []
        self._guardian = subprocess.Popen(
            [sys.executable, "-I", "-S", guardian.__file__, str(temporary)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )

    def __enter__(self) -> "Children":
        return self

    def __exit__(self, *_: object) -> None:
        self._guardian.communicate()

    def __contains__(self, name: str) -> bool:
        return name in self._running

    def start(self, program: Program) -> None:
        with self._home.log(program.name).open("ab") as log:
            process = subprocess.Popen(
                program.command,
                env=program.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[self._home.lock.fileno()],  # the home stays taken until the last server has stopped
                start_new_session=True,  # Ctrl-C reaches only `up`, which stops them in order
            )
        self._tell_guardian(program.name, guardian.Child(program.rank, process.pid, program.stop_signal))
        self._running[program.name] = program, process
        # Reaped at once, as a zombie would look alive to the guardian.
        threading.Thread(target=process.wait, daemon=True).start()

    def check(self) -> None:
        """Raises if a server has died."""
        for name, (_, process) in self._running.items():
            if process.returncode is not None:
                raise self._death(name, process.returncode)

    def supervise(self) -> None:
        """As `check`, but a server that a full disk has stopped starts again once there is room."""
        for name, (program, process) in list(self._running.items()):
            if process.returncode is None:
                continue
            if not self._lacked_room(program, process.returncode):
                raise self._death(name, process.returncode)
            guardian.kill_group(process.pid)
            self._tell_guardian(name, None)
            del self._running[name]
            self._awaiting_room.append(program)
            say(f"The disk of {self._home.folder} is full. The {name} server waits for room.")
        while self._awaiting_room and not is_full(self._home.scratch):
            program = self._awaiting_room.pop()
            self._restarts.append(time.monotonic())
            self.start(program)
            say(f"There is room again, and the {program.name} server is starting.")

    def log_tail(self, name: str) -> str:
        log = self._home.log(name)
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - 8192, 0))
            lines = file.read().decode(errors="replace").splitlines()
        return "\n".join([f"{log} ends:", *lines[-_LINES_SHOWN:]])

    def _death(self, name: str, code: int) -> BnserveError:
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        return BnserveError(f"The {name} server {how}, so bnserve has stopped. {self.log_tail(name)}")

    def _lacked_room(self, program: Program, code: int) -> bool:
        """An upload that fills the disk is removed at once, so the exit code may be the only trace."""
        self._restarts = [when for when in self._restarts if when > time.monotonic() - 60]
        keeps_dying = len(self._restarts) >= _MOST_RESTARTS_A_MINUTE
        return is_full(self._home.scratch) or (code == program.full_disk_code and not keeps_dying)

    def _tell_guardian(self, name: str, child: guardian.Child | None) -> None:
        assert self._guardian.stdin is not None
        self._guardian.stdin.write(f"{json.dumps([name, child])}\n".encode())
        self._guardian.stdin.flush()


def say(text: str) -> None:
    with suppress(OSError):  # the terminal may be gone, or the output may go to a full disk
        click.echo(text)
