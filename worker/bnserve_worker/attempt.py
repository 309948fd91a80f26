"""One worker's attempt at one job: train and log, commit, then register and promote.

Until the commit, an interrupted attempt counts for nothing. Every step after it is safe to repeat.
"""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar

from bnserve.errors import BnserveError, Cancelled
from bnserve.learning.results import Trained
from bnserve_store.actions.held_out import keep_held_out
from bnserve_store.actions.monitoring.replay import run_replay
from bnserve_store.actions.promote import Claim, add_version, make_claim
from bnserve_store.errors import Unavailable
from bnserve_store.jobs.leases import Lease
from bnserve_store.mlflow.versions import Version, VersionDraft
from bnserve_store.records import record_of
from bnserve_store.store import Store
from bnserve_worker.inputs import Inputs
from bnserve_worker.report_queue import ReportQueue
from bnserve_worker.run_log import outcome_of, run_content

_LONGEST_PAUSE_SECONDS = 10

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


def run(store: Store, job_id: str, reports: ReportQueue) -> None:
    lease = None
    with suppress(Unavailable):  # the job will be sent again
        lease = store.leases.claim(job_id)
    if lease is None:
        return
    about = {"job": job_id, "model": lease.order.name, "attempt": lease.job.attempts}
    _log.info("A job started.", extra=about)
    start, ending = time.monotonic(), "stopped"
    try:
        with lease.kept_alive(), suppress(Cancelled):
            ending = _run_to_an_end(store, lease, reports)
    except SystemExit:  # the worker is being shut down
        with suppress(Unavailable, Cancelled):
            lease.release()
            ending = "was handed back"
        raise
    finally:
        if ending != "succeeded":
            store.leases.mark_leftovers(lease.job)
        _log.info("A job %s.", ending, extra={**about, "seconds": round(time.monotonic() - start, 3)})


def _run_to_an_end(store: Store, lease: Lease, reports: ReportQueue) -> str:
    try:
        if lease.order.replay is not None:
            outcome = _retry(store, lease, "replaying", partial(run_replay, store, lease.order, lease.report))
            _retry(store, lease, "replaying", partial(lease.succeed, **outcome))
            return "succeeded"
        trained, result = (None, lease.result) if lease.result else _train_and_commit(store, lease)
        version = _register(store, lease, result)
    except Cancelled:
        raise
    except BnserveError as error:
        cause = str(error)  # for the job's record only: it may quote the user's data
    except MemoryError:
        cause = "The worker ran out of memory. Use fewer rows or columns, or give the worker more."
    except Exception as error:
        _log.exception("A job hit an unexpected error.", extra={"job": lease.job.id})
        cause = f"An unexpected {type(error).__name__} stopped the job. The worker's log has its place."
    else:
        store.registry.name_run(version)
        if trained is not None:
            reports.add(version, trained.model, trained)
        return "succeeded"
    _retry(store, lease, "failing", partial(lease.fail, cause))
    return "failed"


def _train_and_commit(store: Store, lease: Lease) -> tuple[Trained, Mapping[str, Any]]:
    order, started = lease.order, time.time()
    with ExitStack() as files:
        inputs = _retry(store, lease, "fetching data", lambda: Inputs.fetch(store, order, files))
        trained, rows = inputs.train(store.settings, lease.report)
        report = partial(lease.report, "comparing")
        claim = _retry(
            store, lease, "comparing", lambda: make_claim(store, order, inputs.challenger(trained, report))
        )
    content = run_content(lease.job.id, order, inputs, trained, rows, started)
    _retry(store, lease, "logging", lease.renew)
    logged = _retry(
        store,
        lease,
        "logging",
        lambda: store.runs.log_model(order.name, lease.job.id, trained.model, content),
    )
    _retry(store, lease, "logging", lambda: keep_held_out(store, lease.job.id, order, trained))
    draft = VersionDraft.of(
        order.name, lease.job.id, logged, trained.model, trained.scores.metrics, order.datasets
    )
    result = {"draft": asdict(draft), "claim": asdict(claim), "outcome": outcome_of(trained)}
    _retry(store, lease, "registering", lambda: lease.commit(result))
    return trained, result


def _register(store: Store, lease: Lease, result: Mapping[str, Any]) -> Version:
    draft, claim = record_of(VersionDraft, result["draft"]), record_of(Claim, result["claim"])

    def step() -> Version:
        lease.renew()
        version, promotion = add_version(store, draft, claim, lease.renew)
        lease.succeed(
            version=version.version,
            mlflow_url=version.mlflow_url,
            promotion={**asdict(promotion), **claim.figures},
            **result["outcome"],
        )
        return version

    return _retry(store, lease, "registering", step)


def _retry(store: Store, lease: Lease, stage: str, step: Callable[[], _Result]) -> _Result:
    """Run a step until it gets through an outage of Redis or MLflow. The job keeps what it has done."""
    limit, since = store.settings.outage_seconds, None
    lease.report(stage)
    while True:
        try:
            result = step()
        except Unavailable as outage:
            since = since or time.monotonic()
            waited = time.monotonic() - since
            if waited > limit:
                raise BnserveError(f"The job gave up after {limit:g} seconds of waiting. {outage}") from None
            lease.report(f"{stage}: waiting for Redis or MLflow. {outage}")
            time.sleep(min(0.5 + waited / 10, _LONGEST_PAUSE_SECONDS))
        else:
            if since is not None:  # a try that failed may have left a part of a run
                store.leases.mark_leftovers(lease.job)
            return result
