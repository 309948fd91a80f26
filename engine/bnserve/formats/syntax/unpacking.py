"""From the bytes of a network file to its text."""

import io
from contextlib import ExitStack

from charset_normalizer.utils import any_specified_encoding

from bnserve.data.files.streams import Content
from bnserve.data.files.text import encoding_of

MAX_FILE_BYTES = 2**27


def unpack(data: bytes) -> bytes:
    with ExitStack() as cleanup:
        return Content(data, MAX_FILE_BYTES, cleanup).read(MAX_FILE_BYTES + 1)


def decode(data: bytes) -> str:
    """XML may declare its code page."""
    declared = any_specified_encoding(data) or "utf_8"
    encoding = encoding_of(data, ["cp1252" if declared.startswith("utf") else declared])
    return io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
