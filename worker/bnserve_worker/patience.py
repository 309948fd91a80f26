"""A job outlasts an outage of Redis or MLflow: it keeps what it has done, and tries the step again."""

import time
from collections.abc import Callable
from typing import TypeVar

from bnserve.errors import BnserveError
from bnserve_store.errors import Unavailable
from bnserve_store.jobs.leases import Lease
from bnserve_store.store import Store

_LONGEST_PAUSE_SECONDS = 10

_Result = TypeVar("_Result")


def patiently(store: Store, lease: Lease, stage: str, step: Callable[[], _Result]) -> _Result:
    limit, since = store.settings.outage_seconds, None
    lease.report(stage)
    while True:
        try:
            result = step()
        except Unavailable as outage:
            since = since or time.monotonic()
            if time.monotonic() - since > limit:
                raise BnserveError(f"The job gave up after {limit:g} seconds of waiting. {outage}") from None
            lease.report(f"{stage}: waiting for Redis or MLflow")
            time.sleep(min(0.5 + (time.monotonic() - since) / 10, _LONGEST_PAUSE_SECONDS))
        else:
            if since is not None:
                store.leases.mark_untidy(lease.job)
            return result
