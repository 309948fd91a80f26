"""A model's prediction log: switching it on, moving its rows from Redis to files, and removing them."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnserve.errors import BnserveError, quote
from bnserve_store.errors import NotFound
from bnserve_store.mlflow.versions import Version
from bnserve_store.monitoring.entries import OUTCOMES, PREDICTIONS, span_of_id, table_of
from bnserve_store.monitoring.joining import join_outcomes
from bnserve_store.monitoring.log_settings import LogSettings, log_settings
from bnserve_store.monitoring.periods import DAY, Span
from bnserve_store.monitoring.shelf import FULL_ROWS, ShelfFile, within
from bnserve_store.monitoring.stream import StreamMessage
from bnserve_store.records import to_json
from bnserve_store.redis.locks import Confirm
from bnserve_store.store import Store

_FULL_BYTES = 2**25
_KEY_COLUMNS = ("id", "time", "serial", "version")


@dataclass(frozen=True, kw_only=True)
class LogState(LogSettings):
    """`logged` and `lost` count rows. `interruptions` counts API processes that died while they logged."""

    model: str
    logged: int
    lost: int
    interruptions: int


class PredictionLog:
    """Of one model, as it is set up now. Raises `NotFound` if there is no such model."""

    def __init__(self, store: Store, name: str) -> None:
        route = store.registry.route(name)
        self.name, self.settings, self._store = name, log_settings(route.logging), store
        self.predictions = store.shelves.of(name, "predictions")
        self.outcomes = store.shelves.of(name, "outcomes")
        # Older rows have expired, or are of a model that was deleted in MLflow and had the same name.
        self.oldest = max(time.time() - self.settings.retention_days * DAY, route.created / 1000)

    @classmethod
    def up_to_date(cls, store: Store, name: str) -> "PredictionLog":
        """With all that has reached Redis on the shelf, where it is read."""
        log = cls(store, name)
        if name in store.log_stream.waiting():
            shelve(store, name)
        return log

    def kept(self, span: Span) -> Span:
        return replace(span, since=max(span.since, self.oldest))

    def tables(self, span: Span, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return self.predictions.tables(self.kept(span), columns)

    def with_outcomes(self, columns: Sequence[str] = (), ids: Collection[str] | None = None) -> pd.DataFrame:
        """As `join_outcomes` gives them, with `id`, `time`, `serial`, `version` and these columns."""
        wanted = pc.scalar(True) if ids is None else pc.field("id").isin(pa.array(ids, pa.string()))
        found = (table.filter(wanted) for table in self.outcomes.tables(self.kept(Span())))
        outcomes = pa.concat_tables([OUTCOMES.empty_table(), *found])
        names, known = [*_KEY_COLUMNS, *columns], pd.Index(outcomes["id"].unique().to_pandas())
        predictions = [PREDICTIONS.empty_table().select(names)]
        for table in self.tables(Span(), names) if len(outcomes) else ():
            predictions.append(table.filter(known.get_indexer(table["id"].to_pandas()) >= 0))
        return join_outcomes(pa.concat_tables(predictions).to_pandas(), outcomes.to_pandas())


def log_state(store: Store, name: str) -> LogState:
    settings = PredictionLog(store, name).settings
    logged, lost, interruptions = store.log_stream.figures(name)
    return LogState(**vars(settings), model=name, logged=logged, lost=lost, interruptions=interruptions)


def set_logging(store: Store, name: str, changes: Mapping[str, Any]) -> LogState:
    """`changes` are fields of `LogSettings`. The others stay as they are."""
    with store.locks.hold(name):
        settings = replace(PredictionLog(store, name).settings, **changes)
        if changes.get("enabled") and (champion := store.registry.champion(name)) and champion.target is None:
            raise BnserveError(f"{quote(name)} has no target, so it makes no predictions to log.")
        store.registry.set_logging(name, to_json(settings).decode())
        store.loader.route(name)  # which tells the other processes
    store.cache.follow_change(name)
    return log_state(store, name)


def hold_log(store: Store, name: str) -> AbstractContextManager[Confirm]:
    return store.locks.hold(f"the log of {name}")


def shelve(store: Store, name: str) -> None:
    with hold_log(store, name) as confirm:
        _shelve(store, name, confirm)


def erase(store: Store, name: str, prediction_id: str) -> None:
    """Remove every prediction and outcome with this id."""
    log, span = PredictionLog(store, name), span_of_id(prediction_id)
    unwanted = pc.field("id") == prediction_id
    with hold_log(store, name) as confirm:
        _shelve(store, name, confirm)
        removed = log.predictions.remove_rows(unwanted, lambda file: file.touches(span), confirm)
        removed += log.outcomes.remove_rows(unwanted, lambda _: True, confirm)
    if not removed:
        raise missing_prediction(name, prediction_id)


def expire(store: Store, name: str) -> None:
    """A file is rewritten once its oldest row is a day overdue. Until then, readers pass over such rows."""
    try:
        oldest = PredictionLog(store, name).oldest
    except NotFound:  # deleted in MLflow, with its settings
        oldest = time.time() - LogSettings().retention_days * DAY

    def is_due(file: ShelfFile) -> bool:
        return min(file.last / 1000, file.first / 1000 + DAY) < oldest

    for shelf in (store.shelves.of(name, "predictions"), store.shelves.of(name, "outcomes")):
        if any(map(is_due, shelf.files())):
            with hold_log(store, name) as confirm:
                shelf.remove_rows(within(Span(0, oldest)), is_due, confirm)


def forget_traffic(store: Store, name: str, versions: Sequence[Version]) -> None:
    """Remove all that was counted or logged for a model."""
    store.counts.forget(name, versions)
    with hold_log(store, name):
        store.log_stream.forget(name, versions)
        store.shelves.remove(name)


def missing_prediction(name: str, prediction_id: str) -> NotFound:
    return NotFound(
        f"The log of {quote(name)} has no prediction {quote(prediction_id)}. It holds those that were "
        "made while it was on, from two seconds after each until it expires."
    )


def _shelve(store: Store, name: str, confirm: Confirm) -> None:
    """A message leaves Redis once it is in a file. One that a crash left in both is known by its position."""
    shelf = store.shelves.of(name, "predictions")
    shelved = max((file.position for file in shelf.files()), default=())
    messages, tables = list[StreamMessage](), list[pa.Table]()

    def move() -> None:
        if tables:
            shelf.append(pa.concat_tables(tables), confirm, messages[-1].position)
        store.log_stream.remove(name, messages)
        messages.clear()
        tables.clear()

    rows = size = 0
    for message in store.log_stream.messages(name):
        messages.append(message)
        if message.position > shelved:
            tables.append(table_of(message.lines))
            rows, size = rows + len(tables[-1]), size + tables[-1].nbytes
        if rows >= FULL_ROWS or size >= _FULL_BYTES:
            move()
            rows = size = 0
    move()
