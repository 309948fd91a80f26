"""Which arcs' directions are settled, and how often resamples find each arc."""

from graphlib import CycleError, TopologicalSorter
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

from bnserve import learn_network
from bnserve.formats.stored import dump_model, load_model
from bnserve.learning.search.equivalence import compelled_arcs
from tests.engine.tables import fit


def collider_and_pair(rows=3000, seed=0):
    """a -> c <- b, then c -> d; and apart from them e - f."""
    rng = np.random.default_rng(seed)
    a, b, e = rng.random((3, rows)) < 0.5
    c = rng.random(rows) < 0.1 + 0.4 * a + 0.4 * b
    d, f = (cause ^ (rng.random(rows) < 0.15) for cause in (c, e))
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": e, "f": f})


def links(arcs):
    return {"".join(sorted(arc)) for arc in arcs}


def colliders(arcs):
    linked = {frozenset(arc) for arc in arcs}
    pairs = combinations(sorted(arcs), 2)
    return {(a, b, c) for (a, c), (b, other) in pairs if c == other and {a, b} not in linked}


def is_acyclic(arcs):
    sorter = TopologicalSorter()
    for parent, child in arcs:
        sorter.add(child, parent)
    try:
        sorter.prepare()
    except CycleError:
        return False
    return True


def test_compelled_arcs_are_those_that_every_equivalent_graph_within_the_constraints_has():
    rng = np.random.default_rng(0)
    for _ in range(400):
        arcs = [arc for arc in combinations(rng.permutation(5).tolist(), 2) if rng.random() < 0.65]
        held = {arc for arc in arcs if rng.random() < 0.2}
        shared, wanted = set(arcs), colliders(arcs)
        for turned in product(*([arc] if arc in held else [arc, arc[::-1]] for arc in arcs)):
            if colliders(turned) == wanted and is_acyclic(turned):
                shared &= set(turned)
        parents = [[parent for parent, child in arcs if child == node] for node in range(5)]
        assert compelled_arcs(parents, lambda *arc, held=held: arc not in held) == shared


@pytest.mark.parametrize("learner", ["bayesian_search", "optimal"])
def test_a_search_settles_a_collider_and_what_follows_but_not_a_lone_pair(learner):
    net = learn_network(collider_and_pair(), learner=learner)
    assert set(net.model.members[0].network.settled_arcs) == {("a", "c"), ("b", "c"), ("c", "d")}
    assert links((arc.parent, arc.child) for arc in net.describe().arcs if not arc.settled) == {"ef"}
    assert links(load_model(dump_model(net.model)).unsettled_arcs) == {"ef"}


@pytest.mark.parametrize(
    "options", [{"required": [["f", "e"]]}, {"forbidden": [["e", "f"]]}, {"tiers": [["f"], ["e"]]}]
)
def test_what_the_user_knows_settles_a_direction(options):
    model = learn_network(collider_and_pair(), options=options).model
    assert ("f", "e") in model.arcs
    assert not model.unsettled_arcs


@pytest.mark.parametrize(
    "settings",
    [
        {"learner": "ensemble"},
        {"learner": "tan"},
        {"learner": "bayesian_search", "options": {"augment": True}},
    ],
)
def test_a_classifier_settles_no_direction(settings):
    model = fit(collider_and_pair(600), "c", **settings).network_.model
    assert model.unsettled_arcs == set(model.arcs) != set()


def test_an_author_settles_every_direction_and_a_refit_none():
    table = collider_and_pair()
    assert not learn_network(table, learner="expert", options={"arcs": [["e", "f"]]}).model.unsettled_arcs
    assert links(learn_network(table, "expert", network=learn_network(table)).model.unsettled_arcs) == {"ef"}
    tan = fit(table, "c", learner="tan").network_
    assert learn_network(table, "expert", network=tan).model.unsettled_arcs == set(tan.model.arcs)
