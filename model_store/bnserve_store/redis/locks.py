"""One lock for each model name. Every change to a model's versions and aliases is made under it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis.exceptions import LockError

from bnserve.errors import quote
from bnserve_store.errors import Unavailable
from bnserve_store.redis.server import RedisServer, key

# Called just before each write. It stops the write, by raising, if the caller has lost the right to it.
Confirm = Callable[[], None]

_POLL_SECONDS = 0.02
_RENEWALS_A_TERM = 5


class ModelLocks:
    """A lock lasts for as long as its holder renews it, and lapses `seconds` after the holder has died."""

    def __init__(self, redis: RedisServer, seconds: float) -> None:
        self._redis = redis
        self._seconds = seconds

    @contextmanager
    def hold(self, name: str) -> Iterator[Confirm]:
        """Wait for a model's lock. Once it is held, a short pause of Redis stops nothing."""
        self._redis.ping()  # a frozen Redis would grant the lock when it wakes, to a caller who has left
        with self._redis.connect() as client:
            lock = client.lock(
                key("lock", "champion", name), self._seconds, _POLL_SECONDS, thread_local=False
            )
            if not lock.acquire(blocking_timeout=2 * self._seconds):
                raise Unavailable(f"Another change to {quote(name)} is under way. Try again shortly.")
        term = _Term(self._redis, lock, self._seconds)
        threading.Thread(target=term.renew_until_ended, daemon=True).start()
        try:
            yield term.confirm
        finally:
            term.end()


class _Term:
    """The time for which a lock is sure to be ours, by this process's own clock."""

    def __init__(self, redis: RedisServer, lock: Any, seconds: float) -> None:
        self._redis = redis
        self._lock = lock
        self._seconds = seconds
        self._pause = seconds / _RENEWALS_A_TERM
        self._deadline = time.monotonic() + seconds
        self._ended = threading.Event()

    def confirm(self) -> None:
        if time.monotonic() > self._deadline - self._pause:  # the write needs time too
            raise Unavailable("The model's lock in Redis ran out before the change was made. Try again.")

    def renew_until_ended(self) -> None:
        try:
            while not self._ended.wait(self._pause):
                asked_at = time.monotonic()
                with suppress(Unavailable), self._redis.connect():
                    self._lock.reacquire()
                    self._deadline = asked_at + self._seconds
        except LockError:  # it has lapsed, or Redis has lost it
            self._deadline = 0.0

    def end(self) -> None:
        self._ended.set()
        with suppress(Unavailable, LockError), self._redis.connect():
            self._lock.release()
