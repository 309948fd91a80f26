"""Back-off tables against their recursion, and leave-one-out against really leaving a row out."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from bnserve.learning.parameters import backoff
from bnserve.learning.parameters.class_backoff import ClassFamily
from bnserve.learning.parameters.counted import estimate_family
from tests.engine.tables import random_categories, states_of

CLASS = 4


def tally(data, node, state, given):
    rows = data.codes[node] < data.sizes[node]
    for parent, value in given:
        rows &= data.codes[parent] == value
    return (data.codes[node][rows] == state).sum(), rows.sum()


def plain(data, node, state, given, strength):
    guess = plain(data, node, state, given[:-1], strength) if given else 1 / data.sizes[node]
    hits, total = tally(data, node, state, given)
    return (hits + strength * guess) / (total + strength)


def with_class(data, node, state, label, given, strength):
    class_free = plain(data, node, state, given, 2.0)
    lower = with_class(data, node, state, label, given[:-1], strength) if given else class_free
    hits, total = tally(data, node, state, [(CLASS, label), *given])
    return (hits + strength * (0.45 * class_free + 0.45 * lower + 0.1 / data.sizes[node])) / (
        total + strength
    )


@pytest.mark.parametrize("seed", range(4))
def test_tables_follow_their_recursions(seed, monkeypatch):
    monkeypatch.setattr(backoff, "STRENGTHS", np.array([8.0]))
    data = states_of(random_categories(seed))
    general, led_by_class = (
        estimate_family(data, (0, 1, 2), None).table,
        ClassFamily.count(data, 2, (0, 1)).table(8.0),
    )
    for label, first, second, state in product(*map(range, led_by_class.shape)):
        given = [(0, first), (1, second)]
        assert general[first, second, state] == pytest.approx(plain(data, 2, state, given, 8.0))
        assert led_by_class[label, first, second, state] == pytest.approx(
            with_class(data, 2, state, label, given, 8.0)
        )


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_left_out_factors_equal_refitting_without_the_row_or_its_group(seed, grouped):
    data, groups = states_of(random_categories(seed, rows=40)), np.arange(40)
    if grouped:
        random = np.random.default_rng(seed)
        groups = random.integers(12, size=40)
        data = replace(data, groups=groups, weights=random.gamma(2, size=40))
    family = ClassFamily.count(data, 2, (0, 1))
    factors = np.zeros((3, len(backoff.STRENGTHS), data.sizes[CLASS], data.rows), np.float32)
    family.add_left_out(factors, data, backoff.STRENGTHS)
    assert family.left_out_score(data, backoff.STRENGTHS[1]).tolist() == factors[-1, 1].tolist()
    for row, codes in enumerate(data.codes.T):
        others = ClassFamily.count(data.take(np.flatnonzero(groups != groups[row])), 2, (0, 1))
        known = np.cumprod(codes[:2] < data.sizes[:2]).sum()
        for depth, (choice, strength) in product(range(3), enumerate(backoff.STRENGTHS)):
            used = min(depth, known)
            table = others.with_parents(used).table(strength)
            wanted = 1.0 if codes[2] == data.sizes[2] else table[:, *codes[:used], codes[2]]
            assert np.exp(factors[depth, choice, :, row]) == pytest.approx(wanted, rel=1e-5)


def test_a_parent_that_says_nothing_is_smoothed_harder_than_one_that_says_all():
    noise = np.array([[3, 1], [1, 3], [2, 2], [2, 2]] * 5)
    telling = np.array([[4, 0], [0, 4]] * 10)
    assert backoff.estimate(noise, (20, 2), None).table[0, 0] == pytest.approx((3 + 16) / (4 + 32))
    assert backoff.estimate(telling, (20, 2), None).table[0, 0] == pytest.approx((4 + 1) / (4 + 2))
