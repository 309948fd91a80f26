from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pyagrum as gum
import pytest

from bnserve import BayesNet, BnserveError, learn_network, read_network, write_network
from bnserve.core.model import Model
from bnserve.inference.causal.identification import HiddenCauses, doubtful_arcs
from bnserve.learning.search.equivalence import compelled_arcs
from tests.engine.causal.examples import drug, net_of, second, tally
from tests.engine.inference.enumeration import joint_with, marginal
from tests.engine.inference.networks import grid, random_case, random_graph, random_network
from tests.engine.learning.test_directions import collider_and_pair, colliders, is_acyclic
from tests.shared_data import data_path


def chances(effect, state):
    return [posterior[state] for posterior in effect.posteriors.values()]


def with_set_nodes(model, do):
    """The slow twin: another network, in which each set node has no parent and one possible state."""
    network = model.members[0].network
    parents, tables = list(network.parents), list(network.tables)
    for name, state in do.items():
        node = network.index[name]
        parents[node], tables[node] = (), np.array(network.variables[node].states) == state
    return Model.of_network(replace(network, parents=tuple(parents), tables=tuple(1.0 * t for t in tables)))


@pytest.mark.parametrize("seed", range(40))
def test_do_equals_enumeration_of_the_cut_network(seed):
    random = np.random.default_rng(seed)
    model = Model.of_network(random_network(random))
    evidence, likelihoods = random_case(model, random)
    free = [one for one in model.variables if one.name not in {*evidence, *likelihoods}]
    do = {one.name: one.states[-1] for one in free[: 1 + seed % 2]}
    joint, net = joint_with(with_set_nodes(model, do), evidence, likelihoods), BayesNet(model)
    if not joint.any():
        with pytest.raises(BnserveError, match="impossible"):
            net.query(evidence, likelihoods, do=do)
        return
    before, answer = net.query(), net.query(evidence, likelihoods, do=do)
    assert answer.log_probability == pytest.approx(np.log(joint.sum()))
    for node, posterior in enumerate(answer.posteriors.values()):
        assert list(posterior.values()) == pytest.approx(marginal(joint, node) / joint.sum())
    assert net.query_batch([{"evidence": evidence, "likelihoods": likelihoods}], do=do) == [answer]
    best = net.most_probable(evidence, likelihoods, do=do)
    assert best.probability == pytest.approx(joint.max() / joint.sum())
    assert net.query() == before


def test_a_drug_that_halves_mortality_though_its_takers_die_more():
    effect = read_network(data_path("cases", "treat.bif")).effect("drug", "death")
    assert chances(effect, "yes") == pytest.approx([0.185, 0.0925])
    assert effect.differences["yes"]["yes"] == pytest.approx(-0.0925)
    assert effect.observed["yes"]["yes"] > effect.observed["no"]["yes"]
    assert (effect.baseline, effect.exact, effect.warnings) == ("no", True, ())


def test_an_effect_takes_evidence_and_a_baseline():
    effect = drug().effect("drug", "death", {"severe": "yes"}, baseline="yes")
    assert effect.differences == {"no": pytest.approx({"no": -0.25, "yes": 0.25}), "yes": {"no": 0, "yes": 0}}
    assert "bears on 'drug'" in drug().effect("severe", "death", {"drug": "no"}).warnings[0]


def test_a_state_that_is_never_seen_can_be_set():
    net = net_of(a=("no yes", "", [1, 0]), b=("no yes", "a", second([0.1, 0.7])))
    effect = net.effect("a", "b")
    assert (chances(effect, "yes"), list(effect.observed)) == (pytest.approx([0.1, 0.7]), ["no"])


def test_samples_keep_the_causes_of_a_set_node():
    rows = drug().sample(20_000, do={"drug": "yes"}) == "yes"
    assert rows.mean().tolist() == pytest.approx([0.3, 1, 0.0925], abs=0.01)


