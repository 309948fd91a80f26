"""What one MLflow run holds, in the keys and sizes that MLflow accepts."""

import hashlib
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bnserve.evaluation.report.records import ValidationReport
from bnserve.evaluation.results import Scores
from bnserve_store.mlflow.datasets import Dataset, digest_of
from bnserve_store.mlflow.server import Json, pairs
from bnserve_store.records import to_json

_LONGEST_KEY_PART = 100
_LONGEST_VALUE = 6000
_LONGEST_CURVE = 1000
_PARAMS_A_BATCH = 100
_OF_PARTS = (
    *("auc", "log_loss", "calibration_in_the_large", "calibration_slope"),
    *("pinball_loss", "rmse", "mae", "bias", "cover"),
    "log_likelihood",
)
METRICS_A_BATCH = 900


@dataclass(frozen=True)
class RunContent:
    """`datasets` are keyed by what they were used for. `files` become the run's artifacts."""

    title: str
    params: Mapping[str, Any] = field(default_factory=dict)
    scores: Scores = field(default_factory=Scores)
    metrics: Mapping[str, float] = field(default_factory=dict)
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    datasets: Mapping[str, Sequence[Dataset]] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    children: Sequence["RunContent"] = ()
    status: str = "FINISHED"
    started: float = field(default_factory=time.time)
    validation: ValidationReport | None = None


def safe_key(text: str) -> str:
    """Part of a key. Text that had to change gets a hash of itself, so that keys stay distinct."""
    safe = re.sub(r"[^\w .-]+|^[ .]+|[ .]+$", "_", text)[:_LONGEST_KEY_PART]
    return text if text and safe == text else f"{safe}:{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def params_of(content: RunContent) -> list[Json]:
    return pairs({safe_key(name): _text(value) for name, value in content.params.items()})


def tags_of_run(content: RunContent) -> dict[str, str]:
    return {name: _text(value) for name, value in content.tags.items()}


def batches(content: RunContent, model_id: str | None) -> Iterator[Json]:
    """Bodies for `runs/log-batch`."""
    params, metrics = params_of(content), list(_metrics(content, model_id))
    while params or metrics:
        yield {"params": params[:_PARAMS_A_BATCH], "metrics": metrics[:METRICS_A_BATCH]}
        params, metrics = params[_PARAMS_A_BATCH:], metrics[METRICS_A_BATCH:]


def dataset_inputs(content: RunContent) -> list[Json]:
    """References only: a run never holds rows."""
    return [
        {
            "tags": pairs({"mlflow.data.context": use}),
            "dataset": {
                "name": dataset.filename or "rows",
                "digest": digest_of(dataset.id),
                "source_type": "bnserve",
                "source": to_json({"dataset": dataset.id}).decode(),
                **({} if dataset.rows is None else {"profile": f'{{"num_rows": {dataset.rows}}}'}),
            },
        }
        for use, datasets in content.datasets.items()
        for dataset in datasets
    ]


def _metrics(content: RunContent, model_id: str | None) -> Iterator[Json]:
    now = int(time.time() * 1000)
    linked = {} if model_id is None else {"model_id": model_id}
    points = [(safe_key(name), value, 0, linked) for name, value in content.scores.metrics.items()]
    points += [(safe_key(name), value, 0, {}) for name, value in content.metrics.items()]
    for label, metrics in content.scores.per_class.items():
        points += [(f"class/{safe_key(label)}/{name}", value, 0, {}) for name, value in metrics.items()]
    if content.validation is not None:
        points += [(key, value, 0, {}) for key, value in _validation_metrics(content.validation)]
    for name, values in content.curves.items():
        steps = range(len(values) - 1, -1, -(len(values) // _LONGEST_CURVE + 1))
        points += [(f"curve/{safe_key(name)}", values[step], step, {}) for step in reversed(steps)]
    for key, value, step, link in points:
        if math.isfinite(value):
            yield {"key": key, "value": float(value), "step": step, "timestamp": now, **link}


def _validation_metrics(report: ValidationReport) -> Iterator[tuple[str, float]]:
    """The figures that are worth comparing between runs. The run's JSON file has them all."""
    for baseline in report.baselines:
        for folder, metrics in (("baseline", baseline.metrics), ("gain", baseline.gains)):
            yield from ((f"{folder}/{baseline.name}/{name}", value) for name, value in metrics.items())
    for breakdown in report.without_cells().breakdowns:
        for part in breakdown.parts if breakdown.column is not None else ():  # levels are among the scores
            folder = f"{breakdown.by}/{safe_key(breakdown.column or '')}/{safe_key(part.name)}"
            yield from (
                (f"{folder}/{name}", part.metrics[name]) for name in _OF_PARTS if name in part.metrics
            )


def _text(value: object) -> str:
    text = value if isinstance(value, str) else to_json(value).decode()
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."
