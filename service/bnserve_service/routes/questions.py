"""The routes that ask a network for posteriors, explanations, tests, samples and its layout."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import pyarrow as pa

from bnserve.bayes_net import BayesNet
from bnserve.core.allowance import spend
from bnserve.core.options import option
from bnserve.data.encoding.encoder import GapRule
from bnserve.drawing.layout import Layout, lay_out
from bnserve.errors import BnserveError
from bnserve.inference.questions.effects import Effect
from bnserve.inference.questions.explanation import Explanation, NumberExplanation
from bnserve.inference.questions.most_probable import MostProbable
from bnserve.inference.questions.next_test import NextTests
from bnserve.inference.questions.number_tests import NumberTests
from bnserve.inference.questions.queries import Answer
from bnserve_service.api import replies
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import numbers, objects, required, unchecked
from bnserve_service.api.openapi import ModelAnswer, extended
from bnserve_service.api.replies import JSON, TABLE_FORMATS, Reply, long_reply
from bnserve_service.api.shared_fields import check_rows
from bnserve_service.process.service import Service, current_service, current_store
from bnserve_service.protocols.extras import ABOVE, INTERVAL, QUANTILES
from bnserve_service.protocols.json_rows import sample_objects
from bnserve_service.protocols.tables import table_reply
from bnserve_store.records import to_json

resource = Resource("questions", "What else a network can tell, besides a class.", work="question")

_STEPS_A_STATE = 200  # to name it in an answer


@dataclass(frozen=True)
class Case:
    evidence: Any = unchecked("The observed nodes, each with a state or a number.")
    likelihoods: Any = unchecked("Soft evidence: for some nodes, a weight for every state.")


@dataclass(frozen=True)
class Scenario(Case):
    do: Any = unchecked("Nodes that are set, as an experiment would set them, each to a state or a number.")


@dataclass(frozen=True)
class NumberFields:
    quantiles: Any = numbers(QUANTILES)
    above: Any = numbers(ABOVE)


@dataclass(frozen=True)
class MostProbableRequest(Scenario):
    targets: list[str] | None = option(None, "The nodes to give states for. By default, all the unobserved.")


@dataclass(frozen=True)
class EffectRequest(NumberFields, Case):
    treatment: str = required("The node that is set to each of its states in turn.")
    outcome: str = required("The node that is asked about.")
    baseline: Any = unchecked("The treatment's state to compare with. By default, its first.", "string")


@dataclass(frozen=True)
class QueryRequest(NumberFields, Scenario):
    joint: list[str] | None = option(None, "Nodes whose posterior is wanted together.")
    targets: list[str] | None = option(None, "The nodes to give posteriors for. By default, all.")
    cases: Any = objects("For a batch: objects with `evidence` and `likelihoods`.")
    interval: float | None = option(None, INTERVAL)


@dataclass(frozen=True)
class OneRow:
    row: Any = unchecked("One row, as for `predict`.")
    gaps: GapRule = option("model", "With `unknown`, every empty cell is summed out.")


@dataclass(frozen=True)
class ExplainRequest(OneRow):
    label: Any = unchecked("The class to speak for. By default, the predicted one.", "string")


@dataclass(frozen=True)
class NextTestRequest(OneRow):
    targets: list[str] | None = option(None, "What to learn about. By default, the class or the faults.")
    costs: Any = unchecked("What each test costs. One that is not listed costs 1.")


@dataclass(frozen=True)
class SampleRequest(Scenario):
    rows: int = option(100, "How many rows to draw.", at_least=1)
    seed: int = option(0, "The same seed gives the same rows.", at_least=0, at_most=2**32 - 1)
    numbers: bool = option(False, "Whether a numeric node gives a number, and not the name of its bin.")


@dataclass(frozen=True)
class NodeSize:
    width: float = required("In pixels.")
    height: float = required("In pixels.")


@dataclass(frozen=True)
class LayoutRequest:
    nodes: dict[str, NodeSize] = required("The nodes to place, by name. The others are left out.")


def answer_of(kind: type, name: str) -> type:
    return extended(name, kind, model=str, version=int)


def ask(ref: str, question: Callable[[BayesNet], object], service: Service | None = None) -> Reply:
    """A quick view gives its `service`."""
    service = service or current_service()
    loaded = service.store.cache.get(ref)
    spend(_STEPS_A_STATE * sum([len(variable.states) for variable in loaded.net.model.variables]))
    answer = {"model": loaded.name, "version": loaded.number, **vars(question(loaded.net))}
    # These lists grow with the request, and repeat the names of states, so their text may be far larger.
    name = "answers" if "answers" in answer else "tests"
    if name not in answer:
        return replies.json_reply(answer)
    items = (b"," * (at > 0) + to_json(item) for at, item in enumerate(answer.pop(name)))
    return long_reply(replies.with_list(answer, name, items), JSON, service.settings)


_EXPLAINED = answer_of(Explanation, "Explained") | answer_of(NumberExplanation, "ExplainedNumber")
_ADVICE = answer_of(NextTests, "Advice") | answer_of(NumberTests, "NumberAdvice")
_ONE_BOX = {"nodes": {"ill": {"width": 120, "height": 40}}}
_EFFECT = answer_of(Effect, "TreatmentEffect")
_SAMPLED = extended("Sampled", ModelAnswer, rows=list[dict[str, Any]])
_ANSWERS = answer_of(Answer, "QueryAnswer") | extended("BatchAnswer", ModelAnswer, answers=list[Answer])


@resource.view("POST /v1/models/<ref>/query", "predict", quick=True, takes=QueryRequest, gives=_ANSWERS)
def query(call: Call, ref: str) -> Reply:
    """The posteriors of any nodes, given evidence

    With `cases`, the answer has `answers`: one for each case.
    """
    asked = call.parse(QueryRequest)
    more = {"interval": asked.interval, "quantiles": asked.quantiles, "above": asked.above}
    if asked.cases is not None or asked.do or asked.joint or any(one is not None for one in more.values()):
        spend()
    if isinstance(asked.evidence, list):
        raise BnserveError('The evidence must be one object. For a batch: "cases": [{"evidence": {...}}].')
    if asked.cases is None:
        return ask(
            ref,
            lambda net: net.query(
                asked.evidence,
                asked.likelihoods,
                asked.targets,
                do=asked.do,
                joint=asked.joint,
                **more,
            ),
            call.service,
        )
    if asked.evidence or asked.likelihoods:
        raise BnserveError("With 'cases', give 'evidence' and 'likelihoods' inside each case.")
    if asked.joint:
        raise BnserveError("'joint' is for one case, and does not go with 'cases'.")
    if isinstance(asked.cases, list):
        check_rows(len(asked.cases), call.service.settings)
    return ask(
        ref,
        lambda net: _batch(net.query_batch(asked.cases, asked.targets, do=asked.do, **more)),
    )


@resource.view(
    "POST /v1/models/<ref>/most-probable",
    "predict",
    quick=True,
    takes=MostProbableRequest,
    gives=answer_of(MostProbable, "BestStates"),
)
def most_probable(call: Call, ref: str) -> Reply:
    """The best joint state of all the unobserved nodes, or of some"""
    asked = call.parse(MostProbableRequest)
    if asked.do or asked.targets:
        spend()
    question = asked.evidence, asked.likelihoods, asked.targets
    return ask(ref, lambda net: net.most_probable(*question, do=asked.do), call.service)


@resource.view(
    "POST /v1/models/<ref>/effect",
    "predict",
    gives=_EFFECT,
    example={"treatment": "temperature", "outcome": "ill"},
)
def effect(asked: EffectRequest, ref: str) -> Reply:
    """What each state of a treatment would do to an outcome

    It is refused where the model's arcs are not causal, or the effect is not identified.
    """
    question = asked.treatment, asked.outcome, asked.evidence, asked.likelihoods
    return ask(
        ref,
        lambda net: net.effect(
            *question, baseline=asked.baseline, quantiles=asked.quantiles, above=asked.above
        ),
    )


@resource.view("POST /v1/models/<ref>/explain", "predict", gives=_EXPLAINED, example={"row": {}})
def explain(asked: ExplainRequest, ref: str) -> Reply:
    """Why a row gets its class or its number: each feature's part, and how unusual the row is"""
    row = _one_row(asked.row)
    return ask(ref, lambda net: net.explain(row, gaps=asked.gaps, label=asked.label))


