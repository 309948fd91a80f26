"""The routes that list, describe and delete models and their versions."""

from dataclasses import dataclass
from typing import Any

from bnserve.core.options import option
from bnserve.errors import BnserveError
from bnserve.inference.questions.description import Description, Table
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import required, values_of
from bnserve_service.api.openapi import extended, page_type
from bnserve_service.api.replies import Reply, json_reply
from bnserve_service.api.shared_fields import Paging
from bnserve_service.process.service import current_store
from bnserve_service.routes.questions import answer_of, ask
from bnserve_store.actions import delete
from bnserve_store.actions.describe import Intent, intent_of
from bnserve_store.mlflow.versions import RegisteredModel, Version
from bnserve_store.records import Page

resource = Resource("models", "Registered models. A `ref` is `bank` (champion), `bank@staging` or `bank:3`.")

ModelDescription = extended(
    "ModelDescription", Description, **Version.__annotations__, **Intent.__annotations__
)


@dataclass(frozen=True)
class TableRequest:
    node: str = required("The node's name.")
    member: int | None = option(None, "Which of the model's networks, from 0. By default the heaviest.")


@resource.view("GET /v1/models", "read")
def list_models(paging: Paging) -> Page[RegisteredModel]:
    """List models by name, each with its champion and its latest version"""
    return current_store().registry.models(paging.limit, paging.page)


@resource.view("GET /v1/models/<ref>", "read", gives=ModelDescription, work="question")
def describe_model(ref: str) -> Reply:
    """Describe a version: its metrics, settings, decision rule, nodes, bins, arcs and Markov blanket"""
    loaded = current_store().cache.get(ref)
    version, intent = values_of(loaded.version, Version), vars(intent_of(current_store(), loaded))
    return json_reply({**version, **intent, **values_of(loaded.net.describe(), Description)})


@resource.view("DELETE /v1/models/<ref>", "admin", status=204)
def delete_model(ref: str) -> None:
    """Delete a model, by its bare name, with all its versions, runs and files"""
    if ":" in ref or "@" in ref:
        raise BnserveError(
            "A model is deleted by its bare name. For one version or alias, delete "
            "/v1/models/NAME/versions/NUMBER or /v1/models/NAME/aliases/ALIAS."
        )
    delete.delete_model(current_store(), ref)


@resource.view("GET /v1/models/<ref>/table", "read", gives=answer_of(Table, "NodeTable"), work="question")
def node_table(asked: TableRequest, ref: str) -> Reply:
    """A node's probability table"""
    return ask(ref, lambda net: net.table(asked.node, asked.member))


@resource.view("GET /v1/models/<ref>/training", "read")
def training_report(ref: str) -> dict[str, Any]:
    """What a version's training reported: options, per-class metrics, leaderboard and warnings"""
    loaded = current_store().cache.get(ref)
    report = current_store().registry.training(loaded.version)
    return {**report, "model": loaded.name, "version": loaded.number}


@resource.view("GET /v1/models/<name>/versions", "read", gives=page_type(Version, comparison_url=str | None))
def list_versions(paging: Paging, name: str) -> Reply:
    """List a model's versions, newest first, with a link to MLflow's comparison of them"""
    registry = current_store().registry
    page = registry.versions(name, paging.limit, paging.page)
    return json_reply({**vars(page), "comparison_url": registry.comparison_url(page.items)})


@resource.view("GET /v1/models/<name>/versions/<int:version>", "read")
def get_version(name: str, version: int) -> Version:
    """A version's metrics and aliases, without loading it"""
    return current_store().registry.version(name, version)


@resource.view("DELETE /v1/models/<name>/versions/<int:version>", "admin", status=204)
def delete_version(name: str, version: int) -> None:
    """Delete a version that has no alias, with its runs and files"""
    delete.delete_version(current_store(), name, version)
