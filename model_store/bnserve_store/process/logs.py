"""Logs as one JSON object a line, the same in the API and the worker."""

import logging
import sys
import threading
import traceback

import orjson

from bnserve_store.records import time_text
from bnserve_store.settings import Settings

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "data"}
# At their usual level these log each request or task, with its arguments.
_CHATTY = ("httpx", "httpcore", "celery", "multiprocessing", "kombu", "numba", "matplotlib")


class JsonFormatter(logging.Formatter):
    """What a call passes as `extra` becomes fields of the line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": time_text(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "pid": record.process,
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS},
        }
        if record.exc_info and (error := record.exc_info[1]) is not None:
            # An exception's own text may quote a user's rows, so only its kind and its place are kept.
            line["exception"] = type(error).__name__
            frames = traceback.extract_tb(error.__traceback__)
            line["traceback"] = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
        return orjson.dumps(line, default=str).decode()


def log_as_json(settings: Settings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    threading.excepthook = _log_thread_failure
    for name in _CHATTY:
        logging.getLogger(name).setLevel(logging.WARNING)


def _log_thread_failure(failure: threading.ExceptHookArgs) -> None:
    logging.getLogger(__name__).error("A thread failed.", exc_info=failure.exc_value)