@resource.view("POST /v1/models/<ref>/next-test", "predict", gives=_ADVICE)
def next_test(asked: NextTestRequest, ref: str) -> Reply:
    """The unobserved features, ranked by expected information per unit of cost

    For a numeric target they are ranked by how far they would cut its error, in its own units.
    """
    row = {} if asked.row is None else _one_row(asked.row)
    return ask(ref, lambda net: net.next_test(row, asked.targets, asked.costs, gaps=asked.gaps))


@resource.view("POST /v1/models/<ref>/sample", "predict", gives=_SAMPLED, gives_files=TABLE_FORMATS)
def sample(asked: SampleRequest, ref: str) -> Reply:
    """Seeded rows drawn from the model, given evidence too

    The answer is in the type that `Accept` names.
    """
    loaded = current_store().cache.get(ref)
    frame = loaded.net.sample(
        asked.rows, asked.evidence, asked.seed, asked.likelihoods, do=asked.do, numbers=asked.numbers
    )
    longest_row = sum(len(node.name) + max(map(len, node.states)) for node in loaded.net.model.variables)
    step = replies.PIECE_BYTES // longest_row or 1

    def batches() -> Iterator[pa.RecordBatch]:
        yield from pa.table(dict(frame.items())).to_batches(step)

    objects = None if asked.numbers else sample_objects(frame, step)
    return table_reply(loaded, batches(), lambda: (frame.attrs["exact"], frame.attrs["warnings"]), objects)


@resource.view("POST /v1/models/<ref>/layout", "read", gives=answer_of(Layout, "LaidOut"), example=_ONE_BOX)
def layout(asked: LayoutRequest, ref: str) -> Reply:
    """Place boxes of the given sizes, and route the arcs between them

    A model of several networks gets the main arcs that most of them share. An imported network keeps its
    author's positions, if the boxes fit them.
    """
    sizes = {name: (size.width, size.height) for name, size in asked.nodes.items()}
    return ask(ref, lambda net: lay_out(net.describe(), sizes))


def _one_row(row: object) -> dict[str, Any]:
    if not isinstance(row, dict):
        raise BnserveError("The request needs 'row': one object of column names and values, not in a list.")
    return row


def _batch(answers: list[Answer]) -> SimpleNamespace:
    sampled = [answer for answer in answers if not answer.exact]
    warnings = [f"{len(sampled):,} of the answers are sampled, and have standard errors."] if sampled else []
    shared = next((answer.warnings for answer in answers if answer.exact), ())
    return SimpleNamespace(answers=answers, exact=not sampled, warnings=[*shared, *warnings])
