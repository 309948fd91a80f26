"""A file's bytes, unpacked within the limits."""

import gzip
import io
import os
import shutil
import zlib
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from bnserve.data.limits import MAX_UNPACKING_RATIO, MIB, check_unpacked, size_text
from bnserve.errors import BnserveError, LimitError

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | IO[str]

CHUNK_BYTES = 4 * MIB

_GZIP = b"\x1f\x8b"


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

    def read(self, count: int) -> bytes:
        try:
            data = self._stream.read(count)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise BnserveError(f"The gzip file is damaged or cut short: {error}.") from None
        if self._packed:
            check_unpacked(self._stream.tell(), self._raw.tell(), self.max_bytes)
        return data

    def seekable(self) -> IO[bytes]:
        """For the formats that are not read from start to end."""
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
