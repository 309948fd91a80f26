"""What the requests of one process share, and whether it can serve."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, cast

from flask import current_app

from bnserve_service.process.access import Access
from bnserve_service.process.metrics import Metrics
from bnserve_service.process.recorder import Recorder
from bnserve_store.errors import Unavailable
from bnserve_store.settings import Settings
from bnserve_store.store import Store

_PATIENCE_SECONDS = 0.7  # probes usually give up after one second


@dataclass(frozen=True)
class Health:
    """A degraded process lacks Redis or MLflow, but can still predict with some models."""

    status: Literal["ready", "degraded"]
    redis: bool
    mlflow: bool
    loaded_models: int


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.store = Store(settings)
        self.metrics = Metrics(self.store)
        self.recorder = Recorder(self.store, self.metrics.count_lost)
        self._asker = ThreadPoolExecutor(1, "health")
        self._asking: Future[None] | None = None
        self._answers = {"redis": False, "mlflow": False}

    async def health(self) -> Health:
        """Where the servers are slow to answer, their last answers stand in."""
        if self._asking is None or self._asking.done():
            self._asking = self._asker.submit(lambda: self._answers.update(self.store.health()))
        await asyncio.wait([asyncio.wrap_future(self._asking)], timeout=_PATIENCE_SECONDS)
        redis, mlflow = self._answers["redis"], self._answers["mlflow"]
        loaded = len(self.store.cache.loaded())
        if not (redis or mlflow or loaded):
            raise Unavailable("Neither Redis nor MLflow answers, and no model is loaded.")
        return Health("ready" if redis and mlflow else "degraded", redis, mlflow, loaded)


def current_service() -> Service:
    return cast(Service, current_app.extensions["bnserve"])


def current_store() -> Store:
    return current_service().store
