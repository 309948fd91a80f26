"""Sees to it that a version's number is never used again under one name.

MLflow counts on from the highest number that a registered model has had, and so from 1 once the model has
been deleted. Nor can it be told a number. So the name's experiment remembers the last one, and a model that
is made again first uses up the old numbers, on versions that are deleted at once. Callers hold the lock.
"""

from collections.abc import Callable
from contextlib import suppress

from bnserve.errors import BnserveError
from bnserve_store.mlflow.experiments import MlflowExperiments
from bnserve_store.mlflow.runs import ORIGIN_TAG
from bnserve_store.mlflow.server import MlflowServer, pairs, tags_of

# On a registered model whose next number is sure to be new.
_NUMBERED_TAG = "bnserve.numbered"
_PLACEHOLDER = "placeholder"


class Numbering:
    def __init__(self, mlflow: MlflowServer, experiments: MlflowExperiments) -> None:
        self._mlflow = mlflow
        self._experiments = experiments

    def note_used(self, name: str, number: int) -> None:
        with suppress(BnserveError):  # a copy made in MLflow may bear the name of another team's experiment
            last = self._last_number(name)
            if last == 0:
                self._mark_numbered(name)
            if number > last:
                self._experiments.set_last_version(name, number)

    def skip_used_numbers(self, name: str, run_id: str, confirm: Callable[[], None]) -> None:
        """Call before a version is created. If it is cut short, the next call goes on from there."""
        last = self._last_number(name)
        if last == 0 or self._is_numbered(name):
            return
        reached = 0
        found = self._mlflow.get("model-versions/search", filter=f"name = '{name}'")
        for version in found.get("model_versions", ()):
            reached = max(reached, int(version["version"]))
            if tags_of(version).get(ORIGIN_TAG) == _PLACEHOLDER:
                self._delete(name, version["version"])
        # A source with no model in it, so that a caller who still asks for the old number gets no answer.
        placeholder = {
            "source": f"runs:/{run_id}/none",
            "run_id": run_id,
            "tags": pairs({ORIGIN_TAG: _PLACEHOLDER}),
        }
        while reached < last:
            confirm()
            created = self._mlflow.send("model-versions/create", name=name, **placeholder)["model_version"]
            self._delete(name, created["version"])
            reached = int(created["version"])
        self._mark_numbered(name)

    def has_numbered(self, name: str) -> bool:
        """Whether bnserve has given numbers in this very registered model."""
        if self._is_numbered(name):
            return True
        experiment = self._experiments.find(name)  # a model of the first release has only its runs to show
        return (
            experiment is not None
            and experiment.last_version == 0
            and self._experiments.has_our_runs(experiment)
        )

    def _last_number(self, name: str) -> int:
        experiment = self._experiments.find(name)
        return 0 if experiment is None else experiment.last_version

    def _is_numbered(self, name: str) -> bool:
        model = self._mlflow.get("registered-models/get", name=name)["registered_model"]
        return _NUMBERED_TAG in tags_of(model)

    def _mark_numbered(self, name: str) -> None:
        self._mlflow.send("registered-models/set-tag", name=name, key=_NUMBERED_TAG, value="true")

    def _delete(self, name: str, number: str) -> None:
        self._mlflow.send("model-versions/delete", "DELETE", name=name, version=number)
