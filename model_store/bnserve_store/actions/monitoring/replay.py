"""A version on a model's logged traffic, beside what was served: how often they differ, and who was right."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bnserve.bayes_net import BayesNet
from bnserve.core.kernels import Floats, Ints
from bnserve.data.blocks import Block
from bnserve.errors import BnserveError, quote
from bnserve.inference.prediction import Predictions
from bnserve.learning.spec import TrainingSpec
from bnserve_store.actions.monitoring.log import PredictionLog
from bnserve_store.actions.monitoring.replayed_answers import (
    Judged,
    JudgedNumbers,
    ReplayedClasses,
    ReplayedNumbers,
)
from bnserve_store.actions.submit import load_pinned
from bnserve_store.comparison.row_hashes import TrainingRows, training_rows
from bnserve_store.jobs.records import Job, Order, Pin, stored_spec
from bnserve_store.monitoring.entries import read_json, style_in
from bnserve_store.monitoring.periods import Span
from bnserve_store.store import Store


def submit_replay(store: Store, ref: str, span: Span) -> Job:
    """It covers what has been logged by now."""
    version = store.cache.get(ref).version
    if version.target is None:
        raise BnserveError(f"{quote(ref)} has no target, so it has nothing to predict.")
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
    if not replayer.rows:
        raise BnserveError(
            replayer.first_error or f"The log of {quote(order.name)} has no predictions in that time."
        )
    warnings = [f"Some rows could not be answered. {replayer.first_error}"] if replayer.first_error else []
    if len(joined) and seen is None:
        warnings.append(
            "The version's training data is gone. If it held logged rows, those flatter the version."
        )
    return {"version": loaded.number, "replay": replayer.result(), "warnings": warnings}


class _Replayer:
    def __init__(self, net: BayesNet, outcomes: pd.Series, seen: TrainingRows | None) -> None:
        self._net, self._outcomes, self._seen = net, outcomes, seen
        self._kind = (ReplayedNumbers if net.model.numeric_target else ReplayedClasses)(net.model)
        self._figures: list[Floats] = []
        self._times_seen: list[Ints] = []
        self.rows = self._unanswered = 0
        self.first_error: str | None = None

    def add(self, table: pa.Table) -> None:
        frame = table.to_pandas()
        for (_, options), alike in frame.groupby(["classes", "options"], sort=False):
            if alike["choice"].isna().all() != self._net.model.numeric_target:
                self._give_up(len(alike), "A class cannot be compared with a number.")
                continue
            asked = read_json(options)
            block = Block(list(map(read_json, alike["inputs"])), style=style_in(asked))
            asked.pop("style", None)
            for span, found in self._answers(block, self._kind.options(asked), range(len(alike))):
                self.rows += len(found.choices)
                self._kind.compare(alike.iloc[span], found)
                self._judge(_slice(block, span), alike.iloc[span], found)

    def result(self) -> dict[str, Any]:
        """`unanswered` are the rows that the version cannot read."""
        judged, trained_on = None, 0
        if self._figures:
            figures, times_seen = np.vstack(self._figures), np.concatenate(self._times_seen)
            weights = np.ones(len(times_seen)) if self._seen is None else self._seen.freshness(times_seen)
            trained_on, scored = int(np.count_nonzero(weights == 0)), (weights > 0) & ~np.isnan(figures[:, 0])
            judged = self._kind.judged(figures[scored], weights[scored]) if scored.any() else None
        return {
            "rows": self.rows,
            **self._kind.changes(),
            "unanswered": self._unanswered,
            "trained_on": trained_on,
            "outcomes": None if judged is None else asdict(judged),
            "verdict": _verdict(judged, self._kind.loss, trained_on),
        }

    def _give_up(self, rows: int, reason: str) -> None:
        self._unanswered, self.first_error = self._unanswered + rows, self.first_error or reason

    def _answers(
        self, block: Block, asked: Mapping[str, Any], rows: range
    ) -> Iterator[tuple[slice, Predictions]]:
        """Halves the rows until those that cannot be answered stand alone."""
        span = slice(rows.start, rows.stop)
        try:
            found = self._net.predict(_slice(block, span), **asked)
        except BnserveError as error:
            if len(rows) == 1:
                self._give_up(1, str(error))
                return
            for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
                yield from self._answers(block, asked, half)
        else:
            yield span, found

    def _judge(self, block: Block, rows: pd.DataFrame, found: Predictions) -> None:
        outcomes = self._outcomes.reindex(rows["serial"])
        if len(known := np.flatnonzero(outcomes.notna())):
            self._figures.append(self._kind.figures(rows, found, known, outcomes.iloc[known].tolist()))
            seen = self._seen
            self._times_seen.append(np.zeros_like(known) if seen is None else seen.times_seen(block)[known])


def _slice(block: Block, span: slice) -> Block:
    assert isinstance(block.rows, list)
    return replace(block, rows=block.rows[span])


def _verdict(judged: Judged | JudgedNumbers | None, loss: str, trained_on: int) -> str:
    left_out = f" It was trained on {trained_on:,} of the rows with outcomes, which are left out." * bool(
        trained_on
    )
    if judged is None or judged.interval is None:
        return f"Too few rows have outcomes to say which is better.{left_out}"
    if judged.interval[1] < 0:
        return f"The replayed version is better than what was served: its {loss} is lower.{left_out}"
    if judged.interval[0] > 0:
        return f"The replayed version is worse than what was served: its {loss} is higher.{left_out}"
    return f"The outcomes do not show that either is better.{left_out}"
