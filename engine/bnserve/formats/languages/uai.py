"""The format of the UAI inference competitions. It has no names, so nodes and states are numbered from 0."""

import math
import re
from collections.abc import Mapping
from functools import cache, partial

from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_PARENTS
from bnserve.core.network import Variable
from bnserve.errors import BnserveError
from bnserve.formats.draft import Family, NetworkDraft, WrittenTable, check_states, shape_of, unsupported
from bnserve.formats.syntax.numbers import read_numbers
from bnserve.formats.syntax.scanner import Scanner, error_at

_COMMENT = re.compile(r"(#[^\n]*+)")
# How aGrUM, and no other known tool, names the node after each family.
_FAMILY_BY_AGRUM = re.compile(r"^[0-9]++(?: [0-9]++)++   # ", re.MULTILINE)
_KIND = re.compile(r"\s*+([A-Z]++)")
_COUNT = re.compile(r"\s*+([0-9]{1,18}+)(?!\S)")


def read(text: str) -> NetworkDraft:
    scanner, draft = Scanner(text), NetworkDraft()
    scanner.drop_comments(_COMMENT)
    if scanner.expect(_KIND, "'BAYES'")[1] != "BAYES":
        raise unsupported("a Markov network", "its tables are not conditional probabilities")

    def count(what: str) -> int:
        return int(scanner.expect(_COUNT, what)[1])

    for node in map(str, range(count("the number of nodes"))):
        check_states(node, states := count(f"the number of states of node {node}"))
        draft.add_variable(Variable(node, tuple(map(str, range(states)))), scanner.line_at(scanner.position))
    # The numbers of all tables follow the last family, and are read when the first of them is needed.
    tables = cache(partial(_read_tables, scanner, draft))

    def fill(family: Family) -> Floats:
        return tables()[family[-1].name]

    for _ in range(count("the number of tables")):
        size, line = count("the number of nodes in a table"), scanner.line_at(scanner.position)
        if not 0 < size <= MAX_PARENTS + 1:
            raise error_at(line, f"a table needs a node, and at most {MAX_PARENTS} parents.")
        *parents, node = (str(count("the number of a node")) for _ in range(size))
        draft.add_table(WrittenTable(node, parents, line, fill))
    by_agrum = sum(1 for _ in _FAMILY_BY_AGRUM.finditer(text)) == len(draft.tables)
    if by_agrum and any(len(table.parents) > 1 for table in draft.tables.values()):
        raise BnserveError(
            "aGrUM seems to have written this file, and its version 3.3.1 writes the rows out of order. "
            "Save the network as BIF instead. If the last parent does vary fastest, delete the comments."
        )
    return draft


def _read_tables(scanner: Scanner, draft: NetworkDraft) -> Mapping[str, Floats]:
    sizes = {
        node: math.prod(shape_of([draft.variables[name] for name in (*table.parents, node)]))
        for node, table in draft.tables.items()
    }
    line, needed = scanner.line_at(scanner.position), len(sizes) + sum(sizes.values())
    numbers, tables = read_numbers(scanner.text[scanner.position :], line, needed), {}
    for node, size in sizes.items():
        if len(numbers) <= size or numbers[0] != size:
            raise BnserveError(f"The table of node {node} must be its size, {size:,}, and that many numbers.")
        tables[node], numbers = numbers[1 : size + 1], numbers[size + 1 :]
    if len(numbers):
        raise BnserveError("The file has more numbers than its tables need.")
    return tables
