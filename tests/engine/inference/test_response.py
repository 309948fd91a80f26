"""The kernels that score a number, beside slow, obvious twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bnserve.core.density import Density
from bnserve.core.response import Calibration, Response, Steps, Surface
from bnserve.inference.response import scorer
from bnserve.inference.response.completions import Completer
from bnserve.inference.response.surfaces import SurfaceScorer

SIZES = {"a": 7, "b": 3, "c": 40, "y": 12}
FEATURES = ("a", "b", "c")
seeds = given(st.integers(0, 10**6))


def random_steps(rng, inputs, depth):
    count = rng.integers(1, 9)
    cuts = np.stack([rng.integers(top, size=(count, depth)) for top in (inputs, 256)], axis=-1)
    return Steps(cuts.astype(float), rng.normal(0, 0.2, (count, 2**depth)))


def random_surface(rng):
    width = sum(SIZES[name] for name in FEATURES)
    ranks = rng.integers(256, size=width).astype(float)
    return Surface(rng.normal(0, 0.3, width), ranks, random_steps(rng, 3, 5), random_steps(rng, 4, 2))


def random_density(rng, sizes=SIZES, components=3):
    scores = {name: stats.norm.ppf((np.arange(size) + 0.5) / size)[:, None] for name, size in sizes.items()}
    roots = rng.normal(0, 0.5, (components, len(sizes), len(sizes)))
    means, scales = rng.normal(0, 0.5, (components, len(sizes))), roots @ roots.mT + 0.2 * np.eye(len(sizes))
    return Density(scores, (0,) * components, rng.dirichlet([5] * components), means, scales, 6.0)


def random_codes(rng, rows, gaps=0.0):
    codes = np.array([rng.integers(SIZES[name], size=rows) for name in FEATURES], np.int16)
    return np.where(rng.random(codes.shape) < gaps, np.int16(-1), codes)


def even(sizes):
    return {name: np.full(size, 1 / size) for name, size in sizes.items()}


def sum_of_steps(steps, ranks):
    cells = [sum(2**at for at, (one, cut) in enumerate(own) if ranks[int(one)] > cut) for own in steps.cuts]
    return sum(table[cell] for table, cell in zip(steps.tables, cells, strict=True))


def location_and_spread(surfaces, row):
    states = np.array([0, SIZES["a"], SIZES["a"] + SIZES["b"]]) + row
    location = np.mean(
        [one.effects[states].sum() + sum_of_steps(one.location, one.ranks[states]) for one in surfaces]
    )
    rank = int(np.clip(127.5 + 32 * location, 0, 255))
    return location, np.exp(
        np.mean([sum_of_steps(one.spread, [*one.ranks[states], rank]) for one in surfaces])
    )


@pytest.mark.parametrize("rows", [1, 20, 259])
def test_surfaces_add_up_their_effects_and_steps(rows):
    rng = np.random.default_rng(rows)
    surfaces, codes = [random_surface(rng) for _ in range(3)], random_codes(rng, rows)
    found = SurfaceScorer(surfaces, [SIZES[name] for name in FEATURES])(codes)
    assert np.transpose(found) == pytest.approx(
        np.array([location_and_spread(surfaces, row) for row in codes.T])
    )


@seeds
def test_the_target_is_conditioned_on_what_is_observed(seed):
    rng = np.random.default_rng(seed)
    density, row = random_density(rng), np.append(random_codes(rng, 1, 0.4), np.int16(-1))
    seen = np.flatnonzero(row >= 0)
    point = np.array([table[code, 0] for table, code in zip(density.scores.values(), row, strict=True)])[seen]
    expected = []
    for weight, mean, scale in zip(density.weights, density.means, density.scales, strict=True):
        own = scale[np.ix_(seen, seen)]
        slopes = np.linalg.solve(own, scale[seen, -1])
        chance = stats.multivariate_t(mean[seen], own, df=6).pdf(point) if len(seen) else 1
        variance = scale[-1, -1] - slopes @ scale[seen, -1]
        expected.append([weight * chance, mean[-1] + slopes @ (point - mean[seen]), np.sqrt(variance)])
    expected = np.array(expected).T
    expected[0] /= expected[0].sum()
    assert Completer(density, even(SIZES))(row[:, np.newaxis], 4).last[0] == pytest.approx(expected)


def test_completions_keep_what_is_observed_and_draw_the_rest_given_it():
    sizes = {"a": 200, "b": 200, "y": 200}
    scores, scale = (
        random_density(np.random.default_rng(0), sizes).scores,
        np.full((3, 3), 0.8) + 0.2 * np.eye(3),
    )
    density = Density(scores, (0,), np.ones(1), np.zeros((1, 3)), scale[np.newaxis], 6.0)
    shares = {"apart": np.array([0.2, 0.8])} | even(sizes)
    codes = Completer(density, shares)(np.array([[-1], [180], [-1], [-1]], np.int16), 1000).codes
    drawn, given = scores["a"][codes[2:], 0], scores["a"][180, 0]
    assert set(codes[1]) == {180}
    assert codes[0].mean() == pytest.approx(0.8, abs=0.01)
    assert drawn.mean(axis=1) == pytest.approx([0.8 * given] * 2, abs=0.02)
    assert np.cov(drawn) == pytest.approx(scale[1:, 1:] - 0.8**2, abs=0.03)


def response_of(rng, weight=0.0, curve=(0.0, 1.0)):
    calibrations = (
        Calibration(0.0, weight, np.array(curve)),
        Calibration(1.0, 1.0, np.linspace(0, 1, len(curve))),
    )
    thresholds = np.linspace(-2, 2, SIZES["y"] - 1)
    return Response(FEATURES, thresholds, (random_surface(rng),), random_density(rng), calibrations)


def posteriors_of(response, codes, shares=None):
    posteriors = np.empty((codes.shape[1], SIZES["y"]))
    scorer.ResponseScorer(response, even(SIZES) | (shares or {})).fill(codes, posteriors)
    return posteriors


@seeds
def test_a_whole_row_gets_a_t_distribution_bent_by_the_curve(seed):
    rng, curve = np.random.default_rng(seed), (0.0, 0.2, 0.9, 1.0)
    response, codes = response_of(rng, curve=curve), random_codes(rng, 1)
    location, spread = location_and_spread(response.surfaces, codes[:, 0])
    scale = scorer.LOGISTIC_DEVIATION * spread / stats.t(6).std()
    below = np.interp(stats.t(6, location, scale).cdf(response.thresholds), np.linspace(0, 1, 4), curve)
    assert posteriors_of(response, codes)[0] == pytest.approx(np.diff([0, *below, 1]), abs=1e-9)


@seeds
def test_with_nothing_known_the_answer_is_the_targets_shares(seed):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet([3] * SIZES["y"])
    found = posteriors_of(response_of(rng), random_codes(rng, 1, gaps=1), {"y": shares})
    assert found[0] == pytest.approx(shares, abs=2e-3)


def test_a_rows_answer_does_not_depend_on_the_others():
    rng = np.random.default_rng(0)
    response, codes = response_of(rng, 0.3), random_codes(rng, 600, 0.3)
    together = posteriors_of(response, codes)
    assert together.sum(axis=1) == pytest.approx(1)
    for row in range(0, 600, 37):
        assert posteriors_of(response, codes[:, [row]])[0] == pytest.approx(together[row], abs=1e-12)
