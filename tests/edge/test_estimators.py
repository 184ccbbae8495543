"""What the three estimators promise alike."""

import pickle

import numpy as np
import pytest

from lampyr import FireflyClustering, GmmSelector, ModeFinder
from tests.support import two_states

pytestmark = pytest.mark.parametrize("kind", [FireflyClustering, GmmSelector, ModeFinder])


def test_the_same_seed_gives_the_same_answer_from_any_kind_of_array(kind, random):
    X, y = two_states(random, 1500)
    original, first = X.copy(), kind().fit(X, y).predict(X)
    for table in (X.tolist(), np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2]):
        assert (kind().fit(table, y).predict(table) == first).all()
    assert (original == X).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e12)])
def test_units_and_offsets_do_not_matter(kind, random, scale, offset):
    X, y = two_states(random, 400)
    X = np.column_stack([X * scale + offset, np.zeros(400)])
    assert (kind().fit(X, y).predict(X) == y).mean() in (0, 1)


def test_a_copy_predicts_alike(kind, random):
    X, y = two_states(random, 300)
    model = kind().fit(X, y)
    assert (pickle.loads(pickle.dumps(model)).predict(X) == model.predict(X)).all()
    assert len(model.predict(X[:0])) == 0


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ([1, 2, 3], "reshape"),
        (np.ones((3, 2, 2)), "shape"),
        (np.ones((3, 0)), "shape"),
        ([[1]], "too few rows"),
        ([["a"]], "numbers"),
        ([[1], [1, 2]], "numbers"),
    ],
)
def test_a_bad_table_says_why(kind, X, cause):
    with pytest.raises(ValueError, match=cause):
        kind().fit(X, [0, 1, 0])


def test_predict_needs_a_fit_of_the_same_width(kind, random):
    with pytest.raises(ValueError, match="not fitted"):
        kind().predict([[1]])
    with pytest.raises(ValueError, match="fitted on 4"):
        kind().fit(*two_states(random, 100)).predict([[1]])
