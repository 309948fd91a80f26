"""gunicorn's threaded worker, changed so that no one client can hold up the others."""

import select
import socket
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from typing import Any

from gunicorn.util import close_graceful
from gunicorn.workers.gthread import ThreadWorker

_SILENCE = struct.pack("ll", 60, 0)  # seconds and microseconds
_MOST_DRAINED_BYTES = 2**28
_SWITCH_SECONDS = 0.0005
_SOON_MILLISECONDS = 20
_TURN_SECONDS = 0.005


class _Turns:
    """Busy connections go one at a time, in order. Left to fight for the GIL, some would starve others."""

    def __init__(self) -> None:
        self._tickets = count()
        self._last = threading.Lock()  # the last in line holds it until it has been answered
        self._serving, self._since = 0, 0.0

    @contextmanager
    def take(self) -> Iterator[None]:
        """Nobody waits for a request that has outlasted its turn, as it is a slow one."""
        with (own := threading.Lock()):
            ticket, before, self._last = next(self._tickets), self._last, own
            if time.monotonic() - self._since < _TURN_SECONDS:
                before.acquire(timeout=max(ticket - self._serving, 1) * _TURN_SECONDS)
            self._serving, self._since = ticket, time.monotonic()
            yield


class Worker(ThreadWorker):  # type: ignore[misc]
    def run(self) -> None:
        self._turns = _Turns()
        # A prediction gives up the GIL at each system call, and by default waits 5 ms to win it back.
        sys.setswitchinterval(_SWITCH_SECONDS)
        for listener in self.sockets:  # connections inherit these, so a silent client frees its thread
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _SILENCE)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _SILENCE)
        super().run()

    def handle(self, conn: Any) -> Any:
        # In a crowd, quick questions that all began at once would fill the threads for slow requests.
        waits_its_turn = self._is_crowded() and _speaks_soon(conn.sock)
        with self._turns.take() if waits_its_turn else nullcontext():
            keep_alive = super().handle(conn)
        # A busy connection keeps its thread while there are enough for all: handing it back and forth
        # takes longer than a prediction.
        while keep_alive is True and not self._is_crowded() and _speaks_soon(conn.sock):
            with self._turns.take():
                keep_alive = super().handle(conn)
        if keep_alive is False:
            _linger(conn.sock)
        return keep_alive

    def _is_crowded(self) -> bool:
        return bool(self.nr_conns > self.cfg.threads)


def _speaks_soon(connection: socket.socket) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(_SOON_MILLISECONDS))


def _linger(connection: socket.socket) -> None:
    """Let the client finish sending, so that it reads a refusal and not a reset.

    gunicorn would wait for that on the one thread that hands out all requests.
    """
    with suppress(OSError):
        close_graceful(connection.dup(), max_drain=_MOST_DRAINED_BYTES)
        connection.shutdown(socket.SHUT_RD)
