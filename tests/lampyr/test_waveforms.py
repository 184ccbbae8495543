"""Waveforms from a node, a column of text, a sound file and a folder."""

import json
from collections import Counter

import numpy as np
import pytest
import soundfile

from firmware_sim import Channel, Device, Scenario, faults, scenarios
from tools import sounds

RATE = 2000


def hum(samples):
    """A sine with no break in it. Any click would raise its crest factor from 1.41, and spread its spectrum."""

    def rows(_):
        for second in range(10**6):
            yield [np.sin(2 * np.pi * 97.3 * (second + np.arange(samples) / RATE)), 20.5]

    return Scenario("fan", [Channel("w", "g", "h", 0.001, rate_hz=RATE), Channel("temp")], rows)


@pytest.mark.parametrize(
    ("format", "samples", "fault"),
    [
        ("binary", RATE, faults.BitFlips(0.05)),
        ("binary", 700, faults.BitFlips(0.05)),
        ("binary", RATE, faults.Reboot(every=7)),
        ("binary", RATE, faults.Missing("w", at=3, lasting=1, every=5)),
        ("json", RATE, faults.Missing("w", at=3, lasting=1, every=5)),
    ],
    ids=str,
)
def test_a_gap_does_not_become_a_click(lampyr_gateway, format, fault, samples):
    (summary,) = (
        lampyr_gateway(Device(hum(samples), format, [fault]), waveform="w@2000", window="1h")
        .run(30)
        .stop()
        .summaries
    )
    channels = summary["channels"]
    assert channels["w.rms"]["count"] >= 20
    assert channels["w.flatness"]["max"] < 1e-5
    assert (channels["w.rms"]["mean"], channels["w.pitch_hz"]["mean"]) == pytest.approx((0.707, 97.3), 0.01)
    assert (channels["w.rms"]["unit"], channels["temp"]["mean"]) == ("g" * (format == "binary"), 20.5)


def test_a_rejected_line_is_a_gap_that_costs_one_block(lampyr, tmp_path):
    lines = [f"{x:.4f}" for x in 200 * np.sin(2 * np.pi * 97.3 * np.arange(20 * RATE) / RATE)]
    lines[5500:5510] = ["?\x07"]
    (tmp_path / "log.csv").write_text("ax\n" + "\n".join(lines))
    found = json.loads(lampyr("analyze", tmp_path / "log.csv", "--waveform", "AX@2kHz", "--json").stdout)
    assert (found["rows"], found["rejected"], found["channels"]["ax.flatness"]["max"] < 1e-5) == (39, 1, True)
    assert (
        "no channel is named 'ay'" in lampyr("analyze", tmp_path / "log.csv", "--waveform", "ay@2000").stderr
    )
    assert "as in 'shake@2000'" in lampyr("analyze", tmp_path / "log.csv", "--waveform", "ax").stderr


@pytest.mark.parametrize("type", "bHifd")
def test_every_type_of_sample_and_a_node_with_nothing_else(lampyr_gateway, type):
    x = 50 + 40 * np.sin(2 * np.pi * 100 * np.arange(RATE) / RATE)
    node = Scenario("n", [Channel(name, "", type, rate_hz=RATE) for name in "xy"], lambda _: [[x, x / 2]] * 5)
    (summary,) = lampyr_gateway(node).run(9).stop().summaries
    assert (summary["rows"], summary["rejected"]) == (10, 0)
    assert [summary["channels"][f"{name}.rms"]["mean"] for name in "xy"] == pytest.approx([28.3, 14.1], 0.02)


def test_the_motor_s_damage_is_unknown_behaviour_and_then_a_mode(lampyr_gateway):
    gateway = lampyr_gateway(scenarios.motor(1, fault_at=400), window="30s", event="shake.kurtosis>4").run(
        600
    )
    assert [len(each["modes"]) <= 2 and each["unassigned"] < 4 for each in gateway.summaries[10:13]] == [
        True
    ] * 3
    assert [each["time"] - 1.8e9 for each in gateway.alerts if each["what"] == "unknown"] == [
        pytest.approx(401, abs=1)
    ]
    last = gateway.summaries[-1]
    assert [mode["new"] for mode in last["modes"]] == [True]
    assert last["channels"]["shake.modulation_hz"]["mean"] == pytest.approx(30 * scenarios.OUTER_RACE, 0.01)


