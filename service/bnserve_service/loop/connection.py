"""One client's connection: uvicorn's HTTP protocol, with the limits of size and time that it lacks."""

import asyncio
import re
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from werkzeug.exceptions import BadRequest, HTTPException, RequestTimeout

SILENCE_SECONDS = 60
CUT_SHORT = "bnserve.cut_short"  # in a request's scope: the error, if its body will never be whole

_LARGEST_HEAD = 2**15
_MOST_HEADERS = 100
_MOST_PIPELINED = 64
_RETIRING_SECONDS = 1
_HTTP2_OFFER = re.compile(rb"\r\nupgrade: *h2c(?=\r\n)", re.IGNORECASE)


class _JoiningTransport:
    """Sends an answer's head with its body, as a packet of its own costs as much as a prediction."""

    __slots__ = ("_head", "_transport")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""

    def close(self) -> None:
        self._transport.close()

    def is_closing(self) -> bool:
        return self._transport.is_closing()


class ClientConnection(HttpToolsProtocol):
    """The methods named `on_...` are the callbacks of httptools' parser."""

    _in_body = False
    _held_bytes = 0  # which the parser keeps until a head, or a body's trailer, is whole
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._timer = self.loop.call_later(SILENCE_SECONDS, self._on_silence)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_timer()

    def data_received(self, data: bytes) -> None:
        if not self._in_body and data.find(b"h2c", 0, data.find(b"\r\n\r\n")) >= 0:
            # Java's client offers HTTP/2 unasked, and httptools would drop the body of such a request.
            head, blank_line, rest = data.partition(b"\r\n\r\n")
            data = _HTTP2_OFFER.sub(b"", head + blank_line) + rest
        self._held_bytes += len(data)
        super().data_received(data)
        if not (self._held_bytes or self._in_body) or self.transport.is_closing():
            return
        if self._held_bytes > _LARGEST_HEAD or len(self.headers or ()) > _MOST_HEADERS:
            self.send_400_response("The request's head is too large.")
        elif not self._timer:  # a head has one minute in all, and a body one for each piece
            self._timer = self.loop.call_later(SILENCE_SECONDS, self._on_silence)

    def on_headers_complete(self) -> None:
        size = len(self.url) + sum([len(name) + len(value) for name, value in self.headers])
        if size > _LARGEST_HEAD or len(self.headers) > _MOST_HEADERS or len(self.pipeline) > _MOST_PIPELINED:
            raise ValueError("The request's head is too large.")  # uvicorn answers 400, and closes
        self._in_body, self._held_bytes = True, 0
        self._stop_timer()
        super().on_headers_complete()
        if self.scope["method"] == "POST" and not self.expect_100_continue:
            self.cycle.transport = _JoiningTransport(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        self._stop_timer()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._held_bytes = False, 0
        self._stop_timer()
        super().on_message_complete()

    def eof_received(self) -> Any:
        return self._cut_short(BadRequest("The body is broken or incomplete."))

    def pause_writing(self) -> None:
        super().pause_writing()
        self._reader_timer = self.loop.call_later(SILENCE_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._reader_timer.cancel()

    def shutdown(self) -> None:
        """Close after the next answer, or soon if idle. At once, it would drop a request on its way."""
        self.retire(_RETIRING_SECONDS)
        self.loop.call_later(_RETIRING_SECONDS, super().shutdown)

    def _on_silence(self) -> None:
        if not self._cut_short(RequestTimeout("The rest of the body did not come.")):
            self.shutdown()

    def _cut_short(self, error: HTTPException) -> bool:
        """Whether the connection is in the middle of a body. It then stays open, to give the error."""
        if stays_open := self._in_body and not self.cycle.response_started:
            self.scope[CUT_SHORT] = error  # type: ignore[literal-required]
            self.retire(0)
            self.on_message_complete()
        return stays_open

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
