"""A file's bytes, unpacked within the limits, and its text as UTF-8."""

import codecs
import gzip
import io
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from math import inf
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import chardet
import numpy as np

from bnserve.core.allowance import spend
from bnserve.core.notices import Notice
from bnserve.data.limits import MAX_ROW_BYTES, MAX_UNPACKING_RATIO, MIB, check_unpacked, size_text
from bnserve.data.options import ReadOptions
from bnserve.errors import BnserveError, LimitError, quote

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | IO[str]

CHUNK_BYTES = 4 * MIB

_GZIP = b"\x1f\x8b"
_ARROW_STREAM = b"\xff\xff\xff\xff"
_STEPS_A_BYTE = 10
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Told apart by content alone, other code pages are too often mistaken.
_WESTERN = ("cp1252", "iso8859-1")
_NOT_UNICODE = Notice(
    "latin_1", "The file is not Unicode, and is read as Latin-1. If letters look wrong, give `encoding`."
)


class Content:
    """The bytes of a source, gzipped or not. `cleanup` closes whatever gets opened."""

    def __init__(self, source: Source, max_bytes: int, cleanup: ExitStack) -> None:
        self.max_bytes = max_bytes
        self._cleanup = cleanup
        self._raw = _binary(source, cleanup)
        self.size = self._raw.seek(0, os.SEEK_END)
        if self.size > max_bytes:
            raise LimitError(f"The file has {self.size:,} bytes; the limit is {size_text(max_bytes)}.")
        self._raw.seek(0)
        self._packed = self._raw.read(2) == _GZIP
        spend(inf if self._packed else self.size * _STEPS_A_BYTE)
        self._raw.seek(0)
        self._stream = gzip.GzipFile(fileobj=self._raw, mode="rb") if self._packed else self._raw
        self.start = self.read(512)
        # While a file unpacks too well, it is only unpacked, which is far quicker to refuse than to parse.
        while (
            self._packed
            and self.read(CHUNK_BYTES)
            and self._stream.tell() > MAX_UNPACKING_RATIO * self._raw.tell()
        ):
            pass
        self._stream.seek(0)

    def read(self, count: int, to_line_end: bool = False) -> bytes:
        spend(0)
        try:
            data = self._stream.read(count) + (self._stream.readline(count // 8) if to_line_end else b"")
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise BnserveError(f"The gzip file is damaged or cut short: {error}.") from None
        if self._packed:
            check_unpacked(self._stream.tell(), self._raw.tell(), self.max_bytes)
        return data

    def seekable(self) -> IO[bytes]:
        """For the formats that are not read from start to end."""
        if not self.start.startswith(_ARROW_STREAM):
            spend()  # only opening them tells how much they hold
        if not self._packed:
            return self._raw
        unpacked = self._cleanup.enter_context(TemporaryFile())  # noqa: SIM115
        while chunk := self.read(CHUNK_BYTES):
            unpacked.write(chunk)
        unpacked.seek(0)
        return unpacked

    def progress(self) -> float:
        return self._raw.tell() / max(self.size, 1)


def _binary(source: Source, cleanup: ExitStack) -> IO[bytes]:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, io.TextIOBase):
        return io.BytesIO(source.read().encode(errors="replace"))
    file: IO[bytes] = (
        cleanup.enter_context(Path(source).expanduser().open("rb"))
        if isinstance(source, str | os.PathLike)
        else source  # type: ignore[assignment]
    )
    if file.seekable() and file.tell() == 0:
        return file
    copy = cleanup.enter_context(TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    return copy


def encoding_of(data: bytes, declared: str | None = None) -> str:
    """The encoding of the bytes: ASCII, a form of Unicode, a Western code page or the `declared` one."""
    if data and not declared and data.isascii() and not _has_controls(data):
        return "ascii"  # as chardet would find, in many times as long
    choices = [*_UNICODE, *_WESTERN, *filter(None, [declared])]
    try:
        found = chardet.detect(
            data,
            max_bytes=len(data) + 1,
            include_encodings=choices,
            no_match_encoding=None,
            compat_names=False,
        )
    except ValueError:
        raise BnserveError(
            f"The file declares the unknown encoding {quote(declared)}. Save it as UTF-8."
        ) from None
    if found["encoding"] is None:
        raise BnserveError("The file is not text, nor in a known format. If it is text, save it as UTF-8.")
    return found["encoding"]


def _has_controls(data: bytes) -> bool:
    """Whether it has a control character that is no tab, line end or form feed."""
    codes = np.frombuffer(data, np.uint8)
    return bool(codes.min() < ord("\t") or (codes - (ord("\r") + 1)).min() < ord(" ") - ord("\r") - 1)


def text_chunks(content: Content, options: ReadOptions, warnings: list[Notice]) -> Iterator[bytes]:
    """The text as UTF-8, with no byte-order mark, and with every line end as a line feed."""
    encoding, decoder, chunk = options.encoding, None, None
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    while chunk != b"":
        chunk = content.read(CHUNK_BYTES, to_line_end=True)
        if options.encoding is None and (encoding is None or (encoding == "ascii" and not chunk.isascii())):
            # A control character is no sign of a binary file where it separates the cells.
            shown = chunk.replace(options.separator.encode(), b",") if options.separator else chunk
            encoding, decoder = encoding_of(shown), None
            if encoding in _WESTERN:
                warnings.append(_NOT_UNICODE)
        first, decoder = decoder is None, decoder or _decoder(str(encoding))
        is_ready = encoding == "ascii" and chunk.isascii() and not (b"\r" in chunk or line_ends.getstate()[1])
        try:
            text = (
                chunk if is_ready else line_ends.decode(decoder.decode(chunk, not chunk), not chunk).encode()
            )
        except UnicodeError as error:
            start = getattr(error, "start", 0)
            near = quote(getattr(error, "object", b"")[max(start - 20, 0) : start + 10])
            raise BnserveError(
                f"The file is not valid {encoding} near {near}. Give its `encoding`, or save it as UTF-8."
            ) from None
        if text:
            yield text.removeprefix(codecs.BOM_UTF8) if first else text


def whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same text, cut after line feeds. The last line gets one if it has none."""
    held = b""
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if end:
            yield held + memoryview(chunk)[:end]
            held = b""
        held += chunk[end:]
        check_row_size(len(held))
    if held:
        yield held + b"\n"


def check_row_size(size: int) -> None:
    if size > MAX_ROW_BYTES:
        raise LimitError(f"A row of the file is longer than the limit of {MAX_ROW_BYTES // MIB} MiB.")


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "a".encode(encoding)  # This refuses codecs that are not text encodings, such as zlib.
        return codecs.getincrementaldecoder(encoding)()
    except (LookupError, ValueError):
        raise BnserveError(f"There is no `encoding` called {quote(encoding)}.") from None
