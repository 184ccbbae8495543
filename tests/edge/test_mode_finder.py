import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from lampyr import ModeFinder
from tests.support import two_states
from tools import panels

ROWS = 2000
NOISES = {
    "gaussian": lambda random, size: random.normal(size=size),
    "uniform": lambda random, size: random.random(size),
    "log-normal": lambda random, size: random.lognormal(size=size),
    "rounded": lambda random, size: random.normal(size=size).round(),
}
NUISANCES = {
    "glitches": lambda r, x: np.where(r.random(ROWS) < 0.03, -127, x),
    "lost points": lambda r, x: np.where(r.random(ROWS) < 0.03, x * 100, x),
    "wild values": lambda r, x: np.where(r.random(ROWS) < 0.01, 10.0 ** r.integers(3, 300, ROWS), x),
    "missing": lambda r, x: np.where(r.random(ROWS) < 0.4, np.nan, x),
    "infinite": lambda r, x: np.where(r.random(ROWS) < 0.1, np.inf, x),
    "dead": lambda r, x: np.full(ROWS, np.nan),
    "stuck at the end": lambda r, x: np.where(np.arange(ROWS) > 1300, 85, x),
    "stuck from the start": lambda r, x: np.where(np.arange(ROWS) < 700, 85, x),
    "two steps": lambda r, x: 20 + 0.5 * (r.random(ROWS) < 0.4),
    "jittery steps": lambda r, x: x.round() + r.choice([0, 0.004, -0.003], ROWS),
    "flag": lambda r, x: np.arange(ROWS) // 333 % 2,
    "clock with a gap": lambda r, x: np.arange(ROWS) + 1e6 * (np.arange(ROWS) > 900),
    "cycle count": lambda r, x: np.arange(ROWS) % 170,
    "device ids": lambda r, x: r.choice([101, 102, 103], ROWS),
    "unit numbers": lambda r, x: np.arange(ROWS) // 600,
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("dimensions", [1, 2, 3, 8, 32])
def test_noise_is_one_mode(random, noise, dimensions):
    for rows in (60, 400, 3000):
        assert ModeFinder().fit(NOISES[noise](random, (rows, dimensions))).n_modes_ == 1


@pytest.mark.parametrize("nuisance", NUISANCES)
@pytest.mark.parametrize("dwell", [ROWS, 130])
def test_a_nuisance_channel_neither_makes_nor_hides_modes(random, nuisance, dwell):
    X, state = two_states(random, ROWS, dwell, channels=2)
    finder = ModeFinder().fit(np.column_stack([X, NUISANCES[nuisance](random, random.normal(20, 1, ROWS))]))
    known = finder.labels_ >= 0
    assert finder.n_modes_ == state.max() + 1
    assert known.mean() > 0.95
    assert adjusted_rand_score(state[known], finder.labels_[known]) == 1


def test_missing_readings_in_every_channel_make_no_modes(random):
    X, state = two_states(random, ROWS, channels=6)
    X[random.random(X.shape) < 0.25] = np.nan
    assert adjusted_rand_score(state, ModeFinder().fit_predict(X)) > 0.99


def test_finer_splits_are_found_inside_coarse_ones(random):
    level = random.choice([0, 10, 200, 210], ROWS)
    assert (
        adjusted_rand_score(level, ModeFinder().fit_predict(level[:, None] + random.normal(size=(ROWS, 3))))
        == 1
    )


def test_one_telling_channel_among_many(random):
    X, level = random.normal(size=(ROWS, 30)), random.choice([0, 15, 30], ROWS)
    X[:, 7] = X[:, 7].round() + level
    assert adjusted_rand_score(level, ModeFinder().fit_predict(X)) > 0.99


@pytest.mark.parametrize("count", [3, 5, 8])
@pytest.mark.parametrize(("gap", "noise"), [(20, 1), (100, 1), (850, 0)])
def test_many_settings_of_one_channel(random, count, gap, noise):
    level = np.arange(6000) // 100 % count
    X = np.column_stack([random.normal(level * gap, noise), random.normal(size=6000)])
    assert adjusted_rand_score(level, ModeFinder().fit_predict(X)) > 0.99


def test_a_sensor_that_saturates_again_and_again_shows_a_mode(random):
    high = np.arange(ROWS) // 200 % 2
    X = np.column_stack([np.where(high, 10, random.normal(4, 0.1, ROWS)), random.normal(size=ROWS)])
    assert adjusted_rand_score(high, ModeFinder().fit_predict(X)) == 1


def test_a_row_that_lacks_the_telling_channel_is_in_no_mode(random):
    X, _ = two_states(random, ROWS, channels=1)
    X[random.random(ROWS) < 0.3] = np.nan
    assert (
        (ModeFinder().fit_predict(np.column_stack([X, random.normal(size=ROWS)])) < 0) == np.isnan(X[:, 0])
    ).all()


def test_a_diffuse_cloud_beside_a_tight_one(random):
    X = np.vstack([random.normal(0, 0.05, (1700, 5)), random.normal(4, 1.2, (300, 5))])
    assert adjusted_rand_score(np.arange(ROWS) >= 1700, ModeFinder().fit_predict(X)) > 0.97


def test_more_modes_than_one_swarm_looks_for():
    X, y = make_blobs(3000, 10, centers=14, random_state=3)
    assert adjusted_rand_score(y, ModeFinder().fit_predict(X * np.logspace(-3, 6, 10))) > 0.99


def test_a_few_far_rows_belong_to_no_mode(random):
    X, _ = two_states(random, ROWS)
    X[500:510] += 500
    finder = ModeFinder().fit(X)
    assert finder.n_modes_ == 2
    assert np.flatnonzero(finder.labels_ < 0).tolist() == list(range(500, 510))


@pytest.mark.parametrize(
    "X", [np.ones((50, 3)), [[1], [2]], np.full((50, 2), np.nan), np.arange(99.0)[:, None]]
)
def test_with_nothing_to_go_on_there_is_one_mode(X):
    assert set(ModeFinder().fit_predict(X)) == {0}


def test_real_regimes(data):
    tables = panels.clustering(seed=50)
    for name, least in (("C-MAPSS", 0.95), ("Tennessee Eastman", 0.95), ("room-occupancy", 0.7)):
        X, y = tables[name]
        assert adjusted_rand_score(y, ModeFinder().fit_predict(X)) >= least
    X, y = panels.tennessee(0, 1, 6)  # in time order, d06's shutdown freezes twenty sensors
    assert adjusted_rand_score(y, ModeFinder().fit_predict(X)) >= 0.95
    assert ModeFinder().fit(panels.tennessee_file(0)).n_modes_ == 1


def test_a_long_table_keeps_a_brief_mode_a_counter_and_a_stuck_sensor(random):
    X = np.column_stack([random.normal(50, 1, (200_000, 3)), np.arange(200_000)])
    X[150_000:156_000, 0] += 30
    X[20_000:40_000, 1], X[77, 2] = 85, np.inf
    finder = ModeFinder().fit(X)
    assert (finder.n_modes_, finder.ignored_.tolist()) == (2, [3])
    assert np.mean(finder.labels_ == (X[:, 0] > 65)) > 0.999


def test_a_long_table_s_few_switches_are_seen_to_be_switches(random):
    centres = np.array([[22, -15], [29, -28], [-10, -26], [10, 16]])
    X = random.normal(size=(1_000_000, 2)) + centres[np.arange(1_000_000) // 50_000 % 4]
    assert ModeFinder().fit(X).n_modes_ == 4
