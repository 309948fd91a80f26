"""Prometheus gauges of each version's drift. They lie in Redis, so every API server reports the same."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from bnserve_store.errors import Unavailable
from bnserve_store.store import Store

_LABELS = ["model", "version"]
_GAUGES = {
    "drifted": ("drift_detected", "Whether the latest traffic differs from the training rows."),
    "rows": ("drift_rows", "The rows that the verdict rests on."),
    "expected_accuracy": ("expected_accuracy", "The accuracy to expect on the latest traffic."),
    "held_out_accuracy": ("held_out_accuracy", "The accuracy on held-out rows in training."),
    "expected_error": (
        "expected_error",
        "The mean absolute error to expect of a number on the latest traffic.",
    ),
    "held_out_error": ("held_out_error", "A number's mean absolute error on held-out rows in training."),
}


class DriftCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        versions = []
        with suppress(Unavailable):
            versions = self._store.counts.gauges()
        for field, (name, text) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"bnserve_{name}", text, labels=_LABELS)
            for one in versions:
                if (value := getattr(one, field)) is not None:
                    gauge.add_metric([one.model, str(one.version)], value)
            yield gauge
        text = "For each feature that drifted, how far its own shares have moved."
        features = GaugeMetricFamily("bnserve_drift_feature_distance", text, labels=[*_LABELS, "feature"])
        for one in versions:
            for feature, distance in one.features.items():
                features.add_metric([one.model, str(one.version), feature], distance)
        yield features
