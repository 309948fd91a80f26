"""The routes of the console's editor. They answer for a network in the request, and keep nothing."""

import math
from dataclasses import dataclass
from typing import Any

from bnserve.bayes_net import BayesNet
from bnserve.core.network import topological_order
from bnserve.core.notices import in_words
from bnserve.core.options import option
from bnserve.drawing.layout import Layout, lay_out
from bnserve.errors import BnserveError, LimitError, quote
from bnserve.formats.document import to_json
from bnserve.formats.draft import shape_of
from bnserve.formats.interchange import export_model, import_model
from bnserve.formats.short import reading, tree
from bnserve.inference.questions.description import Arc, Description, Node
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import required, unchecked
from bnserve_service.api.replies import Reply, bytes_reply
from bnserve_service.routes.questions import NodeSize

# Far less than a model may have, since a draft is built again at every keystroke.
MAX_DRAFT_CELLS = 2**22

resource = Resource("drafts", "A network that is being written, and is not registered.", work="question")
_EXAMPLE = {"network": {"nodes": {"Rain": {"states": ["yes", "no"], "table": [0.3, 0.7]}}}}


@dataclass(frozen=True)
class DraftRequest:
    network: Any = unchecked("A network in the short form, as the format `short-json` exports it.")


@dataclass(frozen=True)
class PreviewRequest(DraftRequest):
    evidence: Any = unchecked("The observed nodes, each with a state or a number.")


@dataclass(frozen=True)
class Preview:
    """Either a `problem` and its `place`, or the `answer` of `query` or, with utilities, of `decide`."""

    problem: str | None = None
    place: tree.Place | None = None
    answer: dict[str, Any] | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class DraftNode(NodeSize):
    parents: tuple[str, ...] = option((), "The names of its parents.")
    position: tuple[float, float] | None = option(None, "Where its author put it.")


@dataclass(frozen=True)
class DraftLayoutRequest:
    nodes: dict[str, DraftNode] = required("The nodes to place, by name.")


@resource.view("POST /v1/drafts/preview", "train", example=_EXAMPLE)
def preview(asked: PreviewRequest) -> Preview:
    """A draft's posteriors and best decisions, or its first fault and where that is"""
    try:
        net, warnings = _read(asked.network)
        answer = net.decide(asked.evidence) if net.model.utilities else net.query(asked.evidence)
    except BnserveError as error:
        return Preview(str(error), error.place if isinstance(error, tree.PlacedError) else None)
    return Preview(answer=vars(answer), warnings=(*warnings, *answer.warnings))


@resource.view("POST /v1/drafts/export", "train", gives_files=["application/yaml"], example=_EXAMPLE)
def export_draft(asked: DraftRequest) -> Reply:
    """A draft as a YAML file"""
    return bytes_reply(export_model(_read(asked.network)[0].model, "yaml")[0], "application/yaml")


@resource.view("POST /v1/drafts/layout", "train", example={"nodes": {"Rain": {"width": 120, "height": 40}}})
def draft_layout(asked: DraftLayoutRequest) -> Layout:
    """Place a draft's boxes and route its arcs, whatever its tables hold"""
    numbers = {name: number for number, name in enumerate(asked.nodes)}
    arcs = tuple(Arc(parent, name, 0, 1) for name, node in asked.nodes.items() for parent in node.parents)
    if unknown := [arc.parent for arc in arcs if arc.parent not in numbers]:
        raise BnserveError(f"The parent {quote(unknown[0])} is not among the nodes.")
    topological_order(
        [[numbers[one] for one in node.parents] for node in asked.nodes.values()], list(numbers)
    )
    nodes = tuple(
        Node(name, (), None, False, False, False, None, node.position, False)
        for name, node in asked.nodes.items()
    )
    graph = Description("draft", None, (), (), nodes, arcs, True, (), (1.0,), 0)
    return lay_out(graph, {name: (node.width, node.height) for name, node in asked.nodes.items()})


def _read(network: object) -> tuple[BayesNet, list[str]]:
    data = to_json(network)
    draft = reading.read(tree.parse_json(data.decode()))
    families = ([draft.variables[name] for name in (*one.parents, one.node)] for one in draft.tables.values())
    if (cells := sum(math.prod(shape_of(family)) for family in families)) > MAX_DRAFT_CELLS:
        raise LimitError(
            f"A draft's tables may have {MAX_DRAFT_CELLS:,} cells, not {cells:,}. Import it instead."
        )
    model, warnings = import_model(data)
    return BayesNet(model), list(in_words(warnings))
