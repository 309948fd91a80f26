"""Scores of pairs and trees against their definitions, and against peers."""

import tracemalloc
from collections import Counter
from itertools import combinations
from math import lgamma, log

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score
from sklearn.naive_bayes import CategoricalNB

from bnserve import BnserveError
from bnserve.learning.control import Control
from bnserve.learning.counting.bit_sets import bit_sets
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.information import class_information, pair_gains
from tests.engine.tables import fit, random_categories, states_of


def likelihood_gain(table, one, other):
    parts = table.dropna(subset=[one, other]).groupby("y")
    return sum(len(part) * mutual_info_score(part[one], part[other]) for _, part in parts)


def bdeu(table, sizes, node, parents, equivalent_rows):
    contexts = np.prod([sizes[parent] for parent in parents])
    row_prior, cell_prior = equivalent_rows / contexts, equivalent_rows / contexts / sizes[node]
    rows, cells = table.groupby(parents).size(), table.groupby([*parents, node]).size()
    return sum(lgamma(row_prior) - lgamma(row_prior + n) for n in rows) + sum(
        lgamma(cell_prior + n) - lgamma(cell_prior) for n in cells
    )


def bdeu_gain(table, one, other, equivalent_rows=1.0):
    whole, sizes = table.dropna(subset=[one, other]), table.nunique()
    return bdeu(whole, sizes, one, ["y", other], equivalent_rows) - bdeu(
        whole, sizes, one, ["y"], equivalent_rows
    )


def bic_gain(table, one, other):
    freedom = (table[one].nunique() - 1) * (table[other].nunique() - 1) * table["y"].nunique()
    return likelihood_gain(table, one, other) - freedom * log(len(table)) / 2


@given(st.integers(0, 10**6), st.sampled_from([[4], [1, 4], [2, 0, 4]]))
def test_counts_equal_a_tally(seed, family):
    data = states_of(random_categories(seed, rows=50 + seed % 3000))
    counts = count_family(data, family)
    tally = Counter(zip(*data.codes[family].tolist(), strict=True))
    assert {cell: n for cell, n in np.ndenumerate(counts) if n} == tally


# Few states are counted with bit sets, many row by row.
@pytest.mark.parametrize("most_states", [3, 25])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_pair_gains_equal_their_definitions(most_states, gaps):
    table = random_categories(5, rows=2000, gaps=gaps, most_states=most_states)
    data = states_of(table)
    plain = pair_gains(data, range(4), 4, Control())
    bayesian = pair_gains(data, range(4), 4, Control(), equivalent_rows=3.0)
    for one, other in combinations(range(4), 2):
        assert plain[one, other] == pytest.approx(likelihood_gain(table, f"x{one}", f"x{other}"))
        assert bayesian[other, one] == pytest.approx(bdeu_gain(table, f"x{one}", f"x{other}", 3.0))
    wanted = [mutual_info_score(table[name].fillna("gap"), table["y"]) for name in table]
    assert class_information(data) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("score", "gain"), [("cmi", likelihood_gain), ("bdeu", bdeu_gain), ("bic", bic_gain)]
)
@pytest.mark.parametrize("seed", range(3))
def test_tan_finds_the_best_tree_or_forest(score, gain, seed):
    table = random_categories(seed, rows=150, columns=6, gaps=0)
    graph = nx.Graph()
    for pair in combinations(table.columns[:-1], 2):
        if (weight := gain(table, *pair)) > 0 or score == "cmi":
            graph.add_edge(*pair, weight=weight)
    arcs = fit(table, learner="tan", options={"score": score}).network_.model.arcs
    found = sum(gain(table, *arc) for arc in arcs if arc[0] != "y")
    assert found == pytest.approx(nx.maximum_spanning_tree(graph).size("weight"))
    assert max(Counter(child for _, child in arcs).values()) <= 2


@pytest.mark.parametrize("score", ["bdeu", "bic"])
def test_a_mostly_empty_noise_column_wins_no_arc(score):
    table, rng = random_categories(1, rows=2000, gaps=0), np.random.default_rng(0)
    table["noise"] = pd.Series(rng.choice(list("abc"), 2000)).mask(rng.random(2000) < 0.9)
    arcs = fit(table, learner="tan", options={"score": score}).network_.model.arcs
    assert [arc for arc in arcs if "noise" in arc] == [("y", "noise")]


def test_naive_bayes_equals_scikit_learns():
    table = random_categories(2, rows=300, gaps=0)
    features = table.drop(columns="y").apply(lambda column: column.astype("category").cat.codes)
    prior = (table["y"].value_counts().sort_index() + 1) / (len(table) + table["y"].nunique())
    peer = CategoricalNB(alpha=1, class_prior=prior.to_numpy()).fit(features, table["y"])
    ours = fit(table, learner="naive_bayes", options={"smoothing": 1})
    assert ours.predict_proba(table) == pytest.approx(peer.predict_proba(features), abs=1e-9)


def test_aode_is_the_mean_joint_probability_over_superparents():
    table = random_categories(3, gaps=0)
    row, names = table.iloc[0].copy(), table.columns[:-1]

    def chance(name, given):
        part = table[(table[list(given)] == pd.Series(given, dtype=object)).all(axis=1)] if given else table
        return ((part[name] == row[name]).sum() + 1) / (len(part) + table[name].nunique())

    joint = []
    for label in sorted(set(table["y"])):
        row["y"] = label
        joint.append(
            sum(
                chance("y", {})
                * chance(head, {"y": label})
                * np.prod([chance(name, {"y": label, head: row[head]}) for name in names if name != head])
                for head in ("x1", "x3")
            )
        )
    model = fit(table, learner="aode", options={"smoothing": 1, "superparents": ["x1", "x3"]})
    assert model.predict_proba(table.head(1))[0] == pytest.approx(np.array(joint) / sum(joint), abs=1e-9)
    with pytest.raises(BnserveError, match=r"'x11' is not a feature\. Did you mean 'x1'"):
        fit(table, learner="aode", options={"superparents": ["x11"]})


def test_kdb_takes_as_many_parents_and_features_as_pay():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((4000, 12)) < 0.5).add_prefix("x")
    table["y"] = table[["x0", "x1", "x2"]].sum(axis=1) >= 2
    model = fit(table, learner="kdb")
    assert {"x0", "x1", "x2"} <= set(model.selected_features_) and len(model.selected_features_) <= 6
    assert model.predict_proba(table).max(axis=1).min() > 0.95
    capped = fit(table, learner="kdb", options={"k": 1, "select": False})
    assert len(capped.selected_features_) == 12
    assert max(Counter(child for _, child in capped.network_.model.arcs).values()) == 2


def test_bit_sets_take_little_memory_beyond_their_own():
    codes = np.random.default_rng(0).integers(8, size=(40, 100_000), dtype=np.uint8)
    asked = codes, np.arange(1, 40), np.full(39, 8), codes[0], np.bincount(codes[0])
    bit_sets(*asked)
    tracemalloc.start()
    try:
        sets, peak = bit_sets(*asked), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sets.totals[3, 5] == np.count_nonzero((codes[1] == 3) & (codes[0] == 5))
    assert peak < 1.3 * sets.words.nbytes
