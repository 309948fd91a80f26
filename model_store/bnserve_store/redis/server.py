"""The connection to Redis: one reading of its URL, short timeouts, failover, and one kind of error."""

import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, MovedError
from redis.retry import Retry

from bnserve.errors import BnserveError
from bnserve_store.errors import DiskFull, Unavailable, Unsuitable
from bnserve_store.process.breaker import Breaker
from bnserve_store.settings import Settings, variable_of

_URL = variable_of("redis_url")
_PROBE_SECONDS = 1
_CLUSTER_ERRORS = (ClusterCrossSlotError, ClusterDownError, MovedError)


def key(*parts: object) -> str:
    return ":".join(map(str, ("bnserve", *parts)))


def connection_options(settings: Settings) -> dict[str, Any]:
    """What the URL says, as redis-py reads it. Celery is given these, as it reads URLs in another way."""
    try:
        options: dict[str, Any] = parse_url(settings.redis_url)  # type: ignore[no-untyped-call]
        redis.ConnectionPool(**options).make_connection()  # checks the options, and connects to nothing
    except (TypeError, ValueError, redis.RedisError) as error:
        raise BnserveError(f"{_URL} has an option that cannot be used: {error}") from None
    return options


class RedisServer:
    """After a failover the old primary is a replica, and open connections still lead to it. So a write is
    tried once a second, and all connections are replaced when any write meets a replica."""

    def __init__(self, settings: Settings) -> None:
        timeout = settings.redis_timeout_seconds
        self._breaker = Breaker("Redis", timeout)
        self._options = {
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
            **connection_options(settings),
            "retry": Retry(NoBackoff(), 0),
            "protocol": 2,
            "decode_responses": False,
        }
        self._next_probe = 0.0
        self._reconnect()

    @contextmanager
    def connect(self) -> Iterator[Any]:
        """The client, whose failures become `Unavailable`. (Its own types mix plain and awaited answers.)"""
        self._breaker.admit()
        try:
            if time.monotonic() > self._next_probe:
                self._next_probe = time.monotonic() + _PROBE_SECONDS
                with suppress(redis.ResponseError):  # it may still serve a read
                    self._probe()
            yield self._client
        except redis.TimeoutError as error:
            self._reconnect()  # the address may lead to another server by now
            raise self._breaker.timed_out() from error
        except redis.AuthenticationError as error:
            raise Unsuitable(f"Redis does not accept the user name and password in {_URL}.") from error
        except redis.ConnectionError as error:
            if isinstance(cause := error.__context__, ssl.SSLCertVerificationError):
                raise Unsuitable(
                    f"Redis's certificate is not trusted: {cause.verify_message.rstrip('.')}. For an "
                    f"authority of your own, add ?ssl_ca_certs=FILE to {_URL}."
                ) from error
            raise self._breaker.refused() from error
        except redis.ResponseError as error:
            if isinstance(error, redis.ReadOnlyError):
                self._reconnect()
            raise _refusal(error) from error
        self._breaker.answered()

    def ping(self) -> None:
        """Passes only if Redis takes writes."""
        with self.connect():
            self._probe()

    def take_turn(self, task: str, seconds: float) -> bool:
        """True for one caller in each period, among all processes."""
        with self.connect() as client:
            return bool(client.set(key("turn", task), 1, nx=True, px=int(seconds * 1000)))

    def _probe(self) -> None:
        """Deletes two keys that never exist. A replica refuses that, and so does a cluster."""
        absent = key("absent", 1), key("absent", 2)
        try:
            self._client.delete(*absent)
        except redis.ReadOnlyError:
            self._reconnect()
            self._client.delete(*absent)

    def _reconnect(self) -> None:
        """Other threads finish with the old connections, which close when the last lets go of them."""
        self._client = redis.Redis.from_pool(redis.ConnectionPool(**self._options))


def _refusal(error: redis.ResponseError) -> Unavailable:
    if isinstance(error, _CLUSTER_ERRORS) or "cluster mode" in str(error):
        return Unsuitable(f"Redis Cluster is not supported. Point {_URL} at a Redis with cluster mode off.")
    if isinstance(error, redis.exceptions.NoPermissionError) or "DB index" in str(error):
        return Unsuitable(f"Redis refuses what {_URL} asks for: {error}")
    if "No space left" in str(error):
        return DiskFull("Redis's disk is full. Free some space, and try again.")
    return Unavailable(f"Redis refuses to work: {error}")  # it is out of memory, or still a replica
