"""The way in for every request, and the ASGI application that gunicorn serves.

A request gets its id and its access check, and its body is gathered. A quick view is then tried here on the
loop, with a small allowance of work. All else goes to the Flask application on a thread, and so does a quick
view that turns out to need more. Either way, the request is counted and logged here.
"""

import asyncio
import time
from collections.abc import Mapping
from functools import lru_cache, partial
from math import inf
from types import CoroutineType
from typing import Any, cast
from wsgiref.types import WSGIEnvironment

from flask import Flask, Response
from werkzeug.exceptions import HTTPException
from werkzeug.wsgi import FileWrapper

from bnserve.core.allowance import Allowance
from bnserve.errors import Cancelled
from bnserve_service.api.call import UNTYPED, Call, field_names
from bnserve_service.api.endpoints import Endpoint, endpoint_of
from bnserve_service.api.problems import error_reply
from bnserve_service.api.replies import JSON, LARGE_BYTES, Reply, spooled
from bnserve_service.loop.exchange import Exchange, Message, Receive, Send
from bnserve_service.loop.lanes import Lanes
from bnserve_service.process.request_log import Answered, log_requests, start_request
from bnserve_service.process.service import Service

# What a request may ask of the loop at once, and what if it waits its turn: some milliseconds.
_SMALL_BYTES, _SMALL_STEPS = 2**14, 2**20
_MEDIUM_BYTES, _MEDIUM_STEPS = 2**18, 2**22


class Front:
    def __init__(self, app: Flask) -> None:
        self._app = app
        self._service: Service = app.extensions["bnserve"]
        self._lanes = Lanes(self._service.settings)
        self._turn = asyncio.Lock()
        self._answered: list[Answered] = []
        self._route = lru_cache(maxsize=1024)(self._find_route)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        started, method, path = time.perf_counter(), scope["method"], scope["path"]
        exchange, (rule, endpoint, arguments) = Exchange(scope, receive, send), self._route(method, path)
        own_id = start_request(exchange.environ.get("HTTP_X_REQUEST_ID"))
        try:
            reply = await self._reply(exchange, endpoint, arguments)
        except Exception as error:
            reply = error_reply(error, endpoint.errors)
        reply.headers.extend((("X-Request-ID", own_id), ("X-Content-Type-Options", "nosniff")))
        self._answered.append(
            Answered(own_id, method, path, rule, reply.status, time.perf_counter() - started)
        )
        # The requests of one round of the loop are counted, logged and sent together, which is far cheaper.
        await asyncio.sleep(0)
        if answered := self._answered:
            self._answered = []
            self._service.metrics.count_requests(answered)
            log_requests(answered)
        await exchange.answer(reply)

    def close(self) -> None:
        self._service.recorder.close()

    def _find_route(self, method: str, path: str) -> tuple[str, Endpoint, Mapping[str, Any]]:
        try:
            rule, arguments = self._app.url_map.bind("").match(path, method, return_rule=True)
        except HTTPException:
            return "(none)", endpoint_of(self._app, None, path), {}
        return rule.rule, endpoint_of(self._app, rule.endpoint, path), arguments

    async def _reply(self, exchange: Exchange, endpoint: Endpoint, arguments: Mapping[str, Any]) -> Reply:
        call = Call(exchange.environ, self._service)
        self._service.access.check(call.environ, endpoint.scope)
        if endpoint.scope != "public":  # so that only a client with a key can fill the disk
            await exchange.receive_body(*call.body_limit(endpoint.takes, endpoint.largest_file))
        if endpoint.quick and exchange.size <= _MEDIUM_BYTES:
            if is_medium := exchange.size > _SMALL_BYTES:
                async with self._turn:
                    await asyncio.sleep(0)  # one to each round of the loop, so small ones pass between them
            try:
                with Allowance(_MEDIUM_STEPS if is_medium else _SMALL_STEPS):
                    answer = endpoint.view(call, **arguments)
                    answer = await answer if isinstance(answer, CoroutineType) else answer
                return cast(Reply, endpoint.reply(answer))
            except Cancelled:
                pass
        return await self._on_a_thread(exchange, endpoint, call)

    async def _on_a_thread(self, exchange: Exchange, endpoint: Endpoint, call: Call) -> Reply:
        work, size = endpoint.work, exchange.size if exchange.size > LARGE_BYTES else 0
        if endpoint.quick and work != "question":
            work = "file" if size else "prediction"
        is_file = "file" in field_names(endpoint.takes) and call.media_type not in (JSON, *UNTYPED)
        parsed_bytes = 0 if is_file or size > self._service.settings.max_body_bytes else size
        job = partial(self._ask_flask, exchange.environ)
        if work in ("upload", "other"):  # what changes the store is never left half done
            return await self._lanes.run(job, work, parsed_bytes)
        with Allowance() as allowance:
            left = asyncio.create_task(exchange.until_client_leaves())
            left.add_done_callback(lambda _: allowance.stop())
            try:
                return await self._lanes.run(job, work, parsed_bytes)
            finally:
                left.cancel()

    def _ask_flask(self, environ: WSGIEnvironment) -> Reply:
        """The whole answer is made here, so that no thread waits for a client to read it."""
        environ["wsgi.input"].seek(0)
        heads: list[tuple[str, list[tuple[str, str]]]] = []
        content = self._app(environ, lambda status, headers, *_: heads.append((status, headers)))  # type: ignore[arg-type]
        if isinstance(content, FileWrapper):
            body: Any = content.file
        else:
            with Response(content):  # which closes the content
                body = spooled(content, inf)[0]
        status, headers = heads[-1]
        return Reply(body, int(status[:3]), headers)
