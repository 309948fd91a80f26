"""What long work needs from its caller: a seed, threads, a deadline and someone to tell of progress."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from math import inf
from typing import TypeVar

import numpy as np

Progress = Callable[[str, float], None]

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Control:
    """`on_progress(stage, fraction)` may be called from any thread, and cancels by raising `Cancelled`."""

    seed: int = 1
    threads: int = 1
    deadline: float = inf
    on_progress: Progress | None = None
    stage: str = ""
    span: tuple[float, float] = (0.0, 1.0)
    timeouts: set[str] = field(default_factory=set)

    def rng(self, *stream: int) -> np.random.Generator:
        """A generator that depends on the seed and the stream alone, not on the order of threads."""
        return np.random.default_rng((self.seed, *stream))

    def report(self, fraction: float) -> None:
        """Tell how much of this part is done. Long loops call it often, as it is where they get cancelled."""
        if self.on_progress is not None:
            self.on_progress(self.stage, self._overall(fraction))

    def out_of_time(self) -> bool:
        """Ask only where work would be cut short: a yes is recorded, and the user is told of it."""
        if time.monotonic() < self.deadline:
            return False
        self.timeouts.add(self.stage)
        return True

    def part(self, start: float, end: float, stage: str | None = None) -> "Control":
        """The control of the work between two fractions of this one."""
        span = (self._overall(start), self._overall(end))
        stage = stage or self.stage
        return Control(self.seed, self.threads, self.deadline, self.on_progress, stage, span, self.timeouts)

    def step(self, start: float, end: float, stage: str) -> "Control":
        """A part that is announced, under this name unless it lies within a named stage."""
        part = self.part(start, end, self.stage or stage)
        part.report(0.0)
        return part

    def with_time_share(self, share: float) -> "Control":
        now = time.monotonic()
        return replace(self, deadline=min(self.deadline, now + (self.deadline - now) * share))

    def map(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """Call a function on the threads. Kernels release the GIL, so they run side by side."""
        if self.threads == 1:
            return [function(item) for item in items]
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(function, items))

    def _overall(self, fraction: float) -> float:
        start, end = self.span
        return start + (end - start) * min(fraction, 1.0)
