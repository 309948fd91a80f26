"""Keeps one process's loaded models in line with MLflow, off the request path."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from bnserve_store.cache.loading import Loader
from bnserve_store.cache.models import ModelCache
from bnserve_store.cache.shared_routes import WATCH_SECONDS, SharedRoutes
from bnserve_store.errors import Unavailable
from bnserve_store.mlflow.registry import Registry
from bnserve_store.mlflow.versions import Route
from bnserve_store.redis.server import RedisServer

_POLL_SECONDS = 0.9
_TICK_SECONDS = 0.25

_log = logging.getLogger(__name__)


class Refresher:
    """One thread polls MLflow when it is this process's turn. Another listens for what any process found."""

    def __init__(
        self, cache: ModelCache, registry: Registry, redis: RedisServer, routes: SharedRoutes, loader: Loader
    ) -> None:
        self._cache = cache
        self._registry = registry
        self._redis = redis
        self._routes = routes
        self._loader = loader
        self._started = threading.Lock()
        self._stopped = threading.Event()
        self._position: bytes | None = None  # in the stream of changes; None while Redis is not heard
        self._missed_changes = True
        self._next_upkeep = 0.0
        self._loads = ThreadPoolExecutor(4, "bnserve-load")

    def start(self) -> None:
        """Called at the first load and not before, as threads do not survive a fork."""
        if self._started.acquire(blocking=False):
            for step in (self._poll, self._listen):
                threading.Thread(target=self._repeat, args=(step,), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _repeat(self, step: Callable[[], float]) -> None:
        pause = 0.0
        while not self._stopped.wait(pause):
            try:
                pause = step()
            except Unavailable:
                pause = _TICK_SECONDS
            except Exception:
                _log.exception("Could not refresh the loaded models.")
                pause = _POLL_SECONDS

    def _poll(self) -> float:
        start = time.monotonic()
        for _ in range(len(self._cache.unchecked)):
            self._reload(self._cache.unchecked.pop(), None)
        turn = self._take_turn()
        if turn is None:
            self._poll_alone()
        elif turn:
            for routes in self._registry.routes(self._routes.watched()):
                self._routes.publish(routes)
        else:
            return _TICK_SECONDS
        return max(_POLL_SECONDS - (time.monotonic() - start), _TICK_SECONDS)

    def _take_turn(self) -> bool | None:
        """None where this process cannot rely on the others."""
        with suppress(Unavailable):
            if self._position is not None and not self._missed_changes:
                return self._redis.take_turn("poll", _POLL_SECONDS * 0.95)
        return None

    def _poll_alone(self) -> None:
        listening, held = self._position is not None, self._cache.routes()
        for routes in self._registry.routes(list(held)):
            for name, route in routes.items():
                if route != held[name]:
                    self._reload(name, route)
        self._missed_changes = not listening

    def _listen(self) -> float:
        try:
            if self._position is None:
                self._missed_changes, self._next_upkeep = True, 0.0
                self._position = self._routes.newest_change()
            if time.monotonic() > self._next_upkeep:
                self._upkeep()
            self._position, routes = self._routes.changes(self._position, _TICK_SECONDS)
        except Exception:
            self._position = None
            raise
        for name, route in routes.items():
            self._reload(name, route)
        return 0.0

    def _upkeep(self) -> None:
        self._routes.watch(self._cache.routes())
        self._loader.renew_copies(self._cache.loaded())
        self._cache.unchecked.update(self._cache.behind())
        self._next_upkeep = time.monotonic() + WATCH_SECONDS / 4

    def _reload(self, name: str, unless: Route | None) -> None:
        def refresh() -> None:
            try:
                self._cache.refresh(name, unless)
            except Unavailable:
                self._cache.unchecked.add(name)
            except Exception:
                _log.exception("Could not refresh %s.", name)

        with suppress(RuntimeError):  # the process is exiting
            self._loads.submit(refresh)
