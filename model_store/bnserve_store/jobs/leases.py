"""A worker's hold on a job. Only the holder of the latest attempt can change the job."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from bnserve.errors import BnserveError, Cancelled
from bnserve_store.errors import NotFound, Unavailable
from bnserve_store.jobs.broker import QUEUE
from bnserve_store.jobs.queue import Jobs
from bnserve_store.jobs.records import LEFTOVERS, Job, Order, job_key, lease_key
from bnserve_store.records import dump_record, load_record, seconds_of, time_text, unknown_fields
from bnserve_store.redis.server import RedisServer
from bnserve_store.settings import Settings

_HEARTBEAT_SECONDS = 0.3
_NEEDS_ANOTHER_RELEASE = "waiting for a worker of the same release as the API"


class Lease:
    """Its methods raise `Cancelled` once the job is cancelled, or has gone to another worker.

    `result` is what an earlier attempt committed, if it got that far.
    """

    def __init__(self, jobs: Jobs, seconds: float, job: Job, order: Order, result: Mapping[str, Any] | None):
        self.job = job
        self.order = order
        self.result = result
        self._records = jobs.records
        self._milliseconds = int(seconds * 1000)
        self._stage, self._progress = job.stage, job.progress
        self._lost = False

    def report(self, stage: str, fraction: float | None = None) -> None:
        """Cheap, and safe from any thread: the next heartbeat stores it."""
        if self._lost:
            raise Cancelled
        self._stage, self._progress = stage, max(self._progress, round(fraction or 0.0, 3))

    def renew(self) -> None:
        self._change(lambda job: replace(job, stage=self._stage, progress=self._progress))

    def commit(self, result: Mapping[str, Any]) -> None:
        """From here on the job cannot be cancelled, and any worker can finish it without training again."""
        self._change(lambda job: job, result=dump_record(result))

    def succeed(self, **outcome: Any) -> None:
        unknown = unknown_fields(Job, outcome)  # a worker of a later release may have committed the outcome
        known = {name: value for name, value in outcome.items() if name not in unknown}
        self._change(lambda job: job.ending("succeeded", progress=1.0, **known))

    def fail(self, error: str) -> None:
        self._change(lambda job: job.ending("failed", error=error))

    def release(self) -> None:
        """Hand the job back, with nothing held against it."""
        self._change(lambda job: replace(job, status="queued", stage="queued", progress=0.0))

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            with suppress(Cancelled):
                while not done.wait(_HEARTBEAT_SECONDS):
                    with suppress(Unavailable):
                        self.renew()

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _change(self, update: Callable[[Job], Job], **fields: bytes) -> None:
        def decide(job: Job, batch: Any) -> Job:
            if job.status != "running" or job.attempts != self.job.attempts:
                raise Cancelled
            changed = update(job)
            batch.multi()
            if changed.status == "running":
                batch.set(lease_key(job.id), 1, px=self._milliseconds)
            else:
                batch.delete(lease_key(job.id))
            if fields:
                batch.hset(job_key(job.id), mapping=fields)
            return changed

        try:
            self._records.change(self.job.id, decide)
        except (Cancelled, NotFound):
            self._lost = True
            raise Cancelled from None


class Leases:
    def __init__(self, redis: RedisServer, jobs: Jobs, settings: Settings) -> None:
        self._redis = redis
        self._jobs = jobs
        self._settings = settings

    def claim(self, job_id: str) -> Lease | None:
        """None where there is nothing to do: the job has ended, or is another worker's."""
        with suppress(Cancelled, NotFound):
            job = self._jobs.records.change(job_id, self._take)
            with self._redis.connect() as client:
                order, result = client.hmget(job_key(job_id), "order", "result")
            if job.status == "running":
                seconds = self._settings.lease_seconds
                return Lease(self._jobs, seconds, job, Order.load(order), result and load_record(result))
        return None

    def resend_dropped(self) -> list[str]:
        """Send each unfinished job that no worker holds and that has no message in the queue."""
        unheld = self._jobs.unheld()
        with self._redis.connect() as client:
            waiting = b"".join(client.lrange(QUEUE, 0, -1)) if unheld else b""
        dropped = [job_id for job_id in unheld if job_id.encode() not in waiting]
        for job_id in dropped:
            self._jobs.send(job_id)
        return dropped

    def mark_leftovers(self, job: Job) -> None:
        """Note that an attempt may have left a part of a run, or a second version, in MLflow."""
        with suppress(Unavailable), self._redis.connect() as client:
            self._mark_leftovers(job.model, job.id, client)

    @contextmanager
    def leftovers_unless_done(self, name: str, origin: str) -> Iterator[None]:
        """The same for an import, which no other process would take up if this one died."""
        with self._redis.connect() as client:
            mark = self._mark_leftovers(name, origin, client)
        yield
        with suppress(Unavailable), self._redis.connect() as client:
            client.zrem(LEFTOVERS, mark)

    def clean_leftovers(self, clean: Callable[[str, str], None]) -> None:
        """Call `clean(name, origin)` for each marked import, and each marked job that has ended."""
        with self._redis.connect() as client:
            due = client.zrangebyscore(LEFTOVERS, 0, time.time())
        active = self._jobs.active() if due else {}
        for mark in due:
            name, origin, _ = mark.decode().split()
            if origin not in active:
                clean(name, origin)
                with self._redis.connect() as client:
                    client.zrem(LEFTOVERS, mark)

    def _mark_leftovers(self, name: str, origin: str, client: Any) -> str:
        # Not at once: a request that its sender gave up on may still take effect.
        due = time.time() + self._settings.lease_seconds
        mark = f"{name} {origin} {due:.3f}"
        client.zadd(LEFTOVERS, {mark: due})
        return mark

    def _take(self, job: Job, batch: Any) -> Job:
        if job.ended or batch.exists(lease_key(job.id)):
            raise Cancelled
        try:
            Order.load(batch.hget(job_key(job.id), "order")).training_spec()
        except BnserveError as unknown:  # the API has checked the request, so the API is of another release
            return self._leave_to_another(job, unknown)
        worker_was_lost = job.status == "running"
        losses = int(batch.hget(job_key(job.id), "losses") or 0) + worker_was_lost
        only_registering_is_left = batch.hexists(job_key(job.id), "result")
        batch.multi()
        batch.hset(job_key(job.id), "losses", losses)
        if worker_was_lost:
            self._mark_leftovers(job.model, job.id, batch)
        if losses >= self._settings.max_attempts * (2 if only_registering_is_left else 1):
            return job.ending("failed", error=_lost_too_often(losses, job.stage))
        batch.set(lease_key(job.id), 1, px=int(self._settings.lease_seconds * 1000))
        started = job.started_at or time_text()
        return replace(
            job,
            status="running",
            stage="starting",
            progress=0.0,
            attempts=job.attempts + 1,
            started_at=started,
        )

    def _leave_to_another(self, job: Job, unknown: BnserveError) -> Job:
        """The job is sent again until a worker that understands it takes it, or its time is up."""
        if (
            job.stage == _NEEDS_ANOTHER_RELEASE
            and time.time() - seconds_of(job.created_at) > self._settings.outage_seconds
        ):
            return job.ending("failed", error=f"No worker is of a release that knows this request. {unknown}")
        return replace(job, status="queued", stage=_NEEDS_ANOTHER_RELEASE, progress=0.0)


def _lost_too_often(losses: int, stage: str) -> str:
    return (
        f"The worker died or froze on each of {losses} tries at this job, last in the stage '{stage}'. The "
        "likely cause is too little memory: use fewer rows or columns, or give the worker more."
    )
