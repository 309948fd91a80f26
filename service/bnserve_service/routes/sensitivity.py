"""The route that tells which parameters a posterior depends on."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from bnserve.bayes_net import BayesNet
from bnserve.core.options import option
from bnserve.inference.sensitivity.analysis import Sensitivity
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import required
from bnserve_service.api.openapi import extended
from bnserve_service.api.replies import Reply
from bnserve_service.routes.questions import Scenario, ask

resource = Resource("sensitivity", "How an answer depends on a network's tables.", work="question")

_MOST_PARAMETERS = 2_000
_ANSWER = extended("SensitivityAnswer", Sensitivity, model=str, version=int, tornado=str | None)


@dataclass(frozen=True)
class SensitivityRequest(Scenario):
    target: str = required("The node whose posterior is in question.")
    state: Any = required("Its state, or a number.")
    goal: float | None = option(
        None, "A posterior to reach, by changing one parameter.", at_least=0, at_most=1
    )
    spread: float = option(0.1, "How far each parameter is lowered and raised.", above=0, at_most=1)
    limit: int = option(20, "The most parameters and changes to list.", at_least=1, at_most=_MOST_PARAMETERS)
    tornado: bool = option(False, "Also give the tornado chart, as the text of an SVG file.")


@resource.view(
    "POST /v1/models/<ref>/sensitivity", "predict", gives=_ANSWER, example={"target": "ill", "state": "yes"}
)
def sensitivity(asked: SensitivityRequest, ref: str) -> Reply:
    """The parameters that move a posterior most, and the changes that would reach a goal

    It needs a model of one network.
    """

    def answer(net: BayesNet) -> SimpleNamespace:
        question = asked.target, asked.state, asked.evidence, asked.likelihoods
        found = net.sensitivity(
            *question, do=asked.do, goal=asked.goal, spread=asked.spread, limit=asked.limit
        )
        return SimpleNamespace(**vars(found), tornado=found.tornado() if asked.tornado else None)

    return ask(ref, answer)
