import math
import sys
from collections import Counter
from itertools import combinations_with_replacement, product

import numpy as np
import pytest

from edge.cores.cooccurrence import PairCounts
from kernels.cooccurrence import EVENTS
from lampyr import CooccurrenceMatrix

CHECK = ["AB", "AB", "ABC", "AC", "AD", "BE", "BE", "AD"]


def filled(events, capacity=256):
    matrix = CooccurrenceMatrix(capacity)
    for event in events:
        matrix.add(list(event))
    return matrix


def true_counts(events):
    return Counter(pair for event in events for pair in product(set(event), repeat=2))


def obvious_selection(events, m):
    counts, items = true_counts(events), list(dict.fromkeys(item for event in events for item in event))

    def top(a, n):
        return [b for b in sorted(items, key=lambda b: (-counts[a, b], b != a)) if counts[a, b]][:n]

    hub = max(items, key=lambda a: counts[a, a])
    for n in range(min(math.ceil(math.sqrt(m)), len(items)), len(items) + 1):
        found = list(dict.fromkeys(top(hub, n) + [b for a in top(hub, n) for b in top(a, n)]))
        if len(found) >= m:
            break
    return found[:m]


def test_the_check_values():
    pairs = PairCounts.empty(8)
    for event in CHECK:
        pairs.add(np.array([0, len(event)]), np.array([ord(item) for item in event]))
    found = ["".join(map(chr, pairs.keys[pairs.neighbourhood(pairs.used(), width)])) for width in (1, 2, 3)]
    assert found == ["A", "AB", "ABCE"]
    assert [filled(CHECK).select(m) for m in (2, 3, 4, 9)] == [
        list("AB"),
        list("ABC"),
        list("ABCE"),
        list("ABCDE"),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_counts_and_selection_match_the_obvious_way(seed):
    random = np.random.default_rng(seed)
    events = [(random.integers(15, size=random.integers(1, 12)) * 64).tolist() for _ in range(seed * 2 + 1)]
    bulk, truth = CooccurrenceMatrix(15), true_counts(events)
    bulk.add_many(np.cumsum([0, *map(len, events)]), np.concatenate(events))
    for matrix in (bulk, filled(events, 15)):
        assert all(matrix.count(a, b) == truth[a, b] for a, b in product(range(0, 1024, 64), repeat=2))
        assert [matrix.select(m) for m in range(1, 17)] == [
            obvious_selection(events, m) for m in range(1, 17)
        ]
        assert matrix.error_bound == 0


@pytest.mark.parametrize(("seed", "capacity"), [(0, 256), (1, 256), (2, 16), (3, 1)])
def test_past_capacity_the_top_items_stay_and_the_error_bound_holds(seed, capacity):
    random = np.random.default_rng(seed)
    rare = random.permutation(100_000).reshape(-1, 4) + 1000
    events = np.hstack([rare, random.zipf(1.5, (len(rare), 4)) % 1000])
    matrix = CooccurrenceMatrix(capacity)
    size = matrix.nbytes
    matrix.add_many(np.arange(0, events.size + 1, 8), events.ravel())
    truth = true_counts(events[:, 4:].tolist())
    assert matrix.nbytes == size
    assert 0 < matrix.error_bound <= events.size / capacity
    for a, b in combinations_with_replacement(range(40), 2):
        assert 0 <= truth[a, b] - matrix.count(a, b) <= matrix.error_bound
    if capacity == 256:
        assert matrix.select(3) == [1, 2, 3]


def test_named_items_that_were_replaced_take_no_memory():
    matrix = filled((("common", f"item {number}") for number in range(20_000)), capacity=16)
    assert sys.getsizeof(matrix._keys) < 4000
    assert matrix.count("common", "common") == 20_000


def test_counters_halve_before_they_would_wrap():
    pairs = PairCounts.empty(1)
    pairs.add(np.array([0, 1]), np.array([5]))
    pairs.counts[0] = pairs.totals[EVENTS] = 2**32 - 2
    pairs.add(np.arange(4), np.array([5, 5, 5]))
    assert pairs.counts[0] == 2**31 + 2


def test_any_hashable_is_an_item_and_an_unseen_one_counts_zero():
    matrix = filled([[-1, "a", (1, 2), 2**70, np.int32(3)], []])
    assert [matrix.count(-1, other) for other in ("a", (1, 2), 2**70, 3, "b", -2)] == [1, 1, 1, 1, 0, 0]
    assert CooccurrenceMatrix().select(3) == []


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda m: m.add("hot"), "single string"),
        (lambda m: m.add_many([0, 3], [1, 2]), "within the 2 indices"),
        (lambda m: m.add_many([0, 2, 1], [1, 2]), "never fall"),
        (lambda m: m.add_many([0, 1], [-1]), "negative"),
        (lambda m: m.add_many([0, 1], [0.5]), "integers"),
        (lambda m: m.select(0), "at least 1"),
        (lambda m: CooccurrenceMatrix(10**6), "capacity"),
    ],
)
def test_misuse_says_why(misuse, cause):
    with pytest.raises(ValueError, match=cause):
        misuse(CooccurrenceMatrix())
