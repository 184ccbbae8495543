import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score, silhouette_score

from lampyr import FireflyClustering


def test_iris_reaches_the_check_value():
    model = FireflyClustering().fit(load_iris().data)
    assert model.n_clusters_ == 2
    assert model.silhouette_ >= 0.6858


@pytest.mark.parametrize("k", range(2, 9))
def test_the_count_with_the_best_silhouette_is_chosen(k):
    X, y = make_blobs(900, centers=12 * np.eye(k), random_state=k)
    model = FireflyClustering().fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    assert model.silhouette_ == pytest.approx(silhouette_score(X, model.labels_), abs=1e-5)
    assert (X[model.medoid_indices_] == model.cluster_centers_).all()


def test_all_rows_are_clustered_by_a_sample():
    X, y = make_blobs(50_000, centers=12 * np.eye(3), random_state=0)
    assert adjusted_rand_score(y, FireflyClustering(3).fit_predict(X)) == 1


def test_a_glitch_is_no_cluster():
    X, y = make_blobs(500, centers=8 * np.eye(2), random_state=0)
    X[0] = 500
    assert adjusted_rand_score(y[1:], FireflyClustering().fit(X).labels_[1:]) > 0.9


def test_a_warm_start_finds_the_same_clusters_with_fewer_counts_tried(monkeypatch):
    X, y = make_blobs(2000, centers=12 * np.eye(5), random_state=0)
    model, tried, seed = FireflyClustering(warm_start=True).fit(X[:1000]), [], FireflyClustering._seed
    monkeypatch.setattr(FireflyClustering, "_seed", lambda *given: tried.append(given[3]) or seed(*given))
    assert adjusted_rand_score(y[1000:], model.fit(X[1000:]).labels_) == 1
    assert tried == [4, 5, 6]


def test_equal_rows_are_one_cluster_and_cannot_be_more():
    model = FireflyClustering().fit(np.ones((20, 3)))
    assert (model.n_clusters_, model.silhouette_, model.labels_.any()) == (1, 0, False)
    assert FireflyClustering().fit([[0], [0], [0], [1], [1], [1]] * 9).n_clusters_ == 2
    with pytest.raises(ValueError, match="too few distinct rows"):
        FireflyClustering(3).fit([[0], [0], [1], [1]])


@pytest.mark.parametrize("rows", range(3, 9))
def test_a_handful_of_rows(random, rows):
    X = random.normal(size=(rows, 2))
    assert set(FireflyClustering(rows).fit(X).labels_) == set(range(rows))
    assert len(set(FireflyClustering().fit(X).labels_)) >= 2


def test_nan_is_refused_with_its_place():
    with pytest.raises(ValueError, match="row 1, column 0"):
        FireflyClustering().fit([[1], [np.nan], [3]])
