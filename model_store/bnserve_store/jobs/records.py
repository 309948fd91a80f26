"""A job as plain values, and how its record lies in Redis."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from bnserve.core.options import parse
from bnserve.errors import BnserveError, quote, quote_all
from bnserve.learning.learner import find_learner
from bnserve.learning.learners.table import LEARNERS
from bnserve.learning.spec import TrainingSpec
from bnserve_store.errors import NotFound
from bnserve_store.mlflow.versions import Version
from bnserve_store.records import (
    dump_record,
    given_fields,
    load_record,
    record_of,
    seconds_of,
    time_text,
    unknown_fields,
)
from bnserve_store.redis.server import RedisServer, key

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Promote = Literal["never", "always", "if_better"]

ENDINGS: tuple[Status, ...] = ("succeeded", "failed", "cancelled")
DURATION_BUCKETS = (1, 5, 15, 60, 300, 1800, 7200)

ALL = key("jobs", "all")  # by the time of submission
ACTIVE = key("jobs", "active")  # likewise
EXPIRING = key("jobs", "expiring")  # by the time of expiry
LEFTOVERS = key("jobs", "untidy")  # jobs and imports that may have left something in MLflow
TOTALS = key("jobs", "totals")


@dataclass(frozen=True)
class Job:
    """`progress` runs from 0 to 1. The fields from `version` on are filled when the job succeeds."""

    id: str
    model: str
    learner: str
    datasets: Sequence[str]
    created_at: str
    status: Status = "queued"
    stage: str = "queued"
    progress: float = 0.0
    attempts: int = 0
    started_at: str | None = None
    finished_at: str | None = None
    error: str | None = None
    version: int | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    per_class: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    evaluation: str | None = None
    validation: Mapping[str, Any] | None = None
    leaderboard: Sequence[Mapping[str, Any]] = ()
    promotion: Mapping[str, Any] | None = None
    warnings: Sequence[str] = ()
    mlflow_url: str | None = None
    replay: Mapping[str, Any] | None = None

    @property
    def ended(self) -> bool:
        return self.status in ENDINGS

    def ending(self, status: Status, **changes: Any) -> "Job":
        return replace(self, status=status, stage=status, finished_at=time_text(), **changes)


@dataclass(frozen=True)
class Pin:
    """A version as it was at submission."""

    name: str
    number: int
    source: str
    target: str | None

    @classmethod
    def of(cls, version: Version) -> "Pin":
        return cls(version.model, version.version, version.source, version.target)

    @property
    def ref(self) -> str:
        return f"{self.name}:{self.number}"


@dataclass(frozen=True)
class Order:
    """What a job was asked to do. `spec` is a `TrainingSpec` as `stored_spec` gives it.

    With `replay`, a span of time, nothing is trained: `base` is scored on the log of that time.
    `unknown` names the fields that a later release has stored. The API can ignore them; a worker cannot.
    """

    name: str
    datasets: Sequence[str]
    spec: Mapping[str, Any]
    promote: Promote
    champion: Pin | None
    base: Pin | None
    allow_changes: bool = False
    replay: Mapping[str, float] | None = None
    unknown: Sequence[str] = ()

    @classmethod
    def load(cls, stored: bytes) -> "Order":
        record = load_record(stored)
        pins = {name: record[name] and record_of(Pin, record[name]) for name in ("champion", "base")}
        return record_of(cls, {**record, **pins, "unknown": tuple(unknown_fields(cls, record))})

    @property
    def needs(self) -> set[str]:
        """Every dataset that the job will read."""
        return {*self.datasets, self.spec["evaluation"]["dataset"]} - {None}

    def training_spec(self) -> TrainingSpec:
        """Raises `BnserveError` if the order asks for anything that this release does not know."""
        if self.unknown:
            raise BnserveError(f"Unknown field {quote_all(self.unknown)}.")
        if self.promote not in get_args(Promote):
            raise BnserveError(f"Unknown rule of promotion {quote(self.promote)}.")
        spec = parse(TrainingSpec, self.spec, "field")
        parse(find_learner(spec.learner, LEARNERS).options, spec.options)
        return spec


def stored_spec(spec: TrainingSpec) -> dict[str, Any]:
    """What was asked for, and the few fields that every order of format 1 has."""
    always = ("target", "learner", "options", "columns", "discretizer", "bins")
    evaluation = {"dataset": None, **given_fields(spec.evaluation)}
    return {**{name: getattr(spec, name) for name in always}, **given_fields(spec), "evaluation": evaluation}


class JobRecords:
    """A job is a hash of `job`, `order` and, once its model is logged, `result`."""

    def __init__(self, redis: RedisServer, retention_seconds: int) -> None:
        self._redis = redis
        self._retention = retention_seconds

    def change(self, job_id: str, decide: Callable[[Job, Any], Job]) -> Job:
        """Replace a job at once, or not at all.

        `decide` gets the job and a pipeline on which to read. It may then call `multi()` and add writes.
        """

        def attempt(batch: Any) -> Job:
            stored = batch.hget(job_key(job_id), "job")
            if stored is None:
                raise missing_job(job_id)
            old = record_of(Job, load_record(stored))
            new = decide(old, batch)
            if not batch.explicit_transaction:
                batch.multi()
            if new != old:
                batch.hset(job_key(job_id), "job", dump_record(new, over=stored))
            if new.ended and not old.ended:
                self._close(new, batch)
            return new

        with self._redis.connect() as client:
            job: Job = client.transaction(attempt, job_key(job_id), value_from_callable=True)
        return job

    def _close(self, job: Job, batch: Any) -> None:
        batch.zrem(ACTIVE, job.id).delete(lease_key(job.id))
        batch.expire(job_key(job.id), self._retention).zadd(EXPIRING, {job.id: time.time() + self._retention})
        seconds = 0.0 if job.started_at is None else time.time() - seconds_of(job.started_at)
        batch.hincrby(TOTALS, f"{job.status}:count").hincrbyfloat(TOTALS, f"{job.status}:seconds", seconds)
        for bound in DURATION_BUCKETS:
            batch.hincrby(TOTALS, f"{job.status}:{bound}", int(seconds <= bound))


def job_key(job_id: str) -> str:
    return key("job", job_id)


def lease_key(job_id: str) -> str:
    return key("lease", job_id)


def missing_job(job_id: str) -> NotFound:
    return NotFound(f"There is no job {quote(job_id)}. Finished jobs are kept only for a time.")
