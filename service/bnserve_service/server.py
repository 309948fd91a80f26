"""The API under gunicorn: some processes, each with uvicorn's event loop."""

import gc
import logging
import os
import resource
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from uvicorn_worker import UvicornWorker

from bnserve_service.loop.connection import ClientConnection
from bnserve_service.process.access import Access
from bnserve_service.process.request_log import start_logging
from bnserve_store.process.addresses import check_port, host_and_port
from bnserve_store.process.startup import loading_libraries
from bnserve_store.settings import Settings, variable_of

_MOST_OPEN_FILES = 2**16
_SWITCH_SECONDS = 0.0005
_OBJECTS_A_COLLECTION = 10_000  # Python's 700 are fewer than one round of the loop has alive


def serve(settings: Settings) -> None:
    """Serve until a signal. SIGTERM finishes the requests in flight, and SIGHUP replaces the processes."""
    Access(settings)  # an unsafe address is refused before the slow imports
    check_port(settings.host, settings.port, variable_of("port"))
    start_logging(settings)
    # The loop gives up the GIL at each system call, and by default would wait 5 ms to win it back.
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    with suppress(ValueError):  # the usual 1,024 are too few, as each connection takes one or two
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    # The metrics' files are mapped into memory, so on a disk that is full a write would kill the process.
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    master, folder = os.getpid(), tempfile.mkdtemp(prefix="bnserve-metrics-", dir=in_memory)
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

        from bnserve.warmup import warm_predictions, warm_questions
        from bnserve_service.app import create_app
        from bnserve_service.loop.front import Front
        from bnserve_store.store import Store

        self._create_app: Callable[[], Front] = lambda: Front(create_app(settings))
        self._options = {
            "bind": host_and_port(settings.host, settings.port),
            "workers": settings.api_workers,
            "worker_class": _Worker,
            "keepalive": 75,  # longer than load balancers keep a connection, so that they close it first
            "timeout": 120,
            "logger_class": _Logger,
            "control_socket_disable": True,
            "post_worker_init": lambda _: threading.Thread(target=warm_questions, daemon=True).start(),
            "child_exit": lambda _, worker: mark_process_dead(worker.pid),  # type: ignore[no-untyped-call]
        }
        store = Store(settings)
        store.check_setup()
        # Done before the fork, so that the processes share the memory and a new one starts at once.
        warm_predictions()
        deadline = time.monotonic() + settings.start_wait_seconds
        while time.monotonic() < deadline and not all(store.health().values()):
            time.sleep(0.1)
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return self._create_app()


class _Worker(UvicornWorker):  # type: ignore[misc]
    CONFIG_KWARGS = {  # noqa: RUF012
        **dict.fromkeys(("access_log", "proxy_headers", "server_header"), False),
        "loop": "uvloop",
        "http": ClientConnection,
        "ws": "none",
        "lifespan": "off",
        "log_level": "warning",
        "timeout_notify": 1,
    }

    def init_signals(self) -> None:
        super().init_signals()
        # uvicorn takes these over, and raises them again once it has finished the requests in flight.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._leave)

    def _leave(self, number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        if front := getattr(self, "wsgi", None):
            front.close()
        signal.raise_signal(number)

    def notify(self) -> None:
        super().notify()
        if os.getppid() != self.ppid:  # gunicorn was killed, and this process would hold the port for ever
            signal.raise_signal(signal.SIGTERM)


class _Logger(Logger):  # type: ignore[misc]
    """Sends gunicorn's and uvicorn's own lines to the JSON log."""

    def setup(self, cfg: Any) -> None:
        self.error_log.handlers = logging.getLogger().handlers
        self.error_log.propagate = False
