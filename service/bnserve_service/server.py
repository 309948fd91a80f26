"""The API under gunicorn."""

import os
import shutil
import tempfile
import threading
import time
from functools import partial
from typing import TYPE_CHECKING, Any

from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from bnserve_service.addresses import check_port, host_and_port
from bnserve_service.api.access import Access
from bnserve_service.process.request_log import start_logging
from bnserve_service.server_worker import Worker
from bnserve_store.process.startup import loading_libraries
from bnserve_store.settings import Settings, variable_of

if TYPE_CHECKING:
    from bnserve_store.store import Store


def serve(settings: Settings) -> None:
    """Serve until a signal. SIGTERM finishes the requests in flight, and SIGHUP replaces the processes."""
    Access(settings)  # an unsafe address is refused before the slow imports
    check_port(settings.host, settings.port, variable_of("port"))
    start_logging(settings)
    master, folder = os.getpid(), tempfile.mkdtemp(prefix="bnserve-metrics-")
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
    try:
        with loading_libraries():
            server = _Server(settings)
        server.run()
    finally:
        if os.getpid() == master:  # a worker that exits passes through here too
            shutil.rmtree(folder, ignore_errors=True)


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: Settings) -> None:
        # prometheus_client reads its folder's name when it is first imported.
        from prometheus_client.multiprocess import mark_process_dead

        from bnserve_service.app import create_app
        from bnserve_service.warmup import warm_predictions, warm_questions
        from bnserve_store.store import Store

        self._create_app = partial(create_app, settings)
        self._options = {
            "bind": host_and_port(settings.host, settings.port),
            "workers": settings.api_workers,
            "worker_class": Worker,
            "threads": settings.api_threads,
            "keepalive": 75,  # longer than load balancers keep a connection, so that they close it first
            "timeout": 120,
            "logger_class": _Logger,
            "control_socket_disable": True,
            "post_worker_init": lambda _: threading.Thread(target=warm_questions, daemon=True).start(),
            "child_exit": lambda _, worker: mark_process_dead(worker.pid),  # type: ignore[no-untyped-call]
        }
        # Done before the fork, so that the processes share the memory and a new one starts at once.
        warm_predictions()
        _wait_for(Store(settings), settings.start_wait_seconds)
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return self._create_app()


class _Logger(Logger):  # type: ignore[misc]
    """Sends gunicorn's own lines to the JSON log."""

    def setup(self, cfg: Any) -> None:
        self.error_log.propagate = True

    def warning(self, message: str, *args: object) -> None:
        # What follows the colon quotes the request, which may hold a key or a user's values.
        super().warning(
            message.partition(": ")[0] if message.startswith("Invalid request") else message, *args
        )

    def access(self, *_: object) -> None:
        """The gateway logs requests."""


def _wait_for(store: "Store", seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not all(store.health().values()):
        time.sleep(0.1)
