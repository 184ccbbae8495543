import numpy as np
import pytest
from scipy import stats

from lampyr import GmmSelector

Y = np.repeat([0, 1, 2, 3], 300)


def table(random, *means, noise=3):
    """A column for each list of group means, then some of noise."""
    columns = [np.array(each)[Y] for each in means] + [np.zeros(len(Y))] * noise
    return np.column_stack(columns) + random.normal(size=(len(Y), len(columns)))


def test_separation_is_one_minus_twice_the_bayes_error(random):
    y = np.repeat([0, 1], 4000)
    separation = GmmSelector(1).fit(random.normal(2.0 * y)[:, None], y).mixtures_.separation
    assert separation[0, 0, 1] == pytest.approx(1 - 2 * stats.norm.cdf(-1), abs=0.03)


def test_a_group_with_two_heaps_is_told_from_one_between_them(random):
    y = np.repeat([0, 1], 500)
    X = np.column_stack([0.5 * y, (1 - y) * random.choice([-6, 6], 1000)]) + random.normal(size=(1000, 2))
    assert GmmSelector(1, shortlist=1).fit(X, y).selected_.tolist() == [1]


def test_the_core_takes_the_best_overall_and_then_serves_the_hardest_pair(random):
    X = table(random, [0, 9, 0, 0], [0, 0, 0, 3], [0, 4, 12, 12], [0, 0, 12, 12])
    assert GmmSelector(3, shortlist=1).fit(X, Y).selected_.tolist()[:2] == [2, 1]


@pytest.mark.parametrize(
    "copy", [lambda x, r: x, lambda x, r: np.exp(-x), lambda x, r: 9 * x + r.normal(size=len(x))]
)
def test_a_copy_is_not_chosen(random, copy):
    X = table(random, [0, 2, 4, 6], [0, 0.6, 0, 0.6])
    chosen = GmmSelector(2).fit(np.column_stack([X, copy(X[:, 0], random)]), Y).selected_
    assert sorted(chosen % 5) == [0, 1]


def test_an_inseparable_pair_does_not_take_every_slot(random):
    X = table(random, [0, 0, 2, 2], [0, 0, 0, 2], [0, 0, 2, 0], noise=300)
    selector = GmmSelector(3).fit(X, Y)
    assert sorted(selector.selected_) == [0, 1, 2]
    assert selector.hardest_pair_ == (0, 1)
    assert selector.hardest_error_ == pytest.approx(0.5, abs=0.1)


def test_once_the_groups_are_apart_a_weak_signal_still_beats_noise(random):
    X = table(random, [0, 30, 60, 90], [0, 0, 2, 2], noise=9)
    assert GmmSelector(2).fit(X, Y).selected_.tolist() == [0, 1]


def test_the_expected_error_is_near_that_on_new_rows(random):
    means = [0, 2, 4, 6], [0, 2, 0, 2]
    selector = GmmSelector(2).fit(table(random, *means), np.array(list("abcd"))[Y])
    wrong = selector.predict(table(random, *means)) != np.array(list("abcd"))[Y]
    assert selector.errors_[-1] == pytest.approx(wrong.mean(), abs=0.03)


def test_an_unchanged_window_refits_nothing_and_drift_refits_what_moved(random):
    means = [0, 2, 4, 6], [0, 2, 0, 2]
    selector = GmmSelector(3, warm_start=True).fit(table(random, *means), Y)
    assert selector.refitted_.all()
    assert not selector.fit(table(random, *means), Y).refitted_.any()
    selector.fit(table(random, *means, [0, 0, 0, 5], noise=2), Y)
    assert np.argwhere(selector.refitted_).tolist() == [[2, 3]]
    assert 2 in selector.selected_


def test_a_new_group_is_the_only_one_fitted(random):
    X = table(random, [0, 2, 4, 6])
    selector = GmmSelector(2, warm_start=True).fit(X[Y != 1], Y[Y != 1])
    assert selector.fit(X, Y).refitted_.any(axis=0).tolist() == [False, True, False, False]


def test_missing_constant_and_empty_columns_are_chosen_last(random):
    X = table(random, [0, 3, 6, 9], noise=1)
    X[random.random(len(X)) < 0.3, 0] = np.nan
    X = np.column_stack([np.ones(len(X)), np.full(len(X), np.nan), X])
    selector = GmmSelector(9).fit(X, Y)
    assert selector.selected_.tolist() == [2, 3, 0, 1]
    np.testing.assert_array_equal(selector.transform(X), X[:, [2, 3, 0, 1]])


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (np.zeros(300), "only one group"),
        (np.zeros(3), "one label for each"),
        (np.full(300, np.nan), "NaN"),
        (np.arange(300), "limit"),
    ],
)
def test_bad_labels_say_why(y, cause):
    with pytest.raises(ValueError, match=cause):
        GmmSelector().fit(np.ones((300, 2)), y)
