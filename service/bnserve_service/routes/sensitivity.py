"""The route that tells which parameters a posterior depends on."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from bnserve.core.options import option
from bnserve.drawing.tornado import ChartedDecisionSensitivity, ChartedSensitivity
from bnserve.inference.sensitivity.analysis import Sensitivity
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import required
from bnserve_service.api.openapi import extended
from bnserve_service.api.replies import Reply
from bnserve_service.routes.questions import Scenario, ask

resource = Resource("sensitivity", "How an answer depends on a network's tables.", work="question")

_ANSWER = extended("SensitivityAnswer", Sensitivity, model=str, version=int, tornado=str | None)


@dataclass(frozen=True)
class Ranking:
    """How parameters are ranked, for a posterior or for a choice."""

    spread: float = option(0.1, "How far each parameter is lowered and raised.", above=0, at_most=1)
    limit: int = option(20, "The most parameters and changes to list.", at_least=1, at_most=2_000)
    tornado: bool = option(False, "Also give the tornado chart, as the text of an SVG file.")

    def charted(self, found: ChartedSensitivity | ChartedDecisionSensitivity) -> SimpleNamespace:
        return SimpleNamespace(**vars(found), tornado=found.tornado() if self.tornado else None)


@dataclass(frozen=True)
class SensitivityRequest(Ranking, Scenario):
    target: str = required("The node whose posterior is in question.")
    state: Any = required("Its state, or a number.")
    goal: float | None = option(
        None, "A posterior to reach, by changing one parameter.", at_least=0, at_most=1
    )


@resource.view(
    "POST /v1/models/<ref>/sensitivity", "predict", gives=_ANSWER, example={"target": "ill", "state": "yes"}
)
def sensitivity(asked: SensitivityRequest, ref: str) -> Reply:
    """The parameters that move a posterior most, and the changes that would reach a goal

    It needs a model of one network.
    """
    question = asked.target, asked.state, asked.evidence, asked.likelihoods
    options = {"do": asked.do, "goal": asked.goal, "spread": asked.spread, "limit": asked.limit}
    return ask(ref, lambda net: asked.charted(net.sensitivity(*question, **options)))
