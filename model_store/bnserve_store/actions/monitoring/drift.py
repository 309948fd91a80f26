"""A version's drift: on its traffic, in all and by period, or on a table."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

from bnserve.core.kernels import Floats
from bnserve.monitoring.drift import Drift, DriftMonitor, FeatureDrift, RelationDrift
from bnserve_store.cache.loading import Loaded
from bnserve_store.mlflow.datasets import Upload
from bnserve_store.monitoring.counts import DriftGauges
from bnserve_store.monitoring.periods import DAY, Period, Span, period_start
from bnserve_store.records import time_text
from bnserve_store.store import Store

# Counts of fewer rows would give those rows away.
LEAST_ROWS = 20

_GAUGE_ROWS = 500
_GAUGE_SECONDS = 7 * DAY
_MOST_GAUGED_FEATURES = 20


@dataclass(frozen=True)
class PeriodDrift:
    """As in `Drift`. `classes` has the share of each predicted class, or of each range of means."""

    start: str
    rows: int
    drifted: bool
    features: Mapping[str, FeatureDrift]
    relations: Sequence[RelationDrift]
    expected_accuracy: float | None
    classes: Mapping[str, float]
    expected_error: float | None = None


@dataclass(frozen=True, kw_only=True)
class VersionDrift(Drift):
    """`periods` are those that had traffic, the earliest first."""

    model: str
    version: int
    periods: Sequence[PeriodDrift] = ()


def traffic_drift(store: Store, ref: str, span: Span, period: Period) -> VersionDrift:
    loaded = store.cache.get(ref)
    monitor, periods = loaded.net.monitor, []
    total = monitor.tallier.empty()
    hours = store.counts.by_hour(loaded.version, span, len(total))
    for start, own in groupby(hours, lambda hour: period_start(hour[0], period)):
        counts = sum((tally for _, tally in own), monitor.tallier.empty())
        total += counts
        one = _report(monitor, counts)
        classes = dict(zip(one.classes.labels, one.classes.after, strict=True)) if one.classes else {}
        found = one.rows, one.drifted, one.features, one.relations, one.expected_accuracy
        periods.append(PeriodDrift(time_text(start), *found, classes, one.expected_error))
    report = _report(monitor, total)
    return VersionDrift(**vars(report), model=loaded.name, version=loaded.number, periods=periods[::-1])


def table_drift(store: Store, ref: str, data: str | Upload) -> VersionDrift:
    """`data` is the id of a dataset, or a file that is not kept. Its rows do not count as traffic."""
    loaded = store.cache.get(ref)
    model = loaded.net.model
    with store.datasets.open(data) if isinstance(data, str) else store.datasets.receive(data) as source:
        report = loaded.net.drift_of_blocks(source.scoring_blocks(model.columns, model.target))
    return VersionDrift(**vars(report), model=loaded.name, version=loaded.number)


def update_gauges(store: Store, loaded: Loaded) -> None:
    """From as few of the latest hours as hold enough rows, so that old traffic does not hide a change."""
    monitor, now = loaded.net.monitor, time.time()
    total = monitor.tallier.empty()
    for _, counts in store.counts.by_hour(loaded.version, Span(now - _GAUGE_SECONDS), len(total)):
        total += counts
        if monitor.tallier.parts(total).rows >= _GAUGE_ROWS:
            break
    report = _report(monitor, total)
    features = {name: one.distance for name, one in islice(report.features.items(), _MOST_GAUGED_FEATURES)}
    figures = report.expected_accuracy, report.held_out_accuracy, report.expected_error, report.held_out_error
    gauges = DriftGauges(loaded.name, loaded.number, report.rows, report.drifted, now, features, *figures)
    store.counts.set_gauges(loaded.version, gauges)


def _report(monitor: DriftMonitor, counts: Floats) -> Drift:
    rows = monitor.tallier.parts(counts).rows
    if rows >= LEAST_ROWS:
        return monitor.report(counts)
    return Drift(
        rows, warnings=[f"Drift is shown from {LEAST_ROWS} predicted rows on, and there are {rows}."]
    )
