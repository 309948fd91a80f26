"""Inference within a limit of work, and inference that is stopped."""

import threading

import numba
import numpy as np
import pytest

from bnserve.bayes_net import BayesNet
from bnserve.core.allowance import Allowance
from bnserve.core.model import Model
from bnserve.errors import Cancelled
from tests.engine.inference.networks import grid


def corner_to_corner(side):
    """A grid whose class is one corner, and a row that has only the other."""
    net, row = BayesNet(Model.of_network(grid(side), "v0")), {f"v{side**2 - 1}": "s0"}
    return net, row, net.predict([row]).posteriors


def test_only_work_that_fits_the_allowance_starts():
    net, row, expected = corner_to_corner(10)
    whole = {f"v{at}": "s0" for at in range(1, 100)}
    with Allowance(10_000):
        assert len(net.predict([whole]).choices) == 1
    for rows in ([row], [whole] * 1000):
        with Allowance(10_000), pytest.raises(Cancelled):
            net.predict(rows)
    with Allowance(1e6):
        assert np.array_equal(net.predict([row]).posteriors, expected)


def test_work_of_unknown_cost_fits_no_limit():
    net, row, _ = corner_to_corner(4)
    with Allowance(1e30), pytest.raises(Cancelled):
        net.query(row)


def test_a_compiled_tree_answers_within_an_allowance_that_covers_its_steps():
    net, row, _ = corner_to_corner(12)
    expected = net.query(row)
    with Allowance(1e6), pytest.raises(Cancelled):
        net.query(row)
    with Allowance(1e9):
        assert net.query(row) == expected


def test_a_kernel_is_not_compiled_within_a_limit():
    double = numba.njit(lambda number: 2 * number)
    with Allowance(1e30), pytest.raises(Cancelled):
        double(1)
    assert double(1) == 2
    with Allowance(0):
        assert double(2) == 4


@pytest.mark.parametrize("side", [12, 14], ids=["gap kernel", "junction tree"])
def test_a_stop_ends_a_running_kernel_and_leaves_the_model_sound(side):
    net, row, expected = corner_to_corner(side)
    with Allowance() as allowance, pytest.raises(Cancelled):
        threading.Timer(0.3, allowance.stop).start()
        net.predict([row] * 20_000)  # this would take minutes
    assert np.array_equal(net.predict([row]).posteriors, expected)
