"""Tallies of each version's traffic in Redis, by the hour, and the latest verdicts on them.

Each process writes its whole tally of an hour to a field of its own, so a repeat counts nothing twice.
"""

import hashlib
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bnserve.core.kernels import Floats
from bnserve_store.mlflow.versions import Version
from bnserve_store.monitoring.periods import DAY, HOUR, Span
from bnserve_store.records import dump_record, load_record, record_of
from bnserve_store.redis.server import RedisServer, key

_NUMBER = np.dtype("<f8")
_HOURS_AT_ONCE = 24
_GAUGES = key("drift-gauges")
_GAUGE_SECONDS = HOUR
_WRITE = """
if redis.call('EXISTS', KEYS[1]) == 0 then
    redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
    if ARGV[3] then redis.call('EXPIREAT', KEYS[2], ARGV[3]) end
end
"""


@dataclass(frozen=True)
class DriftGauges:
    """Of a version's latest traffic. `features` has the distance of each that drifted."""

    model: str
    version: int
    rows: int
    drifted: bool
    measured_at: float
    features: Mapping[str, float] = field(default_factory=dict)
    expected_accuracy: float | None = None
    held_out_accuracy: float | None = None
    expected_error: float | None = None
    held_out_error: float | None = None


class TrafficCounts:
    def __init__(self, redis: RedisServer, retention_seconds: int) -> None:
        self._redis = redis
        self._retention = retention_seconds

    def write(self, version: Version, hour: int, writer: str, counts: Floats) -> None:
        """`hour` is its first second. What a process still holds of a deleted version is passed over."""
        packed = zlib.compress(counts.astype(_NUMBER).tobytes(), 1)
        keys = _deleted_key(version), _hour_key(version, hour)
        with self._redis.connect() as client:
            client.eval(_WRITE, 2, *keys, writer, packed, hour + HOUR + self._retention)

    def by_hour(self, version: Version, span: Span, size: int) -> Iterator[tuple[int, Floats]]:
        """The hours that touch the span and had traffic, the latest first, each with `size` counts."""
        now = time.time()
        first, last = max(span.since, now - self._retention - HOUR), min(span.until - 1e-3, now + HOUR)
        hours = range(int(last // HOUR) * HOUR, int(first) - HOUR, -HOUR)
        for start in range(0, len(hours), _HOURS_AT_ONCE):
            some = hours[start : start + _HOURS_AT_ONCE]
            with self._redis.connect() as client:
                batch = client.pipeline(transaction=False)
                for hour in some:
                    batch.hvals(_hour_key(version, hour))
                answers = batch.execute()
            for hour, packed in zip(some, answers, strict=True):
                tallies = (np.frombuffer(zlib.decompress(one), _NUMBER) for one in packed)
                if fitting := [one for one in tallies if len(one) == size]:  # another release's may not fit
                    yield hour, np.sum(fitting, axis=0)

    def set_gauges(self, version: Version, gauges: DriftGauges) -> None:
        with self._redis.connect() as client:
            client.eval(_WRITE, 2, _deleted_key(version), _GAUGES, version.ref, dump_record(gauges))

    def gauges(self) -> list[DriftGauges]:
        """Of the versions that had traffic in the last hour."""
        with self._redis.connect() as client:
            stored = {
                ref: record_of(DriftGauges, load_record(one)) for ref, one in client.hgetall(_GAUGES).items()
            }
            if stale := {
                ref for ref, one in stored.items() if one.measured_at < time.time() - _GAUGE_SECONDS
            }:
                client.hdel(_GAUGES, *stale)
        return [one for ref, one in sorted(stored.items()) if ref not in stale]

    def forget(self, name: str, versions: Sequence[Version], number: int | None = None) -> None:
        """Remove the counts of one version or, without a `number`, of all that the name has had."""
        with self._redis.connect() as client:
            for version in versions:
                client.pipeline().set(_deleted_key(version), 1, ex=DAY).hdel(_GAUGES, version.ref).execute()
            if hours := list(client.scan_iter(key("counts", name, number or "*", "*"), count=10_000)):
                client.delete(*hours)


def version_token(version: Version) -> str:
    """Tells a version from an earlier one of the same name and number."""
    return hashlib.sha256(f"{version.source} {version.created_at}".encode()).hexdigest()[:12]


def _hour_key(version: Version, hour: int) -> str:
    return key("counts", version.model, version.version, version_token(version), hour)


def _deleted_key(version: Version) -> str:
    return key("uncounted", version_token(version))
