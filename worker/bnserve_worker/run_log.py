"""What a training run tells MLflow and the job's record."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from bnserve.core.notices import in_words
from bnserve.core.options import schema_of
from bnserve.evaluation.results import Scores
from bnserve.learning.results import Candidate, Trained
from bnserve.learning.spec import TrainingSpec
from bnserve_store.actions.evaluate import regression_file
from bnserve_store.jobs.records import Order
from bnserve_store.mlflow.datasets import digest_of
from bnserve_store.mlflow.registry import TRAINING_FILE
from bnserve_store.mlflow.run_content import RunContent
from bnserve_store.records import to_json
from bnserve_worker.inputs import Inputs
from bnserve_worker.shareable import shareable

_RUN_STATUS = {"failed": "FAILED", "dropped": "KILLED", "skipped": "KILLED"}
_MOST_CANDIDATE_CLASSES = 20  # past this, logging every candidate's figures by class outlasts the training


def outcome_of(trained: Trained) -> dict[str, Any]:
    """Fields of the job."""
    return {
        "learner": trained.model.learner,
        "metrics": trained.scores.metrics,
        "per_class": trained.scores.per_class,
        "evaluation": trained.evaluation,
        "validation": trained.validation and asdict(trained.validation),
        "leaderboard": [
            {
                "learner": candidate.learner,
                "options": candidate.options,
                "status": candidate.status,
                "metrics": candidate.scores.metrics,
                "note": candidate.note,
            }
            for candidate in trained.leaderboard
        ],
        "warnings": in_words(trained.warnings),
    }


def run_content(
    job_id: str, order: Order, inputs: Inputs, trained: Trained, rows: int, started: float
) -> RunContent:
    trained = shareable(trained)
    report, spec = trained.report, schema_of(TrainingSpec).dump(inputs.spec)
    whole = {
        **outcome_of(trained),
        "job": job_id,
        "request": {"name": order.name, "dataset": order.datasets, **spec, "promote": order.promote},
        "reading": inputs.sources[0].dataset.options,
        "options": trained.options,
        "seed": trained.seed,
        "rows": rows,
        "report": {**vars(report), "warnings": in_words(report.warnings)},
    }
    return RunContent(
        title=trained.model.learner,
        params=_params(order, spec, trained),
        scores=trained.scores,
        validation=trained.validation,
        metrics={
            "rows": rows,
            **{k: v for k, v in report.metrics.items() if k not in trained.scores.metrics},
        },
        curves=report.curves,
        tags={
            "evaluation": trained.evaluation,
            "mlflow.note.content": "The full results are under Artifacts.",
        },
        datasets={
            "training": [source.dataset for source in inputs.sources],
            "evaluation": [source.dataset for source in inputs.test_sources],
        },
        files={TRAINING_FILE: to_json(whole, indent=True), **regression_file(trained.regression)},
        children=[
            _candidate_run(rank, one, order, trained.seed) for rank, one in enumerate(trained.leaderboard, 1)
        ],
        started=started,
    )


def _params(order: Order, request: Mapping[str, Any], trained: Trained) -> dict[str, Any]:
    """Flat, so that MLflow's comparison shows each difference on a line of its own."""
    spec = dict(request)
    asked_options, evaluation = spec.pop("options"), spec.pop("evaluation")
    params = {
        **spec,
        "columns": {name: _given(override) for name, override in spec["columns"].items()} or None,
        "bins": None if spec["discretizer"] == "mdl" else spec["bins"],
        "learner": trained.model.learner,
        "requested_learner": spec["learner"],
        "seed": trained.seed,
        "dataset": " ".join(map(digest_of, order.datasets)),
        "promote": order.promote,
        **_prefixed("options", trained.options),
        **_prefixed("evaluation", evaluation),
    }
    if spec["learner"] != trained.model.learner:
        params |= _prefixed(spec["learner"], asked_options)
    if order.base is not None:
        params["options.network"] = order.base.ref
    return _given(params)


def _candidate_run(rank: int, candidate: Candidate, order: Order, seed: int) -> RunContent:
    shared = {"target": order.spec["target"], "discretizer": order.spec["discretizer"], "seed": seed}
    has_few_classes = len(candidate.scores.per_class) <= _MOST_CANDIDATE_CLASSES
    return RunContent(
        title=f"candidate {rank}: {candidate.learner}",
        params=_given({"learner": candidate.learner, **shared, **_prefixed("options", candidate.options)}),
        scores=candidate.scores if has_few_classes else Scores(candidate.scores.metrics),
        tags={
            "candidate": candidate.status,
            **({"mlflow.note.content": candidate.note} if candidate.note else {}),
        },
        status=_RUN_STATUS.get(candidate.status, "FINISHED"),
    )


def _prefixed(prefix: str, values: Any) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def _given(values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
