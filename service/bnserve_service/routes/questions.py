from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson
import pandas as pd
import pyarrow as pa

from bnserve.bayes_net import BayesNet
from bnserve.core.options import option, schema_of
from bnserve.data.encoding.encoder import GapRule
from bnserve.data.writing import write_batches
from bnserve.errors import BnserveError
from bnserve.inference.questions.explanation import Explanation
from bnserve.inference.questions.most_probable import MostProbable
from bnserve.inference.questions.next_test import NextTests
from bnserve.inference.questions.queries import Answer
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import unchecked
from bnserve_service.api.openapi import extended
from bnserve_service.api.replies import (
    JSON,
    TABLE_FORMATS,
    TABLE_OFFERS,
    Reply,
    answer_headers,
    file_reply,
    json_reply,
    spooled,
)
from bnserve_service.protocols.json_rows import sample_objects
from bnserve_store.cache.loading import Loaded

resource = Resource("questions", "What else a network can tell, besides a class.")

_CELLS_A_BLOCK = 2**18


@dataclass(frozen=True)
class Case:
    evidence: Any = unchecked("The observed nodes, each with a state or a number.", type="object")
    likelihoods: Any = unchecked("Soft evidence: for some nodes, a weight for every state.", type="object")


@dataclass(frozen=True)
class QueryRequest(Case):
    targets: list[str] | None = option(None, "The nodes to give posteriors for. By default, all.")
    cases: Any = unchecked(
        "For a batch: objects with `evidence` and `likelihoods`.", type="array", items={"type": "object"}
    )


@dataclass(frozen=True)
class ExplainRequest:
    row: Any = unchecked("One row, as for `predict`.", type="object")
    gaps: GapRule = option("model", "With `unknown`, every empty cell is summed out.")


@dataclass(frozen=True)
class NextTestRequest(ExplainRequest):
    targets: list[str] | None = option(None, "What to learn about. By default, the class or the faults.")
    costs: Any = unchecked("What each test costs. One that is not listed costs 1.", type="object")


@dataclass(frozen=True)
class SampleRequest(Case):
    rows: int = option(100, "How many rows to draw.", at_least=1)
    seed: int = option(0, "The same seed gives the same rows.", at_least=0, at_most=2**32 - 1)


@dataclass(frozen=True)
class Sample:
    rows: list[dict[str, str]]
    exact: bool
    warnings: list[str]


@dataclass(frozen=True)
class Batch:
    answers: list[Answer]
    exact: bool
    warnings: list[str]


def answer_of(kind: type, name: str) -> type:
    return extended(name, kind, model=str, version=int)


def ask(call: Call, ref: str, question: Callable[[BayesNet], object]) -> Reply:
    loaded = call.service.store.cache.get(ref)
    with call.service.lanes.computing:
        answer = question(loaded.net)
    return json_reply({"model": loaded.name, "version": loaded.number, **vars(answer)})


@resource.route(
    "POST /v1/models/<ref>/query",
    "predict",
    takes=QueryRequest,
    gives={
        "anyOf": [schema_of(answer_of(Answer, "QueryAnswer")), schema_of(answer_of(Batch, "BatchAnswer"))]
    },
)
def query(call: Call, ref: str) -> Reply:
    """The posteriors of any nodes, given evidence

    With `cases`, the answer has `answers`: one for each case.
    """
    request = call.parse(QueryRequest)
    if isinstance(request.evidence, list):
        raise BnserveError(
            'The evidence must be one object. For a batch, send "cases": [{"evidence": {...}}].'
        )
    if request.cases is None:
        return ask(call, ref, lambda net: net.query(request.evidence, request.likelihoods, request.targets))
    if request.evidence or request.likelihoods:
        raise BnserveError("With 'cases', give 'evidence' and 'likelihoods' inside each case.")
    if isinstance(request.cases, list):
        call.check_rows(len(request.cases))
    return ask(call, ref, lambda net: _batch(net.query_batch(request.cases, request.targets)))


@resource.route(
    "POST /v1/models/<ref>/most-probable", "predict", takes=Case, gives=answer_of(MostProbable, "BestStates")
)
def most_probable(call: Call, ref: str) -> Reply:
    """The best joint state of all the unobserved nodes"""
    case = call.parse(Case)
    return ask(call, ref, lambda net: net.most_probable(case.evidence, case.likelihoods))


@resource.route(
    "POST /v1/models/<ref>/explain",
    "predict",
    takes=ExplainRequest,
    gives=answer_of(Explanation, "Explained"),
)
def explain(call: Call, ref: str) -> Reply:
    """Why a row gets its class: each feature's weight of evidence, and how unusual the row is"""
    request = call.parse(ExplainRequest)
    row = _one_row(request.row)
    return ask(call, ref, lambda net: net.explain(row, gaps=request.gaps))


@resource.route(
    "POST /v1/models/<ref>/next-test", "predict", takes=NextTestRequest, gives=answer_of(NextTests, "Advice")
)
def next_test(call: Call, ref: str) -> Reply:
    """The unobserved features, ranked by expected information per unit of cost"""
    request = call.parse(NextTestRequest)
    row = {} if request.row is None else _one_row(request.row)
    return ask(call, ref, lambda net: net.next_test(row, request.targets, request.costs, gaps=request.gaps))


@resource.route(
    "POST /v1/models/<ref>/sample",
    "predict",
    takes=SampleRequest,
    gives=answer_of(Sample, "Sampled"),
    gives_files=list(TABLE_FORMATS),
)
def sample(call: Call, ref: str) -> Reply:
    """Seeded rows drawn from the model, given evidence too

    The answer is in the type that `Accept` names.
    """
    request, media_type = call.parse(SampleRequest), call.wanted(TABLE_OFFERS)
    loaded = call.service.store.cache.get(ref)
    with call.service.lanes.computing:
        frame = loaded.net.sample(request.rows, request.evidence, request.seed, request.likelihoods)
        if media_type == JSON:
            pieces = _json_sample(loaded, frame)
        else:
            blocks = pa.table(dict(frame.items())).to_batches(max(_CELLS_A_BLOCK // frame.shape[1], 1))
            pieces = write_batches(blocks, TABLE_FORMATS[media_type])
        file = spooled(pieces, call.service.settings)
    return file_reply(file, media_type, answer_headers(loaded, frame.attrs["exact"], frame.attrs["warnings"]))


def _one_row(row: object) -> dict[str, Any]:
    if not isinstance(row, dict):
        raise BnserveError("The request needs 'row': one object of column names and values, not in a list.")
    return row


def _json_sample(loaded: Loaded, frame: pd.DataFrame) -> Iterator[bytes]:
    yield orjson.dumps({"model": loaded.name, "version": loaded.number, **frame.attrs})[:-1] + b',"rows":['
    yield from sample_objects(frame)
    yield b"]}"


def _batch(answers: list[Answer]) -> Batch:
    sampled = [answer for answer in answers if not answer.exact]
    warnings = [f"{len(sampled):,} of the answers are sampled, and have standard errors."] if sampled else []
    return Batch(answers, not sampled, warnings)
