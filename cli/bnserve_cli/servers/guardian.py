"""Stops the servers of `bnserve up` when it ends, however it ends.

It runs as a process of its own, and reads a line as each server starts or ends, until the pipe from `up`
closes. It imports nothing of bnserve, so that it starts at once and stays small.
"""

import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

_GRACE_SECONDS = 8


class Child(NamedTuple):
    """A server that leads its own process group. Those of a lower rank are stopped first."""

    rank: int
    pid: int
    stop_signal: int


def stop(children: Sequence[Child]) -> None:
    for rank in sorted({child.rank for child in children}):
        running = [
            child.pid for child in children if child.rank == rank and _send(child.pid, child.stop_signal)
        ]
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(_send(pid, 0) for pid in running) and time.monotonic() < deadline:
            time.sleep(0.02)
        for child in children:
            if child.rank == rank:
                _send(-child.pid, signal.SIGKILL)  # whatever is left of its group


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    by_name = dict(map(json.loads, sys.stdin))  # the last line about a server counts
    stop([Child(*fields) for fields in by_name.values() if fields])
    shutil.rmtree(sys.argv[1], ignore_errors=True)
