"""The processes that `bnserve up` starts, watches and leaves none of behind."""

import json
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bnserve.errors import BnserveError
from bnserve_cli.servers import guardian
from bnserve_cli.servers.home import Home

_LINES_SHOWN = 15


@dataclass(frozen=True)
class Program:
    """Servers that others depend on have a higher `rank`, and are stopped later."""

    name: str
    command: Sequence[str]
    environment: Mapping[str, str]
    rank: int = 0
    stop_signal: int = signal.SIGTERM


class Children:
    def __init__(self, home: Home, temporary: Path) -> None:
        """`temporary` is a folder to remove when all have stopped."""
        self._home = home
        self._running: dict[str, subprocess.Popen[bytes]] = {}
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
        with self._home.new_log(program.name) as log:
            process = subprocess.Popen(
                program.command,
                env=program.environment,
                cwd=self._home.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[self._home.lock.fileno()],  # the home stays taken until the last server has stopped
                start_new_session=True,  # Ctrl-C reaches only `up`, which stops them in order
            )
        assert self._guardian.stdin is not None
        child = guardian.Child(program.rank, process.pid, program.stop_signal)
        self._guardian.stdin.write(f"{json.dumps(child)}\n".encode())
        self._guardian.stdin.flush()
        self._running[program.name] = process
        # Reaped at once, as a zombie would look alive to the guardian.
        threading.Thread(target=process.wait, daemon=True).start()

    def check(self) -> None:
        for name, process in self._running.items():
            if (code := process.returncode) is not None:
                how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
                raise BnserveError(f"The {name} server {how}, so bnserve has stopped. {self.log_tail(name)}")

    def log_tail(self, name: str) -> str:
        log = self._home.log(name)
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - 8192, 0))
            lines = file.read().decode(errors="replace").splitlines()
        return "\n".join([f"{log} ends:", *lines[-_LINES_SHOWN:]])
