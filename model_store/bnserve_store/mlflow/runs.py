"""MLflow's runs and logged models: an experiment for each model name, and a bundle for each version.

A bundle is everything that was logged for one version: its run, its candidates' runs, its evaluations and
the logged model. All of it carries one tag, by which it is found again and erased.
"""

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bnserve.core.model import Model
from bnserve_store.errors import Conflict, NotFound, Unreadable
from bnserve_store.flavor import model_files
from bnserve_store.mlflow.run_content import RunContent, batches, dataset_inputs, params_of, tags_of_run
from bnserve_store.mlflow.server import Json, MlflowServer, Refused, artifact_path, pairs, tags_of

ORIGIN_TAG = "bnserve.origin"
BUNDLE_TAG = "bnserve.bundle"

# Without it, MLflow's UI opens an experiment on its pages for language models.
_NOT_GENAI = pairs({"mlflow.experimentKind": "custom_model_development"})


@dataclass(frozen=True)
class Logged:
    """A model that is in MLflow whole, and can be registered."""

    experiment_id: str
    bundle: str
    run_id: str
    model_id: str


class Runs:
    def __init__(self, mlflow: MlflowServer) -> None:
        self._mlflow = mlflow

    def log_model(self, name: str, origin: str, model: Model, content: RunContent) -> Logged:
        """`origin` is the id of the job or the import that made the model."""
        experiment_id, bundle = self._experiment(name), uuid.uuid4().hex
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
        """Add a run to a bundle, and give the ids of its experiment and of itself."""
        marks = {} if bundle is None else {BUNDLE_TAG: bundle}
        run = self._start(self._experiment(name), content, marks)
        self._fill(run, content, marks)
        return run["experiment_id"], run["run_id"]

    def write_files(self, run_id: str, files: Mapping[str, bytes]) -> None:
        self._write(self._folder_of(run_id), files)

    def read_file(self, run_id: str, filename: str) -> bytes:
        return self._mlflow.read(f"{artifact_path(self._folder_of(run_id))}/{filename}")

    def erase_bundle(self, experiment_id: str, bundle: str) -> None:
        self._erase(experiment_id, f"tags.`{BUNDLE_TAG}` = '{bundle}'", keep=None)

    def erase_leftovers(self, name: str, origin: str, keep: str | None) -> None:
        """Erase what interrupted attempts at a job have logged, but for the bundle to keep."""
        with suppress(NotFound):
            experiment_id = self._find_experiment(name)["experiment_id"]
            self._erase(experiment_id, f"tags.`{ORIGIN_TAG}` = '{origin}'", keep)

    def _experiment(self, name: str) -> str:
        try:
            experiment = self._find_experiment(name)
        except NotFound:
            try:
                return str(
                    self._mlflow.send("experiments/create", name=name, tags=_NOT_GENAI)["experiment_id"]
                )
            except Conflict:
                experiment = self._find_experiment(name)
        if experiment["lifecycle_stage"] != "active":  # a deleted experiment keeps its name
            self._mlflow.send("experiments/restore", experiment_id=experiment["experiment_id"])
        return str(experiment["experiment_id"])

    def _find_experiment(self, name: str) -> Json:
        return dict(self._mlflow.get("experiments/get-by-name", experiment_name=name)["experiment"])

    def _start(self, experiment_id: str, content: RunContent, marks: Mapping[str, str]) -> Json:
        answer = self._mlflow.send(
            "runs/create",
            experiment_id=experiment_id,
            run_name=content.title,
            user_id="bnserve",
            start_time=int(content.started * 1000),
            tags=pairs({"mlflow.source.name": "bnserve", **tags_of_run(content), **marks}),
        )
        return dict(answer["run"]["info"])

    def _fill(
        self, run: Json, content: RunContent, marks: Mapping[str, str], model_id: str | None = None
    ) -> None:
        run_id = run["run_id"]
        for batch in batches(content, model_id):
            self._mlflow.send("runs/log-batch", run_id=run_id, **batch)
        if content.datasets:
            self._mlflow.send("runs/log-inputs", run_id=run_id, datasets=dataset_inputs(content))
        self._write(run["artifact_uri"], content.files)
        for child in content.children:
            nested = {**marks, "mlflow.parentRunId": run_id}
            self._fill(self._start(run["experiment_id"], child, nested), child, marks)
        self._mlflow.send(
            "runs/update", run_id=run_id, status=content.status, end_time=int(time.time() * 1e3)
        )

    def _folder_of(self, run_id: str) -> str:
        return str(self._mlflow.get("runs/get", run_id=run_id)["run"]["info"]["artifact_uri"])

    def _write(self, folder: str, files: Mapping[str, bytes]) -> None:
        for filename, data in files.items():
            self._mlflow.write(f"{artifact_path(folder)}/{filename}", data)

    def _erase(self, experiment_id: str, condition: str, keep: str | None) -> None:
        """MLflow's own deletes leave the files."""
        query = {"experiment_ids": [experiment_id], "filter": condition}
        for model in list(self._search("logged-models/search", "models", query)):
            if tags_of(model["info"])[BUNDLE_TAG] != keep:
                self._remove_files(model["info"])
                with suppress(NotFound):
                    self._mlflow.send(f"logged-models/{model['info']['model_id']}", "DELETE")
        for run in list(self._search("runs/search", "runs", {**query, "run_view_type": "ALL"})):
            if tags_of(run["data"])[BUNDLE_TAG] != keep:
                self._remove_files(run["info"])
                with suppress(NotFound, Refused):
                    self._mlflow.send("runs/delete", run_id=run["info"]["run_id"])

    def _remove_files(self, info: Json) -> None:
        with suppress(Unreadable):  # nothing was ever written outside the served store
            self._mlflow.remove(artifact_path(info["artifact_uri"]).removesuffix("/artifacts"))

    def _search(self, endpoint: str, field: str, query: Mapping[str, Any]) -> Iterator[Json]:
        page: Json = {}
        while True:
            answer = self._mlflow.send(endpoint, **query, **page)
            yield from answer.get(field, ())
            if not answer.get("next_page_token"):
                return
            page = {"page_token": answer["next_page_token"]}
