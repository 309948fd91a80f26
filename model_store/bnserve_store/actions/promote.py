"""Moving aliases: by hand, and for a new version that has a claim to be the champion."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from bnserve_store.errors import Unavailable
from bnserve_store.mlflow.aliases import Move, missing_alias
from bnserve_store.mlflow.versions import Route, Version
from bnserve_store.names import CHAMPION, check_alias
from bnserve_store.store import Store

_BY_REQUEST = "It was asked for through the API."
_LOCK_SECONDS = 10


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


def set_alias(store: Store, name: str, alias: str, number: int) -> Move:
    """Refuses a version that does not load. This process follows the move at once."""
    check_alias(alias)
    store.loader.load_original(name, number)
    move = _move(store, name, store.registry.route(name), alias, number, _BY_REQUEST)
    store.cache.follow_change(name)
    return move


def remove_alias(store: Store, name: str, alias: str) -> None:
    route = store.registry.route(name)
    if alias not in route.aliases:
        raise missing_alias(name, alias)
    _move(store, name, route, alias, None, _BY_REQUEST)
    store.cache.follow_change(name)


def promote(
    store: Store, version: Version, claim: Claim, confirm: Callable[[], None] = lambda: None
) -> Promotion:
    """Make a new version the champion if it is the first, or if its claim still holds. Safe to repeat.

    `confirm` is called just before the move, and can stop it by raising.
    """
    with store.redis.lock(f"champion:{version.model}", _LOCK_SECONDS):
        route = store.registry.route(version.model)
        promotion = _judge(store, version, claim, route.aliases.get(CHAMPION))
        if promotion.promoted:
            confirm()
            _move(store, version.model, route, CHAMPION, version.version, promotion.reason)
    return promotion


def _judge(store: Store, version: Version, claim: Claim, champion: int | None) -> Promotion:
    if champion in (None, version.version) and store.registry.is_first(version):
        return Promotion(True, "It is the model's first version.")
    if champion == version.version:
        return Promotion(True, claim.reason if claim.wins else "It was made the champion by hand.")
    if not claim.wins:
        return Promotion(False, claim.reason)
    if (champion and store.registry.version(version.model, champion).source) != claim.against:
        return Promotion(False, "The champion has changed since the job was submitted.")
    return Promotion(True, claim.reason)


def _move(store: Store, name: str, route: Route, alias: str, number: int | None, reason: str) -> Move:
    move = store.aliases.move(name, route, alias, number, reason)
    with suppress(Unavailable):  # without Redis, every process asks MLflow for itself
        store.routes.publish({name: route.moved(alias, number)})
    return move
