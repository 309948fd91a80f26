"""Scores, tests and left-out predictions, beside peers and slow twins."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.structure_score import BIC, K2, BDeu
from scipy.stats import chi2, chi2_contingency

from bnserve.learning.counting.independence import g_test
from bnserve.learning.parameters.left_out import left_out_class
from bnserve.learning.search.family_scores import FamilyScores
from tests.engine.learning.tables import noisy_copy, states_of, tangled, with_gaps, words

PEERS = {"bdeu": lambda table: BDeu(table, equivalent_sample_size=3), "bic": BIC, "k2": K2}


def gappy(seed, rows=120):
    table = tangled(seed, rows=rows)
    return table.mask(np.random.default_rng(seed).random(table.shape) < [0.2, 0.2, 0, 0.5, 0])


@pytest.mark.parametrize("score", PEERS)
@pytest.mark.parametrize("parents", [(), (1,), (3, 2), (1, 2, 4)])
def test_scores_equal_pgmpys(score, parents):
    table = tangled(0, rows=2000)
    theirs = PEERS[score](table).local_score(table.columns[0], tuple(table.columns[list(parents)]))
    assert FamilyScores(states_of(table), score, 3, 1000).of(0, parents) == pytest.approx(theirs, rel=1e-10)


@given(st.integers(0, 5), st.sampled_from(list(PEERS)), st.permutations(range(5)), st.integers(0, 3))
def test_adding_each_parent_at_once_equals_scoring_each_family(seed, score, nodes, count):
    scores = FamilyScores(states_of(gappy(seed)), score, 1, 100)
    node, parents, others = nodes[0], nodes[1 : count + 1], nodes[count + 1 :]
    families = [[*parents, other] for other in others]
    expected = [scores.of(node, each) if scores.fits(node, each) else -np.inf for each in families]
    assert scores.with_each(node, parents, np.array(others)) == pytest.approx(expected)


@pytest.mark.parametrize("score", PEERS)
def test_a_parent_with_gaps_gains_what_its_values_tell(score):
    random = np.random.default_rng(0)
    first, second, noise = random.integers(2, size=(3, 4000))
    child = noisy_copy(random, 2 * first + (second & (random.random(4000) < 0.4)), 0.05, 4)
    table = words(
        child=child, first=first, second=with_gaps(random, second, 0.5), noise=with_gaps(random, noise, 0.9)
    )
    scores = FamilyScores(states_of(table), score, 1, 1000)
    assert scores.of(0, [1, 2]) > scores.of(0, [1]) > scores.of(0, [1, 3])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("given", [(), (2,), (2, 3)])
def test_g_tests_equal_scipys(seed, given):
    table = gappy(seed, rows=300)
    names, both = table.columns, table.dropna(subset=table.columns[:2]).fillna("gap")
    strata = [rows for _, rows in both.groupby(list(names[list(given)]))] if given else [both]
    counts = [pd.crosstab(rows[names[0]], rows[names[1]]) for rows in strata]
    peers = [chi2_contingency(each, correction=False, lambda_="log-likelihood") for each in counts]
    g, freedom = sum(each.statistic for each in peers), sum(each.dof for each in peers)
    entropy = -sum((n := each.sum(axis=1)) @ np.log(n / n.sum()) for each in counts)
    test = g_test(states_of(table), 0, 1, given)
    assert (test.g, test.freedom, test.p_value) == pytest.approx((g, freedom, chi2.sf(g, freedom)))
    assert test.gain == pytest.approx(100 * g / 2 / entropy)
    assert test.corrected_p_value >= test.p_value


def test_a_left_out_class_is_predicted_from_the_other_rows():
    data = states_of(gappy(1, rows=40))
    data = type(data)(data.variables, data.codes, data.slots, target=4)
    found, classes = np.exp(left_out_class(data, data, (2, 0))), data.sizes[4]
    for row in range(data.rows):
        others, chances = np.delete(data.codes, row, axis=1), np.full(classes, 1 / classes)
        for parents in ([], [2], [2, 0]):
            if (data.codes[parents, row] < data.sizes[parents]).all():
                alike = (others[parents] == data.codes[parents, row, np.newaxis]).all(axis=0)
                chances = (np.bincount(others[4, alike], minlength=classes) + 2 * chances) / (alike.sum() + 2)
        assert found[:, row] == pytest.approx(chances, rel=1e-5)
