from dataclasses import dataclass

from bnserve.core.options import option
from bnserve.errors import BnserveError
from bnserve.inference.questions.description import Description, Table
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import required, values_of
from bnserve_service.api.openapi import extended, page_type
from bnserve_service.api.replies import Reply, json_reply, no_content
from bnserve_service.api.shared_fields import Paging
from bnserve_service.routes.questions import answer_of, ask
from bnserve_store.actions import delete
from bnserve_store.mlflow.versions import RegisteredModel, Version

resource = Resource(
    "models", "Registered models. A `ref` is `bank` (the champion), `bank@staging` or `bank:3`."
)

ModelDescription = extended("ModelDescription", Description, **Version.__annotations__)


@dataclass(frozen=True)
class TableRequest:
    node: str = required("The node's name.")
    member: int | None = option(None, "Which of the model's networks, from 0. By default the heaviest.")


@resource.route("GET /v1/models", "read", takes=Paging, gives=page_type(RegisteredModel))
def list_models(call: Call) -> Reply:
    """List models by name, each with its champion and its latest version"""
    paging = call.parse(Paging)
    return json_reply(call.service.store.registry.models(paging.limit, paging.page))


@resource.route("GET /v1/models/<ref>", "read", gives=ModelDescription)
def describe_model(call: Call, ref: str) -> Reply:
    """Describe a version: its metrics, nodes, bins, arcs and Markov blanket"""
    loaded = call.service.store.cache.get(ref)
    with call.service.lanes.computing:
        description = loaded.net.describe()
    return json_reply({**values_of(loaded.version, Version), **values_of(description, Description)})


@resource.route("DELETE /v1/models/<ref>", "admin", status=204)
def delete_model(call: Call, ref: str) -> Reply:
    """Delete a model, by its bare name, with all its versions, runs and files"""
    if ":" in ref or "@" in ref:
        raise BnserveError(
            "A model is deleted by its bare name. For one version or alias, delete "
            "/v1/models/NAME/versions/NUMBER or /v1/models/NAME/aliases/ALIAS."
        )
    delete.delete_model(call.service.store, ref)
    return no_content()


@resource.route("GET /v1/models/<ref>/table", "read", takes=TableRequest, gives=answer_of(Table, "NodeTable"))
def node_table(call: Call, ref: str) -> Reply:
    """A node's probability table"""
    request = call.parse(TableRequest)
    return ask(call, ref, lambda net: net.table(request.node, request.member))


@resource.route("GET /v1/models/<ref>/training", "read", gives={"type": "object"})
def training_report(call: Call, ref: str) -> Reply:
    """What a version's training reported: options, per-class metrics, leaderboard and warnings"""
    loaded = call.service.store.cache.get(ref)
    report = call.service.store.registry.training(loaded.version)
    return json_reply({**report, "model": loaded.name, "version": loaded.number})


@resource.route(
    "GET /v1/models/<name>/versions",
    "read",
    takes=Paging,
    gives=page_type(Version, comparison_url=str | None),
)
def list_versions(call: Call, name: str) -> Reply:
    """List a model's versions, newest first, with a link to MLflow's comparison of them"""
    paging, registry = call.parse(Paging), call.service.store.registry
    page = registry.versions(name, paging.limit, paging.page)
    return json_reply({**vars(page), "comparison_url": registry.comparison_url(page.items)})


@resource.route("GET /v1/models/<name>/versions/<int:version>", "read", gives=Version)
def get_version(call: Call, name: str, version: int) -> Reply:
    """A version's metrics and aliases, without loading it"""
    return json_reply(call.service.store.registry.version(name, version))


@resource.route("DELETE /v1/models/<name>/versions/<int:version>", "admin", status=204)
def delete_version(call: Call, name: str, version: int) -> Reply:
    """Delete a version that has no alias, with its runs and files"""
    delete.delete_version(call.service.store, name, version)
    return no_content()
