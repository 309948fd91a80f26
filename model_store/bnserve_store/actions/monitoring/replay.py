"""A version on a model's logged traffic, beside what was served: how often they differ, and who was right."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bnserve.bayes_net import BayesNet
from bnserve.core.kernels import Floats, Ints
from bnserve.data.blocks import Block
from bnserve.data.cells.meaning import text_of
from bnserve.errors import BnserveError, quote
from bnserve.evaluation.calibration import SMALLEST_PROBABILITY
from bnserve.evaluation.results import HeldOut
from bnserve.inference.prediction import Predictions
from bnserve.learning.spec import TrainingSpec
from bnserve_store.actions.monitoring.log import PredictionLog
from bnserve_store.actions.monitoring.lookup import parsed_labels
from bnserve_store.actions.monitoring.outcomes import class_codes
from bnserve_store.actions.submit import load_pinned
from bnserve_store.comparison.paired_test import paired_difference
from bnserve_store.comparison.row_hashes import TrainingRows, training_rows
from bnserve_store.jobs.records import Job, Order, Pin, stored_spec
from bnserve_store.monitoring.entries import read_json, style_in
from bnserve_store.monitoring.periods import Span
from bnserve_store.store import Store

_LEAST_ROWS_FOR_A_VERDICT = 20
_MOST_CHANGES = 20
_SCORED = ("replayed_right", "served_right", "replayed_loss", "served_loss", "times_seen")


@dataclass(frozen=True)
class Judged:
    """On the rows with outcomes. `difference` is in log loss, the replayed less the served."""

    rows: int
    accuracy: float
    served_accuracy: float
    log_loss: float
    served_log_loss: float
    only_replayed_right: int
    only_served_right: int
    difference: float
    interval: Sequence[float] | None


@dataclass(frozen=True)
class Replay:
    """`changes` are the commonest disagreements. `unanswered` are rows that the version cannot read."""

    rows: int
    disagreements: int
    disagreement_rate: float
    changes: Sequence[Mapping[str, Any]]
    unanswered: int
    trained_on: int
    outcomes: Judged | None
    verdict: str


def submit_replay(store: Store, ref: str, span: Span) -> Job:
    """It covers what has been logged by now."""
    version = store.cache.get(ref).version
    if version.target is None:
        raise BnserveError(f"{quote(ref)} has no target, so it has no class to predict.")
    span = replace(span, until=min(span.until, time.time()))
    spec = stored_spec(TrainingSpec(version.target))
    order = Order(version.model, (), spec, "never", None, Pin.of(version), replay=asdict(span))
    with store.locks.hold(version.model):  # a delete of the model either sees the job, or is over
        return store.jobs.add(order)


def run_replay(store: Store, order: Order, report: Callable[[str, float], None]) -> dict[str, Any]:
    """The fields of the job that has succeeded."""
    assert order.base is not None
    assert order.replay is not None
    loaded, log = load_pinned(store, order.base), PredictionLog.up_to_date(store, order.name)
    joined = log.with_outcomes().drop_duplicates(["id", "settled"], keep="last")
    seen = (
        training_rows(store.datasets, store.runs, loaded.version, loaded.net.model) if len(joined) else None
    )
    replayer = _Replayer(loaded.net, joined.set_index("serial")["outcome"], seen)
    span = log.kept(Span(**order.replay))
    files = sum(file.touches(span) for file in log.predictions.files())
    for done, table in enumerate(log.tables(span)):
        report("replaying", done / max(files, done + 1))
        replayer.add(table)
    if not replayer.pairs:
        raise BnserveError(
            replayer.first_error or f"The log of {quote(order.name)} has no predictions in that time."
        )
    warnings = [f"Some rows could not be answered. {replayer.first_error}"] if replayer.first_error else []
    if len(joined) and seen is None:
        warnings.append(
            "The version's training data is gone. If it held logged rows, those flatter the version."
        )
    return {"version": loaded.number, "replay": asdict(replayer.result()), "warnings": warnings}


class _Replayer:
    def __init__(self, net: BayesNet, outcomes: pd.Series, seen: TrainingRows | None) -> None:
        self._net, self._outcomes, self._seen = net, outcomes, seen
        self._labels = list(map(text_of, net.model.labels))
        self._scored: list[Floats] = []
        self._unanswered = 0
        self.pairs = Counter[tuple[str, str]]()
        self.first_error: str | None = None

    def add(self, table: pa.Table) -> None:
        frame = table.to_pandas()
        for (classes, options), alike in frame.groupby(["classes", "options"], sort=False):
            served, asked = list(map(text_of, parsed_labels(classes))), read_json(options)
            block = Block(list(map(read_json, alike["inputs"])), style=style_in(asked))
            asked.pop("style", None)
            for span, found in self._answers(block, asked, range(len(alike))):
                some = alike.iloc[span]
                old = some["action"].where(some["action"].notna(), np.take(served, some["choice"]))
                new = np.take([*self._labels, *found.actions], found.decisions)
                self.pairs.update(zip(old.tolist(), new.tolist(), strict=True))
                self._judge(_slice(block, span), some, served, found.posteriors, found.choices)

    def result(self) -> Replay:
        changes = [
            {"served": old, "replayed": new, "rows": rows}
            for (old, new), rows in self.pairs.most_common()
            if old != new
        ]
        rows, differing = self.pairs.total(), sum(n for (old, new), n in self.pairs.items() if old != new)
        scored = dict(zip(_SCORED, np.hstack([np.empty((len(_SCORED), 0)), *self._scored]), strict=True))
        times_seen = scored.pop("times_seen").astype(np.int64)
        weights = np.ones(len(times_seen)) if self._seen is None else self._seen.freshness(times_seen)
        fresh = weights > 0
        judged = (
            _judged(weights[fresh], **{name: own[fresh] for name, own in scored.items()})
            if fresh.any()
            else None
        )
        trained_on = int(np.count_nonzero(~fresh))
        counted = rows, differing, differing / rows, changes[:_MOST_CHANGES], self._unanswered, trained_on
        return Replay(*counted, judged, _verdict(judged, trained_on))

    def _answers(
        self, block: Block, asked: Mapping[str, Any], rows: range
    ) -> Iterator[tuple[slice, Predictions]]:
        """Halves the rows until those that cannot be answered stand alone."""
        span = slice(rows.start, rows.stop)
        try:
            found = self._net.predict(_slice(block, span), **asked)
        except BnserveError as error:
            if len(rows) == 1:
                self._unanswered, self.first_error = self._unanswered + 1, self.first_error or str(error)
                return
            for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
                yield from self._answers(block, asked, half)
        else:
            yield span, found

    def _judge(
        self, block: Block, rows: pd.DataFrame, served: list[str], posteriors: Floats, choices: Ints
    ) -> None:
        """A class that one of the two lacks counts as its mistake."""
        outcomes = self._outcomes.reindex(rows["serial"])
        known = np.flatnonzero(outcomes.notna())
        if not len(known):
            return
        texts = outcomes.iloc[known].tolist()
        own = class_codes(self._net.model, texts).astype(np.int64)
        names = [
            text if code < 0 else self._labels[code] for text, code in zip(texts, own.tolist(), strict=True)
        ]
        theirs, rows = pd.Index(served).get_indexer(pd.Index(names)), rows.iloc[known]
        right = choices[known] == own, rows["choice"].to_numpy() == theirs
        losses = _losses(posteriors[known], own), _losses(np.stack(rows["posterior"].tolist()), theirs)
        times_seen = np.zeros(len(known)) if self._seen is None else self._seen.times_seen(block)[known]
        self._scored.append(np.array([*right, *losses, times_seen], np.float64))


def _slice(block: Block, span: slice) -> Block:
    assert isinstance(block.rows, list)
    return replace(block, rows=block.rows[span])


def _losses(posteriors: Floats, truth: Ints) -> Floats:
    chances = np.where(truth < 0, 0.0, posteriors[np.arange(len(truth)), np.maximum(truth, 0)])
    return np.asarray(-np.log(np.maximum(chances, SMALLEST_PROBABILITY)))


def _judged(
    weights: Floats, replayed_right: Floats, served_right: Floats, replayed_loss: Floats, served_loss: Floats
) -> Judged:
    def mean(values: Floats) -> float:
        return float(np.average(values, weights=weights))

    interval, places = None, np.arange(len(weights))
    if weights.sum() >= _LEAST_ROWS_FOR_A_VERDICT:
        rows = HeldOut(places, places, np.empty((len(places), 0)), places, places, weights)  # for its weights
        difference = paired_difference(replayed_loss - served_loss, rows)
        interval = [difference.low, difference.high]
    return Judged(
        rows=len(weights),
        accuracy=mean(replayed_right),
        served_accuracy=mean(served_right),
        log_loss=mean(replayed_loss),
        served_log_loss=mean(served_loss),
        only_replayed_right=int(np.count_nonzero(replayed_right > served_right)),
        only_served_right=int(np.count_nonzero(replayed_right < served_right)),
        difference=mean(replayed_loss - served_loss),
        interval=interval,
    )


def _verdict(judged: Judged | None, trained_on: int) -> str:
    left_out = f" It was trained on {trained_on:,} of the rows with outcomes, which are left out." * bool(
        trained_on
    )
    if judged is None or judged.interval is None:
        return f"Too few rows have outcomes to say which is better.{left_out}"
    if judged.interval[1] < 0:
        return f"The replayed version is better than what was served: its log loss is lower.{left_out}"
    if judged.interval[0] > 0:
        return f"The replayed version is worse than what was served: its log loss is higher.{left_out}"
    return f"The outcomes do not show that either is better.{left_out}"
