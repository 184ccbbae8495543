"""Modes over time, through the analyzer."""

import numpy as np
import pytest

from edge.model import Model, Order
from edge.modes.tracker import MAX_MODES
from edge.settings import Span
from gateway.state.packing import pack, unpack
from tests.support import Stream, two_states
from tools import panels


def at(random, level, rows):
    return random.normal(level, 1, (rows, 4))


def unknown(summaries):
    return [summary.events[-1].rows > 0 for summary in summaries]


def ids(summary):
    return [use.id for use in summary.modes.uses]


@pytest.fixture
def learned(random):
    """A stream that knows modes 0, at 100, and 1, at 120."""
    stream = Stream()
    assert not stream.feed(two_states(random, 1000)[0])[-1].modes.learning
    return stream


def test_it_says_that_it_is_learning_until_it_has_enough(random):
    summaries = Stream(window=20).feed(at(random, 0, 400))
    assert [summary.modes.learning for summary in summaries] == [True] * 15 + [False] * 5
    assert summaries[0].modes.uses == ()


def test_the_learning_period_can_be_set(random):
    summaries = Stream(window=20, period=60, learn=Span.parse("10h")).feed(at(random, 0, 700))
    assert sum(summary.modes.learning for summary in summaries) == 31


def test_time_changes_and_traits(learned, random):
    (summary,) = learned.feed(np.vstack([at(random, 100, 10), at(random, 120, 15), at(random, 100, 25)]))
    assert [(use.id, use.rows, use.seconds) for use in summary.modes.uses] == [(0, 35, 35), (1, 15, 15)]
    assert (summary.modes.current, summary.modes.changes) == (0, 2)
    trait = summary.modes.known[1].traits[0]
    assert (trait.low, trait.typical, trait.high) == pytest.approx((118.7, 120, 121.3), abs=0.4)


def test_a_fault_is_reported_at_once_then_flagged_at_every_entry_until_accepted(learned, random):
    fault = learned.feed(np.vstack([at(random, 100, 45), at(random, 160, 255)]))
    assert unknown(fault) == [True] * 3 + [False] * 3
    assert fault[0].modes.current is None
    assert sum(summary.events[-1].onsets for summary in fault) == 1
    visits = np.vstack([at(random, level, 25) for level in (100, 160)] * 3)
    total = learned.total(visits)
    assert [(info.id, info.accepted, use.entries) for info, use in total.modes.described] == [
        (0, True, 0),
        (2, False, 3),
    ]
    learned.analyzer.obey(Order("accept", 2, "flushing"))
    info, use = learned.total(visits).modes.described[1]
    assert (info.accepted, info.name, use.entries) == (True, "flushing", 0)


def test_a_machine_with_exact_readings_that_stops_dead_is_unknown(random):
    running = np.arange(1000) < 800
    summaries = Stream().feed(np.column_stack([1450 * running, 7.5 * running, random.normal(size=1000)]))
    assert unknown(summaries).index(True) == 16


def test_glitches_are_in_no_mode_and_raise_nothing(learned, random):
    rows = at(random, 100, 5000)
    rows[::40, 1] = 9999
    total = learned.total(rows)
    assert (total.unassigned, total.events[-1].rows, len(total.modes.known), total.modes.changes) == (
        125,
        0,
        2,
        0,
    )


def test_a_stuck_sensor_is_reported_and_makes_no_mode(learned, random):
    rows = at(random, 100, 1000)
    rows[:, 2] = 850
    last = learned.feed(rows)[-1]
    assert (last.stuck, ids(last), len(last.modes.known)) == (("c2",), [0], 2)


def test_slow_drift_is_reported_and_the_unused_mode_is_still_known(learned, random):
    days = at(random, 100, 20_000)
    days[:, 0] += np.linspace(0, 30, len(days))
    summaries = learned.feed(days) + learned.feed(at(random, 120, 200) + np.array([30, 0, 0, 0]))
    assert not any(unknown(summaries))
    assert summaries[399].modes.uses[0].shifts == {"c0": pytest.approx(30, abs=1.5)}
    assert summaries[399].modes.uses[0].drift > 10
    assert ids(summaries[-1]) == [1]


def test_a_reading_that_runs_away_is_not_taken_for_a_counter(learned, random):
    rows = at(random, 100, 3000)
    rows[:, 0] = 100 + np.arange(3000) * 2
    summaries = learned.feed(rows)
    assert unknown(summaries)[0]
    assert 0 not in ids(summaries[-1])


