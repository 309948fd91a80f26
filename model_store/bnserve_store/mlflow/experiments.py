"""MLflow's experiments: one for each model name. It outlives the model, and remembers its last version."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from bnserve.errors import quote
from bnserve_store.errors import Conflict, NotFound
from bnserve_store.mlflow.server import Json, MlflowServer, pairs, tags_of

# On each of bnserve's runs, and on each experiment that it has used.
SOURCE_TAG, SOURCE = "mlflow.source.name", "bnserve"

_LAST_VERSION_TAG = "bnserve.last_version"
# Without it, MLflow's UI opens an experiment on its pages for language models.
_NOT_GENAI = pairs({"mlflow.experimentKind": "custom_model_development"})


@dataclass(frozen=True)
class Experiment:
    """`last_version` is the highest number that a version of this name is known to have had, or 0."""

    id: str
    deleted: bool
    last_version: int


class MlflowExperiments:
    def __init__(self, mlflow: MlflowServer) -> None:
        self._mlflow = mlflow

    def find(self, name: str) -> Experiment | None:
        with suppress(NotFound):
            return _experiment_of(self._mlflow.get("experiments/get-by-name", experiment_name=name))
        return None

    def ready(self, name: str) -> str:
        """The id of a name's experiment, which is created or restored if need be."""
        experiment = self.find(name)
        if experiment is None:
            with suppress(Conflict):  # another process was quicker
                return str(
                    self._mlflow.send("experiments/create", name=name, tags=_NOT_GENAI)["experiment_id"]
                )
            experiment = _experiment_of(self._mlflow.get("experiments/get-by-name", experiment_name=name))
        if experiment.deleted:  # it keeps its name
            self._check_restorable(name, experiment)
            self._restore(experiment.id)
        return experiment.id

    def check_usable(self, name: str) -> None:
        """Refuse a name whose experiment could take no run, before any work is done for it."""
        experiment = self.find(name)
        if experiment is not None and experiment.deleted:
            self._check_restorable(name, experiment)
        elif experiment is not None:  # only a write shows whether this account may write
            self._tag(experiment.id, SOURCE_TAG, SOURCE)

    def has_our_runs(self, experiment: Experiment) -> bool:
        query = {"filter": f"tags.`{SOURCE_TAG}` = '{SOURCE}'", "run_view_type": "ALL", "max_results": 1}
        return bool(self._mlflow.send("runs/search", experiment_ids=[experiment.id], **query).get("runs"))

    def set_last_version(self, name: str, number: int) -> None:
        self._tag(self.ready(name), _LAST_VERSION_TAG, str(number))

    @contextmanager
    def restored(self, experiment_id: str) -> Iterator[None]:
        """If one of bnserve's experiments was deleted in MLflow, bring it back for the time of the block."""
        deleted = False
        with suppress(NotFound):
            deleted = _experiment_of(self._mlflow.get("experiments/get", experiment_id=experiment_id)).deleted
        if deleted:
            self._restore(experiment_id)
        yield
        if deleted:
            self._mlflow.send("experiments/delete", experiment_id=experiment_id)

    def _check_restorable(self, name: str, experiment: Experiment) -> None:
        if not (experiment.last_version or self.has_our_runs(experiment)):
            raise Conflict(
                f"MLflow keeps the name {quote(name)} for a deleted experiment that is not one of bnserve's. "
                "Choose another name, or restore that experiment."
            )

    def _restore(self, experiment_id: str) -> None:
        with suppress(NotFound):  # another process was quicker
            self._mlflow.send("experiments/restore", experiment_id=experiment_id)

    def _tag(self, experiment_id: str, key: str, value: str) -> None:
        self._mlflow.send("experiments/set-experiment-tag", experiment_id=experiment_id, key=key, value=value)


def _experiment_of(answer: Json) -> Experiment:
    entity = answer["experiment"]
    last_version = tags_of(entity).get(_LAST_VERSION_TAG, "")  # anyone can edit a tag in MLflow
    deleted = entity["lifecycle_stage"] != "active"
    return Experiment(entity["experiment_id"], deleted, int(last_version) if last_version.isdecimal() else 0)
