"""Promotion: who may hold an alias, and moving it there.

A person moves an alias with `set_alias`. A training job first makes a claim, which takes long and changes
nothing, and then settles it in `add_version`. Every move is made under the model's lock.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from bnserve.core.model import Model
from bnserve.errors import BnserveError, quote
from bnserve_store.actions.submit import load_pinned
from bnserve_store.cache.loading import Loaded
from bnserve_store.comparison.changes import changed_question, changed_rule, decision_rule
from bnserve_store.comparison.contest import Challenger, Champion, hold_contest
from bnserve_store.comparison.row_hashes import training_rows
from bnserve_store.comparison.verdict import judge
from bnserve_store.errors import Conflict, NotFound, Unavailable, Unreadable
from bnserve_store.jobs.records import Order
from bnserve_store.mlflow.aliases import Move, missing_alias
from bnserve_store.mlflow.versions import Route, Version, VersionDraft
from bnserve_store.names import CHAMPION, check_alias
from bnserve_store.redis.locks import Confirm
from bnserve_store.store import Store

_BY_REQUEST = "It was asked for through the API."
_IF_MEANT = "If you mean this, promote it with `allow_changes`."


@dataclass(frozen=True)
class Claim:
    """Whether a new version should replace the champion whose `source` is `against`, and why."""

    wins: bool
    reason: str
    against: str | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Promotion:
    promoted: bool
    reason: str


def set_alias(
    store: Store,
    name: str,
    alias: str,
    number: int,
    allow_changes: bool = False,
    reason: str | None = None,
    key: str | None = None,
) -> Move:
    """Refuses a version that does not load and, unless that is allowed, one that would surprise callers."""
    check_alias(alias)
    with store.locks.hold(name) as confirm:
        successor = store.loader.load_original(name, number)
        route = store.registry.route(name)
        if not allow_changes and route.aliases.get(alias, number) != number:
            _refuse_changes(store, route, alias, successor)
        confirm()
        move = _move(store, name, route, alias, number, reason or _BY_REQUEST, key)
    store.cache.follow_change(name)
    return move


def remove_alias(store: Store, name: str, alias: str, key: str | None = None) -> None:
    with store.locks.hold(name) as confirm:
        route = store.registry.route(name)
        store.registry.check_ours(name)
        if alias not in route.aliases and store.aliases.last_recorded(name, route, alias) is None:
            raise missing_alias(name, alias)
        confirm()
        _move(store, name, route, alias, None, _BY_REQUEST, key)
    store.cache.follow_change(name)


def make_claim(store: Store, order: Order, challenger: Challenger) -> Claim:
    """Set a newly trained model against the version that was the champion when its job was submitted."""
    if order.promote == "never":
        return Claim(False, "The request did not ask for promotion.")
    if order.champion is None:
        return Claim(True, "The model had no champion.")
    as_asked = Claim(True, "The request asked for promotion.", order.champion.source)
    try:
        champion = load_pinned(store, order.champion)
        if not order.allow_changes and (change := _change(store, order, champion, challenger.trained.model)):
            return Claim(False, f"{change} {_IF_MEANT}")
        if order.promote == "always":
            return as_asked
        verdict = judge(hold_contest(_as_contestant(store, champion, challenger), challenger))
    except BnserveError as error:
        if order.promote == "always" and isinstance(error, Unreadable):
            return as_asked
        return Claim(False, f"It could not be compared with the champion. {error}")
    return Claim(verdict.wins, verdict.reason, order.champion.source, verdict.figures)


def add_version(
    store: Store, draft: VersionDraft, claim: Claim, holds_job: Confirm
) -> tuple[Version, Promotion]:
    """Register a job's version, and settle its claim. Safe to repeat."""
    with store.locks.hold(draft.name) as holds_lock:

        def confirm() -> None:
            holds_job()
            holds_lock()

        version = store.registry.register(draft, confirm)
        return version, settle_claim(store, version, claim, confirm)


def settle_claim(store: Store, version: Version, claim: Claim, confirm: Confirm) -> Promotion:
    """Under the lock, make a new version the champion if it is the first, or if its claim still holds."""
    route = store.registry.route(version.model)
    promotion = _promotion(store, version, claim, route)
    if promotion.promoted:
        confirm()
        _move(store, version.model, route, CHAMPION, version.version, promotion.reason)
    return promotion


def _as_contestant(store: Store, champion: Loaded, challenger: Challenger) -> Champion:
    version, model, rows = champion.version, champion.net.model, None
    if model.target is not None:
        rows = training_rows(store.datasets, store.runs, version, model, challenger.column_names)
    return Champion(champion.net, version.metrics, rows)


def _refuse_changes(store: Store, route: Route, alias: str, successor: Loaded) -> None:
    name, number = successor.version.model, successor.number
    try:
        holder = store.loader.load(name, route.aliases[alias])
    except (NotFound, Unreadable):  # a version that does not load has no callers to surprise
        return
    change = changed_question(holder.net.model, successor.net.model)
    if change is None and successor.net.model.costs is None:
        is_rollback = any(move.version == number for move in store.aliases.moves(name, route, alias))
        change = None if is_rollback else changed_rule(_rule_of(store, holder), None)
    if change:
        raise Conflict(
            f"Version {number} cannot replace version {holder.number} as {quote(alias)}. {change} {_IF_MEANT}"
        )


def _change(store: Store, order: Order, champion: Loaded, model: Model) -> str | None:
    if change := changed_question(champion.net.model, model):
        return change
    if model.costs is not None and order.promote == "always":  # to name a rule is to ask for it
        return None
    return changed_rule(_rule_of(store, champion), decision_rule(model, order.spec))


def _rule_of(store: Store, loaded: Loaded) -> str | None:
    return decision_rule(loaded.net.model, store.registry.training(loaded.version).get("request", {}))


def _promotion(store: Store, version: Version, claim: Claim, route: Route) -> Promotion:
    champion = route.aliases.get(CHAMPION)
    if champion in (None, version.version):
        if store.registry.is_first(version):
            return Promotion(True, "It is the model's first version.")
        if not any(store.aliases.moves(version.model, route, CHAMPION)):  # the first was cut short
            return Promotion(True, "The model never had a champion.")
    if champion == version.version:
        return Promotion(True, claim.reason if claim.wins else "It was made the champion by hand.")
    if not claim.wins:
        return Promotion(False, claim.reason)
    source = None if champion is None else store.registry.version(version.model, champion).source
    if source != claim.against:
        return Promotion(False, "The champion has changed since the job was submitted.")
    return Promotion(True, claim.reason)


def _move(
    store: Store, name: str, route: Route, alias: str, number: int | None, reason: str, key: str | None = None
) -> Move:
    move = store.aliases.move(name, route, alias, number, reason, key)
    with suppress(Unavailable):  # without Redis, every process asks MLflow for itself
        store.routes.publish({name: route.moved(alias, number)})
    return move
