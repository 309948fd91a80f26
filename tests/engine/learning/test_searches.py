"""Bayesian search and the optimal graph."""

import itertools
from functools import cache
from itertools import combinations, permutations
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bnserve import BayesNet, BnserveError
from bnserve.core.model import check_model
from bnserve.core.notices import in_words
from bnserve.errors import LimitError
from bnserve.evaluation.labelled import evaluate
from bnserve.inference.classify.class_scores import ClassScorer
from bnserve.learning import control
from bnserve.learning.checks import check_spec
from bnserve.learning.control import Control
from bnserve.learning.learners import bayesian_search
from bnserve.learning.search.family_scores import FamilyScores
from bnserve.learning.spec import TrainingSpec
from tests.engine.learning.tables import noisy_copy, states_of, tangled, trained, words

both_searches = pytest.mark.parametrize("learner", ["bayesian_search", "optimal"])


def search(table, learner, **options):
    return trained(table, learner, options, target=None)


def best_score(table, score, max_parents, required=(), forbidden=()):
    """Every graph follows some order of the nodes, and within an order each node chooses by itself."""
    names, scores = list(table), FamilyScores(states_of(table), score, 1, 10**6)

    @cache
    def best(node, earlier):
        families = (own for size in range(max_parents + 1) for own in combinations(earlier, size))
        arcs = {own: {(names[parent], names[node]) for parent in own} for own in families}
        needed = {arc for arc in required if arc[1] == names[node]}
        allowed = [own for own in arcs if needed <= arcs[own] and arcs[own].isdisjoint(forbidden)]
        return max((scores.of(node, own) for own in allowed), default=-np.inf)

    orders = permutations(range(len(names)))
    return max(sum(best(node, frozenset(order[:at])) for at, node in enumerate(order)) for order in orders)


def score_of(model, table, score):
    scores = FamilyScores(states_of(table), score, 1, 10**6)
    return sum(scores.of(node, own) for node, own in enumerate(model.members[0].network.parents))


@settings(max_examples=40)
@given(st.integers(0, 1000), st.integers(2, 5), st.sampled_from(["bdeu", "bic", "k2"]), st.integers(0, 4))
def test_the_optimal_graph_scores_as_exhaustive_search_does(seed, columns, score, max_parents):
    table = tangled(seed, columns)
    result = search(table, "optimal", score=score, max_parents=max_parents)
    check_model(result.model)
    assert result.report.details["optimal"]
    assert score_of(result.model, table, score) == pytest.approx(
        best_score(table, score, max_parents), abs=1e-6
    )
    assert result.report.metrics["score"] == pytest.approx(score_of(result.model, table, score))


@both_searches
@settings(max_examples=25)
@given(st.integers(0, 1000), st.permutations([f"v{n}" for n in range(5)]))
def test_constraints_hold_and_bound_the_score(learner, seed, names):
    a, b, c, d, e = names
    table, required, forbidden = tangled(seed), {(a, b), (b, c)}, {(d, c), (c, d)}
    options = {"required": sorted(required), "forbidden": sorted(forbidden), "tiers": [[e], [a, d]]}
    result = search(table, learner, max_parents=2, **options)
    check_model(result.model)
    forbidden |= {(a, e), (d, e)}
    assert required <= set(result.model.arcs)
    assert forbidden.isdisjoint(result.model.arcs)
    assert max(map(len, result.model.members[0].network.parents)) <= 2
    shortfall = best_score(table, "bdeu", 2, required, forbidden) - result.report.metrics["score"]
    # A climb may stop any distance below the optimum, as where two parents tell only together.
    assert -1e-6 < shortfall < (1e-6 if learner == "optimal" else np.inf)


def test_a_constrained_climb_mostly_ends_at_the_optimum():
    options = {"required": [["v0", "v1"], ["v1", "v2"]], "forbidden": [["v3", "v2"]], "max_parents": 2}
    shortfalls = [
        search(table, "optimal", **options).report.metrics["score"]
        - search(table, "bayesian_search", **options).report.metrics["score"]
        for table in map(tangled, range(20))
    ]
    assert sum(shortfall < 1e-6 for shortfall in shortfalls) > 10


