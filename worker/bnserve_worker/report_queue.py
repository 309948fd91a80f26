"""Hands each new version to the process that draws its report. Nobody waits for the drawing."""

import logging
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from bnserve.core.model import Model
from bnserve.learning.results import Trained
from bnserve_store.actions.evaluate import Findings
from bnserve_store.mlflow.versions import Version

_MOST_WAITING = 16
_HEAD_START_SECONDS = 1.0  # for the first prediction, which needs the same cores and the same MLflow

_Result = Trained | Findings | None
_log = logging.getLogger(__name__)


class ReportQueue:
    """On a thread, drawing would hold the interpreter's lock against the next job, or crash it."""

    def __init__(self, wanted: bool) -> None:
        self._wanted = wanted
        self._sender = ThreadPoolExecutor(1, "bnserve-reports")
        self._room = threading.Semaphore(_MOST_WAITING)
        self._process: subprocess.Popen[bytes] | None = None

    def add(self, version: Version, model: Model, result: _Result, run_id: str | None = None) -> None:
        """An imported model has no `result`. An evaluation has a run of its own."""
        if self._wanted:
            self._room.acquire()  # each holds a model in memory, so a long backlog does hold up the next job
            order = version, model, result, run_id
            self._sender.submit(self._send, order, time.monotonic() + _HEAD_START_SECONDS)

    def finish(self) -> None:
        self._sender.shutdown()
        if self._process is not None:
            with suppress(OSError, ValueError):
                self._process.communicate()

    def _send(self, order: tuple[Version, Model, _Result, str | None], not_before: float) -> None:
        time.sleep(max(not_before - time.monotonic(), 0))
        try:
            if self._process is None or self._process.poll() is not None:
                command = [sys.executable, "-P", "-m", "bnserve_worker.report_process"]
                self._process = subprocess.Popen(command, stdin=subprocess.PIPE)
            assert self._process.stdin is not None
            self._process.stdin.write(pickle.dumps(order))
            self._process.stdin.flush()
        except Exception:
            _log.exception("A report could not be started.", extra={"model": order[0].ref})
        finally:
            self._room.release()
