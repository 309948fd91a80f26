"""The user's own graph, refitted networks, hidden nodes and gaps."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime

from bnserve import BayesNet, BnserveError, learn_network
from bnserve.core.model import Member, check_model
from bnserve.core.notices import in_words
from bnserve.core.options import parse
from bnserve.errors import LimitError
from bnserve.evaluation.labelled import evaluate
from bnserve.formats.interchange import import_model
from bnserve.inference.exact.junction_tree import compile_tree
from bnserve.learning.checks import check_spec
from bnserve.learning.control import Control
from bnserve.learning.parameters.ascent import objective_and_gradient
from bnserve.learning.parameters.likelihood import Cells, Likelihood, Observed
from bnserve.learning.spec import TrainingSpec
from tests.engine.learning.tables import mixed, noisy_copy, same_model, trained, words
from tests.examples import LAMP_BIF, RED_ROW, RED_ROW_YES, paint_rows

both_methods = pytest.mark.parametrize("method", ["em", "gradient"])
CAUSE = {"arcs": [["H", name] for name in "XYZ"], "hidden": {"H": 2}}


def expert(table, target=None, base=None, **options):
    return trained(table, "expert", options, target=target, base=base)


def chance(model, name, state, **evidence):
    return BayesNet(model).query(evidence).posteriors[name][state]


@pytest.fixture(scope="module")
def lamp():
    return import_model(LAMP_BIF.encode(), None)[0]


@pytest.mark.parametrize("method", ["auto", "counts", "em", "gradient"])
def test_naive_arcs_give_naive_bayes(method):
    options = {"arcs": [["y", name] for name in RED_ROW], "smoothing": 1, "method": method}
    result = trained(pd.DataFrame(paint_rows()), "expert", options, columns={"size": {"kind": "categorical"}})
    assert chance(result.model, "y", "yes", **RED_ROW) == pytest.approx(RED_ROW_YES, abs=1e-9)


@both_methods
def test_a_planted_hidden_cause_is_recovered_alike_on_every_run(method):
    table = pd.DataFrame([["a"] * 3] * 50 + [["b"] * 3] * 50, columns=list("XYZ"))
    model = expert(table, method=method, **CAUSE).model
    assert chance(model, "Y", "a", X="a") > 0.95
    assert same_model(model, expert(table, method=method, **CAUSE).model)
    assert model.features == ("X", "Y", "Z")


def noisy_signs(rows=4000):
    random = np.random.default_rng(0)
    cause = (random.random(rows) < 0.3).astype(int)
    table = words(**{name: noisy_copy(random, cause, 0.3) for name in "XYZ"})
    return table.mask(random.random(table.shape) < 0.2)


@both_methods
def test_the_objective_never_falls_and_ends_at_the_true_tables(method):
    result = expert(noisy_signs(), method=method, tolerance=1e-9, **CAUSE | {"hidden": {"H": ["u", "v"]}})
    curve, rare = result.report.curves["objective"], "u" if chance(result.model, "H", "u") < 0.5 else "v"
    assert len(curve) > 5
    assert np.diff(curve).min() > -1e-12
    assert result.report.details["converged"]
    assert chance(result.model, "H", rare) == pytest.approx(0.3, abs=0.03)
    assert chance(result.model, "X", "s1", H=rare) == pytest.approx(0.85, abs=0.04)


@both_methods
def test_a_fit_that_runs_out_of_time_says_so(method):
    result = trained(noisy_signs(), "expert", CAUSE | {"method": method}, target=None, max_seconds=1e-9)
    check_model(result.model)
    assert result.report.metrics["steps"] == 1
    assert "max_seconds cut the run short" in in_words(result.warnings)[0]


def test_a_graph_too_dense_for_em_is_counted_or_refused():
    random = np.random.default_rng(0)
    causes = words(**{f"c{n}": random.integers(6, size=200) for n in range(14)})
    arcs = [[parent, f"{a}{b}"] for a, b in combinations(causes, 2) for parent in (a, b)]
    effects = words(**{child: random.integers(2, size=200) for _, child in arcs})
    table = causes.mask(np.arange(200)[:, np.newaxis] + np.zeros(14) < 100).join(effects)
    result = expert(table, arcs=arcs)
    assert result.report.details["method"] == "counts"
    assert "so dense" in in_words(result.warnings)[0]
    with pytest.raises(LimitError, match="set method to counts"):
        expert(table, arcs=arcs, method="em")


def test_too_few_steps_are_reported():
    assert (
        "still improving after 2 steps" in in_words(expert(noisy_signs(), max_steps=2, **CAUSE).warnings)[0]
    )


def test_the_objective_matches_enumeration_and_its_gradient_finite_differences():
    random = np.random.default_rng(0)
    cells = Cells(compile_tree([2, 3, 2], [(), (0,), (1, 0)]))
    codes, prior = random.integers(-1, [[2], [3], [2]], size=(3, 60), dtype=np.int16), random.random(20)
    likelihood, logits = Likelihood(cells, Observed.of(codes, None), prior), random.normal(size=20)
    value, gradient = objective_and_gradient(likelihood, logits, Control())
    chances = cells.normalised(np.exp(logits))
    joint = np.einsum("a,ab,bac->abc", *cells.tables(chances))
    rows = [joint[tuple(slice(None) if code < 0 else code for code in row)].sum() for row in codes.T]
    assert value == pytest.approx(np.log(rows).sum() + prior @ np.log(chances))
    slopes = approx_fprime(logits, lambda at: objective_and_gradient(likelihood, at, Control())[0], 1e-7)
    assert gradient == pytest.approx(slopes, abs=1e-4)


def test_em_undoes_the_bias_of_gaps_that_depend_on_another_column():
    random = np.random.default_rng(0)
    cause = random.integers(2, size=5000)
    effect = noisy_copy(random, cause, 0.1)
    table = words(cause=pd.Series(cause).mask((effect == 1) & (random.random(5000) < 0.8)), effect=effect)
    arcs = [["cause", "effect"]]
    assert chance(expert(table, arcs=arcs).model, "cause", "s1") == pytest.approx(0.5, abs=0.03)
    assert chance(expert(table, arcs=arcs, method="counts").model, "cause", "s1") < 0.25


def test_threads_do_not_change_a_fit_over_many_distinct_rows():
    table = pd.DataFrame(np.random.default_rng(0).integers(5, size=(30_000, 12))).add_prefix("x")
    options = {"arcs": [["H", name] for name in table], "hidden": {"H": 3}, "max_steps": 1, "restarts": 1}
    one, other = (trained(table, "expert", options, target=None, threads=count) for count in (1, 2))
    assert same_model(one.model, other.model)


def test_columns_that_arcs_name_are_kept_whatever_they_look_like():
    table = mixed(60).assign(site="k", id=range(60), ticket=[f"t{n}" for n in range(60)])
    model = expert(table, "y", arcs=[["site", "y"], ["y", "id"], ["y", "ticket"]]).model
    assert model.features == ("site", "id", "ticket")
    assert model.variables[model.index["id"]].cuts
    with pytest.raises(BnserveError, match=r"An arc names 'void'.*empty"):
        expert(table.assign(void=None), "y", arcs=[["y", "void"]])


@pytest.mark.parametrize(("rows", "size"), [(5_000, "25,000,000"), (50_000, "50,000")])
def test_a_table_over_two_id_columns_is_refused_by_name_and_size(rows, size):
    table = pd.DataFrame({name: [f"{name}{n}" for n in range(rows)] for name in ("serial", "ticket")})
    with pytest.raises(LimitError, match=rf"'serial' .* {size} "):
        expert(table, arcs=[["ticket", "serial"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either arcs or network"),
        ({"arcs": [], "network": "alarm:1"}, "either arcs or network"),
        ({"arcs": [["a", "H"], ["H", "a"]], "hidden": {"H": 2}}, "cycle: .*'H'"),
        ({"arcs": [["a", "agee"]]}, "In arcs, 'agee' is not a column. Did you mean 'age'"),
        ({"arcs": [["a", "skipped"]]}, "'skipped', but that column is ignored"),
        ({"arcs": [], "hidden": {"age": 2}}, "the table has 'age'"),
        ({"arcs": [], "hidden": {"H": 2}, "method": "counts"}, "cannot be counted"),
        ({"network": "alarm:1", "hidden": {"H": 2}}, "hidden goes with arcs"),
        *(
            ({"arcs": [], "hidden": {"H": states}}, "hidden node 'H' needs")
            for states in (1, 10**9, 2.5, True, "ab", ["u", "u"], ["u", ["v"]])
        ),
    ],
)
def test_a_bad_graph_is_refused_before_any_row_is_read(options, message):
    request = {"learner": "expert", "options": options, "columns": {"skipped": {"kind": "ignored"}}}
    with pytest.raises(BnserveError, match=message):
        check_spec(parse(TrainingSpec, request), ["a", "age", "skipped"])


def test_a_networks_tables_are_a_prior_of_the_given_weight(lamp):
    row = {"Load": "low", "Age": "new", "Fault": "yes", "Lamp": "on", "Coin": "tails", "note": "x"}
    table = pd.DataFrame([row] * 9 + [row | {"note": "y"}])
    result = expert(table, "Fault", lamp, prior_weight=30)
    check_model(result.model)
    assert (result.model.variables, result.model.arcs) == (lamp.variables, lamp.arcs)
    assert chance(result.model, "Coin", "heads") == pytest.approx(30 * 0.6 / 40)
    assert chance(result.model, "Fault", "yes", Load="low", Age="new") == pytest.approx(10 / 40)
    assert chance(result.model, "Fault", "yes", Load="high", Age="old") == pytest.approx(0.9)
    assert any(
        "not in the network, and are left out: 'note'" in warning for warning in in_words(result.warnings)
    )


@both_methods
def test_a_node_with_no_column_is_hidden_and_keeps_its_meaning(lamp, method):
    table = BayesNet(lamp).sample(5000).drop(columns="Fault")
    result = trained(
        table, "expert", {"method": method, "prior_weight": 10}, target=None, base=lamp, evaluation={}
    )
    assert any("hidden: 'Fault'" in warning for warning in in_words(result.warnings))
    assert chance(result.model, "Fault", "yes", Lamp="on") == pytest.approx(108 / 209, abs=0.06)
    truth = evaluate(BayesNet(lamp), [table]).scores.metrics["log_likelihood"]
    assert result.scores.metrics["log_likelihood"] == pytest.approx(truth, abs=0.01)


def test_a_network_drawn_without_numbers_learns_its_hidden_node():
    table = pd.DataFrame([["a"] * 3] * 50 + [["b"] * 3] * 50, columns=list("XYZ"))
    model = expert(table, **CAUSE).model
    network = model.members[0].network
    blank = replace(
        network, tables=tuple(np.full_like(each, 0.5) for each in network.tables), experience=None
    )
    assert chance(expert(table, base=replace(model, members=(Member(blank),))).model, "Y", "a", X="a") > 0.95


def test_a_refit_bins_numbers_and_reads_bin_names_as_the_network_does():
    base = trained(mixed(), "tan").model
    fresh, cuts = mixed(20_000, seed=1).dropna(), base.variables[base.index["weight"]].cuts
    model = expert(fresh, "y", base, prior_weight=1e-6).model
    assert (model.variables, model.labels) == (base.variables, base.labels)
    found = list(BayesNet(model).query().posteriors["weight"].values())
    assert found == pytest.approx(np.bincount(np.searchsorted(cuts, fresh["weight"])) / len(fresh), abs=1e-7)
    again = expert(BayesNet(base).sample(5000), "y", base).model
    assert chance(again, "y", "ill", weight=1.0) == pytest.approx(
        chance(base, "y", "ill", weight=1.0), abs=0.05
    )


def test_what_does_not_fit_the_network_is_refused(lamp):
    table = pd.DataFrame({"Load": ["low", "medium"], "y": ["a", "b"]})
    with pytest.raises(BnserveError, match="Node 'Load' has no state 'medium'"):
        learn_network(table, "expert", network=BayesNet(lamp))
    with pytest.raises(BnserveError, match="target 'y' is not a node"):
        expert(table, "y", lamp)
    with pytest.raises(BnserveError, match="none of the network's nodes"):
        expert(table[["y"]], base=lamp)
    with pytest.raises(BnserveError, match="single network"):
        expert(mixed(), base=trained(mixed(), "aode").model)
    with pytest.raises(BnserveError, match="Only the learner 'expert'"):
        learn_network(table, network=BayesNet(lamp))
    with pytest.raises(BnserveError, match="learn_network"):
        expert(table, network="lamp:1")


def test_rows_that_a_network_rules_out_get_a_finite_score_and_a_warning(lamp):
    rows = [{"Load": "low", "Age": "new", "Fault": "yes"}, {"Coin": "heads"}]
    scores, _, warnings = evaluate(BayesNet(lamp), [rows])
    assert scores.metrics["log_likelihood"] == pytest.approx(np.log(0.6) + np.log(1e-15) / 2)
    assert "rules out 1 of the 2 rows" in str(warnings[0])
