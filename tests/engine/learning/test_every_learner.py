"""What holds for every learner in the table of learners."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from bnserve import BayesNet, BnserveError
from bnserve.core.notices import in_words
from bnserve.core.options import schema_of
from bnserve.errors import Cancelled
from bnserve.formats.stored import dump_model, load_model
from bnserve.learning.learners.table import LEARNERS
from tests.engine.learning.tables import mixed, noisy_copy, same_model, trained, with_gaps, words
from tests.examples import RED_ROW, paint_rows

every_learner = pytest.mark.parametrize("learner", LEARNERS)
SEARCHES = ["selective_naive_bayes", "bayes_n", "markov_blanket", "bayesian_search", "optimal"]


def fit(table, learner, features=("weight", "visits", "ward", "smokes"), **settings):
    options = {"arcs": [["y", name] for name in features]} if learner == "expert" else {}
    return trained(table, learner, options, **settings)


def fit_paint(table, learner):
    return fit(table, learner, ("colour", "size", "zone"), columns={"size": {"kind": "categorical"}})


def posteriors(result, rows):
    return BayesNet(result.model).predict(rows).posteriors


@every_learner
def test_constant_and_empty_columns_change_nothing(learner):
    paint, idle = pd.DataFrame(paint_rows()), {"word": "k", "number": 7.5, "nothing": None}
    expected = posteriors(fit_paint(paint, learner), [RED_ROW] * 2)
    padded = fit_paint(paint.assign(**idle), learner)
    np.testing.assert_allclose(posteriors(padded, [RED_ROW, RED_ROW | idle]), expected, atol=1e-9)


@pytest.fixture(scope="module")
def paint_with_ids():
    table = pd.DataFrame(paint_rows() * 5000)
    return table.assign(ticket=[f"t{n}" for n in table.index], serial=[f"s{n}" for n in table.index])


@every_learner
def test_id_columns_are_left_out(learner, paint_with_ids):
    result, plain = fit_paint(paint_with_ids, learner), paint_with_ids.drop(columns=["ticket", "serial"])
    assert any("'ticket', 'serial'" in warning for warning in in_words(result.warnings))
    assert same_model(result.model, fit_paint(plain, learner).model)


def print_models_of_tied_columns():
    paint = pd.DataFrame(paint_rows() * 3)
    for learner in LEARNERS:
        model = fit_paint(paint.assign(colour2=paint["colour"]), learner).model
        networks = [member.network for member in model.members]
        print(learner, model.arcs, model.variables, [t.tobytes().hex() for n in networks for t in n.tables])


def test_every_process_learns_the_same_model():
    script = f"from {__name__} import print_models_of_tied_columns as show; show()"
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", script], stdout=subprocess.PIPE, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "012"
    ]
    first, *others = (run.communicate()[0].splitlines() for run in runs)
    assert len(first) == len(LEARNERS)
    assert others == [first, first]


@every_learner
def test_a_tie_goes_to_the_first_class(learner):
    result = fit(pd.DataFrame({"x": list("uuvv"), "y": list("baba")}), learner, ["x"])
    predictions = BayesNet(result.model).predict([{"x": "u"}])
    np.testing.assert_allclose(predictions.posteriors, [[0.5, 0.5]], atol=1e-9)
    assert predictions.choices[0] == 0


@every_learner
def test_mixed_columns_with_gaps_are_learnt_stored_and_answered_exactly(learner):
    result, fresh = fit(mixed(), learner, evaluation={"folds": 2}), mixed(seed=1)
    net = BayesNet(load_model(dump_model(result.model)))
    predictions = net.predict(fresh)
    assert predictions.exact
    assert (np.array(net.model.labels)[predictions.choices] == fresh["y"]).mean() > 0.87
    assert result.scores.metrics["accuracy"] > 0.85
    row = {"visits": 3, "ward": "west"}
    assert list(net.query(row).posteriors["y"].values()) == pytest.approx(net.predict([row]).posteriors[0])
    np.testing.assert_array_equal(
        net.predict(fresh[list(net.model.features)]).posteriors, predictions.posteriors
    )


@every_learner
def test_a_drawn_seed_repeats_the_model_on_any_number_of_threads(learner):
    first = fit(mixed(), learner, seed=None)
    assert same_model(first.model, fit(mixed(), learner, seed=first.seed, threads=3).model)


@every_learner
def test_a_table_with_no_feature_gives_the_prior(learner):
    result = fit(pd.DataFrame({"same": "k", "y": ["a"] * 300 + ["b"] * 100}), learner, [])
    assert posteriors(result, [{}])[0] == pytest.approx([0.75, 0.25], abs=0.02)


@every_learner
def test_a_run_with_no_time_still_gives_a_model(learner):
    result = fit(mixed(), learner, max_seconds=1e-9)
    assert posteriors(result, mixed()).sum(axis=1) == pytest.approx(1)
    if learner in SEARCHES:
        assert any("max_seconds" in warning for warning in in_words(result.warnings))


@every_learner
def test_progress_rises_and_a_run_can_be_cancelled_at_any_report(learner):
    reports = []
    fit(mixed(), learner, on_progress=lambda stage, done: reports.append((stage, done)))
    stages, fractions = zip(*reports, strict=True)
    assert all(stages)
    assert 0 <= fractions[0] < 0.1 < 0.5 < fractions[-1] <= 1
    assert np.diff(fractions).min() > -1e-9
    for last in (0, len(reports) // 2, len(reports) - 1):
        allowed = iter(range(last))

        def cancel(stage, done, allowed=allowed):
            if next(allowed, None) is None:
                raise Cancelled

        with pytest.raises(Cancelled):
            fit(mixed(), learner, on_progress=cancel)


@every_learner
def test_options_are_documented_and_a_misspelt_one_is_refused(learner):
    assert all(
        field.metadata["description"] for field in schema_of(LEARNERS[learner].options).fields.values()
    )
    with pytest.raises(BnserveError, match=r"Unknown .* option 'smothing'"):
        trained(mixed(), learner, {"smothing": 1})


@pytest.mark.parametrize("learner", SEARCHES)
def test_a_mostly_empty_noise_column_is_not_linked(learner):
    random = np.random.default_rng(0)
    y = random.integers(2, size=3000)
    a = noisy_copy(random, y, 0.3)
    noise = with_gaps(random, random.integers(3, size=len(y)), 0.9)
    model = trained(words(noise=noise, a=a, b=noisy_copy(random, a, 0.3), y=y), learner).model
    assert "a" in model.features
    assert "noise" not in model.features


@pytest.mark.parametrize("learner", SEARCHES[1:])
def test_a_flag_is_not_linked_to_the_column_whose_gaps_it_marks(learner):
    random = np.random.default_rng(0)
    y = random.integers(2, size=3000)
    level = with_gaps(random, noisy_copy(random, y, 0.3, 3), 0.2)
    model = trained(words(level=level, measured=level.notna(), y=y), learner).model
    assert [set(arc) for arc in model.arcs] == [{"level", "y"}]
