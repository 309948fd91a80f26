"""MLflow's runs and logged models: a bundle for each version, in the experiment of the model's name.

A bundle is everything that was logged for one version: its run, its candidates' runs, its evaluations and
the logged model. All of it carries one tag, by which it is found again and erased.
"""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from bnserve.core.model import Model
from bnserve.errors import BnserveError
from bnserve_store.errors import Conflict, NotFound, Unavailable, Unreadable
from bnserve_store.flavor import model_files
from bnserve_store.mlflow.experiments import SOURCE, SOURCE_TAG, MlflowExperiments
from bnserve_store.mlflow.run_content import (
    METRICS_A_BATCH,
    RunContent,
    batches,
    dataset_inputs,
    params_of,
    safe_key,
    tags_of_run,
)
from bnserve_store.mlflow.server import Json, MlflowServer, Refused, artifact_path, pairs, tags_of

ORIGIN_TAG = "bnserve.origin"
BUNDLE_TAG = "bnserve.bundle"

_TRIES_AT_INPUTS = 4


@dataclass(frozen=True)
class Logged:
    """A model that is in MLflow whole, and can be registered."""

    experiment_id: str
    bundle: str
    run_id: str
    model_id: str


@dataclass(frozen=True)
class Bundle:
    experiment_id: str
    id: str
    run_ids: Sequence[str]


