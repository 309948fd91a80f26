"""A measured figure beside a peer's, and the timer that gets it."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """`target` is the wanted ratio. The ratio is above one where bnserve is ahead."""

    work: str
    ours: float
    unit: str = "s"
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    higher_is_better: bool = False

    @property
    def ratio(self) -> float | None:
        if self.theirs is None:
            return None
        return self.ours / self.theirs if self.higher_is_better else self.theirs / self.ours


def timed(work: Callable[[], object]) -> tuple[float, object]:
    """The wall time of one run in seconds, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_time(work: Callable[[], object], repeats: int = 7) -> float:
    """The least wall time in seconds over some runs, after one run to warm up."""
    work()
    return min(timed(work)[0] for _ in range(repeats))
