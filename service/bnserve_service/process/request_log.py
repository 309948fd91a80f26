"""One JSON line for each request, and the request's id on all other lines that it causes."""

import logging
import os
import random
import re
import sys
from contextlib import suppress
from contextvars import ContextVar

import orjson

from bnserve_store.process.logs import log_as_json
from bnserve_store.records import time_text
from bnserve_store.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_log = logging.getLogger("bnserve_service.requests")
_LONGEST_PATH = 300
_SAFE_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")


def start_logging(settings: Settings) -> None:
    log_as_json(settings)
    for handler in logging.getLogger().handlers:
        handler.addFilter(_add_request_id)


def start_request(given_id: str | None) -> str:
    own_id = given_id if given_id and _SAFE_ID.fullmatch(given_id) else f"{random.getrandbits(64):016x}"
    request_id.set(own_id)
    return own_id


def log_request(method: str, path: str, status: int, seconds: float) -> None:
    """No query string, header or body is logged, as they hold keys and users' values.

    The line is written directly, since a pass through `logging` takes as long as a prediction.
    """
    if not _log.isEnabledFor(logging.INFO):
        return
    line = {
        "time": time_text(),
        "level": "info",
        "logger": _log.name,
        "message": "request",
        "pid": os.getpid(),
        "request_id": request_id.get(),
        "method": method,
        "path": path[:_LONGEST_PATH],
        "status": status,
        "ms": round(seconds * 1000, 2),
    }
    with suppress(OSError):  # a full disk must not fail the request
        os.write(sys.stderr.fileno(), orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))


def _add_request_id(record: logging.LogRecord) -> bool:
    if (current := request_id.get()) is not None:
        record.request_id = current
    return True
