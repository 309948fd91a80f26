"""Which arcs' directions are settled, and how often resamples find each arc."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

from bnserve import BnserveError, learn_network
from bnserve.formats.interchange import export_model
from bnserve.formats.stored import dump_model, load_model
from bnserve.learning.search.bootstrap import resample
from bnserve.learning.search.equivalence import compelled_arcs
from tests.engine.learning.tables import states_of, tangled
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


def by_link(net):
    return {"".join(sorted((arc.parent, arc.child))): arc for arc in net.describe().arcs}


@pytest.mark.parametrize("learner", ["bayesian_search", "optimal"])
def test_a_bootstrap_describes_the_graph_and_leaves_it_as_it_was(learner):
    table = collider_and_pair()
    net = learn_network(table, learner, options={"bootstrap": 20})
    assert net.model.arcs == learn_network(table, learner).model.arcs
    found = {name: (arc.confidence, arc.direction) for name, arc in by_link(net).items()}
    assert found.keys() == {"ac", "bc", "cd", "ef"}
    assert [found[name] for name in ("ac", "ef")] == [
        pytest.approx(one, abs=0.15) for one in ((1, 1), (1, 0.5))
    ]
    threaded = learn_network(table, learner, options={"bootstrap": 20}, n_jobs=2)
    assert dump_model(load_model(dump_model(threaded.model))) == dump_model(net.model)


def test_confidence_is_the_share_of_searches_on_resampled_rows():
    rng, places = np.random.default_rng(3), np.arange(300)
    table = pd.DataFrame({"a": places % 2 == 0, "b": (places % 2 == 0) ^ (places < 126)})
    samples = (table.sample(frac=1, replace=True, random_state=rng) for _ in range(150))
    apart = {"folds": 0, "copies": "apart"}
    by_hand = np.mean([len(learn_network(one, evaluation=apart).model.arcs) for one in samples])
    (arc,) = learn_network(table, options={"bootstrap": 300}).model.members[0].network.confidence
    assert 0.2 < by_hand < 0.8
    assert arc.confidence == pytest.approx(by_hand, abs=0.1)


def test_a_resample_draws_groups_whole_and_the_cases_of_a_count_apart():
    data, rng = states_of(collider_and_pair(60)), np.random.default_rng(0)
    drawn = resample(replace(data, groups=np.arange(60) // 3), rng)
    assert (np.ptp(drawn.weights.reshape(-1, 3), axis=1).max(), drawn.total) == (0, 60)
    assert drawn.rows < 60
    drawn = resample(replace(data, weights=np.full(60, 100.0), tallied=True), rng)
    assert (drawn.total, drawn.weights.std()) == pytest.approx((6000, 10), abs=3)


@pytest.mark.parametrize("seed", range(6))
def test_an_averaged_network_has_the_confident_links_within_the_constraints(seed):
    options = {"bootstrap": 10, "averaged": True, "min_confidence": 0.3, "required": [["v4", "v0"]]}
    options |= {
        "tiers": [["v1"], ["v2", "v3"]],
        "forbidden": [["v5", "v1"]],
        "max_parents": 2 + 3 * (seed % 2),
    }
    net = learn_network(tangled(seed, 6, 120), options=options)
    arcs = net.model.arcs
    assert ("v4", "v0") in arcs
    assert not {("v2", "v1"), ("v3", "v1"), ("v5", "v1")} & set(arcs)
    assert max(map(len, net.model.members[0].network.parents)) <= options["max_parents"]
    assert min(arc.confidence for arc in net.describe().arcs) >= 0.3
    if seed % 2:
        assert all(arc.confidence < 0.3 for arc in net.describe().absent_arcs)


def test_averaging_keeps_colliders_and_makes_none_of_a_chain():
    rng, table = np.random.default_rng(1), collider_and_pair()
    for new, old in ("gf", "hg", "ie"):
        table[new] = table[old] ^ (rng.random(len(table)) < 0.2)
    model = learn_network(table, options={"bootstrap": 20, "averaged": True}).model
    assert colliders(model.arcs) == {("a", "b", "c")}
    assert links(model.unsettled_arcs) == {"ef", "fg", "gh", "ei"}


def test_pictures_show_open_directions_and_confidence():
    net = learn_network(collider_and_pair(110), options={"bootstrap": 20})
    arcs, picture = net.describe().arcs, net._repr_svg_()
    unsure = [arc.confidence for arc in arcs if arc.confidence < 1]
    assert picture.count("url(#bnserve-hollow-head)") == sum(not arc.settled for arc in arcs) > 0
    assert picture.count('stroke-dasharray="5 4"') == sum(one < 0.8 for one in unsure) > 0
    assert all(f">{one:.0%}<" in picture for one in unsure)
    assert export_model(net.model, "dot")[0].count(b"arrowhead=empty") == len(net.model.unsettled_arcs)


@pytest.mark.parametrize("options", [{"averaged": True}, {"bootstrap": 5, "min_confidence": 0.9}])
def test_options_that_would_do_nothing_are_refused(options):
    with pytest.raises(BnserveError, match="averaged"):
        learn_network(collider_and_pair(50), options=options)
