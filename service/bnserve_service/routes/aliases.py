"""The routes that read and move a model's aliases."""

from dataclasses import dataclass, field

from flask import request
from marshmallow.validate import Length

from bnserve.core.options import option
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import required
from bnserve_service.api.openapi import extended
from bnserve_service.api.replies import Reply, json_reply
from bnserve_service.api.shared_fields import Paging
from bnserve_service.process.service import current_service, current_store
from bnserve_store.actions import promote
from bnserve_store.mlflow.aliases import Move, missing_alias
from bnserve_store.records import Page

resource = Resource("aliases", "Names for versions. A model's bare name means its alias `champion`.")
_MOVED = extended("MovedAlias", Move, model=str)


@dataclass(frozen=True)
class Alias:
    model: str
    alias: str
    version: int


@dataclass(frozen=True)
class AliasRequest:
    version: int = required("The version to point at.")
    allow_changes: bool = option(
        False, "Accept another target, other classes or inputs, or no decision rule."
    )
    reason: str | None = field(
        default=None,
        metadata={"metadata": {"description": "Why, for the history."}, "validate": Length(max=1000)},
    )


@resource.view("GET /v1/models/<name>/aliases", "read")
def list_aliases(paging: Paging, name: str) -> Page[Alias]:
    """List a model's aliases"""
    aliases = [Alias(name, *pair) for pair in current_store().registry.route(name).aliases.items()]
    return paging.cut_from(aliases)


@resource.view("GET /v1/models/<name>/aliases/<alias>", "read")
def get_alias(name: str, alias: str) -> Alias:
    """The version that an alias points at"""
    aliases = current_store().registry.route(name).aliases
    if alias not in aliases:
        raise missing_alias(name, alias)
    return Alias(name, alias, aliases[alias])


@resource.view("PUT /v1/models/<name>/aliases/<alias>", "admin", gives=_MOVED, example={"version": 1})
def set_alias(asked: AliasRequest, name: str, alias: str) -> Reply:
    """Point an alias at a version: promote, or roll back

    Every API process follows within two seconds. A version that does not load is refused, and so,
    without `allow_changes`, is one that would fail or surprise those who call the alias.
    """
    key = current_service().access.fingerprint(request.environ)
    move = promote.set_alias(
        current_store(), name, alias, asked.version, asked.allow_changes, asked.reason, key
    )
    return json_reply({"model": name, **vars(move)})


@resource.view("DELETE /v1/models/<name>/aliases/<alias>", "admin", status=204)
def delete_alias(name: str, alias: str) -> None:
    """Remove an alias"""
    promote.remove_alias(current_store(), name, alias, current_service().access.fingerprint(request.environ))


@resource.view("GET /v1/models/<name>/alias-history", "read")
def alias_history(paging: Paging, name: str) -> Page[Move]:
    """List the moves of a model's aliases, newest first, each with its reason"""
    return current_store().aliases.history(name, paging.limit, paging.page)
