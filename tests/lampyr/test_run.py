"""The real commands, in their own processes, on pseudo-terminals."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from firmware_sim import Device, PtyLink, faults
from firmware_sim.scenarios import pump
from tests.support import documents, eventually


def stop(gateway):
    gateway.terminate()
    output, errors = gateway.communicate(timeout=60)
    assert gateway.returncode == 0, errors
    return output, errors


def summaries(path):
    return [
        each for each in documents(path.read_bytes() if path.exists() else b"") if each["kind"] == "summary"
    ]


@pytest.mark.parametrize("format", ["binary", "json"])
def test_a_replay_accounts_for_every_row_of_room_occupancy(spawn, lampyr, data, tmp_path, format):
    recording, port, out = (
        data / "room-occupancy/Occupancy_Estimation.csv",
        tmp_path / "room",
        tmp_path / "out",
    )
    gateway = spawn("run", "--port", port, "--to", f"file:{out}", "--window", 1000)  # before the port exists
    assert spawn("sim", "--replay", recording, "--link", port, "--format", format).wait(120) == 0
    stop(gateway)
    found = [
        each
        for each in map(json.loads, lampyr("decode", out).stdout.splitlines())
        if each["kind"] == "summary"
    ]
    assert [each["rows"] for each in found] == [1000] * 10 + [129]
    assert sum(each["rejected"] + each["missing_frames"] for each in found) == 0
    assert all(each["modes"] and each["selected"] for each in found)
    table = pd.read_csv(recording).drop(columns=["Date", "Time"])
    for number, summary in enumerate(found):
        for name, values in table[number * 1000 :][:1000].items():
            got = summary["channels"][name]
            assert (got["count"], got["min"], got["max"]) == (len(values), values.min(), values.max())
            assert (got["mean"], got["std"]) == pytest.approx(
                (values.mean(), np.std(values)), 1e-12, got["precision"] * 0.51
            )


def test_with_no_uplink_summaries_are_printed_and_a_replugged_board_is_read_again(spawn, lampyr_device):
    board = lampyr_device(pump(), "plotter", [faults.Unplug(at=400, lasting=10)], rows=810)
    gateway = spawn("run", "--port", board.port, "--event", "alrm")
    board.unplug()
    output, errors = stop(gateway)
    assert "ttySIM0: 800 rows of 8 channels" in output
    assert "did you mean 'alarm'" in errors


@pytest.mark.native
def test_the_running_gateway_holds_no_numba(spawn, lampyr_device, tmp_path):
    port = lampyr_device(rows=1000).port
    gateway = spawn("run", "--port", port, "--to", f"file:{tmp_path}/out", "--window=200", "--event=alarm")
    eventually(lambda: len(summaries(tmp_path / "out")) == 5)
    loaded = Path(f"/proc/{gateway.pid}/maps").read_text()
    assert "firefly_" in loaded
    assert "numba" not in loaded
    assert "llvmlite" not in loaded


def test_modes_outlive_the_gateway_and_obey_the_user_whether_it_runs_or_not(spawn, lampyr, tmp_path):
    port, out, rows = tmp_path / "pump", tmp_path / "out", Device(pump(), log=False)
    options = "run", "--port", port, "--to", f"file:{out}", "--window", 250
    with PtyLink(port) as link:
        gateway = spawn(*options)
        link.play(islice(rows, 6000))
        eventually(lambda: len(summaries(out)) == 24)
        assert "mode 3 (worn)  NEW" in lampyr("modes", "name", 3, "worn").stdout
        assert "there is no mode 9" in lampyr("modes", "accept", 9).stderr
        stop(gateway)
    assert "NEW" not in lampyr("modes", "accept", 3).stdout
    with PtyLink(port) as link:
        gateway = spawn(*options)
        link.play(islice(rows, 250))
    stop(gateway)
    last = summaries(out)[-1]
    assert [(mode["id"], mode["name"], mode["new"]) for mode in last["modes"]] == [(3, "worn", False)]
    assert not last["learning"]


def test_a_meter_on_one_port_explains_an_alarm_on_another(spawn, tmp_path, random):
    (tmp_path / "line.toml").write_text(f"""
        to = "file:{tmp_path}/out"
        event = "board.alarm"
        port = ["{tmp_path}/board", {{path = "{tmp_path}/ttyUSB7", name = "meter"}}]
        machine = [{{name = "line", nodes = ["board", "meter"]}}]
    """)
    with PtyLink(tmp_path / "board") as board, PtyLink(tmp_path / "ttyUSB7") as meter:
        gateway = spawn("run", tmp_path / "line.toml")
        board.write(b"\n")
        meter.write(b"\n" + b"volts:230\n" * 3)
        for cycle in range(40):
            sagging = cycle % 5 == 4
            meter.play([b"volts:%.1f\n" % random.normal(200 if sagging else 230)], 9)
            board.play([b'{"alarm":0}\n' * 9 + b'{"alarm":%d}\n{"alarm":0}\n' % sagging], 9)
    stop(gateway)
    (summary,) = summaries(tmp_path / "out")
    assert (summary["node"], summary["events"]["board.alarm"]["features"]) == ("line", ["meter.volts:low"])


def test_the_demo_finds_what_the_simulator_did(spawn):
    output, _ = spawn("demo").communicate(timeout=300)
    for finding in ("6,000 rows", "inlet low", "UNKNOWN BEHAVIOUR with vibration:high", "NEW: mode 3"):
        assert finding in output


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run"], "no port to read"),
        (["run", "--port=x", "--name=a/b"], "name: 'a/b'"),
        (["run", "--port=x://y"], "port: x://y"),
        (["modes"], "nothing has been learned"),
    ],
)
def test_a_mistake_stops_the_start(spawn, arguments, said):
    _, errors = (process := spawn(*arguments)).communicate(timeout=60)
    assert (process.returncode, said in errors, "Traceback" in errors) == (1, True, False)


@pytest.mark.parametrize(
    ("content", "said"),
    [(b"\xc1", "not msgpack"), (b"a,b\n", "not a Lampyr message"), (b"\x92\x01", "middle of a message")],
)
def test_decode_says_what_is_wrong_with_a_file(lampyr, tmp_path, content, said):
    (tmp_path / "file").write_bytes(content)
    assert said in lampyr("decode", tmp_path / "file").stderr
