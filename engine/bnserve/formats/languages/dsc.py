"""DSC, the format of Microsoft's MSBN, which bnlearn also writes.

Its tables are those of BIF, but that a row is labelled by the numbers of the states, and a colon.
"""

import re
from dataclasses import replace
from functools import partial

from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_PARENTS
from bnserve.core.network import Variable
from bnserve.errors import quote
from bnserve.formats.draft import Family, NetworkDraft, WrittenTable, check_states, unsupported
from bnserve.formats.languages.annotations import read_coordinates
from bnserve.formats.languages.bif_rows import STRING, fill_table, split_names
from bnserve.formats.syntax.scanner import Scanner, error_at

_COMMENT = re.compile(rf"{STRING}|(//[^\n]*+|/\*.*?(?:\*/|\Z))", re.DOTALL)
_NAME = rf'{STRING}|[^\s{{}}()|,;"]++'
_TEXT = rf'(?:[^{{}}"]++|{STRING})*+'
_HEAD = re.compile(rf"\s*+belief\s++network\s*+({STRING}|(?!node\b)\w*+)?(?:\s*+\{{{_TEXT}\}})?")
_PROPERTIES = re.compile(rf"\s*+properties\s*+\{{(?:{_TEXT}\{{{_TEXT}\}})*+{_TEXT}\}}")
_NODE = re.compile(rf"\s*+node\s++({_NAME})\s*+\{{")
_CLOSE = re.compile(r"\s*+\}(?:\s*+;)?")
_TYPE = re.compile(
    rf"\s*+type\s*+[:=]\s*+discrete\s*+\[\s*+([0-9]{{1,18}})\s*+\](?:\s*+=?\s*+\{{({_TEXT})\}})?\s*+;?"
)
_ATTRIBUTE = re.compile(rf'\s*+(\w++)\s*+[:=]\s*+((?:[^;{{}}"]++|{STRING}|\{{{_TEXT}\}})*+);')
_TABLE = re.compile(rf"\s*+probability\s*+\(\s*+({_NAME})\s*+(?:\|([^{{}}();]*+))?\)\s*+\{{")
_BODY = re.compile(r"[^{}]*+")
_FORMULA = re.compile(r"\b(?:function|type)\s*+[:=]\s*+(\w*+)")
_UNLABELLED = re.compile(r"\s*+[0-9.]")


def read(text: str) -> NetworkDraft:
    scanner = Scanner(text)
    if "//" in text or "/*" in text:
        scanner.drop_comments(_COMMENT)
    draft = NetworkDraft((scanner.expect(_HEAD, "'belief network'")[1] or "").strip('"') or "network")
    while not scanner.at_end():
        if node := scanner.take(_NODE):
            _read_node(scanner, draft, node[1].strip('"'))
        elif not scanner.take(_PROPERTIES):
            _read_table(scanner, draft, scanner.expect(_TABLE, "'node' or 'probability'"))
    return draft


def _read_node(scanner: Scanner, draft: NetworkDraft, name: str) -> None:
    line, states, attributes = scanner.line_at(scanner.position), tuple[str, ...](), {}
    while not scanner.take(_CLOSE):
        if found := scanner.take(_TYPE):
            check_states(name, count := int(found[1]))
            states = _numbers(count) if found[2] is None else tuple(split_names(found[2], count))
            if len(states) != count or "type" in attributes:
                raise error_at(line, f"{quote(name)} needs one type, which lists its {count} states.")
            attributes["type"] = "discrete"
            continue
        key, value = scanner.expect(_ATTRIBUTE, "'name : value;' or '}'").groups()
        if key == "type" and value.startswith("continuous"):
            raise unsupported("a continuous model", f"node {quote(name)} is continuous")
        attributes[key] = value.strip().strip('"')
    place = read_coordinates(attributes.get("position", ""), 2)
    position = (place[0], place[1]) if place else None
    draft.add_variable(Variable(name, states, label=attributes.get("name") or None, position=position), line)


def _read_table(scanner: Scanner, draft: NetworkDraft, head: re.Match[str]) -> None:
    name, line = head[1].strip('"'), scanner.line_at(scanner.position)
    body = scanner.expect(_BODY, "probabilities")[0]
    scanner.expect(_CLOSE, f"'}}' to close the table that starts on line {line}")
    if formula := _FORMULA.search(body):
        message = f"the table of {quote(name)} is given by the function {quote(formula[1])}, not by its rows."
        raise error_at(line, f"{message} Save the network with full tables.")
    parents = split_names(head[2] or "", None)[: MAX_PARENTS + 1]
    draft.add_table(WrittenTable(name, parents, line, partial(_fill, body, line)))


def _fill(body: str, line: int, family: Family) -> Floats:
    *parents, node = family
    numbered = [replace(parent, states=_numbers(len(parent.states))) for parent in parents]
    keyword = "table " if not parents and _UNLABELLED.match(body) else ""
    return fill_table(keyword + body.replace(" :", "").replace(":", " "), line, [*numbered, node])


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))
