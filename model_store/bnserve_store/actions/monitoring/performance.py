"""How a version did on the logged predictions whose outcomes are known, in all and by period."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bnserve.core.kernels import Floats, Ints
from bnserve.core.model import Model
from bnserve.errors import BnserveError, quote
from bnserve.evaluation.metrics import score
from bnserve.evaluation.results import HeldOut
from bnserve_store.actions.monitoring.log import PredictionLog
from bnserve_store.actions.monitoring.outcomes import class_codes
from bnserve_store.cache.loading import Loaded
from bnserve_store.errors import NotFound, Unavailable, Unreadable
from bnserve_store.monitoring.periods import DAY, Period, Span, period_start
from bnserve_store.records import seconds_of, time_text
from bnserve_store.store import Store

_ANSWER = ("choice", "posterior")


@dataclass(frozen=True)
class PeriodPerformance:
    start: str
    rows: int
    metrics: Mapping[str, float]


@dataclass(frozen=True)
class Performance:
    """`rows` are the version's predictions with an outcome. They go to the period in which they were made."""

    model: str
    version: int
    rows: int
    training_metrics: Mapping[str, float]
    metrics: Mapping[str, float] = field(default_factory=dict)
    per_class: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    periods: Sequence[PeriodPerformance] = ()
    warnings: Sequence[str] = ()


def performance(store: Store, ref: str, span: Span, period: Period) -> Performance:
    loaded = store.cache.get(ref)
    if loaded.net.model.target is None:
        raise BnserveError(f"{quote(ref)} has no target, so it has no outcomes.")
    return _measure(loaded, PredictionLog.up_to_date(store, loaded.name).with_outcomes(_ANSWER), span, period)


def publish_performance(store: Store, name: str) -> None:
    """Add each day's metrics to its version's run, as `live/NAME`. The step is the version's age in days."""
    store.log_stream.mark_unpublished(name, False)
    try:
        joined = PredictionLog.up_to_date(store, name).with_outcomes(_ANSWER)
        for number in joined["version"].unique().tolist():
            with suppress(NotFound, Unreadable):
                _publish(store, store.loader.load_original(name, number), joined)
    except Unavailable:
        store.log_stream.mark_unpublished(name)
        raise


def _publish(store: Store, loaded: Loaded, joined: pd.DataFrame) -> None:
    version = loaded.version
    if version.bundle is None or version.run_id is None:  # the run is not the version's own
        return
    born = period_start(seconds_of(version.created_at), "day")
    by_day = {
        round((seconds_of(day.start) - born) / DAY): {"rows": day.rows, **day.metrics}
        for day in _measure(loaded, joined, Span(), "day").periods
    }
    store.runs.update_series(version.run_id, "live", by_day)


def _measure(loaded: Loaded, joined: pd.DataFrame, span: Span, period: Period) -> Performance:
    """A version that was asked again about a case before its outcome came is judged by its last answer."""
    model, about = loaded.net.model, (loaded.name, loaded.number)
    own = joined[joined["version"] == loaded.number].drop_duplicates(["id", "settled"], keep="last")
    own = own[(_seconds(own) >= span.since) & (_seconds(own) < span.until)]
    truth = class_codes(model, own["outcome"].tolist()).astype(np.int64)
    warnings = []
    if unknown := int(np.count_nonzero(truth < 0)):
        warnings.append(
            f"{unknown:,} rows have a class that this version does not know, and were not scored."
        )
    if unknown == len(own):
        warnings.append(
            "None of this version's logged predictions has an outcome to be scored by, in that time."
        )
        return Performance(*about, 0, loaded.version.metrics, warnings=warnings)
    own = own[truth >= 0]
    rows, starts = _held_out(own, truth[truth >= 0]), period_start(_seconds(own), period)
    periods = [_of_period(model, start, rows.take(starts == start)) for start in np.unique(starts).tolist()]
    scores = score(rows, model.target_variable.states)
    return Performance(
        *about, len(own), loaded.version.metrics, scores.metrics, scores.per_class, periods, warnings
    )


def _of_period(model: Model, start: float, rows: HeldOut) -> PeriodPerformance:
    return PeriodPerformance(
        time_text(start), len(rows.rows), score(rows, model.target_variable.states).metrics
    )


def _held_out(own: pd.DataFrame, truth: Ints) -> HeldOut:
    posteriors, choices = np.stack(own["posterior"].tolist()), own["choice"].to_numpy(np.int64)
    return HeldOut(np.arange(len(own)), truth, posteriors, choices, np.zeros_like(truth))


def _seconds(joined: pd.DataFrame) -> Floats:
    seconds: Floats = joined["time"].dt.as_unit("ms").astype(np.int64).to_numpy() / 1000
    return seconds
