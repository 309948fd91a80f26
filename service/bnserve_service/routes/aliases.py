from dataclasses import dataclass

from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import required
from bnserve_service.api.openapi import extended, page_type
from bnserve_service.api.replies import Reply, json_reply, no_content
from bnserve_service.api.shared_fields import Paging
from bnserve_store.actions import promote
from bnserve_store.mlflow.aliases import Move, missing_alias

resource = Resource("aliases", "Names for versions. A model's bare name means its alias `champion`.")


@dataclass(frozen=True)
class Alias:
    model: str
    alias: str
    version: int


@dataclass(frozen=True)
class AliasRequest:
    version: int = required("The version to point at.")


@resource.route("GET /v1/models/<name>/aliases", "read", takes=Paging, gives=page_type(Alias))
def list_aliases(call: Call, name: str) -> Reply:
    """List a model's aliases"""
    paging = call.parse(Paging)
    aliases = [Alias(name, *pair) for pair in call.service.store.registry.route(name).aliases.items()]
    return json_reply(paging.cut_from(aliases))


@resource.route("GET /v1/models/<name>/aliases/<alias>", "read", gives=Alias)
def get_alias(call: Call, name: str, alias: str) -> Reply:
    """The version that an alias points at"""
    aliases = call.service.store.registry.route(name).aliases
    if alias not in aliases:
        raise missing_alias(name, alias)
    return json_reply(Alias(name, alias, aliases[alias]))


@resource.route(
    "PUT /v1/models/<name>/aliases/<alias>",
    "admin",
    takes=AliasRequest,
    gives=extended("MovedAlias", Move, model=str),
)
def set_alias(call: Call, name: str, alias: str) -> Reply:
    """Point an alias at a version: promote, or roll back

    Every API process follows within two seconds. A version that does not load is refused.
    """
    move = promote.set_alias(call.service.store, name, alias, call.parse(AliasRequest).version)
    return json_reply({"model": name, **vars(move)})


@resource.route("DELETE /v1/models/<name>/aliases/<alias>", "admin", status=204)
def delete_alias(call: Call, name: str, alias: str) -> Reply:
    """Remove an alias"""
    promote.remove_alias(call.service.store, name, alias)
    return no_content()


@resource.route("GET /v1/models/<name>/alias-history", "read", takes=Paging, gives=page_type(Move))
def alias_history(call: Call, name: str) -> Reply:
    """List the moves of a model's aliases, newest first, each with its reason"""
    paging = call.parse(Paging)
    return json_reply(call.service.store.aliases.history(name, paging.limit, paging.page))