def test_ids_and_names_survive_a_restart_with_the_channels_in_another_order(learned, random):
    learned.analyzer.obey(Order("name", 1, "boost"))
    restarted = Stream(model=unpack(pack(learned.analyzer.model), Model))
    (summary,) = restarted.feed(at(random, [120, 120, 120, 120], 50), ["c3", "c1", "c0", "c2"])
    assert not summary.modes.learning
    assert [(info.id, info.name) for info, _ in summary.modes.described] == [(1, "boost")]


def test_a_restored_model_scores_alike(learned, random):
    rows = np.vstack([two_states(random, 300)[0], at(random, 160, 300)])
    restarted = Stream(model=unpack(pack(learned.analyzer.model), Model))
    for a, b in zip(learned.feed(rows), restarted.feed(rows), strict=True):
        assert (ids(a), a.events, a.modes.known) == (ids(b), b.events, b.modes.known)


def test_a_channel_that_comes_late_changes_no_mode(learned, random):
    total = learned.total(np.column_stack([two_states(random, 2000)[0], random.normal(size=2000)]))
    assert (ids(total), total.unassigned, len(total.channels)) == ([0, 1], 0, 5)


def test_a_board_with_all_new_channels_is_unknown_and_then_learned(learned, random):
    summaries = learned.feed(at(random, 5, 400), list("wxyz"))
    assert unknown(summaries)[0]
    assert [(info.id, info.accepted, use.rows) for info, use in summaries[-1].modes.described] == [
        (2, False, 50)
    ]


def test_frozen_learning_never_takes_in_a_fault(learned, random):
    learned.analyzer.obey(Order("freeze"))
    assert all(unknown(learned.feed(at(random, 160, 1000))))


def test_a_reset_learns_afresh_under_new_ids(learned, random):
    learned.analyzer.obey(Order("reset"))
    summaries = learned.feed(at(random, 160, 600))
    assert summaries[0].modes.learning
    assert [(info.id, info.accepted) for info in summaries[-1].modes.known] == [(2, True)]


def test_the_number_of_modes_and_the_memory_are_bounded(learned, random):
    for level in range(1, 45):
        last = learned.feed(at(random, 100 * 1.5**level, 200) * 1)[-1]
    assert len(last.modes.known) <= MAX_MODES
    assert [info.id for info in last.modes.known][:2] == [0, 1]
    assert len(pack(learned.analyzer.model)) < 600_000


@pytest.mark.parametrize(("period", "rows_each"), [(60, 400), (0.001, 60_000)])
def test_a_row_a_minute_works_like_a_thousand_a_second(random, period, rows_each):
    stream, normal = Stream(window="60s", period=period), 1 if period > 1 else 11
    for _ in range(normal):
        summaries = stream.feed(two_states(random, rows_each, dwell=rows_each // 8)[0])
        assert not any(unknown(summaries))
    summaries = stream.feed(at(random, 160, 60 if period > 1 else 4 * rows_each)) + stream.windows.close()
    assert any(unknown(summaries[:4]))
    assert [info.accepted for info in summaries[-1].modes.known] == [True, True, False]


def test_counters_ids_labels_and_event_channels_make_no_modes(random):
    late = np.arange(2000) > 1200
    columns = [
        random.normal(size=2000),
        np.arange(2000) ** 2,
        *(random.normal(late * 500.0, 3).round() for _ in range(4)),
    ]
    stream = Stream(label="grade", events=["code=7"], ignore=("spare",))
    total = stream.total(np.column_stack(columns), ["temp", "energy", "device_id", "grade", "code", "spare"])
    assert (ids(total), total.events[-1].rows) == ([0], 0)
    assert total.channels[1].kind == "counter"


def test_an_unchanged_window_refits_no_model(learned, random):
    model = learned.analyzer.model
    learned.feed(two_states(random, 3000)[0])
    fits, refits, reuses = model.tracker.fits, model.picker.refits, model.picker.reuses
    assert learned.feed(two_states(random, 400)[0])[-1].selection.error == 0
    assert (model.tracker.fits, model.picker.refits, model.picker.reuses) == (fits, refits, reuses + 8)


@pytest.mark.parametrize("fault", [1, 4, 6])
def test_tennessee_eastman_faults_are_reported_within_two_windows(data, fault):
    found = unknown(
        Stream(window=20).feed(np.vstack([panels.tennessee_file(0), panels.tennessee_file(fault)]))
    )
    assert any(found[56:58])
    assert np.mean(found[20:56]) <= 0.05
