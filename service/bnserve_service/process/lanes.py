"""How a process shares out its threads, so that slow work never holds up a prediction."""

import threading

from bnserve_store.errors import Unavailable

# More at once would finish no sooner, and each may take as much memory as inference allows.
_COMPUTING_AT_ONCE = 4


class Lanes:
    """Slow requests may fill three quarters of the threads. Those that compute wait for `computing`."""

    def __init__(self, threads: int) -> None:
        self._slow = threading.BoundedSemaphore(max(threads * 3 // 4, 1))
        self.computing = threading.BoundedSemaphore(_COMPUTING_AT_ONCE)

    def enter_slow(self) -> None:
        # A request that waited here would hold the very thread that this is meant to keep free.
        if not self._slow.acquire(blocking=False):
            raise Unavailable("The server is busy with other long requests. Try again shortly.")

    def leave_slow(self) -> None:
        self._slow.release()
