import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import silhouette_score

from kernels import firefly


def distances(points):
    return cdist(points, points).astype(np.float32)


def ratios(distance):
    out = np.empty(len(distance), np.float32)
    firefly.ratios(distance, out)
    return out


def state():
    return np.array([1], np.uint64)


def brightness(distance, medoids):
    return silhouette_score(distance, distance[medoids].argmin(axis=0), metric="precomputed")


def fly(distance, swarm, budget, least=1, target=1.0, patience=10**6):
    light = np.empty(len(swarm))
    moves = firefly.fly(
        distance, float(distance.mean()), least, target, patience, budget, swarm, light, state()
    )
    return light, moves


@pytest.mark.parametrize("shape", [(1, 4), (7, 4), (130, 12)])
def test_distances_match_scipy(random, shape):
    points, out = random.normal(size=shape).astype(np.float32), np.empty((shape[0],) * 2, np.float32)
    firefly.distances(points.T.copy(), out)
    np.testing.assert_allclose(out, distances(points), rtol=1e-5)


def test_ratios_follow_the_definition_and_the_iris_check_values():
    distance = distances(load_iris().data)
    found = ratios(distance)
    np.testing.assert_allclose(found, (distance / distance.sum(axis=1, keepdims=True)).sum(axis=0), rtol=1e-5)
    assert (found.min(), found.max()) == pytest.approx((0.6976, 1.5511), abs=1e-4)


@pytest.mark.parametrize("k", [2, 3, 8, 30])
@pytest.mark.parametrize("budget", [0, 300])
def test_brightness_is_the_silhouette_before_and_after_moves(random, k, budget):
    distance = distances(random.normal(size=(90, 3)))
    swarm = np.array([random.choice(90, k, replace=False) for _ in range(4)])
    light, _ = fly(distance, swarm, budget)
    assert light == pytest.approx([brightness(distance, medoids) for medoids in swarm], abs=1e-4)


def test_a_cluster_under_the_least_size_is_dimmer_than_any_other_solution(random):
    distance = distances(np.vstack([random.normal(size=(50, 2)), [[99, 99]]]))
    assert fly(distance, np.array([[0, 50]]), 0, least=2)[0][0] < -1


def test_seeding_refines_the_smallest_ratios_out_of_one_cluster():
    distance = distances(load_iris().data)
    swarm, light = np.argsort(ratios(distance))[None, :3].copy(), np.empty(1)
    assert brightness(distance, swarm[0]) == pytest.approx(0.13, abs=0.01)
    firefly.seed(distance, ratios(distance), 1, 1, swarm, light, state())
    assert light[0] == pytest.approx(brightness(distance, swarm[0]), abs=1e-5)
    assert light[0] > 0.45


def test_draws_go_by_the_inverse_of_the_ratio():
    distance, ratio = distances(np.arange(3.0)[:, None]), np.array([1, 2, 4], np.float32)
    swarm = np.empty((3000, 3), np.int64)
    firefly.seed(distance, ratio, 1, 0, swarm, np.empty(3000), state())
    assert np.bincount(swarm[:, 0]) / 3000 == pytest.approx([4 / 7, 2 / 7, 1 / 7], abs=0.03)
    assert (np.sort(swarm) == [0, 1, 2]).all()


def test_no_firefly_gets_dimmer_and_a_bright_one_draws_the_others():
    points, blobs = make_blobs(64, 8, centers=8, cluster_std=0.2, random_state=1)
    distance, best = distances(points), [np.flatnonzero(blobs == blob)[0] for blob in range(8)]
    poor = np.flatnonzero(blobs == 0)
    led, alone = np.array([best] + [poor] * 20), np.array([poor] * 21)
    before, _ = fly(distance, led, 0)
    after, _ = fly(distance, led, 21 * 12)
    assert (after >= before).all()
    assert after[1:].mean() > fly(distance, alone, 21 * 12)[0].mean()


def test_the_search_stops_at_the_target_on_stagnation_or_at_the_budget(random):
    distance = distances(random.normal(size=(60, 2)))
    swarm = np.array([[0, 1], [2, 3]])
    assert fly(distance, swarm.copy(), 500, target=-1)[1] == 0
    assert 5 <= fly(distance, swarm.copy(), 500, patience=5)[1] < 500
    assert fly(distance, swarm.copy(), 500)[1] == 500


def test_points_go_to_the_nearest_centre(random):
    points, centres, labels = (
        random.normal(size=(200, 5)),
        random.normal(size=(6, 5)),
        np.empty(200, np.int64),
    )
    firefly.assign(points, centres, labels)
    assert (labels == cdist(points, centres).argmin(axis=1)).all()
