"""One worker's attempt at one job: train and log, commit, then register and promote.

Until the commit, an interrupted attempt counts for nothing. Every step after it is safe to repeat.
"""

import logging
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from bnserve.errors import BnserveError, Cancelled
from bnserve.learning.results import Trained
from bnserve_store.actions.promote import Claim, promote
from bnserve_store.errors import Unavailable
from bnserve_store.jobs.leases import Lease
from bnserve_store.mlflow.versions import Version, VersionDraft
from bnserve_store.store import Store
from bnserve_worker.challenge import challenge
from bnserve_worker.inputs import Inputs
from bnserve_worker.patience import patiently
from bnserve_worker.report_queue import ReportQueue
from bnserve_worker.run_log import outcome_of, run_content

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
            store.leases.mark_untidy(lease.job)
        _log.info("A job %s.", ending, extra={**about, "seconds": round(time.monotonic() - start, 3)})


def _run_to_an_end(store: Store, lease: Lease, reports: ReportQueue) -> str:
    try:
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
    patiently(store, lease, "failing", partial(lease.fail, cause))
    return "failed"


def _train_and_commit(store: Store, lease: Lease) -> tuple[Trained, Mapping[str, Any]]:
    order, started = lease.order, time.time()
    with ExitStack() as files:
        inputs = patiently(store, lease, "fetching data", lambda: Inputs.fetch(store, order, files))
        trained, rows = inputs.train(store.settings, lease.report)
        claim = patiently(
            store,
            lease,
            "comparing",
            lambda: challenge(store, order, inputs, trained, partial(lease.report, "comparing")),
        )
    content = run_content(lease.job.id, order, inputs, trained, rows, started)
    patiently(store, lease, "logging", lease.renew)
    logged = patiently(
        store,
        lease,
        "logging",
        lambda: store.runs.log_model(order.name, lease.job.id, trained.model, content),
    )
    draft = VersionDraft.of(
        order.name, lease.job.id, logged, trained.model, trained.scores.metrics, order.datasets
    )
    result = {"draft": asdict(draft), "claim": asdict(claim), "outcome": outcome_of(trained)}
    patiently(store, lease, "registering", lambda: lease.commit(result))
    return trained, result


def _register(store: Store, lease: Lease, result: Mapping[str, Any]) -> Version:
    claim = Claim(**result["claim"])

    def step() -> Version:
        lease.renew()
        version = store.registry.register(VersionDraft(**result["draft"]), lease.renew)
        promotion = promote(store, version, claim, lease.renew)
        lease.succeed(
            version=version.version,
            mlflow_url=version.mlflow_url,
            promotion={**asdict(promotion), **claim.figures},
            **result["outcome"],
        )
        return version

    return patiently(store, lease, "registering", step)
