"""A Redis stream for each logged model, in which entries wait for a worker to put them on the shelf."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bnserve_store.mlflow.versions import Version
from bnserve_store.monitoring.counts import version_token
from bnserve_store.monitoring.periods import DAY
from bnserve_store.redis.server import RedisServer, key

MOST_WAITING_BYTES = 2**27

_WAITING = key("log", "waiting")  # the names whose streams are not empty
_UNPUBLISHED = key("log", "unpublished")  # the names with outcomes that MLflow has not heard of
_ALIVE_SECONDS = 60
_MESSAGES_AT_ONCE = 16
# A sender numbers its messages, so one that is sent again after a timeout is added once.
_ADD = """
local deleted, stream, state, waiting, alive = unpack(KEYS)
local name, sender, number, rows, lost, data, most_bytes, alive_seconds = unpack(ARGV)
if redis.call('EXISTS', deleted) == 1 then return 1 end
if tonumber(redis.call('HGET', state, sender) or 0) >= tonumber(number) then return 1 end
redis.call('HSET', state, sender, number)
redis.call('SET', alive, 1, 'EX', alive_seconds)
redis.call('HINCRBY', state, 'lost', lost)
if rows == '0' then return 1 end
if tonumber(redis.call('HGET', state, 'bytes') or 0) > tonumber(most_bytes) then
    redis.call('HINCRBY', state, 'lost', rows)
    return 0
end
redis.call('XADD', stream, '*', 'data', data)
redis.call('HINCRBY', state, 'bytes', #data)
redis.call('HINCRBY', state, 'logged', rows)
redis.call('SADD', waiting, name)
return 1
"""
_REMOVE = """
local stream, state, waiting = unpack(KEYS)
for i = 2, #ARGV, 2 do
    if redis.call('XDEL', stream, ARGV[i]) == 1 then redis.call('HINCRBY', state, 'bytes', -ARGV[i + 1]) end
end
if redis.call('XLEN', stream) == 0 then redis.call('SREM', waiting, ARGV[1]) end
"""


@dataclass(frozen=True)
class Parcel:
    """Entries on their way to Redis, with the number of rows that their sender had to drop before them."""

    version: Version
    number: int
    data: bytes
    rows: int
    lost: int

    @classmethod
    def of(cls, version: Version, number: int, lines: Sequence[bytes], rows: int, lost: int) -> "Parcel":
        return cls(version, number, zlib.compress(b"\n".join(lines), 1), rows, lost)


class StreamMessage(NamedTuple):
    """`position` grows along the stream."""

    id: bytes
    position: tuple[int, ...]
    data: bytes

    @property
    def lines(self) -> list[bytes]:
        return zlib.decompress(self.data).split(b"\n")


class LogStream:
    def __init__(self, redis: RedisServer) -> None:
        self._redis = redis

    def add(self, sender: str, parcel: Parcel) -> bool:
        """False if the stream is full. The rows are then counted as lost."""
        name = parcel.version.model
        keys = _deleted_key(parcel.version), *_keys(name), _WAITING, _alive_key(sender)
        content = parcel.number, parcel.rows, parcel.lost, parcel.data
        with self._redis.connect() as client:
            limits = MOST_WAITING_BYTES, _ALIVE_SECONDS
            return bool(client.eval(_ADD, len(keys), *keys, name, f"sender:{sender}", *content, *limits))

    def stay(self, sender: str) -> None:
        with self._redis.connect() as client:
            client.set(_alive_key(sender), 1, ex=_ALIVE_SECONDS)

    def leave(self, sender: str, names: Sequence[str]) -> None:
        """For a process that has sent all that it had."""
        with self._redis.connect() as client:
            for name in names:
                client.hdel(_keys(name)[1], f"sender:{sender}")

    def figures(self, name: str) -> tuple[int, int, int]:
        """The rows that were logged, those that were lost, and the senders that vanished without leaving."""
        with self._redis.connect() as client:
            state = {field.decode(): int(value) for field, value in client.hgetall(_keys(name)[1]).items()}
            senders = [
                _alive_key(field.removeprefix("sender:")) for field in state if field.startswith("sender:")
            ]
            alive = client.exists(*senders) if senders else 0
        return state.get("logged", 0), state.get("lost", 0), len(senders) - alive

    def waiting(self) -> list[str]:
        with self._redis.connect() as client:
            return [name.decode() for name in client.smembers(_WAITING)]

    def messages(self, name: str) -> Iterator[StreamMessage]:
        """Those that are there now, oldest first."""
        stream, start = _keys(name)[0], b"-"
        with self._redis.connect() as client:
            newest = client.xrevrange(stream, count=1)
        while newest:
            with self._redis.connect() as client:
                some = client.xrange(stream, start, newest[0][0], count=_MESSAGES_AT_ONCE)
            for message_id, fields in some:
                yield StreamMessage(message_id, tuple(map(int, message_id.split(b"-"))), fields[b"data"])
            if not some or some[-1][0] == newest[0][0]:
                return
            start = b"(" + some[-1][0]

    def remove(self, name: str, messages: Sequence[StreamMessage]) -> None:
        sizes = [part for message in messages for part in (message.id, len(message.data))]
        with self._redis.connect() as client:
            client.eval(_REMOVE, 3, *_keys(name), _WAITING, name, *sizes)

    def mark_unpublished(self, name: str, unpublished: bool = True) -> None:
        with self._redis.connect() as client:
            (client.sadd if unpublished else client.srem)(_UNPUBLISHED, name)

    def unpublished(self) -> list[str]:
        with self._redis.connect() as client:
            return [name.decode() for name in client.smembers(_UNPUBLISHED)]

    def forget(self, name: str, versions: Sequence[Version]) -> None:
        """What processes still hold of these versions will be passed over."""
        with self._redis.connect() as client:
            batch = client.pipeline()
            for version in versions:
                batch.set(_deleted_key(version), 1, ex=DAY)
            batch.delete(*_keys(name)).srem(_WAITING, name).srem(_UNPUBLISHED, name).execute()


def _keys(name: str) -> tuple[str, str]:
    return key("log", "stream", name), key("log", "state", name)


def _alive_key(sender: str) -> str:
    return key("log", "alive", sender)


def _deleted_key(version: Version) -> str:
    return key("unlogged", version_token(version))
