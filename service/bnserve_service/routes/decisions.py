"""The routes that ask an influence diagram what to choose."""

from dataclasses import dataclass

from bnserve.core.options import option
from bnserve.inference.influence.advice import Advice
from bnserve.inference.influence.information import InformationValue
from bnserve.inference.influence.sensitivity import DecisionSensitivity
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.openapi import extended
from bnserve_service.api.replies import Reply
from bnserve_service.routes.questions import Case, answer_of, ask
from bnserve_service.routes.sensitivity import Ranking

resource = Resource("decisions", "What an influence diagram would choose, and why.", work="question")

_INFORMATION = answer_of(InformationValue, "InformationAnswer")
_SENSITIVITY = extended("ChoiceSensitivity", DecisionSensitivity, model=str, version=int, tornado=str | None)


@dataclass(frozen=True)
class InformationRequest(Case):
    nodes: list[str] | None = option(None, "What might be found out. By default, each unobserved node.")
    before: str | None = option(None, "The first decision to know it. By default, the earliest that can.")


@dataclass(frozen=True)
class DecisionSensitivityRequest(Ranking, Case):
    decision: str | None = option(None, "The decision in question. By default, the first that is open.")


@resource.view("POST /v1/models/<ref>/decide", "predict", gives=answer_of(Advice, "Decided"))
def decide(asked: Case, ref: str) -> Reply:
    """The best policies, their expected utility, and that of each option

    The evidence is what is known before any open decision is made. It may include decisions.
    """
    return ask(ref, lambda net: net.decide(asked.evidence, asked.likelihoods))


@resource.view("POST /v1/models/<ref>/value-of-information", "predict", gives=_INFORMATION)
def value_of_information(asked: InformationRequest, ref: str) -> Reply:
    """What knowing each of some chance nodes would add to the expected utility"""
    question = asked.nodes, asked.evidence, asked.likelihoods
    return ask(ref, lambda net: net.value_of_information(*question, before=asked.before))


@resource.view("POST /v1/models/<ref>/decision-sensitivity", "predict", gives=_SENSITIVITY)
def decision_sensitivity(asked: DecisionSensitivityRequest, ref: str) -> Reply:
    """The parameters that move a choice's lead most, and the changes that would flip it"""
    question = asked.decision, asked.evidence, asked.likelihoods
    return ask(
        ref,
        lambda net: asked.charted(
            net.decision_sensitivity(*question, spread=asked.spread, limit=asked.limit)
        ),
    )
