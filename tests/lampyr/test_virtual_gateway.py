import itertools

import pytest

from firmware_sim import Channel, Device, Scenario, faults, scenarios
from lampyr.testing.replay import replay
from tests.support import documents, windows_of


def total(gateway, key):
    return sum(each[key] for each in gateway.summaries)


def explained(gateway, event):
    return next(
        set(each["events"][event]["features"])
        for each in gateway.summaries[::-1]
        if each["events"][event]["count"]
    )


@pytest.mark.parametrize(
    ("scenario", "format"), [(scenarios.pump(5, None), "binary"), (scenarios.room(5), "json")]
)
def test_the_true_modes_and_causes_are_found(lampyr_gateway, scenario, format):
    ((event, causes),), device = scenario.causes.items(), Device(scenario, format)
    gateway = lampyr_gateway(device, event=event, window=200).run(6000 / scenario.rate_hz)
    assert len({mode["id"] for each in gateway.summaries[10:] for mode in each["modes"]}) == len(
        {row.mode for row in device.log}
    )
    assert causes <= explained(gateway, event)


def test_the_station_s_alarm_is_explained_by_its_other_devices(lampyr_gateway):
    devices = scenarios.station(fault_at=None)
    machine = {"name": "station", "nodes": ["panel", "meter", "pump"]}
    gateway = lampyr_gateway(*devices, machine=[machine], event="panel.alarm").run(3000).stop()
    assert devices[0].scenario.causes["panel.alarm"] <= explained(gateway, "panel.alarm")
    assert total(gateway, "rows") == 3000


def test_the_same_seed_gives_the_same_bytes_through_faults_and_outages(lampyr_gateway):
    def payloads(seed):
        gateway = lampyr_gateway(
            Device(scenarios.pump(), faults=[faults.BitFlips()]), seed=seed, event="alarm"
        )
        with gateway.outage():
            gateway.run(900)
        return gateway.run(900).receiver.payloads

    assert payloads(1) == payloads(1) != payloads(2)


def test_long_turns_change_no_summary(lampyr_gateway):
    whole, stepped = (lampyr_gateway(Device(scenarios.pump(), rows=1500), event="alarm") for _ in range(2))
    for _ in range(30):
        stepped.run(60)
    assert whole.run(1800).summaries == stepped.summaries
    assert [each["rows"] for each in whole.summaries] == [60] * 25 + [0] * 5


def test_with_a_bit_flipped_in_one_frame_of_100_the_loss_counts_agree(lampyr_gateway):
    device = Device(scenarios.pump(), faults=[faults.BitFlips(0.01)])
    gateway = lampyr_gateway(device).run(20_000).stop()
    assert total(gateway, "rows") == device.report.intact
    assert total(gateway, "missing_frames") == device.report.missing_frames == device.report.damaged > 150


@pytest.mark.parametrize("on_disk", [False, True])
def test_the_backlog_and_the_modes_outlast_an_outage_with_restarts(lampyr_gateway, tmp_path, on_disk):
    gateway = lampyr_gateway(scenarios.pump(fault_at=None), state=tmp_path / "new" if on_disk else None).run(
        1200
    )
    with gateway.outage():
        gateway.run(630).restart()
        gateway.run(630).restart(crash=True, after_s=100)
        assert len(gateway.run(600).summaries) == 20
    gateway.run(600).stop()
    assert total(gateway, "rows") == gateway.devices[0].report.rows - 30 - 100
    assert not any(each["learning"] for each in gateway.summaries[12:])
    assert len({each["epoch"] for each in gateway.summaries}) == 3


def test_a_clock_that_is_set_dates_the_backlog_anew(lampyr_gateway):
    gateway = lampyr_gateway(scenarios.pump())
    gateway.jump_clock(-1e6, trusted=False)
    with gateway.outage():
        gateway.run(300).jump_clock(1e6)
    found = gateway.run(600).summaries
    assert [(each["start"] - 1.8e9, each["clock_trusted"]) for each in found] == [
        (60 * n, True) for n in range(15)
    ]


def test_a_real_uplink_is_fed_too_and_cut_by_an_outage(lampyr_gateway, tmp_path):
    gateway = lampyr_gateway(scenarios.pump(), to=f"file:{tmp_path}/out", encoding="msgpack")
    with gateway.outage():
        gateway.run(300)
    assert not (tmp_path / "out").exists()
    gateway.stop()
    assert (
        windows_of(documents((tmp_path / "out").read_bytes())) == windows_of(gateway.summaries) == [*range(5)]
    )


def test_a_recording_is_replayed_at_its_own_rate(lampyr_gateway, tmp_path):
    rows = "".join(
        f"2026-01-01 00:{n // 6:02}:{n % 6}0;{n},5;{'RUN' if n % 2 else 'OFF'}\n" for n in range(60)
    )
    (tmp_path / "log.csv").write_text("time;temp;state\n" + rows)
    (summary,) = lampyr_gateway(replay(tmp_path / "log.csv"), window="10m").run(600).summaries
    assert (summary["channels"]["temp"]["max"], summary["channels"]["state"]["words"]) == (
        59.5,
        {"OFF": 30, "RUN": 30},
    )


@pytest.mark.parametrize("period_s", [5, 30])
def test_a_slow_member_s_held_readings_make_no_modes(lampyr_gateway, period_s):
    def board(random):
        for level in itertools.cycle((0, 40)):
            yield from ([random.gauss(50 + level, 1)] for _ in range(random.randint(100, 300)))

    def meter(random):
        return ([random.gauss(230, 2), random.gauss(50, 0.05)] for _ in itertools.count())

    devices = (
        Scenario("board", [Channel("flow")], board, 3),
        Scenario("meter", [Channel("volts"), Channel("hertz")], meter, 1 / period_s),
    )
    gateway = lampyr_gateway(*devices, machine=[{"name": "line", "nodes": ["board", "meter"]}]).run(
        400 * period_s
    )
    assert not gateway.summaries[-1]["learning"] and gateway.alerts == []
    assert len({mode["id"] for each in gateway.summaries[-20:] for mode in each["modes"]}) == 2


def test_twins_keep_their_own_names_whichever_is_heard_first(lampyr_gateway):
    first = Device(scenarios.pump(), faults=[faults.Silence(at=120, lasting=600)])
    gateway = lampyr_gateway(first, scenarios.pump(seed=1)).run(130)
    gateway.restart()
    before = len(gateway.summaries)
    assert {each["node"] for each in gateway.run(300).summaries[before:]} == {"pump@pump"}


def test_mistakes_in_a_test_are_named(lampyr_gateway):
    with pytest.raises(ValueError, match="did you mean 'alarm'"):
        lampyr_gateway(scenarios.station(), event="alram").run(120)
    with pytest.raises(ValueError, match="state is 'RUN'; give its Channel words"):
        Device(Scenario("s", [Channel("state")], lambda _: [["RUN"]])).run(1)
