import gc

import numba
import numpy as np
import pytest

from bnserve.core.kernels import subkernel


@subkernel
def _square(value):
    return value * value


@subkernel
def _sum_of_squares(values):
    total = 0.0
    for value in values:
        total += _square(value)
    return total


def test_subkernels_that_have_no_machine_code_serve_several_kernels():
    whole = numba.njit(lambda values: _sum_of_squares(values))
    rest = numba.njit(lambda values: _sum_of_squares(values[1:]) - _square(values[0]))
    assert (whole(np.arange(1.0, 4)), rest(np.arange(1.0, 4))) == (14, 12)


@pytest.mark.parametrize("collecting", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was_even_if_it_fails(collecting):
    gc.enable() if collecting else gc.disable()
    try:
        with pytest.raises(numba.TypingError):
            numba.njit(lambda: _square("text"))()
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
