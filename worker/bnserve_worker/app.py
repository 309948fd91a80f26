"""The Celery worker. Leases, not the broker, see to it that a job runs to its end once."""

import logging
import os
import threading
from contextlib import suppress

from celery import signals
from celery.utils.log import get_multiprocessing_logger

from bnserve.errors import BnserveError
from bnserve.warmup import warm_up
from bnserve_store.actions.delete import expire_dataset
from bnserve_store.actions.evaluate import read_findings
from bnserve_store.actions.monitoring.performance import publish_performance
from bnserve_store.errors import Unavailable
from bnserve_store.jobs.broker import (
    EVALUATION_REPORT_TASK,
    EXPIRE_TASK,
    PERFORMANCE_TASK,
    REPORT_TASK,
    TRAIN_TASK,
    create_celery,
)
from bnserve_store.process.logs import log_as_json
from bnserve_store.settings import Settings
from bnserve_store.store import Store
from bnserve_worker import attempt, chores
from bnserve_worker.report_queue import ReportQueue
from bnserve_worker.stores import worker_store

_log = logging.getLogger(__name__)

settings = Settings.from_environment()
_reports = ReportQueue(settings.reports)  # it starts nothing until a child uses it
app = create_celery(settings)
app.conf.update(
    broker_channel_error_retry=True,  # such as READONLY, from a primary that has become a replica
    broker_connection_max_retries=None,
    broker_transport_options={"socket_timeout": 10, "socket_connect_timeout": 5, "health_check_interval": 5},
    worker_concurrency=settings.worker_jobs,
    worker_disable_prefetch=True,  # a busy worker leaves the next job to an idle one
    worker_enable_remote_control=False,
    worker_proc_alive_timeout=120,
)


def serve() -> None:
    """Run until a signal: SIGTERM lets running jobs finish, and SIGQUIT hands them back."""
    Store(settings).check_setup()
    _start_logging()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Celery says goodbye there, and not in JSON
    app.set_default()
    worker = app.Worker(quiet=True, without_gossip=True, without_mingle=True, without_heartbeat=True)
    worker.start()
    raise SystemExit(worker.exitcode)


@app.task(name=TRAIN_TASK)  # type: ignore[untyped-decorator]
def train(job_id: str) -> None:
    attempt.run(worker_store(), job_id, _reports)


@app.task(name=REPORT_TASK)  # type: ignore[untyped-decorator]
def report(name: str, number: int) -> None:
    with suppress(BnserveError, Unavailable):  # the version is gone, or will have to do without
        loaded = worker_store().loader.load_original(name, number)
        _reports.add(loaded.version, loaded.net.model, None)


@app.task(name=EVALUATION_REPORT_TASK)  # type: ignore[untyped-decorator]
def evaluation_report(name: str, number: int, run_id: str) -> None:
    with suppress(BnserveError, Unavailable):
        loaded = worker_store().loader.load_original(name, number)
        _reports.add(loaded.version, loaded.net.model, read_findings(worker_store(), run_id), run_id)


@app.task(name=EXPIRE_TASK)  # type: ignore[untyped-decorator]
def expire(dataset_id: str) -> None:
    with suppress(Unavailable):  # it will be asked for again
        expire_dataset(worker_store(), dataset_id)


@app.task(name=PERFORMANCE_TASK)  # type: ignore[untyped-decorator]
def performance(name: str) -> None:
    with suppress(BnserveError, Unavailable):  # the model is gone, or it will be asked for again
        publish_performance(worker_store(), name)


def _start_logging(**_: object) -> None:
    log_as_json(settings)
    get_multiprocessing_logger().propagate = True


def _start_chores(**_: object) -> None:
    chores.start(worker_store())
    _log.info("The worker is ready.", extra={"jobs_at_once": settings.worker_jobs})


def _compile_kernels(**_: object) -> None:
    threading.Thread(target=warm_up, daemon=True).start()


def _finish_reports(**_: object) -> None:
    _reports.finish()


signals.setup_logging.connect(_start_logging)
signals.worker_ready.connect(_start_chores)
signals.worker_process_init.connect(_compile_kernels)
signals.worker_process_shutdown.connect(_finish_reports)
