"""BIF, in the dialect of bnlearn (commas, `|`, labelled rows) and of JavaBayes (quotes, flat tables)."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product

from bnserve.core.kernels import Floats
from bnserve.core.network import Network, Variable
from bnserve.errors import quote
from bnserve.formats.draft import (
    Family,
    NetworkDraft,
    WrittenTable,
    check_states,
    unsupported,
)
from bnserve.formats.languages.annotations import add_variable, write_properties
from bnserve.formats.languages.bif_rows import STRING, fill_table, split_names
from bnserve.formats.languages.intervals import with_ranges_quoted
from bnserve.formats.syntax.names import Spelling
from bnserve.formats.syntax.numbers import write_rows
from bnserve.formats.syntax.scanner import Scanner, error_at

# What every common reader takes, which is less than what some tools write.
_NOT_KEYWORD = r"(?!(?:network|variable|probability|property|type|discrete|default|table)\Z)"
SPELLING = Spelling(
    node=re.compile(_NOT_KEYWORD + r"[A-Za-z_][\w.-]*", re.ASCII),
    state=re.compile(_NOT_KEYWORD + r"(?:[A-Za-z_][\w.-]*|(?!\d+[eE])\d\w*)", re.ASCII),
)

_PROPERTY_TEXT = rf'(?:[^;"]++|{STRING}|")*+'
# Strings and properties may hold what looks like a comment, such as a web address.
_COMMENT = re.compile(
    rf"""{STRING}|property[ \t](?:[^;"\n]++|{STRING})*+|(//[^\n]*+|/\*.*?(?:\*/|\Z))""", re.DOTALL
)
_KEYWORD = re.compile(r"\s*+(network|variable|probability)\b")
_NAME_AND_OPEN = re.compile(rf'\s*+({STRING}|[^{{}};"\n]*+)\s*+\{{')
_CLOSE = re.compile(r"\s*+\}(?:\s*+;)?")
_PROPERTY = re.compile(rf"\s*+property\b({_PROPERTY_TEXT});")
_OTHER_TYPE = re.compile(r"\s*+type\s++(continuous|real|gaussian)\b", re.IGNORECASE)
_TYPE = re.compile(
    rf'\s*+(type)\s++discrete\s*+\[\s*+([0-9]{{1,18}})\s*+\]\s*+\{{((?:[^{{}};"]++|{STRING})*+)\}}(?:\s*+;)?'
)
_HEAD = re.compile(rf'\s*+\(((?:[^{{}};"]++|{STRING})*+)\{{')
_BODY = re.compile(rf'(?:[^{{}}"]++|{STRING})*+')
_FAMILY = re.compile(rf'((?:[^|"]++|{STRING})*+)\|?(.*)', re.DOTALL)


def read(text: str) -> NetworkDraft:
    scanner, draft = Scanner(with_ranges_quoted(text)), NetworkDraft()
    if "//" in text or "/*" in text:
        scanner.drop_comments(_COMMENT)
    while not scanner.at_end():
        keyword = scanner.expect(_KEYWORD, "'network', 'variable' or 'probability'")
        line = scanner.line_at(keyword.start(1))
        if keyword[1] == "probability":
            draft.add_table(_read_probability(scanner, draft, line))
            continue
        name = scanner.expect(_NAME_AND_OPEN, "a name and '{'")[1].strip().strip('"')
        if keyword[1] == "variable":
            _read_variable(scanner, draft, name, line)
            continue
        draft.name = name or draft.name
        while not scanner.take(_CLOSE):
            scanner.expect(_PROPERTY, "'property ...;' or '}'")
    return draft


def _read_variable(scanner: Scanner, draft: NetworkDraft, name: str, line: int) -> None:
    states: list[str] = []
    texts = []
    while not scanner.take(_CLOSE):
        if not states and (match := scanner.take(_TYPE)):
            declared = int(match[2])
            check_states(name, declared)
            states = split_names(match[3], declared)
            if len(states) != declared:
                message = f"{quote(name)} declares {declared} states, but lists {len(states)}."
                raise error_at(scanner.line_at(match.start(1)), message)
        elif scanner.take(_OTHER_TYPE):
            raise unsupported("a continuous model", f"node {quote(name)} is continuous")
        else:
            wanted = "'property ...;' or '}'" if states else "a line like 'type discrete [ 2 ] { yes, no };'"
            texts.append(scanner.expect(_PROPERTY, wanted)[1])
    add_variable(draft, name, states, texts, line)


def _read_probability(scanner: Scanner, draft: NetworkDraft, line: int) -> WrittenTable:
    head = scanner.expect(_HEAD, "a heading like '( node | parents ) {'")[1].rstrip()
    family = _FAMILY.fullmatch(head.removesuffix(")"))
    assert family
    first, given = (
        [text.strip()] if text.strip() in draft.variables else split_names(text, None)
        for text in family.groups()
    )
    if not (first and head.endswith(")")):
        raise error_at(line, "expected a heading like '( node | parents ) {'.")
    body_line = scanner.line_at(scanner.position)
    body = scanner.expect(_BODY, "probabilities")[0]
    scanner.expect(_CLOSE, f"'}}' to close the table that starts on line {line}")
    return WrittenTable(first[0], [*first[1:], *given], line, partial(fill_table, body, body_line))


def write(network: Network, notes: Mapping[str, str]) -> str:
    return "\n".join(_lines(network, notes)) + "\n"


def _lines(network: Network, notes: Mapping[str, str]) -> Iterator[str]:
    # Some readers take these words for the start of a block wherever they stand.
    name = re.sub("variable|probability", lambda word: word[0].upper(), SPELLING.network_id(network.name))
    yield f"network {name} {{\n}}"
    for variable in network.variables:
        yield f"variable {variable.name} {{"
        yield f"  type discrete [ {len(variable.states)} ] {{ {', '.join(variable.states)} }};"
        yield from (f"  property {text};" for text in write_properties(variable, notes))
        yield "}"
    for variable, parents, table in zip(network.variables, network.parents, network.tables, strict=True):
        yield from _table_lines(variable, [network.variables[parent] for parent in parents], table)


def _table_lines(node: Variable, parents: Family, table: Floats) -> Iterator[str]:
    rows = write_rows(table, ", ")
    if parents:
        yield f"probability ( {node.name} | {', '.join(parent.name for parent in parents)} ) {{"
        for states, row in zip(product(*(parent.states for parent in parents)), rows, strict=True):
            yield f"  ({', '.join(states)}) {row};"
    else:
        yield f"probability ( {node.name} ) {{\n  table {next(rows)};"
    yield "}"
