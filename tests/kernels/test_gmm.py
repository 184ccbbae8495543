from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from kernels import gmm

GRID = np.arange(gmm.BINS)
STARTS = np.array([0, 30, 80, 100])
GROUPS = np.repeat([0, 1, 2], np.diff(STARTS))


def fit(histogram, iterations, start=None):
    mixture = np.zeros((1, 1, 3, 3), np.float32) if start is None else np.float32([[start]])
    density, stale = np.empty((1, 1, gmm.BINS), np.float32), np.ones((1, 1), bool)
    gmm.fit_mixtures(np.float32([[histogram]]), np.array([gmm.BINS]), stale, iterations, mixture, density)
    return mixture[0, 0], density[0, 0]


def balanced_error(margin, a, b):
    wrong = np.where(margin == 0, 0.5, margin * np.where(a == GROUPS, 1, -1) < 0)
    return (wrong[a == GROUPS].mean() + wrong[b == GROUPS].mean()) / 2


def test_bins_match_searchsorted_and_set_missing_values_apart(random):
    table, edges = random.normal(size=(100, 3)).round(1), np.full((3, gmm.EDGES), np.inf)
    table[5, 0], table[6, 1], edges[:, :47] = np.nan, -np.inf, np.sort(random.normal(size=(3, 47)).round(1))
    rows, bins, counts = (
        random.permutation(100),
        np.empty((3, 100), np.uint8),
        np.empty((3, 3, 48), np.float32),
    )
    gmm.bin_rows(table, rows, STARTS, edges, bins, counts)
    for f, column in enumerate(table[rows].T):
        expected = np.where(np.isfinite(column), np.searchsorted(edges[f], column), gmm.MISSING)
        assert (bins[f] == expected).all()
        assert (counts[f, 1] == np.bincount(expected[30:80], minlength=49)[:48]).all()


def test_em_matches_the_textbook_steps(random):
    values = np.concatenate([random.normal(mean, sd, 3000) for mean, sd in ((8, 2), (22, 4), (38, 3))])
    values = values.round().clip(0, 47)
    start = weights, means, variances = np.array([[0.3, 0.3, 0.4], [5, 25, 40], [9, 9, 9]])
    for _ in range(6):
        shares = weights * stats.norm.pdf(values[:, None], means, np.sqrt(variances))
        shares /= shares.sum(axis=1, keepdims=True)
        weights, means = shares.mean(axis=0), values @ shares / shares.sum(axis=0)
        variances = ((values[:, None] - means) ** 2 * shares).sum(axis=0) / shares.sum(axis=0)
    mixture, density = fit(np.bincount(values.astype(int), minlength=48), 6, start.T)
    np.testing.assert_allclose(mixture.T, [weights, means, variances], rtol=2e-3)
    expected = stats.norm.pdf(GRID[:, None], means, np.sqrt(variances)) @ weights
    np.testing.assert_allclose(density, expected / expected.sum(), atol=1e-4)


@pytest.mark.parametrize("histogram", [np.zeros(48), (GRID == 7) * 500, (GRID == 0) * 1, np.full(48, 1e6)])
def test_empty_constant_and_huge_histograms_give_a_density(histogram):
    _, density = fit(histogram, 8)
    assert density.min() > 0
    assert density.sum() == pytest.approx(1, abs=1e-4)


def test_separation_is_one_minus_the_overlap(random):
    density, out = random.dirichlet(np.ones(48), (2, 3)).astype(np.float32), np.zeros((2, 3, 3), np.float32)
    gmm.separations(density, np.ones((2, 3), bool), out)
    np.testing.assert_allclose(
        out, 1 - np.minimum(density[:, :, None], density[:, None]).sum(axis=3), atol=1e-6
    )


def test_drift_is_the_scaled_kolmogorov_smirnov_statistic(random):
    old, new, out = random.integers(40, size=300), random.integers(48, size=100), np.empty((1, 1), np.float32)
    gmm.drifts(*(np.float32([[np.bincount(each, minlength=48)]]) for each in (old, new)), out)
    assert out[0, 0] == pytest.approx(stats.ks_2samp(old, new).statistic * np.sqrt(300 * 100 / 400), rel=1e-5)


def test_pair_errors_weigh_both_groups_equally(random):
    evidence, out = random.integers(4, size=(3, 100)).astype(np.float32), np.empty((3, 3))
    gmm.pair_errors(evidence, STARTS, out)
    for a, b in combinations(range(3), 2):
        assert out[a, b] == out[b, a] == pytest.approx(balanced_error(evidence[a] - evidence[b], a, b))


def test_the_error_with_each_feature_added(random):
    lead, ratios = (random.integers(-3, 4, size).astype(np.float32) for size in (100, (5, 49)))
    bins, out = random.integers(49, size=(5, 100)).astype(np.uint8), np.empty(5)
    gmm.errors_if_added(lead, bins, ratios, STARTS, 2, 0, out)
    assert out == pytest.approx([balanced_error(lead + ratios[f, bins[f]], 2, 0) for f in range(5)])


def test_neighbourliness_is_the_balanced_share_of_a_rows_own_group(random):
    old, new = random.normal(GROUPS, 1, (2, 100)).astype(np.float32)
    squares = (old[:, None] - old) ** 2 + np.diag(np.full(100, 1e6, np.float32))
    weights = (squares + (new[:, None] - new) ** 2 + 0.2) ** -4.0 / np.bincount(GROUPS)[GROUPS]
    logs = np.log((weights * (GROUPS[:, None] == GROUPS)).sum(axis=1) / weights.sum(axis=1) + 0.1)
    expected = np.mean([logs[group == GROUPS].mean() for group in range(3)])
    assert gmm.neighbourliness(squares, new, STARTS, 0.2) == pytest.approx(expected, rel=1e-4)


def test_likeness_is_the_squared_correlation_where_both_are_present(random):
    bins, out = random.integers(49, size=(4, 300)).astype(np.uint8), np.empty(4, np.float32)
    bins[1, :200], bins[3] = bins[0, :200], 5
    gmm.likeness(bins, 0, out)
    both = (bins < gmm.MISSING) & (bins[0] < gmm.MISSING)
    expected = [np.corrcoef(bins[0, both[f]], bins[f, both[f]])[0, 1] ** 2 for f in range(3)]
    assert out == pytest.approx([*expected, 0], abs=1e-6)
