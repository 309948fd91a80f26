from dataclasses import dataclass
from functools import cache
from typing import Any

from bnserve.learning.learners.table import LEARNERS
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.openapi import json_schema, page_type
from bnserve_service.api.replies import Reply, json_reply
from bnserve_service.api.shared_fields import Paging

resource = Resource("learners", "The ways to learn a network.")


@dataclass(frozen=True)
class Learner:
    """`options` has a JSON Schema for each option, with its type, default, range and description."""

    name: str
    summary: str
    needs_target: bool
    options: dict[str, dict[str, Any]]


@resource.route("GET /v1/learners", "read", takes=Paging, gives=page_type(Learner))
def list_learners(call: Call) -> Reply:
    """List the learners, each with the JSON Schema of every option"""
    return json_reply(call.parse(Paging).cut_from(_learners()))


@cache
def _learners() -> list[Learner]:
    return [
        Learner(one.name, one.summary, one.needs_target, json_schema(one.options)["properties"])
        for one in LEARNERS.values()
    ]
