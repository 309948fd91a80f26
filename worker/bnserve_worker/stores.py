"""The store as a worker's processes use it."""

import os
from dataclasses import replace
from functools import cache

from bnserve_store.settings import Settings
from bnserve_store.store import Store

_LEAST_TIMEOUT_SECONDS = 30.0  # no user waits on a worker's request, and some requests are large


@cache
def worker_store() -> Store:
    settings = Settings.from_environment()
    timeout = max(settings.mlflow_timeout_seconds, _LEAST_TIMEOUT_SECONDS)
    return Store(replace(settings, mlflow_timeout_seconds=timeout))


os.register_at_fork(after_in_child=worker_store.cache_clear)  # connections must not cross a fork
