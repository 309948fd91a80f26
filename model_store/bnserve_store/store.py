"""The one object that wires the store's parts, with the operations that span several of them."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bnserve.core.model import Model
from bnserve.core.notices import in_words
from bnserve.data.blocks import Block
from bnserve.errors import quote, quote_all
from bnserve.evaluation.labelled import evaluate
from bnserve.formats.stored import dump_model
from bnserve_store.actions.submit import Submitter, TrainingRequest
from bnserve_store.cache.loading import Loader
from bnserve_store.cache.models import ModelCache
from bnserve_store.cache.refresher import Refresher
from bnserve_store.cache.shared_routes import SharedRoutes
from bnserve_store.errors import Conflict, Unavailable
from bnserve_store.jobs.broker import Broker
from bnserve_store.jobs.leases import Leases
from bnserve_store.jobs.queue import Jobs
from bnserve_store.jobs.records import Job, Order
from bnserve_store.mlflow.aliases import Aliases, Claim, Move
from bnserve_store.mlflow.datasets import Datasets, Upload
from bnserve_store.mlflow.registry import Registry
from bnserve_store.mlflow.run_content import RunContent
from bnserve_store.mlflow.runs import Runs
from bnserve_store.mlflow.server import MlflowServer
from bnserve_store.mlflow.versions import Version, VersionDraft, run_url
from bnserve_store.names import check_alias, check_name
from bnserve_store.redis_server import RedisServer
from bnserve_store.settings import Settings

_BY_REQUEST = "It was asked for through the API."


@dataclass(frozen=True)
class Evaluation:
    """`dataset` is None for rows that came with the request, which are not kept."""

    model: str
    version: int
    dataset: str | None
    rows: int
    metrics: Mapping[str, float]
    per_class: Mapping[str, Mapping[str, float]]
    warnings: Sequence[str]
    mlflow_url: str


class Store:
    """Safe to share between threads. Making one connects to nothing, so it may be made before a fork."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._mlflow = MlflowServer(settings)
        self.redis = RedisServer(settings)
        routes = SharedRoutes(self.redis)
        self.datasets = Datasets(self._mlflow, settings)
        self.broker = Broker(settings)
        self.jobs = Jobs(self.redis, self.broker, settings)
        self.leases = Leases(self.redis, self.jobs, settings)
        self.runs = Runs(self._mlflow)
        self.registry = Registry(self._mlflow, self.runs, settings.mlflow_links)
        self.aliases = Aliases(self._mlflow, self.redis, self.registry, routes)
        self.loader = Loader(self.registry, self.redis, routes)
        self._refresher = Refresher(self.registry, self.redis, routes, self.loader)
        self.cache = ModelCache(self.loader, self._refresher, settings.cache_bytes)
        self._submitter = Submitter(self.datasets, self.jobs, self.registry, self.cache)

    def close(self) -> None:
        self._refresher.stop()

    def health(self) -> dict[str, bool]:
        """Whether `redis` and `mlflow` answer. Loaded models need neither."""
        return {
            "redis": _answers(self.redis.ping),
            "mlflow": _answers(lambda: self._mlflow.get("experiments/search", max_results=1)),
        }

    def submit(self, request: TrainingRequest) -> Job:
        return self._submitter.submit(request)

    def import_model(
        self, name: str, model: Model, filename: str | None = None, idempotency_key: str | None = None
    ) -> Version:
        """Register a network from a file. A repeat with the same key and model gives the same version."""
        check_name(name)
        self.redis.ping()  # promotion needs Redis, and it is better to fail before anything is stored
        origin = uuid.uuid4().hex
        if idempotency_key is not None:
            origin = hashlib.sha256(dump_model(model) + idempotency_key.encode()).hexdigest()[:32]
        earlier = None if idempotency_key is None else self.registry.only_version_from(name, origin)
        version = earlier or self._register_import(name, origin, model, filename)
        self.aliases.promote(version, Claim(False, "An import does not replace the champion."))
        version = self.registry.version(name, version.version)  # with its aliases
        if earlier is None and self.settings.reports:
            with suppress(Unavailable):  # the version is whole without its pictures
                self.broker.send_report(name, version.version)
        return version

    def evaluate(self, ref: str, data: str | Upload) -> Evaluation:
        """Score a version on a labelled dataset, or on a file that is not kept, and log it as a run."""
        loaded = self.cache.get(ref)
        model = loaded.net.model
        with self.datasets.open(data) if isinstance(data, str) else self.datasets.receive(data) as source:
            sizes: list[int] = []
            result = evaluate(loaded.net, _counted(source.scoring_blocks(model.columns, model.target), sizes))
        version, rows = loaded.version, sum(sizes) if result.held_out is None else len(result.held_out.rows)
        content = RunContent(
            f"evaluate version {loaded.number}",
            {"learner": version.learner, "target": model.target, "version": loaded.number},
            result.scores,
            {"rows": rows},
            datasets={"evaluation": [source.dataset]},
        )
        url = run_url(self.settings.mlflow_links, *self.runs.log_run(loaded.name, version.bundle, content))
        scores, dataset_id = result.scores, data if isinstance(data, str) else None
        return Evaluation(
            loaded.name,
            loaded.number,
            dataset_id,
            rows,
            scores.metrics,
            scores.per_class,
            in_words(result.warnings),
            url,
        )

    def set_alias(self, name: str, alias: str, number: int) -> Move:
        """Refuses a version that does not load. This process follows the move at once."""
        check_alias(alias)
        version = self.loader.load_original(name, number).version
        move = self.aliases.point(version, alias, _BY_REQUEST)
        self._refresh(name)
        return move

    def delete_alias(self, name: str, alias: str) -> None:
        self.aliases.remove(name, alias, _BY_REQUEST)
        self._refresh(name)

    def delete_version(self, name: str, number: int) -> None:
        version = self.registry.version(name, number)
        if version.aliases:
            raise Conflict(
                f"Version {number} of {quote(name)} has the alias {quote_all(version.aliases)}. "
                "Move or delete the alias first."
            )
        self._refuse_if_needed(version.ref, lambda order: order.base and order.base.source == version.source)
        self.registry.remove_version(version)
        self.loader.forget_version(name, number)
        self._refresh(name)

    def delete_model(self, name: str) -> None:
        """Remove every version with its runs, files and copies, whatever its aliases."""
        self._refuse_if_needed(
            name, lambda order: order.name == name or (order.base and order.base.name == name)
        )
        self.registry.remove_model(name)
        self.loader.forget(name)
        self.aliases.forget(name)
        self._refresh(name)

    def delete_dataset(self, dataset_id: str) -> None:
        self.datasets.get(dataset_id)
        self._refuse_if_needed(dataset_id, lambda order: dataset_id in order.needs)
        self.datasets.remove(dataset_id)

    def _register_import(self, name: str, origin: str, model: Model, filename: str | None) -> Version:
        params = {"learner": model.learner, "target": model.target, "file": filename}
        logged = self.runs.log_model(name, origin, model, RunContent("import", params, metrics=model.size))
        version = self.registry.register(VersionDraft.of(name, origin, logged, model, model.size, ()))
        self.registry.name_run(version)
        return version

    def _refuse_if_needed(self, what: str, needs: Callable[[Order], object]) -> None:
        if jobs := [job_id for job_id, order in self.jobs.active().items() if needs(order)]:
            raise Conflict(
                f"{quote(what)} is needed by the job {quote_all(jobs)}. Wait for it, or cancel it."
            )

    def _refresh(self, name: str) -> None:
        with suppress(Unavailable):  # the change is made, and the refresher will follow it
            self.cache.refresh(name)


def _counted(blocks: Iterable[Block], sizes: list[int]) -> Iterator[Block]:
    for block in blocks:
        sizes.append(len(block))
        yield block


def _answers(ask: Callable[[], object]) -> bool:
    try:
        ask()
    except Unavailable:
        return False
    return True
