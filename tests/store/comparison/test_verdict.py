"""The test behind `if_better`, on simulated losses and simulated retrainings."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.promotion import CLEARLY, retrain
from bnserve.evaluation.kinds import NUMBER
from bnserve.evaluation.results import LEVELS, HeldOut, HeldOutNumbers
from bnserve_store.comparison.measures import MEASURES
from bnserve_store.comparison.paired_test import paired_difference
from bnserve_store.comparison.verdict import Contest, judge


def rows_of(count, weights=None, groups=None):
    zeros = np.zeros(count, np.int64)
    return HeldOut(np.arange(count), zeros, np.ones((count, 1)), zeros, zeros, weights, groups)


def test_the_interval_is_students_where_rows_are_plain():
    differences = np.random.default_rng(0).normal(3, 50, 25)
    ours = paired_difference(differences, rows_of(25))
    theirs = stats.ttest_1samp(differences, 0).confidence_interval()
    assert ours.high - ours.low == pytest.approx(np.ptp(theirs), rel=0.01)
    assert ours.mean == pytest.approx(np.mean(theirs))


def test_a_count_is_as_good_as_its_rows_and_copies_in_a_group_add_nothing():
    rng = np.random.default_rng(1)
    differences, counts = rng.normal(size=40), rng.integers(1, 9, 40)
    by_rows = paired_difference(np.repeat(differences, counts), rows_of(counts.sum()))
    assert vars(paired_difference(differences, rows_of(40, counts * 1.0))) == pytest.approx(vars(by_rows))
    grouped = paired_difference(np.repeat(differences, 5), rows_of(200, groups=np.arange(200) // 5))
    assert vars(grouped) == pytest.approx(vars(paired_difference(differences, rows_of(40))))


def test_the_interval_covers_with_uneven_weights_and_groups():
    rng, covered = np.random.default_rng(2), []
    for _ in range(1000):
        groups = rng.integers(60, size=400)
        differences = rng.normal(size=60)[groups] + rng.normal(size=400)
        found = paired_difference(differences, rows_of(400, rng.lognormal(size=400), groups))
        covered.append(found.low < 0 < found.high)
    assert 0.93 < np.mean(covered) < 0.98


def test_worse_models_stay_out_and_clearly_better_ones_get_in():
    retrainings = [retrain(seed) for seed in range(90) if seed % 3 != 1]  # the rest train slow ensembles
    worse = [one.promoted for one in retrainings if one.gain < 0]
    better = [one.promoted for one in retrainings if one.gain >= CLEARLY]
    assert min(len(worse), len(better)) >= 15
    assert np.mean(worse) <= 0.05 and np.mean(better) >= 0.9


@pytest.mark.parametrize(("shift", "wins"), [(0.6, True), (0, False)])
def test_a_number_that_is_only_noisier_does_not_win_by_its_wider_quantiles(shift, wins):
    rng, rows, offsets = np.random.default_rng(0), np.arange(5000), np.append(0, stats.norm.ppf(LEVELS))
    means = rng.normal(0, 4, (len(rows), 1))
    truth = means[:, 0] + rng.normal(shift, 1.4, len(rows))
    challenger = HeldOutNumbers(rows, truth, means + shift + 1.4 * offsets, 0 * rows)
    verdict = judge(
        Contest(MEASURES[NUMBER], challenger, means + offsets, rows >= 0, np.ones(len(rows)), 0.76)
    )
    assert verdict.figures["interval"][1] < 0
    assert (verdict.wins, "wrong labels alone" in verdict.reason) == (wins, not wins)
