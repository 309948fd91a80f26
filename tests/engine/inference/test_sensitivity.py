from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from bnserve import BayesNet, BnserveError, learn_network
from bnserve.core.model import Model
from tests.engine.causal.examples import drug, net_of
from tests.engine.inference.enumeration import joint_with, marginal
from tests.engine.inference.networks import random_case, random_model, random_network
from tests.engine.learning.test_directions import collider_and_pair


def moved(network, node, place, value):
    """The slow twin of a parameter's move: another network."""
    table = network.tables[node].copy()
    row = table[place[:-1]]
    others = np.arange(len(row)) != place[-1]
    shares = row[others] if row[others].any() else np.ones(others.sum())
    row[others], row[place[-1]] = (1 - value) * shares / shares.sum(), value
    return Model.of_network(
        replace(network, tables=(*network.tables[:node], table, *network.tables[node + 1 :]))
    )


def place_of(network, entry):
    states = {**entry.given, entry.node: entry.state}
    place = tuple(
        network.variables[network.index[name]].states.index(state) for name, state in states.items()
    )
    return network.index[entry.node], place


@pytest.mark.parametrize("seed", range(30))
def test_every_figure_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    network = random_network(random)
    model = Model.of_network(network)
    net, case = BayesNet(model), random_case(model, random)

    def posterior(node, place, value):
        joint = marginal(joint_with(moved(network, node, place, value), *case), 0)
        return joint[0] / joint.sum() if joint.any() else np.nan

    if not joint_with(model, *case).any():
        with pytest.raises(BnserveError, match="impossible"):
            net.sensitivity("v0", "s0", *case)
        return
    found = net.sensitivity("v0", "s0", *case, goal=0.4, limit=10_000)
    listed = {place_of(network, one): one for one in found.parameters}
    changes = {place_of(network, one): one.needed for one in found.changes}
    sizes = [abs(one.derivative) for one in found.parameters]
    assert sizes == sorted(sizes, reverse=True) and found.count == len(sizes)
    for node, table in enumerate(network.tables):
        for place in np.ndindex(table.shape):
            if table.shape[-1] <= 2 and place[-1] != table.shape[-1] - 2:
                continue
            value, one = table[place], listed.get((node, place))
            step = 1e-7 if value < 0.5 else -1e-7
            slope = (posterior(node, place, value + step) - found.posterior) / step
            assert (one.derivative if one else 0) == pytest.approx(slope, rel=1e-3, abs=1e-5)
            if one is None:
                continue
            ends = [posterior(node, place, end) for end in (max(value - 0.1, 0), min(value + 0.1, 1))]
            assert [one.lowered, one.raised] == pytest.approx(ends)
            least, most = sorted(posterior(node, place, end) for end in (0, 1))
            assert ((node, place) in changes) == (least <= 0.4 <= most)
            if (node, place) in changes:
                assert posterior(node, place, changes[node, place]) == pytest.approx(0.4)


def test_the_fire_alarm_of_bnmonitor():
    alarm = [[[0.6, 0.2, 0.2], [0.92, 0.07, 0.01]], [[0.65, 0.2, 0.15], [0.0001, 0.65, 0.3499]]]
    net = net_of(
        Fire=("yes no", "", [0.01, 0.99]),
        Tampering=("yes no", "", [0.02, 0.98]),
        Smoke=("yes no", "Fire", [[0.9, 0.1], [0.01, 0.99]]),
        Alarm=("yes faulty no", "Fire Tampering", alarm),
        Leaving=("yes no", "Alarm", [[0.88, 0.12], [0.73, 0.27], [0.001, 0.999]]),
        Report=("yes no", "Leaving", [[0.75, 0.25], [0.01, 0.99]]),
    )
    changes = net.sensitivity("Report", "yes", goal=0.4).changes
    assert [one.distance for one in changes] == sorted(one.distance for one in changes)
    found = {(one.node, one.state, *one.given.values()): (one.needed, one.distance) for one in changes}
    published = {
        ("Leaving", "yes", "faulty"): (0.7983961, 0.3816771),
        ("Report", "yes", "yes"): (0.8164951, 0.3941673),
        ("Tampering", "yes"): (0.2018769, 2.5172158),
        ("Fire", "yes"): (0.1252059, 2.6510913),
        ("Alarm", "yes", "no", "no"): (0.1106591, 7.1262142),
    }
    for entry, figures in published.items():
        assert found[entry] == pytest.approx(figures, abs=1e-6)


def test_a_set_node_has_no_parameters():
    found = drug().sensitivity("death", "yes", do={"drug": "yes"}, goal=0.99)
    assert [(one.node, one.derivative) for one in found.parameters] == [
        ("death", pytest.approx(0.7)),
        ("death", pytest.approx(0.3)),
        ("severe", pytest.approx(-0.225)),
    ]
    assert found.warnings == ("No change to a single parameter brings the posterior to 0.99.",)


def test_a_learnt_network_that_leaves_columns_out():
    net = learn_network(collider_and_pair(400), "markov_blanket", target="c")
    state, evidence = net.model.target_variable.states[0], net.sample(1).iloc[0].drop("c")
    found = net.sensitivity("c", state, evidence)
    assert found.posterior == pytest.approx(net.query(evidence).posteriors["c"][state])
    assert {"c"} <= {one.node for one in found.parameters} <= set(net.model.members[0].network.index)


def test_the_tornado_has_the_widest_bar_on_top_and_keeps_names_as_text():
    net = net_of(**{"<a>&": ("x y", "", [0.5, 0.5]), "b": ("x y", "<a>&", [[0.9, 0.1], [0.2, 0.8]])})
    chart = ElementTree.fromstring(net.sensitivity("b", "x").tornado())
    rows = chart.findall("{*}g")
    widths = [sum(float(bar.get("width")) for bar in row.findall("{*}rect")) for row in rows]
    assert rows[0].find("{*}title").text == "P(<a>& = x)"
    assert np.array(widths) / widths[0] == pytest.approx([1, 5 / 7, 5 / 7], abs=0.01)
    assert "No parameter" in net.sensitivity("b", "x", {"b": "x"}).tornado()


@pytest.mark.parametrize("fields", [{"goal": 2}, {"goal": "x"}, {"spread": 0}, {"limit": 0}, {"limit": 1.5}])
def test_a_bad_setting_is_named(fields):
    with pytest.raises(BnserveError, match=f"`{next(iter(fields))}` must"):
        drug().sensitivity("death", "yes", **fields)


def test_several_networks_are_refused():
    with pytest.raises(BnserveError, match="combines 3"):
        BayesNet(random_model(2)).sensitivity("v0", "s0")
