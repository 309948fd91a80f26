"""The one object that wires the store's adapters together. What is done with them is in `actions/`."""

import logging
from collections.abc import Callable

from bnserve_store.cache.loading import Loader
from bnserve_store.cache.models import ModelCache
from bnserve_store.cache.refresher import Refresher
from bnserve_store.cache.shared_routes import SharedRoutes
from bnserve_store.errors import Unavailable, Unsuitable
from bnserve_store.jobs.broker import Broker
from bnserve_store.jobs.leases import Leases
from bnserve_store.jobs.queue import Jobs
from bnserve_store.mlflow.aliases import Aliases
from bnserve_store.mlflow.datasets import Datasets
from bnserve_store.mlflow.experiments import MlflowExperiments
from bnserve_store.mlflow.registry import Registry
from bnserve_store.mlflow.runs import Runs
from bnserve_store.mlflow.server import MlflowServer
from bnserve_store.monitoring.counts import TrafficCounts
from bnserve_store.monitoring.shelf import Shelves
from bnserve_store.monitoring.stream import LogStream
from bnserve_store.redis.locks import ModelLocks
from bnserve_store.redis.server import RedisServer
from bnserve_store.settings import Settings

_log = logging.getLogger(__name__)


class Store:
    """Safe to share between threads. Making one connects to nothing, so it may be made before a fork."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._mlflow = MlflowServer(settings)
        self.redis = RedisServer(settings)
        self.locks = ModelLocks(self.redis, settings.lease_seconds)
        self.routes = SharedRoutes(self.redis)
        self.datasets = Datasets(self._mlflow, settings)
        self.counts = TrafficCounts(self.redis, settings.drift_retention_seconds)
        self.log_stream = LogStream(self.redis)
        self.shelves = Shelves(self._mlflow)
        self.broker = Broker(settings)
        self.jobs = Jobs(self.redis, self.broker, settings)
        self.leases = Leases(self.redis, self.jobs, settings)
        experiments = MlflowExperiments(self._mlflow)
        self.runs = Runs(self._mlflow, experiments)
        self.registry = Registry(self._mlflow, experiments, self.runs, settings.mlflow_links)
        self.aliases = Aliases(self._mlflow, self.registry)
        self.loader = Loader(self.registry, self.redis, self.routes)
        self.cache = ModelCache(self.loader, settings.cache_bytes, lambda: self._refresher.start())
        self._refresher: Refresher = Refresher(
            self.cache, self.registry, self.redis, self.routes, self.loader
        )

    def close(self) -> None:
        self._refresher.stop()

    def check_setup(self) -> None:
        """Raises `Unsuitable` for a Redis or an MLflow that can never work. One that is away may be fine."""
        for check in (self.redis.ping, self._mlflow.check_setup):
            try:
                check()
            except Unsuitable:
                raise
            except Unavailable:
                continue

    def health(self) -> dict[str, bool]:
        """Whether `redis` and `mlflow` answer. Loaded models need neither."""
        return {
            "redis": _answers(self.redis.ping),
            "mlflow": _answers(self._mlflow.ping),
        }


def _answers(ask: Callable[[], object]) -> bool:
    try:
        ask()
    except Unavailable as outage:
        if isinstance(outage, Unsuitable):  # waiting will not mend it, so the operator must hear of it
            _log.error("%s", outage)
        return False
    return True
