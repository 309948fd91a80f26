"""One request's bytes, in and out. A client that is slow either way holds no thread and little memory."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from typing import IO, Any
from wsgiref.types import WSGIEnvironment

from werkzeug.exceptions import BadRequest

from bnserve_service.api.call import check_size
from bnserve_service.api.replies import CHUNK_BYTES, LARGE_BYTES, Reply, spool
from bnserve_service.loop.connection import CUT_SHORT

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_LINGER_SECONDS = 10
_OWN_KEYS = {b"content-type": "CONTENT_TYPE", b"content-length": "CONTENT_LENGTH"}


class Exchange:
    """Takes a request from ASGI, and shows it as a WSGI `environ`. `size` is that of the body so far."""

    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._body: IO[bytes] = BytesIO()
        self.environ = environ = _environ_of(scope, self._body)
        self.size = 0
        self._announced = int(environ.pop("CONTENT_LENGTH", 0))
        self._is_whole = not (environ.pop("HTTP_TRANSFER_ENCODING", None) or self._announced)

    async def receive_body(self, limit: int, setting: str | None) -> None:
        check_size(self._announced, limit, setting)
        while not self._is_whole:
            message = await self._receive()
            if message["type"] == "http.disconnect" or CUT_SHORT in self._scope:
                self._is_whole = True  # no more will come
                raise self._scope.get(CUT_SHORT) or BadRequest("The body is broken or incomplete.")
            data, self._is_whole = message["body"], not message["more_body"]
            is_first, self.size = not self.size, self.size + len(data)
            check_size(self.size, limit, setting)
            if is_first and self._is_whole:
                self._body.write(data)
                break
            if is_first:
                self._body = self.environ["wsgi.input"] = spool()
            await self._file_work(self._body.write, data)
            del message, data  # or each stalled request would keep its last piece
        if self.size < self._announced:
            raise BadRequest(f"The body stopped short of its {self._announced:,} bytes.")
        self._body.seek(0)
        self.environ["CONTENT_LENGTH"] = str(self.size)

    async def until_client_leaves(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def answer(self, reply: Reply) -> None:
        body, headers = reply.body, [(name.encode(), text.encode("latin-1")) for name, text in reply.headers]
        if not self._is_whole:
            headers.append((b"connection", b"close"))
        if isinstance(self._body, BytesIO):
            self._body.close()
        else:
            with suppress(OSError):  # it flushes first, which a full disk refuses
                await self._file_work(self._body.close)
        await self._send({"type": "http.response.start", "status": reply.status, "headers": headers})
        if not isinstance(body, bytes):
            await self._send_file(body)
            body = b""
        await self._send({"type": "http.response.body", "body": body, "more_body": not self._is_whole})
        if not self._is_whole:
            # A client that is still sending would get a reset, and never read its refusal.
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while (await self._receive()).get("more_body"):
                        pass
            await self._send({"type": "http.response.body"})

    async def _send_file(self, file: IO[bytes]) -> None:
        left = asyncio.create_task(self.until_client_leaves())
        try:
            while not left.done() and (chunk := await asyncio.to_thread(file.read, CHUNK_BYTES)):
                await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
        finally:
            left.cancel()
            await asyncio.to_thread(file.close)

    async def _file_work(self, action: Callable[..., object], *data: bytes) -> object:
        """A large body is on disk, which may be slow to write or to free."""
        return await asyncio.to_thread(action, *data) if self.size > LARGE_BYTES else action(*data)


def _environ_of(scope: Message, body: IO[bytes]) -> WSGIEnvironment:
    environ = {
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": scope["path"].encode().decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "REMOTE_ADDR": (scope["client"] or ("",))[0],
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.input": body,
        "wsgi.errors": sys.stderr,
    }
    for name, value in scope["headers"]:
        if key := _key_of(name):
            text = value.decode("latin-1")
            environ[key] = f"{environ[key]},{text}" if key in environ else text
    return environ


@lru_cache(maxsize=128)
def _key_of(header: bytes) -> str | None:
    if b"_" in header:  # it could pose as a header with hyphens, which a proxy has checked
        return None
    return _OWN_KEYS.get(header) or "HTTP_" + header.decode("latin-1").upper().replace("-", "_")
