"""Prometheus metrics, summed over the server's processes. No request can add label values without bound."""

import collections
import os
import threading
import time
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from bnserve.inference.prediction import Predictions
from bnserve_service.process.drift_gauges import DriftCollector
from bnserve_service.process.request_log import Answered
from bnserve_store.cache.loading import Loaded
from bnserve_store.errors import Unavailable
from bnserve_store.store import Store

_OTHER = "(other)"
_MOST_MODELS = 500
_MOST_CLASSES = 25  # for each model
_LONGEST_LABEL = 64
_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE")
_LATENCIES = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_CACHE_EVENTS = ("hits", "misses", "loads", "evictions", "refusals")
_PUBLISH_SECONDS = 2


class Metrics:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._own = own = CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"bnserve_{name}", text, labels, registry=own)

        def gauge(name: str, text: str) -> Gauge:
            return Gauge(f"bnserve_{name}", text, registry=own, multiprocess_mode="livesum")

        latency = Histogram(
            "bnserve_request_seconds", "Time to answer.", ["route"], registry=own, buckets=_LATENCIES
        )
        # `labels` checks its arguments and takes a lock, which costs more than counting does.
        self._latency = cache(latency.labels)
        self._requests = cache(counter("requests", "HTTP requests.", "route", "method", "status").labels)
        self._predictions = cache(counter("predictions", "Rows predicted.", "model", "class").labels)
        self._gaps = cache(counter("gaps", "Empty cells in predicted rows.", "model").labels)
        self._unseen = counter("unseen_values", "Cells with a value that training never saw.", "model")
        self._lost = counter(
            "unrecorded_rows", "Rows lost to the drift counts or the log.", "model", "record"
        )
        self._cache_models = gauge("cache_models", "Loaded models.")
        self._cache_bytes = gauge("cache_bytes", "Memory of the loaded models.")
        self._cache_events = {
            name: counter(f"cache_{name}", f"Model cache {name}.") for name in _CACHE_EVENTS
        }
        self._published = dict.fromkeys(_CACHE_EVENTS, 0)
        self._publishing, self._adding_up = threading.Lock(), threading.Lock()
        self._predicted: collections.deque[tuple[str, str, int]] = collections.deque()
        self._classes: dict[str, set[str]] = {_OTHER: set()}

    def count_requests(self, requests: Sequence[Answered]) -> None:
        kinds = collections.Counter([(one.route, one.method, one.status) for one in requests])
        for (route, method, status), count in kinds.items():
            self._requests(route, method if method in _METHODS else _OTHER, status).inc(count)
        for one in requests:
            self._latency(one.route).observe(one.seconds)
        self._publish_predictions()

    def count_predictions(self, loaded: Loaded, predictions: Predictions) -> None:
        """The rows are published with their request, so that those of one round are added up first."""
        model, choices = self._model_label(loaded.name), predictions.decisions
        labels = loaded.net.model.labels + predictions.actions
        if predictions.amounts is not None:  # its bins are no classes
            choices, labels = np.zeros_like(choices), ("",)
        counts = [(choices.item(), 1)] if len(choices) == 1 else enumerate(np.bincount(choices).tolist())
        for choice, count in counts:
            if count:
                self._predicted.append((model, str(labels[choice]), count))
        if predictions.gaps:
            self._gaps(model).inc(predictions.gaps)
        if predictions.unseen:
            self._unseen.labels(model).inc(predictions.unseen)

    def count_lost(self, name: str, record: str, rows: int) -> None:
        self._lost.labels(self._model_label(name), record).inc(rows)

    def keep_publishing(self) -> None:
        """A scrape reaches one process, so each of the others must publish its cache's figures unasked."""
        while True:
            time.sleep(_PUBLISH_SECONDS)
            self._publish_cache()
            self._publish_predictions()

    def exposition(self) -> bytes:
        self._publish_cache()
        self._publish_predictions()
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        processes: Any = MultiProcessCollector(None) if shared else self._own  # type: ignore[no-untyped-call]
        return b"".join(
            map(generate_latest, (processes, _JobCollector(self._store), DriftCollector(self._store)))
        )

    def _publish_predictions(self) -> None:
        with self._adding_up:
            sums: dict[tuple[str, str], int] = {}
            while self._predicted:
                model, label, count = self._predicted.popleft()
                sums[model, label] = sums.get((model, label), 0) + count
            for (model, label), count in sums.items():
                self._predictions(model, self._class_label(model, label)).inc(count)

    def _publish_cache(self) -> None:
        with self._publishing:
            figures = self._store.cache.figures()
            self._cache_models.set(figures.models)
            self._cache_bytes.set(figures.bytes)
            for name, counter in self._cache_events.items():
                growth = max(getattr(figures, name) - self._published[name], 0)
                counter.inc(growth)
                self._published[name] += growth

    def _model_label(self, name: str) -> str:
        if name not in self._classes and len(self._classes) <= _MOST_MODELS:
            self._classes[name] = set()
        return name if name in self._classes else _OTHER

    def _class_label(self, model: str, label: str) -> str:
        text, known = label[:_LONGEST_LABEL], self._classes[model]
        if text not in known and len(known) < _MOST_CLASSES:
            known.add(text)
        return text if text in known else _OTHER


class _JobCollector(Collector):
    """Jobs are counted in Redis, so every API server reports the same figures."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        try:
            figures = self._store.jobs.figures()
        except Unavailable:
            figures = None
        yield GaugeMetricFamily("bnserve_redis_up", "Whether Redis answers.", figures is not None)
        if figures is None:
            return
        yield GaugeMetricFamily("bnserve_queue_depth", "Jobs that wait for a worker.", figures.queued)
        yield GaugeMetricFamily("bnserve_jobs_running", "Jobs that a worker holds.", figures.running)
        times = HistogramMetricFamily("bnserve_job_seconds", "Time that jobs ran.", labels=["status"])
        for status, durations in figures.finished.items():
            buckets = [(str(bound), count) for bound, count in durations.buckets.items()]
            times.add_metric([status], [*buckets, ("+Inf", durations.count)], durations.seconds)
        yield times
