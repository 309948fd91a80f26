import gc

import numba
import pytest

from bnserve.core.kernels import subkernel


@subkernel
def _square(value):
    return value * value


@pytest.mark.parametrize("collecting", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was_even_if_it_fails(collecting):
    gc.enable() if collecting else gc.disable()
    try:
        with pytest.raises(numba.TypingError):
            numba.njit(lambda: _square("text"))()
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
