"""Array types, and the one way in which a function becomes a compiled kernel."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

from bnserve.core.compiling import PausingCollector

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.integer[Any]]
# Whole numbers, or floats where rows have weights.
Counts = NDArray[Any]
# A named tuple as a plain one, which numba takes from Python in half the time.
Fields = tuple[Any, ...]

UNOBSERVED = -1

_Function = TypeVar("_Function", bound=Callable[..., Any])

event.register("numba:compile", PausingCollector())


def kernel(function: _Function) -> _Function:
    """Compile on first call, cache on disk and release the GIL.

    A cached kernel does not notice a change in another file, so it calls only code of its own file.
    """
    try:
        return _compiled(function, cache=True, nogil=True)
    except RuntimeError:  # numba has no folder that it may write to, so each process compiles for itself
        return _compiled(function, nogil=True)


def subkernel(function: _Function) -> _Function:
    """A part of a kernel, which Python never calls. It neither makes nor returns an array.

    It then needs no entry from Python and counts no references, so it compiles sooner and runs faster.
    """
    return _compiled(function, no_cpython_wrapper=True, _nrt=False, forceinline=True)


def _compiled(function: _Function, **options: bool) -> _Function:
    return cast(_Function, numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function))


def starts_of(lengths: Iterable[int]) -> Ints:
    """Where each run starts when runs of these lengths lie end to end, and where the last one ends."""
    return np.array([0, *accumulate(lengths)], dtype=np.int64)


def flatten(groups: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    """Ragged lists as kernels take them: group `i` is `values[starts[i]:starts[i + 1]]`."""
    return np.array(list(chain.from_iterable(groups)), dtype=np.int64), starts_of(map(len, groups))


def is_finite(values: Floats, shape: tuple[int, ...]) -> bool:
    return values.shape == shape and bool(np.isfinite(values).all())
