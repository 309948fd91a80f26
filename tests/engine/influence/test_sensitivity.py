"""What moves a choice's lead and what flips it, against solving the changed diagram."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from bnserve.errors import BnserveError
from bnserve.inference.influence import sensitivity
from tests.engine.influence.examples import apple_tree, changed, network_of, random_diagram, wildcatter
from tests.engine.influence.strategies import BruteForce
from tests.engine.influence.test_deciding import random_case


def moved(net, entry, value):
    network = network_of(net)
    row = tuple(
        network.variables[network.index[name]].states.index(state) for name, state in entry.given.items()
    )
    if entry.state is None:
        (utility,) = (one for one in network.utilities if one.name == entry.node)
        table = utility.table.copy()
        table[row] = value
        utilities = (replace(one, table=table) if one is utility else one for one in network.utilities)
        return changed(net, utilities=tuple(utilities))
    node, tables = network.index[entry.node], list(network.tables)
    state, tables[node] = network.variables[node].states.index(entry.state), tables[node].copy()
    rest = np.delete(tables[node][row], state)
    rest = rest if rest.any() else rest + 1
    tables[node][row] = np.insert(rest / rest.sum() * (1 - value), state, value)
    return changed(net, tables=tuple(tables))


def analyses(seeds, open_decisions=3):
    for seed in seeds:
        net = random_diagram(seed, remembers=seed % 2 == 0)
        case = random_case(net, seed)
        case[0].update(dict.fromkeys(list(net.decide(*case).options)[open_decisions:], "a"))
        policies = net.decide(*case).policies
        if decision := next((name for name, policy in policies.items() if not policy.observes), None):
            yield net, case, net.decision_sensitivity(decision, *case, limit=1000)


def test_what_the_wildcatters_test_rests_on():
    found = wildcatter().decision_sensitivity()
    assert (found.decision, found.choice, found.rival, found.lead) == ("Test", "yes", "no", approx(2.5))
    fee = next(flip for flip in found.utility_flips if flip.given == {"Test": "yes"})
    assert (fee.node, fee.value, fee.needed, fee.choice) == ("Cost", -10, approx(-12.5), "no")
    # Testing leads by 42 p - 17 (1 - p) - 10, for the chance p of a dry hole; later, no result justifies it.
    lower, higher = (flip.needed for flip in found.flips if (flip.node, flip.state) == ("Oil", "dry"))
    assert (lower, higher > 0.6) == (approx(27 / 59), True)
    assert found.exact and "lead of yes over no" in found.tornado()


def test_derivatives_equal_brute_force():
    checked = 0
    for net, (evidence, likelihoods), found in analyses(range(40), open_decisions=1):

        def lead(net, found=found, evidence=evidence, likelihoods=likelihoods):
            made = (evidence | {found.decision: one} for one in (found.choice, found.rival))
            return np.subtract(*(BruteForce(net, one, likelihoods).best() for one in made))

        assert found.lead == approx(lead(net), abs=1e-9)
        for one in found.parameters:
            step = 1e-7 if one.value < 0.5 else -1e-7
            slope = (lead(moved(net, one, one.value + step)) - lead(net)) / step
            assert one.derivative == approx(slope, rel=1e-3, abs=1e-4)
            assert one.raised == approx(lead(moved(net, one, min(one.value + 0.1, 1 - 1e-12))), abs=1e-6)
            checked += 1
    assert checked > 30


def test_each_flip_is_where_the_choice_changes_and_none_is_missed():
    checked = 0
    for net, case, found in analyses(range(40)):
        for flip in (*found.flips[:4], *found.utility_flips[:2]):
            way = flip.needed - flip.value
            before, after = (
                moved(net, flip, flip.value + way * share).decide(*case).choices[found.decision]
                for share in (1 - 1e-5, 1 + 1e-5)
            )
            if found.lead > 1e-6:
                assert (before, after) == (found.choice, flip.choice)
                checked += 1
        listed = [(flip.node, flip.state, flip.given) for flip in found.flips]
        for one in found.parameters[:4]:
            if (one.node, one.state, one.given) not in listed:
                choices = {
                    moved(net, one, end).decide(*case).choices[found.decision] for end in (0.001, 0.999)
                }
                assert choices == {found.choice}
    assert checked > 30


def test_a_decision_needs_what_it_observes():
    with pytest.raises(BnserveError, match="'Treat' depends on 'Loses'"):
        apple_tree().decision_sensitivity()
    cost = next(one for one in apple_tree().decision_sensitivity("Treat", {"Loses": "yes"}).utility_flips)
    assert (cost.node, abs(cost.needed - cost.value)) == ("Cost", approx(11514.01 - 10234.39, abs=0.01))


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(sensitivity, "_MOST_STEPS", 1)
    found = wildcatter().decision_sensitivity()
    assert not found.exact and "only some parameters" in found.warnings[0]
