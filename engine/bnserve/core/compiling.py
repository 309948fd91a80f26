"""Shortens the wait for numba on a new install, by pausing the garbage collector while it compiles."""

import gc

from numba.core import event


class PausingCollector(event.Listener):  # type: ignore[misc]
    """Compiling makes so many objects that Python would keep searching all that it has for garbage.

    Compilations nest, and numba runs them one thread at a time.
    """

    def __init__(self) -> None:
        self._were_collecting: list[bool] = []

    def on_start(self, _: object) -> None:
        self._were_collecting.append(gc.isenabled())
        gc.disable()

    def on_end(self, _: object) -> None:
        if self._were_collecting and self._were_collecting.pop():
            gc.enable()
