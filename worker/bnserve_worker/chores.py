"""What some worker must do now and then, whichever one has the turn."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bnserve_store.actions import delete
from bnserve_store.actions.monitoring import log
from bnserve_store.errors import Unavailable
from bnserve_store.process.scratch import remove_abandoned
from bnserve_store.store import Store

_LONGEST_PAUSE_SECONDS = 300
_RETRY_SECONDS = 10
_HEARTBEAT_SECONDS = 5
_SHELVING_SECONDS = 5
_PUBLISHING_SECONDS = 60
_LOG_EXPIRY_SECONDS = 3600

_log = logging.getLogger(__name__)


def start(store: Store) -> None:
    """Each chore has a thread, so that one that waits for MLflow holds up no other."""
    settings = store.settings
    periods = {
        resend_dropped_jobs: settings.lease_seconds / 3,
        erase_leftovers: settings.lease_seconds,
        expire: min(settings.inline_retention_seconds / 4, _LONGEST_PAUSE_SECONDS),
        shelve_logs: _SHELVING_SECONDS,
        expire_logs: _LOG_EXPIRY_SECONDS,
    }
    for chore, period in periods.items():
        threading.Thread(target=_repeat, args=(store, chore, period), daemon=True).start()
    if settings.heartbeat_file is not None:
        threading.Thread(target=_beat, args=(Path(settings.heartbeat_file),), daemon=True).start()


def resend_dropped_jobs(store: Store) -> None:
    for job_id in store.leases.resend_dropped():
        _log.warning("A job had no worker and no message, and was sent again.", extra={"job": job_id})


def erase_leftovers(store: Store) -> None:
    store.leases.clean_leftovers(partial(delete.erase_leftovers, store))


def expire(store: Store) -> None:
    remove_abandoned()
    store.jobs.prune()
    for dataset_id in delete.expired_datasets(store):
        store.broker.send_expiry(dataset_id)  # it reads the data once more, which is work for a task


def shelve_logs(store: Store) -> None:
    for name in store.log_stream.waiting():
        log.shelve(store, name)
    for name in store.log_stream.unpublished():
        if store.redis.take_turn(f"performance:{name}", _PUBLISHING_SECONDS):
            store.broker.send_performance(name)  # it loads models, which is work for a task


def expire_logs(store: Store) -> None:
    for name in store.shelves.names():
        log.expire(store, name)


def _beat(file: Path) -> None:
    """For probes. It goes on without Redis, as restarting the worker would not bring that back."""
    while True:
        try:
            file.touch()
        except OSError as error:
            _log.error("The heartbeat file cannot be written: %s.", error.strerror)
        time.sleep(_HEARTBEAT_SECONDS)


def _repeat(store: Store, chore: Callable[[Store], None], period: float) -> None:
    has_turn = False
    while True:
        pause = period
        try:
            if has_turn := has_turn or store.redis.take_turn(chore.__name__, period / 2):
                chore(store)
            has_turn = False
        except Unavailable as outage:
            _log.warning("%s", outage, extra={"chore": chore.__name__})
            pause = min(period, _RETRY_SECONDS)
        except Exception:
            _log.exception("A chore failed.", extra={"chore": chore.__name__})
        time.sleep(pause)
