"""Whether a model's predictions are logged. It is a tag of the registered model, and goes with its route."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import orjson

from bnserve.core.options import option, parse
from bnserve.errors import BnserveError
from bnserve_store.records import unknown_fields


@dataclass(frozen=True)
class LogSettings:
    enabled: bool = False
    id_column: str | None = None
    retention_days: int = option(
        90, "How long a prediction or an outcome is kept.", at_least=1, at_most=36_500
    )


@lru_cache(maxsize=1024)
def log_settings(tag: str | None) -> LogSettings:
    with suppress(ValueError, TypeError, BnserveError):  # anyone can edit a tag in MLflow
        values = dict(orjson.loads(tag or "{}"))
        unknown = unknown_fields(LogSettings, values)
        return parse(LogSettings, {name: value for name, value in values.items() if name not in unknown})
    return LogSettings()
