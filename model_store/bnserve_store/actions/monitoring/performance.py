"""How a version did on the logged predictions whose outcomes are known, in all and by period."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bnserve.core.kernels import Floats
from bnserve.core.model import Model
from bnserve.errors import BnserveError, quote
from bnserve.evaluation.kinds import kind_of
from bnserve.evaluation.results import HeldOut, HeldOutNumbers, Predicted
from bnserve_store.actions.monitoring.log import PredictionLog
from bnserve_store.actions.monitoring.outcomes import class_codes, true_numbers
from bnserve_store.cache.loading import Loaded
from bnserve_store.errors import NotFound, Unavailable, Unreadable
from bnserve_store.monitoring.entries import recorded_numbers
from bnserve_store.monitoring.periods import DAY, Period, Span, period_start
from bnserve_store.records import seconds_of, time_text
from bnserve_store.store import Store

_ANSWER = ("classes", "choice", "posterior")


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
    kind, outcomes = kind_of(model), own["outcome"].tolist()
    truth = true_numbers(model, outcomes) if model.numeric_target else class_codes(model, outcomes)
    known, warnings = ~np.isnan(truth) if model.numeric_target else truth >= 0, []
    if unknown := int(np.count_nonzero(~known)):
        warnings.append(f"{unknown:,} rows have an outcome that is not {kind.a_value}, and were not scored.")
    if unknown == len(own):
        warnings.append(
            "None of this version's logged predictions has an outcome to be scored by, in that time."
        )
        return Performance(*about, 0, loaded.version.metrics, warnings=warnings)
    own, states = own[known], model.target_variable.states
    rows, starts = _held_out(model, own, truth[known]), period_start(_seconds(own), period)
    periods = [
        PeriodPerformance(time_text(start), len(some.rows), kind.score(some, states).metrics)
        for start in np.unique(starts).tolist()
        for some in [rows.take(starts == start)]
    ]
    scores = kind.score(rows, states)
    return Performance(
        *about, len(own), loaded.version.metrics, scores.metrics, scores.per_class, periods, warnings
    )


def _held_out(model: Model, own: pd.DataFrame, truth: Any) -> Predicted:
    places = np.arange(len(own))
    if model.numeric_target:
        return HeldOutNumbers(places, truth, recorded_numbers(own), np.zeros_like(places))
    posteriors, choices = np.stack(own["posterior"].tolist()), own["choice"].to_numpy(np.int64)
    return HeldOut(places, truth.astype(np.int64), posteriors, choices, np.zeros_like(places))


def _seconds(joined: pd.DataFrame) -> Floats:
    seconds: Floats = joined["time"].dt.as_unit("ms").astype(np.int64).to_numpy() / 1000
    return seconds
