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
from bnserve_store.mlflow.runs import ORIGIN_TAG, Runs
from bnserve_store.mlflow.server import Json, MlflowServer, Refused, artifact_path, one_of, pairs
from bnserve_store.mlflow.versions import RegisteredModel, Route, Version, VersionDraft, route_of, version_of
from bnserve_store.names import CHAMPION, check_name, is_name
from bnserve_store.records import PAGE_SIZE, Page, bad_page, time_text, to_json
from bnserve_store.settings import TRAINING_VIEW

TRAINING_FILE = "training.json"

_NAMES_A_SEARCH = 100  # they travel in the address
_LARGEST_NUMBER = 2**31 - 1


class Registry:
    def __init__(self, mlflow: MlflowServer, runs: Runs, links: str) -> None:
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

    def model_bytes(self, version: Version) -> bytes:
        with _or_missing(f"There is no version {version.version} of {quote(version.model)}."):
            answer = self._mlflow.get(
                "model-versions/get-download-uri", name=version.model, version=version.version
            )
        try:
            return self._mlflow.read(f"{artifact_path(answer['artifact_uri'])}/{MODEL_FILE}")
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

    def add_files(self, version: Version, files: Mapping[str, bytes]) -> None:
        """Add artifacts to a version's run. If the version was deleted meanwhile, none are left."""
        assert version.run_id is not None
        self._runs.write_files(version.run_id, files)
        if not self.is_registered(version):
            self._erase(version)

    def comparison_url(self, versions: Iterable[Version]) -> str | None:
        """MLflow's view of these versions' runs side by side."""
        runs = {one.run_id: one.experiment_id for one in versions if one.run_id and one.experiment_id}
        if not runs:
            return None
        ids, experiments = (quote_url(to_json(ids)) for ids in ([*runs], sorted({*runs.values()})))
        return f"{self._links}/#/compare-runs?runs={ids}&experiments={experiments}&{TRAINING_VIEW}"

    def register(self, draft: VersionDraft, confirm: Callable[[], None] = lambda: None) -> Version:
        """Safe to repeat, and to run twice at once: one version is left for each origin.

        MLflow cannot create a version only once, so each caller removes all but the first. `confirm` is
        called just before the version is created, and can stop that by raising.
        """
        origin = draft.tags[ORIGIN_TAG]
        try:
            self._mlflow.send("registered-models/create", name=draft.name)
            version = None
        except Conflict:
            version = self.only_version_from(draft.name, origin)
        if version is None:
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

    def remove_version(self, version: Version) -> None:
        """The files go first: if this is interrupted, the version is still there to be deleted again."""
        self._erase(version)
        self._unregister(version)

    def remove_model(self, name: str) -> None:
        check_name(name)
        for entity in self._search_versions(f"name = '{name}'"):
            self._erase(version_of(entity, self._links))
        with _or_missing(f"There is no model {quote(name)}."):
            self._mlflow.send("registered-models/delete", "DELETE", name=name)

    def _erase(self, version: Version) -> None:
        if version.experiment_id is not None and version.bundle is not None:
            self._runs.erase_bundle(version.experiment_id, version.bundle)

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
