"""XMLBIF 0.3, as JavaBayes, Weka and aGrUM write it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from bnserve.core.network import Network
from bnserve.errors import BnserveError, printable, quote
from bnserve.formats.diagrams import declared
from bnserve.formats.draft import Kind, NetworkDraft, WrittenTable, read_cells, uniform, unsupported
from bnserve.formats.languages.annotations import add_variable, write_properties
from bnserve.formats.syntax.names import Spelling
from bnserve.formats.syntax.numbers import write_rows
from bnserve.formats.syntax.xml_tree import Element, add, line_of, only_child, parse, text_of, to_text

_TRIMMED = re.compile(r"(?!.*  )[^ ].*(?<! )")
SPELLING = Spelling(node=_TRIMMED, state=_TRIMMED, brackets=True, holds_diagrams=True, remembers=False)
_KINDS: Mapping[str, Kind] = {
    "nature": "chance",
    "chance": "chance",
    "discrete": "chance",
    "decision": "decision",
    "utility": "utility",
}

_TOO_OLD = (
    "The file is XMLBIF older than version 0.3, whose tables run in another order. "
    "Save it again as XMLBIF 0.3 or as BIF."
)


def read(text: str) -> NetworkDraft:
    if text.lstrip().startswith("<?XML"):
        raise BnserveError(f"Line 1: '<?XML' is not well-formed XML. {_TOO_OLD}")
    root = parse(text)
    network = only_child(root, "NETWORK")
    if root.get("VERSION") in ("0.1", "0.2") or network.find("PROBABILITY") is not None:
        raise BnserveError(_TOO_OLD)
    draft = NetworkDraft(text_of(network, "NAME") or "network")
    for element in network.iterfind("VARIABLE"):
        _read_variable(element, draft)
    for element in network.iterfind("DEFINITION"):
        written = WrittenTable(text_of(element, "FOR"), _texts(element, "GIVEN"), line_of(element), uniform)
        if draft.kinds.get(written.node) != "decision":
            table = only_child(element, "TABLE")
            written = replace(written, fill=partial(read_cells, table.text or "", line_of(table)))
        draft.add_table(written)
    return draft


def _read_variable(element: Element, draft: NetworkDraft) -> None:
    name, kind = text_of(element, "NAME"), element.get("TYPE", "nature").lower()
    if kind not in _KINDS:
        raise unsupported("another kind of model", f"node {quote(name)} is of type {quote(kind)}")
    states, texts = _texts(element, "OUTCOME"), _texts(element, "PROPERTY")
    add_variable(draft, name, states, texts, line_of(element), _KINDS[kind])


def _texts(element: Element, tag: str) -> list[str]:
    return [(child.text or "").strip() for child in element.iterfind(tag)]


def write(network: Network, notes: Mapping[str, str]) -> str:
    root = Element("BIF", VERSION="0.3")
    body = add(root, "NETWORK")
    add(body, "NAME", printable(network.name))
    for kind, variable, _, _ in declared(network):
        element = add(body, "VARIABLE", TYPE="nature" if kind == "chance" else kind)
        add(element, "NAME", variable.name)
        for state in variable.states:
            add(element, "OUTCOME", state)
        for text in write_properties(variable, notes):
            add(element, "PROPERTY", text)
    for kind, variable, parents, table in declared(network):
        element = add(body, "DEFINITION")
        add(element, "FOR", variable.name)
        for parent in parents:
            add(element, "GIVEN", parent)
        if kind != "decision":
            add(element, "TABLE", " ".join(write_rows(table, " ")))
    return to_text(root)
