"""Takes note of each prediction without waiting, and passes the notes on to Redis within a second."""

import logging
import threading
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.errors import BnserveError
from bnserve.inference.prediction import Predictions
from bnserve.monitoring.tally import answers_of
from bnserve_store.actions.monitoring.drift import update_gauges
from bnserve_store.cache.loading import Loaded
from bnserve_store.errors import Unavailable
from bnserve_store.mlflow.versions import Version
from bnserve_store.monitoring.counts import version_token
from bnserve_store.monitoring.entries import EntryWriter
from bnserve_store.monitoring.log_settings import log_settings
from bnserve_store.monitoring.periods import period_start
from bnserve_store.monitoring.stream import Parcel
from bnserve_store.store import Store

# What a process may hold while Redis is away. Past that, rows are dropped and counted as lost.
MOST_LOG_BYTES = 2**27
MOST_TALLY_BYTES = 2**26

_PAUSE_SECONDS = 0.5
_GAUGE_SECONDS = 5
_PARCEL_BYTES = 2**22
# Small requests are tallied together, which is far cheaper. One with more cells never runs on the event loop.
_MOST_CELLS_TO_QUEUE = 2**17
_MOST_QUEUED_BYTES = 2**26
_BYTES_OF_A_NOTE = 1000

_log = logging.getLogger(__name__)


@dataclass
class _Hour:
    """All that this process has counted for a version in one hour."""

    version: Version
    start: int
    counts: Floats
    unsent: bool = True
    writer: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


@dataclass
class _Lines:
    version: Version
    lines: list[bytes] = field(default_factory=list)
    size: int = 0
    rows: int = 0
    lost: int = 0