@pytest.mark.parametrize("seed", range(5))
def test_no_single_move_improves_the_graph_that_a_climb_ends_at(seed):
    data = states_of(tangled(seed, columns=6))
    options = bayesian_search.BayesianSearchOptions(tabu=0, restarts=0)
    (graph,), scores = (
        bayesian_search.learn(data, options, Control()).graphs,
        FamilyScores(data, "bdeu", 1, 2**17),
    )
    arcs = {(parent, child) for child, parents in graph.items() for parent in parents}

    def total(arcs):
        return sum(scores.of(node, [parent for parent, child in arcs if child == node]) for node in graph)

    for one, other in itertools.permutations(graph, 2):
        for moved in (arcs ^ {(one, other)}, arcs - {(other, one)} | {(one, other)}):
            if nx.is_directed_acyclic_graph(nx.DiGraph(moved)):
                assert total(moved) < total(arcs) + 1e-5


def test_restarts_reach_the_optimum_more_often_than_plain_climbing():
    found = {"plain": 0, "restarted": 0}
    for seed in range(10):
        table = tangled(seed, columns=9, rows=1000)
        best = search(table, "optimal").report.metrics["score"]
        for name, options in (("plain", {"tabu": 0, "restarts": 0}), ("restarted", {})):
            report = search(table, "bayesian_search", max_parents=3, **options).report
            assert np.diff(report.curves["best_score"]).min(initial=0) >= 0
            assert report.curves["best_score"][-1] == pytest.approx(report.metrics["score"])
            found[name] += report.metrics["score"] > best - 1e-4
    assert found["plain"] + 3 <= found["restarted"]


def chain(rows=3000):
    random = np.random.default_rng(0)
    y = random.integers(2, size=rows)
    near = noisy_copy(random, y, 0.4)
    return words(y=y, near=near, far=noisy_copy(random, near, 0.4), noise=random.integers(2, size=rows))


@both_searches
def test_augment_and_blanket_only(learner):
    assert trained(chain(), learner).model.features == ("near", "far")
    assert trained(chain(), learner, {"blanket_only": True}).model.features == ("near",)
    arcs = set(trained(chain(), learner, {"augment": True}).model.arcs)
    assert [set(arc) for arc in arcs - {("y", "near"), ("y", "far"), ("y", "noise")}] == [{"near", "far"}]
    assert len(arcs) == 4


@both_searches
def test_with_no_target_a_network_is_scored_by_held_out_likelihood(learner):
    result = trained(chain(), learner, target=None, evaluation={"folds": 3})
    entropy = 2 * np.log(2) - 2 * (0.2 * np.log(0.2) + 0.8 * np.log(0.8))
    assert result.evaluation == "3-fold cross-validation"
    assert result.scores.metrics["log_likelihood"] == pytest.approx(-entropy, abs=0.03)
    assert 0 < result.scores.metrics["log_likelihood_std"] < 0.05
    net, rows = BayesNet(result.model), [{"y": "s0", "far": "s1"}, {"near": "s1", "noise": None}]
    expected = np.mean([net.query(row).log_probability for row in rows])
    assert evaluate(net, [rows[:1], [*rows[1:], {}]]).scores.metrics == {
        "log_likelihood": pytest.approx(expected)
    }


@pytest.mark.parametrize("target", ["y", None])
def test_optimal_takes_the_most_informative_columns_of_a_wide_table(target):
    result = trained(chain()[["noise", "far", "near", "y"]], "optimal", {"max_columns": 3}, target=target)
    assert result.report.details["columns_searched"] == ["far", "near", "y"]
    assert "The search took the 3 most informative of the 4 columns." in in_words(result.warnings)


