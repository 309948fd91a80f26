"""The syntax of Netica's text files: nested blocks such as `node A { states = (yes, no); };`."""

import re
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from bnserve.formats.syntax.scanner import Scanner, check_depth

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}?|(//[^\n]*+|/\*.*?(?:\*/|\Z))", re.DOTALL)
_BLOCK = re.compile(r"\s*+(define\s++)?(\w++)\s*+(?:=\s*+)?(\w*+)\s*+(?:\(([\w\s,]*+)\)\s*+)?\{")
_CLOSE = re.compile(r"\s*+\}(?:\s*+;)?")
_FIELD = re.compile(rf'\s*+(\w++)\s*+=((?:[^;{{}}="]++|{_STRING})*+);', re.DOTALL)
_ITEM = re.compile(rf'{_STRING}|[^\s,()"]++', re.DOTALL)
# A backslash at the end of a line joins it to the next, without that one's indent.
_ESCAPE = re.compile(r"\\(?:\n[ \t]*+|(.))", re.DOTALL)
_ESCAPED = {None: "", "n": " ", "r": "", "t": " "}
_NO_MARKS = str.maketrans("(),", "   ")


class Field(NamedTuple):
    text: str = ""
    line: int = 0

    @property
    def flat(self) -> str:
        """Netica nests a table's numbers in any way, or not at all."""
        return self.text.translate(_NO_MARKS)

    @property
    def word(self) -> str:
        return "".join(self.items(1))

    def items(self, most: int) -> list[str]:
        found = (item[0] for item in islice(_ITEM.finditer(self.text), most))
        return [_ESCAPE.sub(_unescape, item[1:-1]) if item[0] == '"' else item for item in found]


@dataclass
class NeticaBlock:
    """A template is a block that was written with `define`. Others name it among their `bases`."""

    kind: str
    name: str
    line: int
    is_template: bool
    bases: Field
    fields: dict[str, Field] = field(default_factory=dict)
    blocks: list["NeticaBlock"] = field(default_factory=list)

    def get(self, name: str) -> Field:
        return self.fields.get(name, Field("", self.line))


def parse(text: str) -> list[NeticaBlock]:
    scanner, blocks = Scanner(text), []
    scanner.drop_comments(_COMMENT)
    while not scanner.at_end():
        blocks.append(_read_block(scanner, scanner.expect(_BLOCK, "a block like 'bnet Name {'"), 1))
    return blocks


def _read_block(scanner: Scanner, head: re.Match[str], depth: int) -> NeticaBlock:
    check_depth(depth)
    block = NeticaBlock(head[2], head[3], scanner.line_at(head.start(2)), bool(head[1]), Field(head[4] or ""))
    while not scanner.take(_CLOSE):
        if found := scanner.take(_FIELD):
            block.fields[found[1]] = Field(found[2], scanner.line_at(found.start(2)))
        else:
            inner = scanner.expect(_BLOCK, "'name = value;' or '}'")
            block.blocks.append(_read_block(scanner, inner, depth + 1))
    return block


def _unescape(escape: re.Match[str]) -> str:
    return _ESCAPED.get(escape[1], escape[1])
