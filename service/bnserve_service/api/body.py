"""A request's body as a stream that is held to a limit, and to its announced length."""

import io
from wsgiref.types import WSGIEnvironment

from werkzeug.exceptions import BadRequest, RequestTimeout

from bnserve.errors import LimitError
from bnserve_service.api.replies import CHUNK_BYTES

_PEEK_BYTES = 8192


class Body:
    """Reads like a file. A body that stops early is an error, so that half a table never passes for all."""

    def __init__(self, environ: WSGIEnvironment, limit: int, advice: str) -> None:
        announced = environ.get("CONTENT_LENGTH")
        self.length = int(announced) if announced else None
        # Without a length, only a server that marks the end of the input is safe to read from.
        readable = announced or "wsgi.input_terminated" in environ
        self._input = environ["wsgi.input"] if readable else io.BytesIO()
        self._received = 0
        self._peeked = b""
        self.limit_to(limit, advice)

    def limit_to(self, limit: int, advice: str) -> None:
        self._limit, self._advice = limit, advice
        self._check_size(self.length or 0)

    def seekable(self) -> bool:
        return False

    def peek(self) -> bytes:
        """The start of the body, which is still there to be read."""
        self._peeked = self.read(_PEEK_BYTES)
        return self._peeked

    def read(self, size: int = -1) -> bytes:
        if size < 0 and self.length is None:
            return b"".join(iter(lambda: self.read(CHUNK_BYTES), b""))
        if size < 0:
            size = self.length or 0
        ahead, self._peeked = self._peeked[:size], self._peeked[size:]
        return ahead + self._receive(size - len(ahead))

    def _receive(self, size: int) -> bytes:
        if self.length is not None:
            size = min(size, self.length - self._received)
        try:
            data: bytes = self._input.read(size)
        except BlockingIOError:
            raise RequestTimeout("The rest of the body did not come.") from None
        except Exception:  # a lost connection or a bad chunk: each server has error classes of its own
            raise BadRequest("The body is broken or incomplete.") from None
        self._received += len(data)
        self._check_size(self._received)
        if self.length is not None and len(data) < size:
            raise BadRequest(f"The body stopped short of its {self.length:,} bytes.")
        return data

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise LimitError(f"The body is larger than the limit of {self._limit:,} bytes.{self._advice}")
