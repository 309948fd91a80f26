"""Keeps callers from queuing up behind a server that has stopped answering."""

import time

from bnserve_store.errors import DiskFull, Unavailable
from bnserve_store.process.disk import FULL_DISK, is_full

_REST_SECONDS = 0.5


class Breaker:
    """After a timeout, one caller at a time tries the server, and the others fail at once."""

    def __init__(self, server: str, timeout: float) -> None:
        self._server = server
        self._timeout = timeout
        self._next_trial = 0.0

    def admit(self) -> None:
        if self._next_trial:
            now = time.monotonic()
            if now < self._next_trial:
                raise self._silent()
            self._next_trial = now + self._timeout

    def answered(self) -> None:
        self._next_trial = 0.0

    def timed_out(self) -> Unavailable:
        self._next_trial = time.monotonic() + _REST_SECONDS
        return self._silent()

    def refused(self) -> Unavailable:
        self._next_trial = 0.0  # a refusal comes at once, so it holds no caller up
        if is_full():  # on one machine, that is why it has stopped
            return DiskFull(f"{self._server} cannot be reached. {FULL_DISK}")
        return Unavailable(f"{self._server} cannot be reached. Try again shortly.")

    def _silent(self) -> Unavailable:
        return Unavailable(f"{self._server} does not answer. Try again shortly.")