def test_a_network_too_wide_for_exact_inference_is_sampled_with_its_arcs_cut(monkeypatch):
    model, do, evidence = Model.of_network(grid(4)), {"v5": "s1"}, {"v15": "s0"}
    exact = BayesNet(model).query(evidence, do=do)
    monkeypatch.setattr("bnserve.inference.exact.junction_tree.MAX_MESSAGE_CELLS", 1)
    monkeypatch.setattr("bnserve.inference.solver._SAMPLING_STEPS", 2.0**25)
    sampled = BayesNet(model).query(evidence, do=do)
    assert not sampled.exact
    for name, posterior in exact.posteriors.items():
        assert sampled.posteriors[name] == pytest.approx(posterior, abs=0.02)


def test_simpsons_paradox():
    net = net_of(
        sex=("f m", "", [0.5, 0.5]),
        drug=("no yes", "sex", second([0.75, 0.25])),
        healed=("no yes", "sex drug", second([[0.8, 0.7], [0.4, 0.2]])),
    )
    effect = net.effect("drug", "healed")
    assert chances(effect, "yes") == pytest.approx([0.6, 0.45])
    assert [seen["yes"] for seen in effect.observed.values()] == pytest.approx([0.5, 0.575])


def test_kidney_stones_from_the_published_counts():
    cells = product(["open", "percutaneous"], ["small", "large"], ["yes", "no"])
    table = pd.DataFrame(cells, columns=["method", "stone", "cured"]).assign(
        n=[81, 6, 192, 71, 234, 36, 55, 25]
    )
    options = {"arcs": [["stone", "method"], ["stone", "cured"], ["method", "cured"]], "smoothing": 1e-6}
    effect = learn_network(table, "expert", options=options, weight="n").effect("method", "cured")
    assert chances(effect, "yes") == pytest.approx([0.8325, 0.7789], abs=1e-4)


def smoking(*arcs, without=()):
    seen = net_of(
        smoking=("no yes", "", second(0.4)),
        tar=("no yes", "smoking", second([0.1, 0.3])),
        cancer=("no yes", "smoking tar", second([[0.1, 0.2], [0.3, 0.4]])),
    )
    arcs = [["gene", "smoking"], ["gene", "cancer"], *arcs]
    options = {"arcs": arcs, "hidden": {"gene": 2}, "tolerance": 1e-10, "max_steps": 1000}
    return learn_network(tally(seen, 1e6).drop(columns=list(without)), "expert", options=options, weight="n")


def test_the_front_door_identifies_an_effect_that_a_hidden_cause_confounds():
    net = smoking(["smoking", "tar"], ["tar", "cancer"])
    assert chances(net.effect("smoking", "cancer"), "yes") == pytest.approx([0.19, 0.21], abs=1e-3)
    assert len(net.sample(3, do={"smoking": "no"})) == 3
    with pytest.raises(BnserveError, match="no values of 'gene'"):
        net.effect("gene", "cancer")
    net = smoking(["smoking", "cancer"], without=["tar"])
    for ask in (lambda: net.effect("smoking", "cancer"), lambda: net.sample(1, do={"smoking": "no"})):
        with pytest.raises(BnserveError, match=r"not identified.*hidden 'gene'.*measure 'gene'"):
            ask()


def test_identification_agrees_with_pyagrum():
    random, verdicts = np.random.default_rng(0), []
    for _ in range(300):
        parents = [list(map(int, own)) for own in random_graph(random, 5, 2)]
        peer = gum.fastBN(
            ";".join([*"abcde", *(f"{'abcde'[p]}->{'abcde'[c]}" for c in range(5) for p in parents[c])])
        )
        pairs = [pair for pair in combinations(range(5), 2) if random.random() < 0.3]
        latent = [(f"u{one}{other}", ["abcde"[one], "abcde"[other]]) for one, other in pairs]
        for number, pair in enumerate(pairs):
            parents.append([])
            for child in pair:
                parents[child].append(5 + number)
        cause, outcome = random.choice(5, 2, replace=False).tolist()
        ours = HiddenCauses(parents, set(range(5, len(parents))), ()).confounders({cause}, {outcome}, set())
        theirs = gum.causalImpact(
            gum.CausalModel(peer, latent, True), on="abcde"[outcome], doing="abcde"[cause]
        )[1]
        assert bool(ours) == (theirs is None), (parents, cause, outcome)
        verdicts.append(bool(ours))
    assert 20 < sum(verdicts) < 280


