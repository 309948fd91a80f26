"""Tells a file's format from its content, and opens it."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, compress

from bnserve.data.blocks import Block, Style, row_count
from bnserve.data.cells.meaning import words_of
from bnserve.data.files import arff, json_rows, statistical
from bnserve.data.files.columnar import open_arrow, open_parquet
from bnserve.data.files.content import Content, Source, text_chunks
from bnserve.data.files.delimited import open_delimited
from bnserve.data.files.footers import without_footer
from bnserve.data.files.opened import Opened, ReadRequest
from bnserve.data.files.workbooks import open_workbook
from bnserve.data.limits import MAX_BYTES, check_shape
from bnserve.errors import BnserveError

_BINARY = (
    (re.compile(rb"PAR1[\x00-\x08\x15]"), open_parquet),
    (re.compile(rb"ARROW1\0|\xff\xff\xff\xff"), open_arrow),
    (re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"), open_workbook),
    (statistical.START, statistical.open_statistical),
)
_OTHER = {
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x1f\x8b|.{257}ustar[\0 ]": "an archive",
    rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]": "in the format of R",
    rb"SQLite format 3": "a SQLite database",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"(?:\xef\xbb\xbf)?\s*<(?i:!doctype|html|\?xml|table)\b": "HTML or XML",
}
_ANY_OTHER = re.compile(b"|".join(b"(%b)" % pattern for pattern in _OTHER), re.DOTALL)
_READABLE = "Send CSV, Excel, ARFF, Parquet, Arrow, JSON, SPSS, Stata or SAS, gzipped or not."


@dataclass(frozen=True, eq=False)
class TableFile:
    opened: Opened
    request: ReadRequest
    content: Content

    @property
    def style(self) -> Style:
        options, found = self.request.options, self.opened.style
        missing, decimal = words_of(options.missing_values), options.decimal or found.decimal
        return replace(found, missing_values=missing, decimal=decimal, date_order=options.date_order)

    def blocks(self) -> Iterator[Block]:
        """At least one, and none empty. Each brings the warnings that arose since the last."""
        done, told, style, warnings = 0, 0, self.style, self.request.warnings
        parts = (part for part in self.opened.parts if row_count(part))
        part = next(parts, None)
        if part is None:
            raise BnserveError("The table has no rows.")
        while part is not None:
            check_shape(done + row_count(part), len(self.opened.names or ()))
            progress, following = min(self.content.progress(), 0.99), next(parts, None)
            if following is None and not self.opened.typed:
                part = without_footer(part, self.request, is_whole=done == 0)
            yield Block(part, done, 1.0 if following is None else progress, style, tuple(warnings[told:]))
            done, told, part = done + row_count(part), len(warnings), following


@contextmanager
def open_table(source: Source, request: ReadRequest, max_bytes: int = MAX_BYTES) -> Iterator[TableFile]:
    with ExitStack() as cleanup:
        content = Content(source, max_bytes, cleanup)
        yield TableFile(_open(content, request), request, content)


def _open(content: Content, request: ReadRequest) -> Opened:
    for signature, open_binary in _BINARY:
        if signature.match(content.start):
            return open_binary(content, request)
    if other := _ANY_OTHER.match(content.start):
        kind = next(compress(_OTHER.values(), other.groups()))
        raise BnserveError(f"The file is {kind}, which is not read. {_READABLE}")
    text = text_chunks(content, request.options, request.warnings)
    start = next(text, b"")
    if not start.strip():
        start = start + next(text, b"")
    text = chain([start], text)
    if arff.START.match(start):
        return arff.open_arff(text, request)
    if json_rows.START.match(start):
        return json_rows.open_json(text, request)
    return open_delimited(text, request)