@pytest.mark.parametrize("seed", range(4))
def test_a_steady_sound_is_one_mode(lampyr_gateway, seed):
    def rows(_):
        random = np.random.default_rng(seed)
        for second in range(400):
            t = second + np.arange(RATE) / RATE
            tones = sum(np.sin(2 * np.pi * hz * t) for hz in (49.7, 131.3, 310.9)[:seed])
            yield [tones + random.normal(0, 0.5, RATE)]

    gateway = lampyr_gateway(Scenario("n", [Channel("w", rate_hz=RATE)], rows), window="20s").run(400)
    assert ({mode["id"] for each in gateway.summaries[9:] for mode in each["modes"]}, gateway.alerts) == (
        {0},
        [],
    )


def test_four_bearings_streamed_with_no_labels_are_four_modes(lampyr_gateway, data):
    device = Device(sounds.bearing_rig())
    (summary,) = lampyr_gateway(device, window="5m").run(300).summaries
    truth = sorted(Counter(row.mode for row in device.log).values())
    assert sorted(mode["rows"] for mode in summary["modes"]) == pytest.approx(truth, abs=2)


@pytest.mark.parametrize(("name", "channels"), [("a.wav", 1), ("a.FLAC", 2), ("a.ogg", 1), ("a.wav", 3)])
def test_a_sound_file_has_modes_and_a_tempo(lampyr, tmp_path, random, name, channels):
    x = (
        np.concatenate([sounds.tone(hz, 8000, 15, random) / 9 for hz in (110, 440)])
        + sounds.clicks(120, 8000, 30, random) / 9
    )
    soundfile.write(tmp_path / name, np.column_stack([x] * channels), 8000)
    found = json.loads(lampyr("analyze", tmp_path / name, "--json", "--html", tmp_path / "page.html").stdout)
    track = "sound1" if channels > 2 else "sound"
    assert (found["rows"], len(found["modes"]), len(found["waveforms"])) == (60, 2, 3 if channels > 2 else 1)
    assert found["waveforms"][track]["tempo_bpm"] == pytest.approx(120, 0.02)
    assert found["channels"][f"{track}.pitch_hz"]["max"] == pytest.approx(440, 0.01)


@pytest.fixture
def folder(tmp_path, random):
    def make(files, seconds, classes):
        for name, (hz, rate) in classes.items():
            (tmp_path / name).mkdir()
            (tmp_path / name / "._junk.wav").write_text("from a Mac")
            for at in range(files):
                x = (
                    sounds.tone(hz, rate, seconds, random)
                    if hz
                    else random.normal(0, rate**0.5 / 300, rate * seconds)
                )
                soundfile.write(tmp_path / name / f"{at}.wav", x / 9, rate)
        return tmp_path

    return make


@pytest.mark.parametrize(("files", "seconds", "folds"), [(6, 1, "files"), (1, 10, "stretches")])
def test_a_folder_of_classes_gives_features_and_their_accuracy(lampyr, folder, files, seconds, folds):
    path = folder(files, seconds, {"low": (100, 8000), "high": (700, 8000), "hiss": (0, 8000)})
    found = json.loads(lampyr("analyze", path, "--json", "--features", 3).stdout)
    assert (len(found["selected"]), found["folds"], found["accuracy"] > 0.8) == (3, folds, True)
    assert "Cross-validated accuracy" in lampyr("analyze", path).stdout


def test_the_same_hiss_at_two_rates_is_not_told_apart(lampyr, folder):
    found = json.loads(lampyr("analyze", folder(1, 40, {"a": (0, 8000), "b": (0, 32000)}), "--json").stdout)
    assert (found["sample_rate"], found["accuracy"] < 0.68) == (8000, True)


def test_what_cannot_be_read_as_sound_is_named(lampyr, tmp_path):
    (tmp_path / "text.wav").write_text("1,2\n")
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 8000)
    soundfile.write(tmp_path / "nan.wav", np.full(9000, np.nan), 8000, "FLOAT")
    for name, said in {
        "text.wav": "as sound",
        "empty.wav": "too short",
        "nan.wav": "no numbers",
        "": "subfolders",
    }.items():
        assert said in lampyr("analyze", tmp_path / name).stderr


def test_other_columns_beside_a_waveform_make_no_modes(lampyr, tmp_path, random):
    times = np.arange(120_000) / 2000
    table = np.column_stack(
        [times, random.normal(size=len(times)) * (1 + 3 * (times > 30)), random.normal(40, 1, len(times))]
    )
    np.savetxt(tmp_path / "log.csv", table, "%.4f", ",", header="time,ax,temp", comments="")
    found = json.loads(lampyr("analyze", tmp_path / "log.csv", "--waveform=ax@2000", "--json").stdout)
    assert len(found["modes"]) == 2 and found["channels"]["temp"]["count"] == len(times)
