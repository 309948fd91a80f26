"""Registered models and their versions as plain values, and the tags that carry them in MLflow."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import orjson

from bnserve.core.model import Model
from bnserve_store.mlflow.runs import BUNDLE_TAG, ORIGIN_TAG, Logged
from bnserve_store.mlflow.server import Json, tags_of
from bnserve_store.records import time_text, to_json
from bnserve_store.settings import TRAINING_VIEW

LOGGING_TAG = "bnserve.logging"


@dataclass(frozen=True)
class Version:
    """`source` tells versions apart for good, even where a name and a number are used again.

    A version that bnserve did not register has no `learner`, `origin` or `bundle`.
    """

    model: str
    version: int
    created_at: str
    aliases: Sequence[str]
    learner: str | None
    target: str | None
    metrics: Mapping[str, float]
    datasets: Sequence[str]
    mlflow_url: str
    source: str
    run_id: str | None
    experiment_id: str | None
    origin: str | None
    bundle: str | None

    @property
    def ref(self) -> str:
        return f"{self.model}:{self.version}"


@dataclass(frozen=True)
class Route:
    """Where a model's aliases point. `created` changes when the name is used again; `updated` when a
    version comes or goes. Both are in milliseconds. `logging` is the tag that sets up the prediction log."""

    created: int
    updated: int
    aliases: Mapping[str, int]
    logging: str | None = None

    def moved(self, alias: str, number: int | None) -> "Route":
        aliases = sorted({**self.aliases, alias: number}.items())
        return replace(self, aliases={name: target for name, target in aliases if target is not None})

    def aliases_of(self, number: int) -> list[str]:
        return [alias for alias, target in self.aliases.items() if target == number]


@dataclass(frozen=True)
class RegisteredModel:
    name: str
    created_at: str
    updated_at: str
    aliases: Mapping[str, int]
    champion: Version | None
    latest: Version | None
    mlflow_url: str


@dataclass(frozen=True)
class VersionDraft:
    """All that it takes to register a logged model. Plain data, so that another process can finish it."""

    name: str
    run_id: str
    model_id: str
    tags: Mapping[str, str]

    @classmethod
    def of(
        cls,
        name: str,
        origin: str,
        logged: Logged,
        model: Model,
        metrics: Mapping[str, float],
        data: Sequence[str],
    ) -> "VersionDraft":
        # Lists read these tags, and so need no request for each run.
        tags = {
            ORIGIN_TAG: origin,
            BUNDLE_TAG: logged.bundle,
            "bnserve.experiment": logged.experiment_id,
            "bnserve.learner": model.learner,
            "bnserve.target": model.target or "",
            "bnserve.metrics": to_json(metrics).decode(),
            "bnserve.datasets": " ".join(data),
        }
        return cls(name, logged.run_id, logged.model_id, {tag: text for tag, text in tags.items() if text})


def route_of(model: Json) -> Route:
    aliases = sorted((alias["alias"], int(alias["version"])) for alias in model.get("aliases", ()))
    times = int(model["creation_timestamp"]), int(model["last_updated_timestamp"])
    return Route(*times, dict(aliases), tags_of(model).get(LOGGING_TAG))


def version_of(entity: Json, links: str, route: Route | None = None) -> Version:
    """Searches leave a version's aliases out, so they need the model's route."""
    tags, name, number = tags_of(entity), entity["name"], int(entity["version"])
    run_id, experiment_id = entity.get("run_id") or None, tags.get("bnserve.experiment")
    page = f"{links}/#/models/{name}/versions/{number}"
    # A copy made in MLflow has the tags of its original, whose files are not the copy's to erase.
    is_original = entity["source"].startswith("models:/m-") and entity["source"].count("/") == 1
    return Version(
        model=name,
        version=number,
        created_at=time_text(int(entity["creation_timestamp"]) / 1000),
        aliases=sorted(entity.get("aliases", ())) if route is None else route.aliases_of(number),
        learner=tags.get("bnserve.learner"),
        target=tags.get("bnserve.target"),
        metrics=_metrics_in(tags.get("bnserve.metrics", "{}")),
        datasets=tags.get("bnserve.datasets", "").split(),
        mlflow_url=run_url(links, experiment_id, run_id) if experiment_id and run_id else page,
        source=entity["source"],
        run_id=run_id,
        experiment_id=experiment_id,
        origin=tags.get(ORIGIN_TAG),
        bundle=tags.get(BUNDLE_TAG) if is_original else None,
    )


def run_url(links: str, experiment_id: str, run_id: str) -> str:
    return f"{links}/#/experiments/{experiment_id}/runs/{run_id}?{TRAINING_VIEW}"


def _metrics_in(tag: str) -> dict[str, Any]:
    with suppress(ValueError, TypeError):  # anyone can edit a tag in MLflow
        return dict(orjson.loads(tag))
    return {}
