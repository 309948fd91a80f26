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
        of_this_rank = [child for child in children if child.rank == rank]
        for child in of_this_rank:
            _send(child.pid, child.stop_signal)
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(_is_alive(child.pid) for child in of_this_rank) and time.monotonic() < deadline:
            time.sleep(0.02)
        for child in of_this_rank:
            kill_group(child.pid)


def kill_group(leader: int) -> None:
    """Ends whatever processes a server has left behind."""
    _send(-leader, signal.SIGKILL)


def _is_alive(pid: int) -> bool:
    return _send(pid, 0)  # signal 0 only asks whether the process is there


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
