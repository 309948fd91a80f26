"""MLflow's model registry, the one record of which versions exist."""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote as quote_url

import orjson

from bnserve.errors import BnserveError, quote
from bnserve_store.errors import Conflict, NotFound, Unavailable, Unreadable
from bnserve_store.flavor import MODEL_FILE
from bnserve_store.mlflow.experiments import MlflowExperiments
from bnserve_store.mlflow.numbering import Numbering
from bnserve_store.mlflow.runs import BUNDLE_TAG, ORIGIN_TAG, Bundle, Runs
from bnserve_store.mlflow.server import Json, MlflowServer, Refused, artifact_path, one_of, pairs
from bnserve_store.mlflow.versions import (
    LOGGING_TAG,
    RegisteredModel,
    Route,
    Version,
    VersionDraft,
    route_of,
    version_of,
)
from bnserve_store.names import CHAMPION, check_name, is_name
from bnserve_store.records import PAGE_SIZE, Page, bad_page, time_text, to_json
from bnserve_store.settings import TRAINING_VIEW

TRAINING_FILE = "training.json"

_NAMES_A_SEARCH = 100  # they travel in the address
_LARGEST_NUMBER = 2**31 - 1


class Registry:
    def __init__(self, mlflow: MlflowServer, experiments: MlflowExperiments, runs: Runs, links: str) -> None:
        self._experiments = experiments
        self._numbering = Numbering(mlflow, experiments)
        self._mlflow = mlflow
        self._runs = runs
        self._links = links

    def models(self, limit: int = PAGE_SIZE, page: str | None = None) -> Page[RegisteredModel]:
        """By name, each with its champion and its latest version."""
        answer = self._page("registered-models/search", limit, page, order_by="name ASC")
        entities = [entity for entity in answer.get("registered_models", ()) if is_name(entity["name"])]
        return Page(self._with_champions(entities), answer.get("next_page_token") or None)

    def versions(self, name: str, limit: int = PAGE_SIZE, page: str | None = None) -> Page[Version]:
        """Newest first."""
        route = self.route(name)
        query = {"filter": f"name = '{name}'", "order_by": "version_number DESC"}
        answer = self._page("model-versions/search", limit, page, **query)
        versions = [version_of(entity, self._links, route) for entity in answer.get("model_versions", ())]
        return Page(versions, answer.get("next_page_token") or None)

    def version(self, name: str, number: int) -> Version:
        check_name(name)
        with _or_missing(f"There is no version {number} of {quote(name)}."):
            if not 0 < number <= _LARGEST_NUMBER:
                raise NotFound
            answer = self._mlflow.get("model-versions/get", name=name, version=number)
        return version_of(answer["model_version"], self._links)

    def champion(self, name: str) -> Version | None:
        with suppress(NotFound):
            if number := self.route(name).aliases.get(CHAMPION):
                return self.version(name, number)
        return None

    def route(self, name: str) -> Route:
        check_name(name)
        with _or_missing(f"There is no model {quote(name)}."):
            return route_of(self._mlflow.get("registered-models/get", name=name)["registered_model"])

    def routes(self, names: Sequence[str]) -> Iterator[dict[str, Route | None]]:
        """A group at a time, as each comes. None stands for a name that is not registered."""
        for some in _groups(names):
            answer = self._mlflow.get("registered-models/search", filter=one_of(some), max_results=len(some))
            found = {entity["name"]: route_of(entity) for entity in answer.get("registered_models", ())}
            yield {name: found.get(name) for name in some}

    def set_logging(self, name: str, settings: str) -> None:
        self._mlflow.send("registered-models/set-tag", name=name, key=LOGGING_TAG, value=settings)

    def model_bytes(self, version: Version) -> bytes:
        location = self._location(version)
        try:
            return self._mlflow.read(f"{artifact_path(location)}/{MODEL_FILE}")
        except (NotFound, Refused):
            raise Unreadable(f"It has no file {MODEL_FILE}, so it is not a bnserve model.") from None

    def training(self, version: Version) -> Mapping[str, Any]:
        """All that its training reported, or nothing if it was not trained here."""
        with suppress(NotFound, Unreadable):
            if version.run_id is not None:
                return dict(orjson.loads(self._runs.read_file(version.run_id, TRAINING_FILE)))
        return {}

    def name_run(self, version: Version) -> None:
        """Put the version's number in its run's name, if that can be done: nothing depends on it."""
        with suppress(BnserveError, Unavailable):
            title = f"v{version.version} {version.learner}"
            self._mlflow.send("runs/update", run_id=version.run_id, run_name=title)

    def is_registered(self, version: Version) -> bool:
        with suppress(NotFound):
            return self.version(version.model, version.version).source == version.source
        return False

    def add_files(self, version: Version, files: Mapping[str, bytes], run_id: str | None = None) -> None:
        """Add artifacts to a version's run, or another of its bundle. If it was deleted, none are left."""
        run_id = run_id or version.run_id
        assert run_id is not None
        self._runs.write_files(run_id, files)
        self.erase_if_gone(version)

    def erase_if_gone(self, version: Version) -> None:
        """For one who has added to a version's bundle without the lock, and may have crossed a delete."""
        if version.experiment_id and version.bundle and version.run_id and not self.is_registered(version):
            self._erase_unless_used(Bundle(version.experiment_id, version.bundle, [version.run_id]))

    def comparison_url(self, versions: Iterable[Version]) -> str | None:
        """MLflow's view of these versions' runs side by side."""
        runs = {one.run_id: one.experiment_id for one in versions if one.run_id and one.experiment_id}
        if not runs:
            return None
        ids, experiments = (quote_url(to_json(ids)) for ids in ([*runs], sorted({*runs.values()})))
        return f"{self._links}/#/compare-runs?runs={ids}&experiments={experiments}&{TRAINING_VIEW}"

    def register(self, draft: VersionDraft, confirm: Callable[[], None]) -> Version:
        """Safe to repeat, and to run twice at once: one version is left for each origin.

        MLflow cannot create a version only once, and a request may outlive its sender's lock. So each caller
        removes all but the first.
        """
        origin = draft.tags[ORIGIN_TAG]
        try:
            self._mlflow.send("registered-models/create", name=draft.name)
            version = None
        except Conflict:
            version = self.only_version_from(draft.name, origin)
        if version is None:
            self._numbering.skip_used_numbers(draft.name, draft.run_id, confirm)
            confirm()
            self._mlflow.send(
                "model-versions/create",
                name=draft.name,
                source=f"models:/{draft.model_id}",
                run_id=draft.run_id,
                model_id=draft.model_id,
                tags=pairs(draft.tags),
            )
            version = self.only_version_from(draft.name, origin)
        if version is None:
            raise Conflict(f"The model {quote(draft.name)} was deleted while a version was added to it.")
        self._numbering.note_used(draft.name, version.version)
        return version

    def only_version_from(self, name: str, origin: str) -> Version | None:
        """The first version that a job or an import registered. Any later one is removed."""
        found = self._search_versions(f"name = '{name}' AND tags.`{ORIGIN_TAG}` = '{origin}'")
        versions = [version_of(entity, self._links) for entity in found]
        originals = [version for version in versions if version.bundle is not None]
        for duplicate in originals[1:]:
            self._unregister(duplicate)
        return originals[0] if originals else None

    def trained_on(self, dataset_id: str) -> list[Version]:
        """The classifiers whose training data included a dataset."""
        found = self._search_versions(f"tags.`bnserve.datasets` LIKE '%{dataset_id}%'")
        versions = (version_of(entity, self._links) for entity in found)
        return [version for version in versions if version.bundle and version.target]

    def is_first(self, version: Version) -> bool:
        condition = f"name = '{version.model}' AND version_number < {version.version}"
        return version.version == 1 or not self._search_versions(condition, 1)

    def all_versions(self, name: str) -> list[Version]:
        """Oldest first, and without their aliases."""
        return [version_of(entity, self._links) for entity in self._search_versions(f"name = '{name}'")]

    def check_ours(self, name: str) -> None:
        """Refuse to change a model or an experiment that others keep under this name, on a shared server."""
        self._experiments.check_usable(name)
        oldest = [version_of(entity, self._links) for entity in self._search_versions(f"name = '{name}'", 1)]
        if not oldest or oldest[0].origin is not None:
            return
        if self._search_versions(f"name = '{name}' AND tags.`{ORIGIN_TAG}` LIKE '%'", 1):
            return
        try:  # one of our models may have been registered under this name in MLflow's UI
            self.model_bytes(oldest[0])
        except Unreadable:
            raise Conflict(
                f"The model {quote(name)} in MLflow is not one of bnserve's, which leaves it alone. "
                "Choose another name."
            ) from None

    def was_made_by_others(self, name: str) -> bool:
        """Tells it of a registered model that has no version to tell it by."""
        try:
            return not self._numbering.has_numbered(name)
        except NotFound:
            return False

    def sharing_files(self, version: Version) -> set[str]:
        """The versions, this one among them, that would lose their files with it. MLflow copies no file."""
        if version.bundle is None:
            return set()
        model_id = version.source.removeprefix("models:/")
        conditions = (
            f"run_id = '{version.run_id}'",
            f"source_path LIKE '%{model_id}%'",
            f"source_path = 'models:/{version.model}/{version.version}'",
        )
        found = (entity for condition in conditions for entity in self._search_versions(condition))
        return {f"{entity['name']}:{entity['version']}" for entity in found}

    def remove_version(self, version: Version) -> None:
        self._numbering.note_used(version.model, version.version)
        self._erase(version)
        self._unregister(version)
        self._remove_late_files([version])

    def remove_model(self, name: str, versions: Sequence[Version], confirm: Callable[[], None]) -> None:
        """`versions` are all that it has."""
        if versions:
            self._numbering.note_used(name, versions[-1].version)
        for version in reversed(versions):
            confirm()
            self._erase(version)
        confirm()
        with _or_missing(f"There is no model {quote(name)}."):
            self._mlflow.send("registered-models/delete", "DELETE", name=name)
        self._remove_late_files(versions)

    def erase_unregistered(self, name: str, origin: str | None = None) -> None:
        """Erase what was logged under a name, or by one job or import, and belongs to no version."""
        for bundle in self._runs.bundles(name, origin):
            self._erase_unless_used(bundle)

    def _erase_unless_used(self, bundle: Bundle) -> None:
        """Under any name: its model may have been renamed in MLflow, or its version copied."""
        conditions = (
            f"tags.`{BUNDLE_TAG}` = '{bundle.id}'",
            *(f"run_id = '{one}'" for one in bundle.run_ids),
        )
        if not any(self._search_versions(condition, 1) for condition in conditions):
            self._runs.erase_bundle(bundle.experiment_id, bundle.id)

    def _erase(self, version: Version) -> None:
        if version.experiment_id is not None and version.bundle is not None:
            # By its location too: no search finds a logged model that was deleted in MLflow's UI.
            self._runs.remove_folder(self._location(version))
            self._runs.erase_bundle(version.experiment_id, version.bundle)

    def _remove_late_files(self, versions: Iterable[Version]) -> None:
        """A report may have been added after its run was erased, and while its version was still there."""
        for version in versions:
            if version.bundle is not None and version.run_id is not None:
                self._runs.remove_files(version.run_id)

    def _location(self, version: Version) -> str:
        with _or_missing(f"There is no version {version.version} of {quote(version.model)}."):
            answer = self._mlflow.get(
                "model-versions/get-download-uri", name=version.model, version=version.version
            )
        return str(answer.get("artifact_uri", ""))

    def _unregister(self, version: Version) -> None:
        with suppress(NotFound):
            self._mlflow.send(
                "model-versions/delete", "DELETE", name=version.model, version=str(version.version)
            )

    def _with_champions(self, entities: list[Json]) -> list[RegisteredModel]:
        """A model comes with its latest version. Other champions are fetched together, by number."""
        routes = {entity["name"]: route_of(entity) for entity in entities}
        known = [version for entity in entities for version in entity.get("latest_versions", ())]
        latest = {
            one["name"]: int(one["version"]) for one in sorted(known, key=lambda one: int(one["version"]))
        }
        wanted = defaultdict(list)
        for name, route in routes.items():
            if (number := route.aliases.get(CHAMPION)) not in (None, latest.get(name)):
                wanted[number].append(name)
        for number, names in wanted.items():
            for some in _groups(names):
                known += self._search_versions(f"{one_of(some)} AND version_number = {number}")
        parsed = (version_of(entity, self._links, routes[entity["name"]]) for entity in known)
        versions = {(version.model, version.version): version for version in parsed}
        return [
            RegisteredModel(
                name=name,
                created_at=time_text(route.created / 1000),
                updated_at=time_text(route.updated / 1000),
                aliases=route.aliases,
                champion=versions.get((name, route.aliases.get(CHAMPION, 0))),
                latest=versions.get((name, latest.get(name, 0))),
                mlflow_url=f"{self._links}/#/models/{name}",
            )
            for name, route in routes.items()
        ]

    def _search_versions(self, condition: str, limit: int | None = None) -> list[Json]:
        query = {"filter": condition, "order_by": "version_number ASC", "max_results": limit}
        return list(self._mlflow.get("model-versions/search", **query).get("model_versions", ()))

    def _page(self, endpoint: str, limit: int, page: str | None, **query: str) -> Json:
        # MLflow answers some forged tokens with a 500, which would pass for an outage.
        if page is not None and not _is_token(page):
            raise bad_page(page)
        return self._mlflow.get(endpoint, max_results=limit, page_token=page, **query)


def _is_token(page: str) -> bool:
    try:
        offset = orjson.loads(base64.b64decode(page, validate=True))["offset"]
    except (ValueError, KeyError, TypeError):
        return False
    return type(offset) is int and 0 < offset <= _LARGEST_NUMBER


def _groups(names: Sequence[str]) -> Iterator[Sequence[str]]:
    return (names[start : start + _NAMES_A_SEARCH] for start in range(0, len(names), _NAMES_A_SEARCH))


@contextmanager
def _or_missing(message: str) -> Iterator[None]:
    try:
        yield
    except NotFound:
        raise NotFound(message) from None
