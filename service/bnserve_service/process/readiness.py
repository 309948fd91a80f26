"""Whether a process can serve, told quickly even while Redis or MLflow hangs."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from bnserve_store.errors import Unavailable
from bnserve_store.store import Store

_PATIENCE_SECONDS = 0.7  # probes usually give up after one second


@dataclass(frozen=True)
class Health:
    """A degraded process lacks Redis or MLflow, but can still predict with some models."""

    status: Literal["ready", "degraded"]
    redis: bool
    mlflow: bool
    loaded_models: int


class Readiness:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._asker = ThreadPoolExecutor(1, "readiness")
        self._lock = threading.Lock()
        self._asking: Future[None] | None = None
        self._answers = {"redis": False, "mlflow": False}

    def check(self) -> Health:
        """Where the servers are slow to answer, their last answers stand in."""
        with self._lock:
            if self._asking is None or self._asking.done():
                self._asking = self._asker.submit(self._ask)
            asking = self._asking
        with suppress(TimeoutError):
            asking.result(_PATIENCE_SECONDS)
        redis, mlflow = self._answers["redis"], self._answers["mlflow"]
        loaded = len(self._store.cache.loaded())
        if not (redis or mlflow or loaded):
            raise Unavailable("Neither Redis nor MLflow answers, and no model is loaded.")
        return Health("ready" if redis and mlflow else "degraded", redis, mlflow, loaded)

    def _ask(self) -> None:
        self._answers = self._store.health()