class Recorder:
    """`count_lost` is told of rows that are dropped: the model's name, `counts` or `log`, and how many."""

    def __init__(self, store: Store, count_lost: Callable[[str, str, int], None]) -> None:
        self._store, self._count_lost = store, count_lost
        self._sender, self._numbers, self._writer = uuid.uuid4().hex, count(1), EntryWriter()
        self._noting = threading.Lock()  # held for moments only
        self._packing, self._sending = threading.Lock(), threading.Lock()
        self._due = threading.Event()
        self._queued: dict[Loaded, list[Predictions]] = defaultdict(list)
        self._queued_bytes = self._log_bytes = 0
        self._hours: dict[tuple[str, int], _Hour] = {}
        self._ungauged: set[str] = set()
        self._lines: dict[tuple[str, int, str], list[_Lines]] = defaultdict(list)
        self._parcels: deque[Parcel] = deque()
        self._logged_names: set[str] = set()

    def count(self, loaded: Loaded, found: Predictions) -> None:
        cells = found.readings.size + found.posteriors.size
        if found.amounts is not None:
            cells += found.amounts.quantiles.size + found.amounts.above.size
        if cells > _MOST_CELLS_TO_QUEUE:
            self._tally(loaded, [found])
            return
        with self._noting:
            if has_room := self._queued_bytes < _MOST_QUEUED_BYTES:
                self._queued[loaded].append(found)
                self._queued_bytes += _BYTES_OF_A_NOTE + 8 * cells
        if not has_room:
            self._count_lost(loaded.name, "counts", len(found.choices))
        elif self._queued_bytes > _MOST_QUEUED_BYTES // 16:
            self._due.set()

    def log(
        self,
        loaded: Loaded,
        rows: Any,
        found: Predictions,
        options: Mapping[str, Any],
        request_id: str | None,
    ) -> list[str]:
        """The rows' ids. `options` are those of `predict` that the request gave."""
        id_column, labels = log_settings(loaded.logging).id_column, loaded.net.model.labels
        ids, line = self._writer.entry(loaded.number, labels, rows, found, options, request_id, id_column)
        with self._noting:
            held = self._lines[loaded.name, loaded.number, loaded.version.source]
            if not held or held[-1].size > _PARCEL_BYTES:
                held.append(_Lines(loaded.version))
            if has_room := self._log_bytes < MOST_LOG_BYTES:
                held[-1].lines.append(line)
                held[-1].size += len(line)
                held[-1].rows += len(ids)
                self._log_bytes += len(line)
            else:
                held[-1].lost += len(ids)
        if not has_room:
            self._count_lost(loaded.name, "log", len(ids))
        elif held[-1].size > _PARCEL_BYTES:
            self._due.set()
        return ids

    def keep_flushing(self) -> None:
        """Two threads, so that tallying goes on while a frozen Redis holds up the sending."""
        threading.Thread(
            target=_repeat, args=(self._send, threading.Event()), name="sender", daemon=True
        ).start()
        _repeat(self._pack, self._due)

    def flush(self) -> None:
        """Pass on all that is held. Raises `Unavailable`, and then keeps what is left."""
        self._pack()
        self._send()

    def close(self) -> None:
        with suppress(Unavailable):
            self.flush()
            self._store.log_stream.leave(self._sender, list(self._logged_names))

    def _pack(self) -> None:
        with self._packing:
            with self._noting:
                queued, self._queued, self._queued_bytes = self._queued, defaultdict(list), 0
                held, self._lines = self._lines, defaultdict(list)
            for one in (one for some in held.values() for one in some):
                parcel = Parcel.of(one.version, next(self._numbers), one.lines, one.rows, one.lost)
                with self._noting:
                    self._log_bytes += len(parcel.data) - one.size
                self._parcels.append(parcel)
            for loaded, found in queued.items():
                self._tally(loaded, found)

    def _tally(self, loaded: Loaded, found: list[Predictions]) -> None:
        try:
            tallier = loaded.net.monitor.tallier
        except BnserveError:  # it has no counts of its own, and its tables cannot stand in
            self._count_lost(loaded.name, "counts", sum(len(one.choices) for one in found))
            return
        counts = tallier.count(np.concatenate([one.readings for one in found], axis=1), *answers_of(found))
        place = version_token(loaded.version), period_start(int(time.time()), "hour")
        with self._noting:
            if hour := self._hours.get(place):
                hour.counts, hour.unsent = hour.counts + counts, True
            elif sum(one.counts.nbytes for one in self._hours.values()) < MOST_TALLY_BYTES:
                self._hours[place] = _Hour(loaded.version, place[1], counts)
            else:
                self._count_lost(loaded.name, "counts", sum(len(one.choices) for one in found))

    def _send(self) -> None:
        with self._sending:
            self._send_log()
            self._send_counts()
            self._update_gauges()

    def _send_log(self) -> None:
        stream = self._store.log_stream
        if self._logged_names and not self._parcels:
            stream.stay(self._sender)
        while self._parcels:
            parcel = self._parcels[0]
            self._logged_names.add(parcel.version.model)
            if not stream.add(self._sender, parcel):
                self._count_lost(parcel.version.model, "log", parcel.rows)
            with self._noting:
                self._log_bytes -= len(self._parcels.popleft().data)

    def _send_counts(self) -> None:
        with self._noting:
            hours = [(place, hour, hour.counts) for place, hour in self._hours.items()]
        for place, hour, counts in hours:
            if hour.unsent:
                self._store.counts.write(hour.version, hour.start, hour.writer, counts)
                self._ungauged.add(hour.version.ref)
            with self._noting:
                hour.unsent = hour.counts is not counts
                if not hour.unsent and hour.start < period_start(time.time(), "hour"):
                    del self._hours[place]

    def _update_gauges(self) -> None:
        loaded = {one.version.ref: one for one in self._store.cache.loaded()} if self._ungauged else {}
        self._ungauged &= loaded.keys()
        for ref in list(self._ungauged):
            if self._store.redis.take_turn(f"gauges:{ref}", _GAUGE_SECONDS):
                self._ungauged.remove(ref)
                update_gauges(self._store, loaded[ref])


def _repeat(step: Callable[[], None], due: threading.Event) -> None:
    while True:
        due.wait(_PAUSE_SECONDS)
        due.clear()
        try:
            step()
        except Unavailable:
            continue  # what is held goes with the next try
        except Exception:
            _log.exception("Predictions could not be recorded.")
