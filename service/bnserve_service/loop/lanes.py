"""How a process shares out its threads and its memory. A request waits for them on the loop, in order."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import copy_context
from typing import TypeVar

from bnserve.core.allowance import spend
from bnserve_service.api.endpoints import Work
from bnserve_store.errors import Unavailable
from bnserve_store.settings import Settings

_Result = TypeVar("_Result")

_HEAVY_AT_ONCE = 4  # more would finish no sooner, and each may take as much memory as its limits allow
_MOST_WAITING = 1000
_TURN_SECONDS = 0.02


class Lane:
    """Lets requests in as they came, while their shares fit its room."""

    def __init__(self, room: int) -> None:
        self._room, self._waiting = room, 0
        self._line, self._freed = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def place(self, share: int = 1) -> AsyncIterator[None]:
        if self._waiting >= _MOST_WAITING:
            raise Unavailable("The server is busy with other long requests. Try again shortly.")
        self._waiting += 1
        async with self._line:
            while self._room < share:
                self._freed.clear()
                await self._freed.wait()
        self._waiting -= 1
        self._room -= share
        try:
            yield
        finally:
            self._room += share
            self._freed.set()


class Lanes:
    """A quarter of the threads are kept for predictions. Heavy work of one kind holds up no other kind."""

    def __init__(self, settings: Settings) -> None:
        kept = max(settings.api_threads // 4, 1)
        others = max(settings.api_threads - kept, 1)
        self._threads = ThreadPoolExecutor(kept + others, "request")
        self._predictions, self._others = Lane(kept), Lane(others)
        self._heavy = {work: Lane(_HEAVY_AT_ONCE) for work in ("file", "question", "upload")}
        self._parsed_bytes = Lane(settings.max_body_bytes)
        self._turn = asyncio.Lock()

    async def run(self, job: Callable[[], _Result], work: Work, parsed_bytes: int) -> _Result:
        """`parsed_bytes` is the size of a large body that will be in memory as Python's objects."""
        async with AsyncExitStack() as places:
            if parsed_bytes:
                await places.enter_async_context(self._parsed_bytes.place(parsed_bytes))
            if work in self._heavy:
                await places.enter_async_context(self._heavy[work].place())
            if work != "prediction":
                await places.enter_async_context(self._others.place())
                return await self._start(job)
            await places.enter_async_context(self._predictions.place())
            # Side by side they would only fight the loop for the GIL. Nobody waits long for a slow one.
            async with self._turn:
                await asyncio.wait([running := self._start(job)], timeout=_TURN_SECONDS)
            return await running

    def _start(self, job: Callable[[], _Result]) -> asyncio.Future[_Result]:
        spend(0)  # the client may have left while it waited
        return asyncio.get_running_loop().run_in_executor(self._threads, copy_context().run, job)
