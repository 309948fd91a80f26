"""XML from a stranger, read within limits; and XML for others to read."""

from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from bnserve.errors import BnserveError, LimitError
from bnserve.formats.syntax.scanner import check_depth, check_parts, error_at

_MOST_DECLARED_ATTRIBUTES = 100
_LONGEST_NAMESPACE = 200
# No attribute in a file can have this name.
_LINE = " line"

Element = ElementTree.Element


def parse(text: str) -> Element:
    """Tags lose their namespace. Entities are refused, and nothing is fetched."""
    check_parts(text.count("<") + text.count("="))
    content = text.lstrip()
    builder = _Builder(lines_before=text.count("\n", 0, len(text) - len(content)))
    try:
        builder.parser.feed(content)
        root: Element = builder.parser.close()
    except DefusedXmlException:
        raise BnserveError("The file declares XML entities, which bnserve does not expand.") from None
    except ElementTree.ParseError as error:
        reason = expat.ErrorString(error.code)
        raise error_at(error.position[0] + builder.lines_before, f"the XML is broken: {reason}.") from None
    return root


def line_of(element: Element) -> int:
    return int(element.attrib[_LINE])


def text_of(element: Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def only_child(element: Element, tag: str) -> Element:
    children = element.findall(tag)
    if len(children) != 1:
        raise error_at(line_of(element), f"<{element.tag}> needs one <{tag}>, but has {len(children)}.")
    return children[0]


def add(parent: Element, tag: str, text: str | None = None, /, **attributes: str) -> Element:
    child = ElementTree.SubElement(parent, tag, attributes)
    child.text = text
    return child


def to_text(root: Element) -> str:
    ElementTree.indent(root, "\t")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


class _Builder(ElementTree.TreeBuilder):
    def __init__(self, lines_before: int) -> None:
        super().__init__()
        self.lines_before = lines_before
        self.parser: Any = DefusedXMLParser(target=self)
        self.expat = self.parser.parser
        # A DTD's default attributes would otherwise be copied into every element.
        self.expat.specified_attributes = True
        self.expat.AttlistDeclHandler = self.declare_attribute
        self.depth = self.declared = 0

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self.depth += 1
        check_depth(self.depth)
        line = str(self.expat.CurrentLineNumber + self.lines_before)
        return super().start(tag.rpartition("}")[2], {**attributes, _LINE: line})

    def end(self, tag: str, /) -> Element:
        self.depth -= 1
        return super().end(tag.rpartition("}")[2])

    def start_ns(self, prefix: str, namespace: str) -> None:
        # The parser copies the namespace into every tag.
        if len(namespace) > _LONGEST_NAMESPACE:
            raise LimitError(f"The file has an XML namespace of more than {_LONGEST_NAMESPACE} characters.")

    def declare_attribute(self, *_: object) -> None:
        self.declared += 1
        if self.declared > _MOST_DECLARED_ATTRIBUTES:
            raise LimitError(f"The file's DTD declares more than {_MOST_DECLARED_ATTRIBUTES} attributes.")
