"""The ensemble's kernels beside slow, obvious twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnserve.inference.classify.densities import DensityScorer
from bnserve.learning.learners.ensemble import correctors, partitions
from tests.engine.inference.enumeration import density_ratios
from tests.engine.inference.networks import plain_variables, random_density

ROWS, CELLS = 60, 3
seeds = given(st.integers(0, 10**6))


def scored_rows(seed, rows=ROWS):
    """A generator, and each row's posterior, class, weight and cell."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(2, 5)
    posteriors, labels = (
        rng.dirichlet(np.ones(classes), rows),
        rng.integers(classes, size=rows, dtype=np.uint8),
    )
    return rng, posteriors, labels, rng.uniform(0.5, 2, rows), rng.integers(CELLS, size=rows)


def terms_of(posteriors, labels, weights):
    gradients = np.eye(posteriors.shape[1])[labels] - posteriors
    return np.hstack([gradients, posteriors * (1 - posteriors)]) * weights[:, np.newaxis]


def newton_gain(terms, cells, sides, chance=0.0):
    total = 0.0
    for cell, side in set(zip(cells, sides, strict=True)):
        gradient, curvature = np.split(terms[(cells == cell) & (sides == side)].sum(axis=0), 2)
        total += ((gradient**2 - chance * curvature) / (curvature + partitions.STEP_DAMPING)).sum()
    return total


@seeds
def test_residuals_are_added_up_by_cell(seed):
    rng, posteriors, labels, weights, cells = scored_rows(seed)
    chosen, sums = rng.random(ROWS) < 0.7, np.zeros((2, CELLS, posteriors.shape[1]))
    correctors._add_residuals(cells, posteriors, labels, weights, np.flatnonzero(chosen), sums)
    terms = terms_of(posteriors, labels, weights)
    expected = [terms[chosen & (cells == cell)].sum(axis=0) for cell in range(CELLS)]
    assert np.hstack(sums) == pytest.approx(np.array(expected))


@seeds
def test_a_correction_multiplies_the_posteriors(seed):
    rng, posteriors, _, _, cells = scored_rows(seed)
    factors = rng.uniform(0.2, 3, (CELLS, posteriors.shape[1]))
    products = posteriors * factors[cells]
    correctors._multiply(cells, factors, posteriors)
    assert posteriors == pytest.approx(products / products.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("rows", [ROWS, 20_000])
@pytest.mark.parametrize("seed", range(4))
def test_sampled_residuals_are_divided_by_their_chances(seed, rows):
    rng, posteriors, labels, weights, _ = scored_rows(seed, rows)
    draws = rng.random(rows)
    sampled, terms = partitions._sample_residuals(posteriors, labels, weights, np.arange(rows), draws)
    errors = weights * (np.sqrt(1 - posteriors[np.arange(rows), labels]) + 1e-3)
    chances = np.minimum(errors / errors.sum() * partitions._SEARCHED_ROWS, 1)
    assert sampled.tolist() == np.flatnonzero(draws < chances).tolist()
    expected = terms_of(posteriors, labels, weights / chances)[sampled]
    np.testing.assert_allclose(terms, expected[:, ::2] if posteriors.shape[1] == 2 else expected, rtol=1e-5)


@seeds
def test_the_gain_of_a_category(seed):
    rng, posteriors, labels, weights, cells = scored_rows(seed)
    terms, codes = terms_of(posteriors, labels, weights), rng.integers(5, size=ROWS, dtype=np.uint8)
    gain = partitions._gain_of_states(codes, 5, cells, CELLS, terms.astype(np.float32))
    assert gain == pytest.approx(newton_gain(terms, cells, codes, chance=3 / 5), abs=1e-4)


@given(st.integers(0, 10**6), st.sampled_from([1.0, 2.5]))
def test_the_best_cut_is_the_best_of_those_tried(seed, step):
    rng, posteriors, labels, weights, cells = scored_rows(seed)
    bins, terms = 9, terms_of(posteriors, labels, weights)
    codes = rng.integers(bins + 1, size=ROWS, dtype=np.uint8)
    gains = {
        int(cut): newton_gain(terms, cells, np.where(codes == bins, 2, codes >= int(cut)))
        for cut in np.arange(1, bins, step)
    }
    gain, cut = partitions._best_cut(codes, bins, 1.0, step, bins, cells, CELLS, terms.astype(np.float32))
    assert [gain, gains[cut]] == pytest.approx([max(gains.values())] * 2, abs=1e-4)


@seeds
def test_a_density_integrates_gaps_out(seed):
    rng = np.random.default_rng(seed)
    variables = plain_variables(rng.integers(2, 6, rng.integers(1, 9)))
    density = random_density(rng, variables, classes=3)
    cases = [
        {v.name: rng.integers(len(v.states)) for v in variables if rng.random() >= gaps}
        for gaps in np.linspace(0, 1, 5)
    ]
    codes = np.array([[case.get(v.name, -1) for case in cases] for v in variables], np.int16)
    found = DensityScorer(density, [v.name for v in variables]).log_ratios(codes, least=0.0)
    assert np.exp(found) == pytest.approx(np.array([density_ratios(density, case) for case in cases]))


@pytest.mark.parametrize("features", [3, 25])
def test_a_density_scores_a_row_alone_as_among_many(features):
    rng = np.random.default_rng(features)
    variables = plain_variables([4] * features)
    density = random_density(rng, variables, classes=3)
    codes = rng.integers(4, size=(features, 400), dtype=np.int16)
    codes[rng.random(codes.shape) < np.linspace(-0.5, 1, 400)] = -1
    scorer = DensityScorer(density, [v.name for v in variables])
    together = scorer.log_ratios(codes, least=0.0)
    for row in range(0, 400, 13):
        case = {v.name: code for v, code in zip(variables, codes[:, row], strict=True) if code >= 0}
        assert np.exp(together[row]) == pytest.approx(density_ratios(density, case))
        assert scorer.log_ratios(codes[:, [row]], least=0.0)[0].tolist() == together[row].tolist()
