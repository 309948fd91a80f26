"""Moving aliases, the rule for promotion, and the record of every move."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from bnserve.errors import quote
from bnserve_store.cache.shared_routes import SharedRoutes
from bnserve_store.errors import NotFound, Unavailable
from bnserve_store.mlflow.journal import Journal
from bnserve_store.mlflow.registry import Registry
from bnserve_store.mlflow.server import MlflowServer
from bnserve_store.mlflow.versions import Route, Version
from bnserve_store.names import CHAMPION, check_alias
from bnserve_store.records import PAGE_SIZE, Page, page_of, page_span, time_text
from bnserve_store.redis_server import RedisServer

_FOLDER = "bnserve/alias-moves"
_LOCK_SECONDS = 10


@dataclass(frozen=True)
class Move:
    """`version` is None where the alias was removed. A move that was made directly in MLflow is told from
    the gap that it leaves in the record, and has no time."""

    alias: str
    version: int | None
    previous: int | None
    at: str | None
    reason: str


@dataclass(frozen=True)
class Claim:
    """Whether a new version should replace the champion whose `source` is `against`, and why."""

    wins: bool
    reason: str
    against: str | None = None
    figures: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Promotion:
    promoted: bool
    reason: str


class Aliases:
    def __init__(self, mlflow: MlflowServer, redis: RedisServer, registry: Registry, routes: SharedRoutes):
        self._mlflow = mlflow
        self._redis = redis
        self._registry = registry
        self._routes = routes

    def point(self, version: Version, alias: str, reason: str) -> Move:
        check_alias(alias)
        return self._move(version.model, self._registry.route(version.model), alias, version.version, reason)

    def remove(self, name: str, alias: str, reason: str) -> None:
        route = self._registry.route(name)
        if alias not in route.aliases:
            raise missing_alias(name, alias)
        self._move(name, route, alias, None, reason)

    def promote(
        self, version: Version, claim: Claim, confirm: Callable[[], None] = lambda: None
    ) -> Promotion:
        """Make a new version the champion if it is the first, or if its claim still holds. Safe to repeat.

        `confirm` is called just before the move, and can stop it by raising.
        """
        with self._redis.lock(f"champion:{version.model}", _LOCK_SECONDS):
            route = self._registry.route(version.model)
            promotion = self._judge(version, claim, route.aliases.get(CHAMPION))
            if promotion.promoted:
                confirm()
                self._move(version.model, route, CHAMPION, version.version, promotion.reason)
        return promotion

    def history(self, name: str, limit: int = PAGE_SIZE, page: str | None = None) -> Page[Move]:
        """Newest first."""
        span = page_span(limit, page)
        route = self._registry.route(name)
        pointed: dict[str, int | None] = dict(route.aliases)
        journal = self._journal(name, route)
        entries = journal.entries()
        recorded = [Move(**record) for record in journal.read(entries[: span.stop + 1])]
        moves = []
        for move in recorded:
            if (later := pointed.get(move.alias)) != move.version:
                moves.append(_moved_in_mlflow(move.alias, later, move.version))
            moves.append(move)
            pointed[move.alias] = move.previous
        if len(entries) <= span.stop + 1:
            moves += [_moved_in_mlflow(alias, number, None) for alias, number in pointed.items() if number]
        return page_of(moves[span.start : span.stop], span, len(moves))

    def forget(self, name: str) -> None:
        self._mlflow.remove(f"{_FOLDER}/{name}")

    def _judge(self, version: Version, claim: Claim, champion: int | None) -> Promotion:
        if champion in (None, version.version) and self._registry.is_first(version):
            return Promotion(True, "It is the model's first version.")
        if champion == version.version:
            return Promotion(True, claim.reason if claim.wins else "It was made the champion by hand.")
        if not claim.wins:
            return Promotion(False, claim.reason)
        if (champion and self._registry.version(version.model, champion).source) != claim.against:
            return Promotion(False, "The champion has changed since the job was submitted.")
        return Promotion(True, claim.reason)

    def _move(self, name: str, route: Route, alias: str, number: int | None, reason: str) -> Move:
        move = Move(alias, number, route.aliases.get(alias), time_text(), reason)
        if move.previous == number:
            return move
        if number is None:
            self._mlflow.send("registered-models/alias", "DELETE", name=name, alias=alias)
        else:
            self._mlflow.send("registered-models/alias", name=name, alias=alias, version=str(number))
        with suppress(Unavailable):  # without Redis, every process asks MLflow for itself
            self._routes.publish({name: route.moved(alias, number)})
        self._journal(name, route).add("json", move)
        return move

    def _journal(self, name: str, route: Route) -> Journal:
        """A name that is used again starts a new record."""
        return Journal(self._mlflow, f"{_FOLDER}/{name}/{route.created}")


def missing_alias(name: str, alias: str) -> NotFound:
    return NotFound(f"The model {quote(name)} has no alias {quote(alias)}.")


def _moved_in_mlflow(alias: str, version: int | None, previous: int | None) -> Move:
    return Move(alias, version, previous, None, "It was changed directly in MLflow.")
