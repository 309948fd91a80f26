"""One JSON line for each request, and the request's id on all other lines that it causes."""

import logging
import os
import random
import re
import select
import sys
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from typing import NamedTuple

import orjson

from bnserve_store.process.logs import log_as_json
from bnserve_store.records import time_text
from bnserve_store.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_log = logging.getLogger("bnserve_service.requests")
_LONGEST_PATH = 300
_SAFE_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")


class Answered(NamedTuple):
    """`route` is the rule that the path matched."""

    request_id: str
    method: str
    path: str
    route: str
    status: int
    seconds: float


def start_logging(settings: Settings) -> None:
    log_as_json(settings)
    for handler in logging.getLogger().handlers:
        handler.addFilter(_add_request_id)


def start_request(given_id: str | None) -> str:
    own_id = given_id if given_id and _SAFE_ID.fullmatch(given_id) else f"{random.getrandbits(64):016x}"
    request_id.set(own_id)
    return own_id


def log_requests(requests: Iterable[Answered]) -> None:
    """No query string, header or body is logged, as they hold keys and users' values.

    The lines are written directly, since a pass through `logging` takes as long as a prediction.
    """
    if not _log.isEnabledFor(logging.INFO):
        return
    line = {
        "time": time_text(),
        "level": "info",
        "logger": _log.name,
        "message": "request",
        "pid": os.getpid(),
    }
    texts = [b""]
    for own_id, method, path, route, status, seconds in requests:
        shown = route if "<text:id>" in route else path[:_LONGEST_PATH]  # an id may be a cell
        line.update(
            request_id=own_id, method=method, path=shown, status=status, ms=round(seconds * 1e5) / 100
        )
        text = orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)
        # A pipe may mix a longer write with that of another process.
        texts.append(texts.pop() + text if len(texts[-1]) + len(text) <= select.PIPE_BUF else text)
    with suppress(OSError):  # a full disk must not fail the request
        for text in texts:
            os.write(sys.stderr.fileno(), text)


def _add_request_id(record: logging.LogRecord) -> bool:
    if (current := request_id.get()) is not None:
        record.request_id = current
    return True
