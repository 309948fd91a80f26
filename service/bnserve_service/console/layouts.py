"""The route that tells the console where to draw a network."""

from dataclasses import dataclass

from bnserve.drawing.layout import Layout, lay_out
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import required
from bnserve_service.api.replies import Reply
from bnserve_service.routes.questions import answer_of, ask

resource = Resource("layouts", "Where to draw a network's nodes and arcs.", work="question")
_EXAMPLE = {"nodes": {"ill": {"width": 120, "height": 40}}}


@dataclass(frozen=True)
class NodeSize:
    width: float = required("In pixels.")
    height: float = required("In pixels.")


@dataclass(frozen=True)
class LayoutRequest:
    nodes: dict[str, NodeSize] = required("The nodes to place, by name. The others are left out.")


@resource.view("POST /v1/models/<ref>/layout", "read", gives=answer_of(Layout, "LaidOut"), example=_EXAMPLE)
def layout(asked: LayoutRequest, ref: str) -> Reply:
    """Place boxes of the given sizes, and route the arcs between them

    A model of several networks gets the main arcs that most of them share. An imported network keeps its
    author's positions, if the boxes fit them.
    """
    sizes = {name: (size.width, size.height) for name, size in asked.nodes.items()}
    return ask(ref, lambda net: lay_out(net.describe(), sizes))
