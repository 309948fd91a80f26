"""Scoring a version on labelled rows, and logging the report as a run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import sqrt

import numpy as np
import orjson

from bnserve.core.model import Model
from bnserve.core.notices import Notice, in_words
from bnserve.data.blocks import Block, columns_of
from bnserve.evaluation.report.records import ValidationReport
from bnserve.evaluation.report.regression import Regression
from bnserve.evaluation.results import Scores
from bnserve.formats.document import from_document, read_inline, to_document
from bnserve.learning.validation.on_table import Provenance, ReportOptions, report_on_table
from bnserve_store.comparison.row_hashes import TrainingRows, training_rows
from bnserve_store.errors import NotFound, Unavailable
from bnserve_store.mlflow.datasets import Upload, digest_of
from bnserve_store.mlflow.run_content import RunContent
from bnserve_store.mlflow.versions import Version, run_url
from bnserve_store.records import given_fields, to_json
from bnserve_store.store import Store

_FINDINGS_FILE = "evaluation.json"
_REGRESSION_FILE = "regression.json"
# Rows are said to have been trained on if so many standard errors more match than would by chance.
_BEYOND_CHANCE = 4


@dataclass(frozen=True)
class VersionEvaluation:
    """`dataset` is None for rows that came with the request, which are not kept."""

    model: str
    version: int
    dataset: str | None
    rows: int
    metrics: Mapping[str, float]
    per_class: Mapping[str, Mapping[str, float]]
    validation: ValidationReport
    warnings: Sequence[str]
    mlflow_url: str


@dataclass(frozen=True)
class Findings:
    """What a model card is drawn from. It holds no cell; `withheld` counts the warnings that quote some."""

    evaluation: str = "none"
    validation: ValidationReport | None = None
    per_class: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    withheld: int = 0

    @classmethod
    def of(
        cls, evaluation: str, scores: Scores, validation: ValidationReport | None, notices: Sequence[Notice]
    ) -> "Findings":
        plain = tuple(in_words([notice for notice in notices if not notice.examples]))
        shared = validation and validation.without_cells()
        return cls(evaluation, shared, scores.per_class, plain, len(notices) - len(plain))


def evaluate_version(
    store: Store, ref: str, data: str | Upload, asked: ReportOptions | None = None
) -> VersionEvaluation:
    """`data` is the id of a dataset, or a file that is not kept."""
    loaded, asked = store.cache.get(ref), asked or ReportOptions()
    model, version = loaded.net.model, loaded.version
    with store.datasets.open(data) if isinstance(data, str) else store.datasets.receive(data) as source:
        overlap = _Overlap(store, version, model, source.dataset.id)
        blocks = overlap.watch(source.scoring_blocks(model.columns, model.target))
        result = report_on_table(loaded.net, blocks, asked, _provenance(store, version))
    notices, rows = (*result.warnings, *overlap.notices()), len(result.scored.rows)
    subject = f"an evaluation on the table {digest_of(source.dataset.id)}"
    findings = Findings.of(subject, result.scores, result.validation, notices)
    content = RunContent(
        f"evaluate version {version.version}",
        {
            "learner": version.learner,
            "target": model.target,
            "version": version.version,
            **given_fields(asked),
        },
        result.scores,
        {"rows": rows},
        datasets={"evaluation": [source.dataset]},
        files={_FINDINGS_FILE: to_json(findings, indent=True)},
        validation=result.validation,
    )
    experiment_id, run_id = store.runs.log_run(version.model, version.bundle, content)
    store.registry.erase_if_gone(version)
    if store.settings.reports:
        with suppress(Unavailable):  # the run has every figure, and does without its card
            store.broker.send_evaluation_report(version.model, version.version, run_id)
    return VersionEvaluation(
        model=version.model,
        version=version.version,
        dataset=data if isinstance(data, str) else None,
        rows=rows,
        metrics=result.scores.metrics,
        per_class=result.scores.per_class,
        validation=result.validation,
        warnings=in_words(notices),
        mlflow_url=run_url(store.settings.mlflow_links, experiment_id, run_id),
    )


def read_findings(store: Store, run_id: str) -> Findings:
    return from_document(Findings, orjson.loads(store.runs.read_file(run_id, _FINDINGS_FILE)), read_inline)


def regression_file(regression: Regression | None) -> dict[str, bytes]:
    """For a training's run, so that later evaluations have the same baseline."""
    return (
        {} if regression is None else {_REGRESSION_FILE: to_json(to_document(regression, np.ndarray.tolist))}
    )


def _provenance(store: Store, version: Version) -> Provenance:
    training, regression = store.registry.training(version), None
    if not (report := training.get("validation")) or version.run_id is None:
        return Provenance()
    with suppress(NotFound):
        stored = orjson.loads(store.runs.read_file(version.run_id, _REGRESSION_FILE))
        regression = from_document(Regression, stored, read_inline)
    return Provenance.of(report, regression, training["request"]["columns"])


class _Overlap:
    """Counts the rows that have the features of a training row, as they stream past."""

    def __init__(self, store: Store, version: Version, model: Model, dataset_id: str) -> None:
        self._store, self._version, self._model = store, version, model
        self._is_same_file = digest_of(dataset_id) in map(digest_of, version.datasets)
        self._known: TrainingRows | None = None
        self._rows = self._matched = 0

    def watch(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for number, block in enumerate(blocks):
            yield block
            if number == 0 and self._version.datasets and not self._is_same_file:
                store, names = self._store, list(columns_of(block.rows))
                self._known = training_rows(store.datasets, store.runs, self._version, self._model, names)
            if self._known is not None:
                self._matched += int(np.count_nonzero(self._known.times_seen(block)))
            self._rows += len(block)

    def notices(self) -> list[Notice]:
        flattered = "so the metrics flatter it. Evaluate it on new rows."
        if self._is_same_file:
            return [Notice("trained_on", f"The model was trained on this very table, {flattered}")]
        if self._known is None:
            lost = (
                "The training data is gone, so it is not known whether the model was trained on these rows."
            )
            return [Notice("training_rows_lost", lost)] if self._version.datasets else []
        # New rows equal training rows about as often as those equal each other.
        chance, rows, trained = self._known.repeats, self._rows, max(len(self._known.hashes), 1)
        doubt = (chance * trained + 1) / (trained + 2)
        error = sqrt(doubt * (1 - doubt) * (1 / rows + 2 / trained))
        if (excess := self._matched / rows - chance) <= _BEYOND_CHANCE * error:
            return []
        count = f"{'about ' if chance else ''}{rows * excess / (1 - chance):,.0f} of these {rows:,} rows"
        count = "all of these rows" if self._matched == rows else count
        return [Notice("trained_on", f"The model was trained on {count}, {flattered}")]
