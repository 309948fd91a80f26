"""Jobs as the API sees them: added, read, cancelled and deleted."""

import hashlib
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from bnserve.errors import BnserveError, quote
from bnserve_store.errors import Conflict, NotFound, QueueFull, Unavailable
from bnserve_store.jobs.broker import Broker
from bnserve_store.jobs.records import (
    ACTIVE,
    ALL,
    DURATION_BUCKETS,
    ENDINGS,
    EXPIRING,
    TOTALS,
    Job,
    JobRecords,
    Order,
    job_key,
    lease_key,
    missing_job,
)
from bnserve_store.records import PAGE_SIZE, Page, dump_record, load_record, page_span, record_of, time_text
from bnserve_store.redis.server import RedisServer, key
from bnserve_store.settings import Settings


@dataclass(frozen=True)
class Idempotency:
    """A client's key, and a digest of the request that it came with."""

    key: str
    request: str

    @property
    def redis_key(self) -> str:
        return key("idempotency", hashlib.sha256(self.key.encode()).hexdigest())


@dataclass(frozen=True)
class Durations:
    """A histogram of the time from a job's start to its end. `buckets` are cumulative, by upper bound."""

    count: int
    seconds: float
    buckets: Mapping[int, int]


@dataclass(frozen=True)
class JobFigures:
    """For all workers together. `finished` is by status, and counts up for as long as Redis has its data."""

    queued: int
    running: int
    finished: Mapping[str, Durations]


class Jobs:
    def __init__(self, redis: RedisServer, broker: Broker, settings: Settings) -> None:
        self._redis = redis
        self._settings = settings
        self._broker = broker
        self.records = JobRecords(redis, settings.job_retention_seconds)

    def add(self, order: Order, idempotency: Idempotency | None = None) -> Job:
        learner = order.spec["learner"] if order.replay is None else "replay"
        job = Job(uuid.uuid4().hex, order.name, learner, order.datasets, time_text())

        def attempt(batch: Any) -> Job:
            if earlier := self.admit(idempotency):
                return earlier
            batch.multi()
            batch.hset(job_key(job.id), mapping={"job": dump_record(job), "order": dump_record(order)})
            batch.zadd(ALL, {job.id: time.time()}).zadd(ACTIVE, {job.id: time.time()})
            if idempotency is not None:
                seconds = self._settings.job_retention_seconds
                batch.set(idempotency.redis_key, f"{job.id} {idempotency.request}", ex=seconds)
            return job

        with self._redis.connect() as client:
            added: Job = client.transaction(attempt, ALL, value_from_callable=True)
        if added is job:
            with suppress(Unavailable):  # the record is what counts: workers find a job that has no message
                self.send(job.id)
        return added

    def admit(self, idempotency: Idempotency | None) -> Job | None:
        """The job that this request has already made, if any. Otherwise the queue must have room."""
        with self._redis.connect() as client:
            active = client.zcard(ACTIVE)  # first: the job that fills the queue may be this request's own
            earlier = idempotency and client.get(idempotency.redis_key)
        if idempotency and earlier:
            job_id, request = earlier.decode().split()
            if request != idempotency.request:
                raise BnserveError("This Idempotency-Key was already used for a different request.")
            with suppress(NotFound):
                return self.get(job_id)
        if active >= self._settings.max_queue:
            raise QueueFull(f"The queue is full, with {active} jobs. Try again when some have finished.")
        return None

    def send(self, job_id: str) -> None:
        self._broker.send_job(job_id)

    def get(self, job_id: str) -> Job:
        for job in self._read([job_id]):
            if job is not None:
                return job
        raise missing_job(job_id)

    def list(
        self,
        limit: int = PAGE_SIZE,
        page: str | None = None,
        model: str | None = None,
        status: str | None = None,
    ) -> Page[Job]:
        """Newest first."""
        self.prune()
        matches: list[Job] = []
        for start in count(page_span(limit, page).start, limit + 1):
            with self._redis.connect() as client:
                ids = [job_id.decode() for job_id in client.zrevrange(ALL, start, start + limit)]
            for position, job in enumerate(self._read(ids), start):
                if job is not None and model in (None, job.model) and status in (None, job.status):
                    if len(matches) == limit:
                        return Page(matches, str(position))
                    matches.append(job)
            if len(ids) <= limit:
                break
        return Page(matches, None)

    def cancel(self, job_id: str) -> Job:
        """A job that has ended, or has begun to register its version, is left as it is."""

        def decide(job: Job, batch: Any) -> Job:
            return job if job.ended or batch.hexists(job_key(job_id), "result") else job.ending("cancelled")

        return self.records.change(job_id, decide)

    def delete(self, job_id: str) -> None:
        if not self.get(job_id).ended:
            raise Conflict(f"The job {quote(job_id)} has not ended. Cancel it first.")
        with self._redis.connect() as client:
            _remove(client, [job_id])

    def active(self) -> dict[str, Order]:
        """The orders of queued and running jobs by id, oldest first."""
        with self._redis.connect() as client:
            ids = self._active_ids(client)
            batch = client.pipeline()
            for job_id in ids:
                batch.hget(job_key(job_id), "order")
            return {
                job_id: Order.load(order) for job_id, order in zip(ids, batch.execute(), strict=True) if order
            }

    def unheld(self) -> Sequence[str]:
        """The ids of unfinished jobs that no worker holds, oldest first."""
        with self._redis.connect() as client:
            ids = self._active_ids(client)
            leases = client.mget([lease_key(job_id) for job_id in ids]) if ids else []
        return [job_id for job_id, lease in zip(ids, leases, strict=True) if lease is None]

    def prune(self) -> None:
        """Take expired jobs off the list. Their records go too: Redis's own clock may be behind ours."""
        with self._redis.connect() as client:
            if expired := client.zrangebyscore(EXPIRING, 0, time.time(), start=0, num=10_000):
                _remove(client, [job_id.decode() for job_id in expired])

    def figures(self) -> JobFigures:
        queued = len(self.unheld())
        with self._redis.connect() as client:
            active, stored = client.pipeline().zcard(ACTIVE).hgetall(TOTALS).execute()
        totals = {name.decode(): float(value) for name, value in stored.items()}
        finished: dict[str, Durations] = {
            status: Durations(
                int(totals.get(f"{status}:count", 0)),
                totals.get(f"{status}:seconds", 0.0),
                {bound: int(totals.get(f"{status}:{bound}", 0)) for bound in DURATION_BUCKETS},
            )
            for status in ENDINGS
        }
        return JobFigures(queued, max(active - queued, 0), finished)

    def _read(self, ids: Sequence[str]) -> Sequence[Job | None]:
        with self._redis.connect() as client:
            batch = client.pipeline()
            for job_id in ids:
                batch.hget(job_key(job_id), "job").exists(lease_key(job_id))
            answers = batch.execute()
        return [_as_seen(stored, held) for stored, held in zip(answers[::2], answers[1::2], strict=True)]

    @staticmethod
    def _active_ids(client: Any) -> Sequence[str]:
        return [job_id.decode() for job_id in client.zrange(ACTIVE, 0, -1)]


def _remove(client: Any, ids: Sequence[str]) -> None:
    client.pipeline().delete(*map(job_key, ids)).zrem(ALL, *ids).zrem(EXPIRING, *ids).execute()


def _as_seen(stored: bytes | None, held: bool) -> Job | None:
    if stored is None:
        return None
    job = record_of(Job, load_record(stored))
    if job.status == "running" and not held:
        return replace(job, status="queued", stage="waiting for another worker", progress=0.0)
    return job
