"""From a name to a model that is ready to answer: from MLflow or, failing that, from Redis's copy."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from bnserve.bayes_net import BayesNet
from bnserve.errors import BnserveError, quote
from bnserve.formats.stored import load_model
from bnserve_store.cache.shared_routes import SharedRoutes
from bnserve_store.errors import Unavailable, Unreadable
from bnserve_store.mlflow.registry import Registry
from bnserve_store.mlflow.versions import Route, Version
from bnserve_store.records import dump_record, load_record, record_of, seconds_of
from bnserve_store.redis.server import RedisServer, key

_COPY_SECONDS = 6 * 3600
_LARGEST_COPY = 64 * 2**20


@dataclass(eq=False, slots=True)
class Loaded:
    """One version, ready to answer. A request that holds it is untouched by later moves and deletes."""

    name: str
    number: int
    net: BayesNet
    version: Version
    used: int = 0
    logging: str | None = None  # as in its model's `Route`


class Loader:
    def __init__(self, registry: Registry, redis: RedisServer, routes: SharedRoutes) -> None:
        self._registry = registry
        self._redis = redis
        self._routes = routes

    def route(self, name: str) -> Route:
        """MLflow's route, which is passed on to the other processes."""
        route = self._registry.route(name)
        with suppress(Unavailable):
            self._routes.watch([name])
            self._routes.publish({name: route})
        return route

    def shared_route(self, name: str) -> Route | None:
        with suppress(Unavailable, Unreadable):
            return self._routes.get(name)
        return None

    def load(self, name: str, number: int) -> Loaded:
        version = self._registry.version(name, number)
        copy = self._copy(name, number)
        if copy is not None and copy[0].source == version.source:
            with suppress(Unreadable):
                return _compile(version, copy[1])
        data = self._download(version)
        loaded = _compile(version, data)
        self._keep_copy(version, data)
        return loaded

    def load_original(self, name: str, number: int) -> Loaded:
        """From MLflow's own file, which a copy would hide a fault in. It leaves no copy."""
        version = self._registry.version(name, number)
        return _compile(version, self._download(version))

    def load_copy(self, name: str, number: int, route: Route) -> Loaded | None:
        copy = self._copy(name, number)
        if copy is None or round(seconds_of(copy[0].created_at) * 1000) < route.created:
            return None  # an older copy is of an earlier model of the same name
        return _compile(*copy)

    def is_registered(self, version: Version) -> bool:
        if not (registered := self._registry.is_registered(version)):
            self.forget_version(version.model, version.version)
        return registered

    def note_served(self, name: str, alias: str, number: int) -> None:
        with suppress(Unavailable), self._redis.connect() as client:
            client.hset(key("served", name), alias, number)

    def last_served(self, name: str, alias: str) -> int | None:
        """The version that an alias last led to, in any process."""
        with suppress(Unavailable), self._redis.connect() as client:
            return int(client.hget(key("served", name), alias) or 0) or None
        return None

    def renew_copies(self, versions: Iterable[Loaded]) -> None:
        with self._redis.connect() as client:
            batch = client.pipeline(transaction=False)
            for loaded in versions:
                batch.expire(key("copy", loaded.name, loaded.number), _COPY_SECONDS)
            batch.execute()

    def forget_version(self, name: str, number: int) -> None:
        with suppress(Unavailable), self._redis.connect() as client:
            client.delete(key("copy", name, number))

    def forget(self, name: str) -> None:
        with self._redis.connect() as client:
            client.delete(key("served", name), *client.scan_iter(key("copy", name, "*"), count=10_000))
        self._routes.publish({name: None})

    def _download(self, version: Version) -> bytes:
        try:
            return self._registry.model_bytes(version)
        except Unreadable as error:
            raise _refusal(version, error) from None

    def _copy(self, name: str, number: int) -> tuple[Version, bytes] | None:
        with suppress(Unavailable, Unreadable), self._redis.connect() as client:
            version, data = client.hmget(key("copy", name, number), "version", "model")
            if data is not None:
                return record_of(Version, load_record(version)), data
        return None

    def _keep_copy(self, version: Version, data: bytes) -> None:
        copy = key("copy", version.model, version.version)
        if len(data) <= _LARGEST_COPY:
            with suppress(Unavailable), self._redis.connect() as client:
                fields = {"version": dump_record(version), "model": data}
                client.pipeline().hset(copy, mapping=fields).expire(copy, _COPY_SECONDS).execute()


def _compile(version: Version, data: bytes) -> Loaded:
    try:
        net = BayesNet(load_model(data))
    except BnserveError as error:
        raise _refusal(version, error) from None
    net.warm()
    return Loaded(version.model, version.version, net, version)


def _refusal(version: Version, error: Exception) -> Unreadable:
    return Unreadable(f"Version {version.version} of {quote(version.model)} cannot be loaded. {error}")
