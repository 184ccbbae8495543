import numpy as np
import pytest
from scipy import stats

from kernels import modes


def gap(values):
    out = np.empty((1, 3))
    modes.find_gaps(np.sort(values)[None], np.array([np.inf]), 10, out)
    return out[0]


def profile(rows):
    out = np.empty((7, rows.shape[1]))
    modes.describe(np.sort(rows.T).copy(), out)
    return out


def test_a_gap_is_measured_in_the_spreads_of_the_heaps_beside_it(random):
    certainty, distance, cut = gap(
        np.concatenate([random.normal(0, 1, 700), random.normal(12, 2, 300), [np.nan]])
    )
    assert certainty > 10
    assert distance == pytest.approx(12 / 1.5, rel=0.1)
    assert 2.5 < cut < 8


@pytest.mark.parametrize(
    "values",
    [stats.norm.ppf(np.linspace(0.001, 0.999, 999)), np.ones(99), np.full(99, np.nan), np.arange(5.0)],
)
def test_one_heap_or_none_has_no_gap(values):
    assert gap(values)[modes.CERTAINTY] == 0


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([30] * 40 + [30.997] + [31] * 40 + [32] * 40, 1),
        ([0] * 100 + [419] * 5 + list(range(500, 560)), 1),
        ([7] * 50, 0),
    ],
)
def test_steps_by_hand(values, step):
    steps = np.empty(1)
    modes.find_steps(np.array([values], float), steps)
    assert steps[0] == pytest.approx(step, abs=0.01)


def test_gaps_are_filled_from_the_nearest_donor(random):
    rows, donors = random.normal(size=(20, 4)), random.normal(size=(50, 4))
    nearest = ((rows[:, None, 1:] - donors[:, 1:]) ** 2).sum(axis=2).argmin(axis=1)
    rows[:, 0] = np.nan
    modes.fill_gaps(rows, donors.T.copy())
    assert (rows[:, 0] == donors[nearest, 0]).all()


def test_a_normal_column_has_its_deviation_for_every_spread(random):
    rows = np.column_stack([random.normal(5, 2, 20_000), np.full(20_000, np.nan)])
    found = profile(rows)
    assert found[: modes.BELOW, 0] == pytest.approx(np.quantile(rows[:, 0], [0.1, 0.9, 0.5]), abs=0.01)
    assert found[modes.BELOW :, 0] == pytest.approx(2, rel=0.05)
    assert np.isnan(found[:, 1]).all()


def test_assignment_matches_its_definition(random):
    centres = np.array([[0.0, 0, 0], [5, 4, 0.5]])
    profiles = np.stack([np.vstack([[centre] * 3, np.ones((4, 3))]) for centre in centres])
    bounds = np.stack([[centre - 3, centre + 3, np.ones(3), np.ones(3)] for centre in centres])
    rows, labels = random.normal(2, 4, (500, 3)), np.empty(500, np.int64)
    rows[0] = np.nan
    modes.assign(rows, profiles, bounds, labels)
    offsets = rows[:, None] - centres
    reached = (np.maximum(np.abs(offsets) - 3, 0) ** 2).sum(axis=2) <= 9
    likelihood = stats.t.pdf(offsets[:, :, :2], 5).prod(
        axis=2
    )  # the third column tells the two apart too little
    expected = np.where(reached.any(axis=1), (likelihood * reached).argmax(axis=1), modes.UNKNOWN)
    assert labels.tolist() == [modes.EMPTY, *expected[1:]]


def test_the_account_of_modes_matches_counting(random):
    labels, seconds = (
        random.choice([-2, -1, 0, 4, 9], 60).repeat(random.integers(1, 5, 60)),
        random.random(240),
    )
    current, uses, known = np.array([7]), np.zeros((2, 2)), np.append(7, labels[labels >= 0])
    assert modes.account(labels, seconds, np.array([4, 9]), current, uses) == np.count_nonzero(np.diff(known))
    assert current == known[-1]
    np.testing.assert_allclose(
        uses, [[(labels == id).sum(), seconds[: len(labels)] @ (labels == id)] for id in (4, 9)]
    )