class Runs:
    def __init__(self, mlflow: MlflowServer, experiments: MlflowExperiments) -> None:
        self._mlflow = mlflow
        self._experiments = experiments

    def log_model(self, name: str, origin: str, model: Model, content: RunContent) -> Logged:
        """`origin` is the id of the job or the import that made the model."""
        experiment_id, bundle = self._experiments.ready(name), uuid.uuid4().hex
        marks = {ORIGIN_TAG: origin, BUNDLE_TAG: bundle}
        run = self._start(experiment_id, content, marks)
        logged = self._mlflow.send(
            "logged-models",
            experiment_id=experiment_id,
            name=name,
            model_type="bayesian network",
            source_run_id=run["run_id"],
            params=params_of(content),
            tags=pairs(marks),
        )["model"]["info"]
        model_id = logged["model_id"]
        self._write(logged["artifact_uri"], model_files(model, run["run_id"], model_id))
        self._mlflow.send(
            f"logged-models/{model_id}", "PATCH", model_id=model_id, status="LOGGED_MODEL_READY"
        )
        self._mlflow.send("runs/outputs", run_id=run["run_id"], models=[{"model_id": model_id, "step": 0}])
        self._fill(run, content, marks, model_id)
        return Logged(experiment_id, bundle, run["run_id"], model_id)

    def log_run(self, name: str, bundle: str | None, content: RunContent) -> tuple[str, str]:
        """Add a run to a bundle, or to one of its own, and give the ids of its experiment and of itself."""
        marks = {BUNDLE_TAG: bundle or uuid.uuid4().hex}
        run = self._start(self._experiments.ready(name), content, marks)
        try:
            self._fill(run, content, marks)
        except Exception:
            with suppress(BnserveError, Unavailable):  # or it would be left running
                self._mlflow.send("runs/delete", run_id=run["run_id"])
            raise
        return run["experiment_id"], run["run_id"]

    def update_series(self, run_id: str, group: str, by_step: Mapping[int, Mapping[str, float]]) -> None:
        """Log metrics as `GROUP/NAME`. MLflow cannot replace a value, so only changed ones are added."""
        now = int(time.time() * 1000)
        for name in dict.fromkeys(name for metrics in by_step.values() for name in metrics):
            key = f"{group}/{safe_key(name)}"
            history = self._mlflow.get(
                "metrics/get-history", run_id=run_id, metric_key=key, max_results=25_000
            )
            points = sorted(history.get("metrics", ()), key=lambda point: int(point["timestamp"]))
            logged = {int(point.get("step", 0)): point["value"] for point in points}
            changed = [
                {"key": key, "value": float(metrics[name]), "step": step, "timestamp": now}
                for step, metrics in by_step.items()
                if name in metrics and metrics[name] != logged.get(step)
            ]
            for start in range(0, len(changed), METRICS_A_BATCH):
                self._mlflow.send(
                    "runs/log-batch", run_id=run_id, metrics=changed[start : start + METRICS_A_BATCH]
                )

    def write_files(self, run_id: str, files: Mapping[str, bytes]) -> None:
        self._write(self._folder_of(run_id), files)

    def read_file(self, run_id: str, filename: str) -> bytes:
        return self._mlflow.read(f"{artifact_path(self._folder_of(run_id))}/{filename}")

    def remove_files(self, run_id: str) -> None:
        with suppress(NotFound):
            self.remove_folder(self._folder_of(run_id))

    def remove_folder(self, artifact_uri: str) -> None:
        with suppress(Unreadable):  # nothing was ever written outside the served store
            self._mlflow.remove(artifact_path(artifact_uri).removesuffix("/artifacts"))

    def bundles(self, name: str, origin: str | None = None) -> list[Bundle]:
        """The bundles under a name that are not erased: all of them, or those of one job or import."""
        experiment = self._experiments.find(name)
        if experiment is None:
            return []
        condition = f"tags.`{ORIGIN_TAG}` = '{origin}'" if origin else f"tags.`{BUNDLE_TAG}` LIKE '%'"
        query = {"experiment_ids": [experiment.id], "filter": condition}
        run_ids = defaultdict(set)
        for model in self._search("logged-models/search", "models", query):
            run_ids[tags_of(model["info"])[BUNDLE_TAG]].add(model["info"]["source_run_id"])
        # A deleted experiment's runs were deleted with it, but not their files.
        view = "ALL" if experiment.deleted else "ACTIVE_ONLY"
        for run in self._search("runs/search", "runs", {**query, "run_view_type": view}):
            run_ids[tags_of(run["data"])[BUNDLE_TAG]].add(run["info"]["run_id"])
        return [Bundle(experiment.id, bundle, sorted(ids)) for bundle, ids in run_ids.items()]

    def erase_bundle(self, experiment_id: str, bundle: str) -> None:
        """MLflow's own deletes leave the files."""
        query = {"experiment_ids": [experiment_id], "filter": f"tags.`{BUNDLE_TAG}` = '{bundle}'"}
        with self._experiments.restored(experiment_id):  # a deleted experiment hides its logged models
            for model in list(self._search("logged-models/search", "models", query)):
                self.remove_folder(model["info"]["artifact_uri"])
                with suppress(NotFound):
                    self._mlflow.send(f"logged-models/{model['info']['model_id']}", "DELETE")
            for run in list(self._search("runs/search", "runs", {**query, "run_view_type": "ALL"})):
                self.remove_folder(run["info"]["artifact_uri"])
                with suppress(NotFound, Refused):
                    self._mlflow.send("runs/delete", run_id=run["info"]["run_id"])

    def _start(self, experiment_id: str, content: RunContent, marks: Mapping[str, str]) -> Json:
        answer = self._mlflow.send(
            "runs/create",
            experiment_id=experiment_id,
            run_name=content.title,
            user_id="bnserve",
            start_time=int(content.started * 1000),
            tags=pairs({SOURCE_TAG: SOURCE, **tags_of_run(content), **marks}),
        )
        return dict(answer["run"]["info"])

    def _fill(
        self, run: Json, content: RunContent, marks: Mapping[str, str], model_id: str | None = None
    ) -> None:
        run_id = run["run_id"]
        for batch in batches(content, model_id):
            self._mlflow.send("runs/log-batch", run_id=run_id, **batch)
        if content.datasets:
            self._log_inputs(run_id, content)
        self._write(run["artifact_uri"], content.files)
        for child in content.children:
            nested = {**marks, "mlflow.parentRunId": run_id}
            self._fill(self._start(run["experiment_id"], child, nested), child, marks)
        self._mlflow.send(
            "runs/update", run_id=run_id, status=content.status, end_time=int(time.time() * 1e3)
        )

    def _log_inputs(self, run_id: str, content: RunContent) -> None:
        """Of two runs that log a new dataset at once, MLflow refuses one. Its next try finds it there."""
        send = partial(self._mlflow.send, "runs/log-inputs", run_id=run_id, datasets=dataset_inputs(content))
        for _ in range(_TRIES_AT_INPUTS - 1):
            with suppress(Refused, Conflict):
                send()
                return
        send()

    def _folder_of(self, run_id: str) -> str:
        return str(self._mlflow.get("runs/get", run_id=run_id)["run"]["info"]["artifact_uri"])

    def _write(self, folder: str, files: Mapping[str, bytes]) -> None:
        for filename, data in files.items():
            self._mlflow.write(f"{artifact_path(folder)}/{filename}", data)

    def _search(self, endpoint: str, field: str, query: Mapping[str, Any]) -> Iterator[Json]:
        page: Json = {}
        while True:
            answer = self._mlflow.send(endpoint, **query, **page)
            yield from answer.get(field, ())
            if not answer.get("next_page_token"):
                return
            page = {"page_token": answer["next_page_token"]}
