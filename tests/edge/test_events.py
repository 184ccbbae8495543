import numpy as np
import pytest

from edge.analyzer import Analyzer
from edge.batch import Batch, Channel
from edge.events.rule import Rule
from edge.machine import Machine
from edge.settings import Analysis, Span
from tests.support import Stream

ROWS = 6000


def explain(columns, event, **settings):
    rows = np.column_stack(list(columns.values()))
    return Stream(window=500, events=[event], **settings).total(rows, list(columns)).events[0]


def named(event):
    return [item.name for item in event.explanation.items]


def test_causes_are_named_with_their_shares_and_what_is_always_on_is_not(random):
    speed, temp, other = random.normal(size=(3, ROWS))
    alarm = (speed < -1.1) & (temp > 1.1)
    columns = {"on": random.random(ROWS) < 0.99, "speed": speed, "temp": temp, "other": other, "alarm": alarm}
    event = explain(columns, "ALARM")
    assert sorted(named(event)) == ["speed:low", "temp:high"]
    assert event.rows == alarm.sum()
    for item in event.explanation.items:
        assert (item.with_event, item.without_event) == pytest.approx((1, 0.19), abs=0.04)
        assert abs(item.limit) == pytest.approx(0.84, abs=0.15)
    assert event.explanation.together[0][1] > 0.95


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("length", [1, 150])
def test_an_event_with_no_cause_names_nothing_even_beside_slow_channels(seed, length):
    random = np.random.default_rng(seed)
    columns = {f"fast{at}": random.normal(size=ROWS) for at in range(20)}
    columns |= {f"slow{at}": np.sin(np.arange(ROWS) / random.uniform(40, 120) + at) for at in range(10)}
    alarm = np.convolve(random.random(ROWS) < (0.01 if length == 1 else 0.001), np.ones(length), "same") > 0
    alarm[3000] = True
    assert named(explain(columns | {"alarm": alarm}, "alarm")) == []


def test_high_begins_at_the_gap_when_an_event_is_common(random):
    running = np.arange(ROWS) % 100 < 40
    (item,) = explain(
        {"light": random.normal(400 * running, 9), "occupied": running}, "occupied"
    ).explanation.items
    assert (item.name, item.with_event, item.without_event) == ("light:high", 1, 0)


def test_a_comparison_never_names_its_own_channel(random):
    load = random.normal(size=ROWS)
    event = explain({"load": load, "temp": 60 + 10 * load + random.normal(size=ROWS)}, "temp > 80")
    assert named(event) == ["load:high"]


def test_words_and_flags_are_events_and_items(random):
    gear, door = random.integers(3, size=ROWS), random.random(ROWS) < 0.1
    state = Channel("state", kind="word", words=("RUN", "Fault"))
    columns = {
        Channel("gear", kind="word", words=("LO", "MID", "HI")): gear,
        "door": door,
        state: door & (gear == 2),
    }
    assert sorted(named(explain(columns, "state=FAULT"))) == ["door:on", "gear:HI"]


def test_a_long_alarm_is_one_alarm_and_is_still_explained(random):
    alarm = (np.arange(ROWS) >= 3100) & (np.arange(ROWS) < 4100)
    alarm_with_gaps = np.where(random.random(ROWS) < 0.1, np.nan, alarm)
    event = explain({"flow": random.normal(size=ROWS) - 6 * alarm, "alarm": alarm_with_gaps}, "alarm")
    assert (event.onsets, event.active, named(event), event.explanation.at_onset) == (
        1,
        False,
        ["flow:low"],
        False,
    )


def test_a_level_that_hovers_at_its_threshold_is_one_alarm(random):
    temp = np.where((np.arange(ROWS) > 2000) & (np.arange(ROWS) < 2300), 80.3, 60) + random.normal(size=ROWS)
    assert explain({"temp": temp}, "temp>80").onsets == 1


def test_the_cause_is_named_and_not_the_stop_that_follows_a_trip(random):
    torque, phase = random.normal(size=ROWS), np.arange(ROWS) % 300
    torque[phase == 200] = 5
    speed = random.normal(size=ROWS) - 50 * ((phase > 200) & (phase < 240))
    assert named(
        explain({"torque": torque, "speed": speed, "trip": (phase >= 200) & (phase < 240)}, "trip")
    ) == ["torque:high"]


@pytest.mark.parametrize("before", ["20", "20s"])
def test_a_cause_that_is_over_by_the_event_is_found_by_looking_back(random, before):
    phase = np.arange(ROWS) % 200
    columns = {
        "surge": random.normal(size=ROWS) + 8 * ((phase >= 100) & (phase < 105)),
        "alarm": phase == 112,
    }
    assert named(explain(columns, "alarm")) == []
    assert named(explain(columns, "alarm", before=Span.parse(before))) == ["surge:high (before)"]


def test_unknown_behaviour_is_explained_with_no_set_up(random):
    rows = random.normal(size=(1100, 3))
    rows[1000:, 1] += 30
    assert named(Stream().total(rows).events[0]) == ["c1:high"]


def test_a_slower_meter_explains_a_board_and_goes_stale(random):
    machine, analyzer = Machine("line"), Analyzer("line", Analysis(events=(Rule.parse("board.alarm"),)))

    def send(node, name, times, values):
        analyzer.add(
            machine.join(
                [Batch(node, (Channel(name),), np.array(times, float), np.array(values, float)[:, None])]
            )
        )

    for second in range(0, 4000, 10):
        volts = random.normal(230, 3)
        send("meter", "volts", [second], [volts])
        send("board", "alarm", second + np.arange(10), (np.arange(10) == 5) & (volts < 226))
    assert named(analyzer.close(0, 4000).events[0]) == ["meter.volts:low"]
    send("board", "alarm", 4000 + np.arange(100), np.zeros(100))
    assert analyzer.close(4000, 4100).statistics.moments[0].tolist() == [41, 100]


@pytest.mark.parametrize("text", ["", ">3", "temp>", "temp>hot", "state="])
def test_a_rule_that_makes_no_sense_is_refused(text):
    with pytest.raises(ValueError, match="is not an event"):
        Rule.parse(text)


def test_a_machine_orders_its_members_rows_by_time_and_joins_those_of_one_moment():
    def batch(node, times, values):
        return Batch(node, (Channel("x"),), np.array(times, float), np.array(values, float)[:, None])

    joined = Machine("m").join([batch("a", [1, 2, 2, 4], [10, 20, 21, 40]), batch("b", [2, 3], [2, 3])])
    assert joined.times.tolist() == [1, 2, 2, 3, 4]
    assert np.nan_to_num(joined.values).tolist() == [[10, 0], [20, 2], [21, 2], [21, 3], [40, 3]]