def test_evidence_can_make_or_spoil_identification():
    # 0 -> 1 -> 2, and the hidden 3 confounds 0 and 1.
    chain = HiddenCauses([[3], [0, 3], [1], []], {3}, ())
    assert (chain.confounders({0}, {2}, set()), chain.confounders({0}, {2}, {1})) == ({3}, set())
    # 0 -> 1 <- 2, with the same hidden cause: to see the collider opens it.
    collider = HiddenCauses([[3], [0, 2, 3], [], []], {3}, ())
    assert (collider.confounders({0}, {2}, set()), collider.confounders({0}, {2}, {1})) == (set(), {3})


def test_an_effect_is_in_doubt_only_if_equivalent_graphs_may_differ_on_it():
    random = np.random.default_rng(0)
    for _ in range(150):
        arcs = [arc for arc in combinations(random.permutation(5).tolist(), 2) if random.random() < 0.45]
        parents = [[parent for parent, child in arcs if child == node] for node in range(5)]
        unsettled = set(arcs) - compelled_arcs(parents, lambda *_: True)
        root = np.eye(5)
        for parent, child in arcs:
            root[child, parent] = -random.uniform(0.5, 1.5)
        covariance, effects = np.linalg.inv(root.T @ root), []
        for turned in product(*([arc, arc[::-1]] for arc in arcs)):
            if colliders(turned) == colliders(arcs) and is_acyclic(turned):
                # In a linear model, the effect of 0 on 1 is its coefficient beside those of its parents.
                inputs = [0, *(parent for parent, child in turned if child == 0)]
                effects.append(np.linalg.solve(covariance[np.ix_(inputs, inputs)], covariance[inputs, 1])[0])
        assert bool(doubtful_arcs(parents, unsettled, {0}, {1})) == (np.ptp(effects) > 1e-9), arcs


def test_a_search_answers_only_where_it_has_settled_the_directions():
    table = collider_and_pair()
    net = learn_network(table)
    assert "A search found" in net.effect("c", "d").warnings[0]
    assert max(map(abs, list(net.effect("e", "d").differences.values())[1].values())) < 1e-12
    assert "no path from 'e' to 'd'" in net.effect("e", "d").warnings[1]
    with pytest.raises(BnserveError, match=r"direction of '(e - f|f - e)'.*`tiers`"):
        net.effect("e", "f")
    effect = learn_network(table, options={"tiers": [["e"], ["f"]]}).effect("e", "f")
    assert effect.posteriors == {state: pytest.approx(seen) for state, seen in effect.observed.items()}


@pytest.mark.parametrize("suffix", ["bif", "yaml"])
@pytest.mark.parametrize("learner", ["tan", "bayesian_search"])
def test_a_trip_through_a_file_settles_nothing(tmp_path, learner, suffix):
    model = learn_network(collider_and_pair(), learner, target="c").model
    write_network(BayesNet(model), tmp_path / f"learnt.{suffix}")
    again = read_network(tmp_path / f"learnt.{suffix}")
    assert again.model.unsettled_arcs == model.unsettled_arcs
    with pytest.raises(BnserveError, match="not identified"):
        again.effect("e", "f")


@pytest.mark.parametrize("learner", ["tan", "selective_naive_bayes", "aode"])
def test_a_classifier_is_refused(learner):
    net = learn_network(collider_and_pair(400), learner, target="c")
    with pytest.raises(BnserveError, match=f"'{learner}', were chosen to predict.*Train 'expert'"):
        net.effect("e", "c")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"do": {"drug": "yes"}, "evidence": {"drug": "yes"}}, "both set and observed"),
        ({"do": {"drug": None}}, "not to a gap"),
        ({"do": {"drgu": "yes"}}, "Did you mean 'drug'"),
        ({"do": ["drug"]}, "must be an object"),
    ],
)
def test_a_bad_intervention_is_named(fields, message):
    with pytest.raises(BnserveError, match=message):
        drug().query(**fields)