def test_optimal_falls_back_on_hill_climbing_when_out_of_time(monkeypatch):
    done, climbed = [0.0], trained(chain(), "bayesian_search").model
    monkeypatch.setattr(control, "time", SimpleNamespace(monotonic=lambda: np.inf if done[-1] > 0.3 else 0))
    result = trained(chain(), "optimal", max_seconds=60, on_progress=lambda stage, share: done.append(share))
    assert not result.report.details["optimal"]
    assert any("hill climbing" in warning for warning in in_words(result.warnings))
    assert result.model.arcs == climbed.arcs != []


def test_optimal_refuses_too_many_sets_of_parents():
    with pytest.raises(LimitError, match="sets of parents"):
        search(tangled(0, 26), "optimal", max_columns=26, max_parents=12)


def test_a_wide_table_is_searched_among_close_partners():
    random = np.random.default_rng(0)
    causes = random.integers(2, size=(150, 400))
    effects = {f"b{n}": noisy_copy(random, cause, 0.3) for n, cause in enumerate(causes)}
    table = words(**{f"a{n}": cause for n, cause in enumerate(causes)}, **effects)
    links = set(map(frozenset, search(table, "bayesian_search", restarts=0, score="bic").model.arcs))
    assert all(frozenset((f"a{n}", f"b{n}")) in links for n in range(150))


@pytest.mark.parametrize("learner", ["bayesian_search", "bayes_n"])
def test_a_graph_too_wide_for_exact_inference_is_thinned(learner):
    random = np.random.default_rng(0)
    bits = random.integers(2, size=(16, 3000))
    pairs = {f"p{a}_{b}": 2 * bits[a] + bits[b] for a, b in combinations(range(1, 16), 2)}
    order = {"y": bits[0], **{f"x{n}": bits[n] for n in range(1, 16)}}
    table = words(**{name: 2 * each + bits[0] for name, each in order.items()}, **pairs)
    options = (
        {"order": list(order)}
        if learner == "bayes_n"
        else {"tiers": [list(order), list(pairs)], "restarts": 0}
    )
    result = trained(table, learner, options)
    assert any("To keep inference exact" in warning for warning in in_words(result.warnings))
    scorer = ClassScorer(result.model)
    assert np.isfinite(
        scorer.log_joint(np.array([[-1]] * (len(scorer.variables) - 1) + [[0]], np.int16))
    ).all()


@both_searches
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [["a", "b"], ["b", "a"]]}, "cycle: '.' -> '.' -> '.'"),
        ({"required": [["a", "a"]]}, "cycle: 'a' -> 'a'"),
        ({"required": [["a", "y"]], "augment": True}, "cycle"),
        ({"required": [["a", "agee"]]}, "In required, 'agee' is not a column. Did you mean 'age'"),
        ({"forbidden": [["x", "a"]]}, "In forbidden, 'x' is not a column"),
        ({"tiers": [["a"], ["x"]]}, "In tiers, 'x' is not a column"),
        ({"tiers": [["a"], ["a"]]}, "In tiers, 'a' is named twice"),
        ({"required": [["a", "b"]], "forbidden": [["a", "b"]]}, "'a' -> 'b' is both required and forbidden"),
        (
            {"required": [["a", "b"]], "tiers": [["b"], ["a"]]},
            "'a' -> 'b' is required, but goes against tiers",
        ),
        ({"augment": True, "tiers": [["b"], ["y"]]}, "'y' -> 'b' is required by augment"),
        ({"required": [["a", "b"], ["y", "b"]], "max_parents": 1}, "'b' is required to have 2 parents"),
        ({"required": [["a", "b", "y"]]}, "required.0"),
    ],
)
def test_contradictions_are_refused_before_any_row_is_read(learner, options, message):
    with pytest.raises(BnserveError, match=message):
        check_spec(TrainingSpec("y", learner, options), ["a", "b", "age", "y"])


def test_the_blanket_needs_a_target():
    with pytest.raises(BnserveError, match="need a target"):
        check_spec(TrainingSpec(None, "optimal", {"blanket_only": True}), ["a", "b"])
