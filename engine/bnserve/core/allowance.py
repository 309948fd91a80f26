"""How a caller bounds reading and inference before it starts, and stops it while it runs.

Each piece of work is announced with `spend`, in steps of a few nanoseconds. Outside the `with` block of an
`Allowance`, that does nothing.
"""

from contextvars import ContextVar
from math import inf
from typing import Self

import numpy as np
from numba.core import event

from bnserve.core.kernels import Flags
from bnserve.errors import Cancelled


class Allowance:
    """In its `with` block, inference raises `Cancelled` instead of passing `steps`, or soon after `stop`."""

    __slots__ = ("_token", "spent", "steps", "stopped")

    def __init__(self, steps: float = inf) -> None:
        self.steps, self.spent = steps, 0.0
        self.stopped: Flags = np.zeros(1, np.bool_)  # an array, so that a running kernel sees it change

    def stop(self) -> None:
        """Any thread may call it."""
        self.stopped[0] = True

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)


_UNLIMITED = Allowance()
_current = ContextVar("allowance", default=_UNLIMITED)


def spend(steps: float = inf) -> None:
    """Announce work. By default its cost is unknown, as for compiling or waiting, and fits no limit."""
    allowance = _current.get()
    allowance.spent += steps
    if allowance.spent > allowance.steps or allowance.stopped[0]:
        raise Cancelled


def steps_left() -> float:
    """For a kernel that counts its steps first, and does no work past a limit. Then `spend` that count."""
    allowance = _current.get()
    return inf if allowance.steps == inf else allowance.steps - allowance.spent


def stop_flag() -> Flags:
    """For a long kernel, which returns early once `flag[0]` is set. Call `spend(0)` after that kernel."""
    return _current.get().stopped


class _Compiling(event.Listener):  # type: ignore[misc]
    """A kernel's first call compiles or loads it, or waits while another thread does. No limit fits that."""

    def on_start(self, _: object) -> None:
        if _current.get().steps < inf:
            raise Cancelled

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compiler_lock", _Compiling())
