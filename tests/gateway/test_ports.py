import json
import os
import socket
import subprocess
import sys
import termios
import threading
import time
import tomllib
from contextlib import suppress

import pytest
import serial.tools.list_ports_common

from firmware_sim import PtyLink
from gateway.config import PortConfig, load_config
from gateway.sources import devices, drain, port
from gateway.sources.inputs import Inputs, Wiring
from tests.support import eventually


class Reader:
    def __init__(self, *ports, clock=time.monotonic):
        self.inputs, self.batches = Inputs(load_config(None, {"port": list(ports)}), Wiring(clock)), []
        self.inputs.start()

    def rows(self, node=None):
        self.batches += self.inputs.read()
        return [row for each in self.batches if node in (None, each.node) for row in each.values.tolist()]

    def hears(self, link, data):
        """Send once the port is open. A glob is looked at only while it is being read."""
        sender = threading.Thread(target=link.write, args=(data,))
        sender.start()
        eventually(lambda: self.rows() is None or not sender.is_alive())


@pytest.fixture
def read(later):
    def start(*ports, **keys):
        reader = Reader(*ports, **keys)
        later.callback(lambda: list(reader.inputs.close()))
        return reader

    return start


def test_a_device_replugged_100_times_under_changing_names(read, tmp_path, monkeypatch):
    monkeypatch.setattr(port, "_RETRY_S", 0.02)
    monkeypatch.setattr(drain, "_LONGEST_WAIT_S", 0.01)
    monkeypatch.setattr("gateway.sources.inputs._SCAN_S", 0.01)
    reader, held = read(f"{tmp_path}/ttyUSB*"), []
    for plug in range(100):
        with PtyLink(tmp_path / f"ttyUSB{plug}") as link:
            reader.hears(link, b"\n" + b'{"plug":%d}\n' % plug * 3)
            eventually(lambda: len(reader.rows()) == 3 * plug + 3)  # noqa: B023
            held.append((len(os.listdir("/proc/self/fd")), threading.active_count()))
    assert reader.rows("ttyUSB0") == [[plug] for plug in range(100) for _ in range(3)]
    assert min(held[-10:]) <= max(held[:10])


def test_an_absent_port_is_tried_at_leisure_and_complained_of_once(read, tmp_path, monkeypatch, caplog):
    tries, make = [], port.make_serial
    monkeypatch.setattr(port, "make_serial", lambda *given: tries.append(time.monotonic()) or make(*given))
    read(f"{tmp_path}/absent")
    eventually(lambda: len(tries) >= 4)
    assert tries[3] - tries[1] >= 0.45
    assert caplog.text.count("no such port") == 1


def test_a_missing_dialout_group_is_named():
    assert "dialout" in port.explain(serial.SerialException(13, "could not open port"))


def test_a_line_cut_by_an_unplug_is_not_joined_to_the_next(read, tmp_path):
    reader = read(f"{tmp_path}/board")
    for data, count in ((b"\n" + b"10,20\n" * 4 + b"10,2", 4), (b"10,20\n", 5)):
        with PtyLink(tmp_path / "board") as link:
            link.wait_for_reader()
            time.sleep(0.2)  # a board that boots when the port opens
            link.write(data)
            eventually(lambda: len(reader.rows()) == count)  # noqa: B023
    assert (reader.rows(), sum(each.quality.rejected for each in reader.batches)) == ([[10, 20]] * 5, 1)


def test_a_link_that_falls_silent_is_opened_again(read, tmp_path, caplog):
    skipped = [0.0]
    reader = read(f"{tmp_path}/board", clock=lambda: time.monotonic() + skipped[0])
    with PtyLink(tmp_path / "board") as link:
        for count in (3, 6):
            reader.hears(link, b'\n{"a":1}' * 3 + b"\n")
            eventually(lambda: len(reader.rows()) == count)  # noqa: B023
        skipped[0] = 100
        eventually(lambda: "fallen silent" in caplog.text)


def test_a_babbling_port_is_diagnosed_and_starves_no_other(read, tmp_path, caplog, random):
    def babble(link):
        with suppress(OSError, ValueError):
            while not done.is_set():
                link.write(random.bytes(4096).replace(b"\x01", b"\nno,x;\n"))

    done = threading.Event()
    with PtyLink(tmp_path / "noisy") as noisy, PtyLink(tmp_path / "good") as good:
        reader = Reader(str(noisy.path), str(good.path))
        threading.Thread(target=babble, args=(noisy,), daemon=True).start()
        reader.hears(good, b"\n" + b"a:1\n" * 5000)
        eventually(lambda: len(reader.rows("good")) == 5000 and "baud rate is probably wrong" in caplog.text)
        done.set()
        waiting = reader.inputs._streams[0].port
        assert sum(len(chunk.data) for chunk in waiting._chunks.copy()) <= port.MAX_WAITING_BYTES + 65536
        waiting.stop()
        list(reader.inputs._streams[1].close())


def test_a_url_with_a_pinned_format_and_named_columns(read):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"socket://127.0.0.1:{server.getsockname()[1]}"
        reader = read(
            {
                "path": url,
                "name": "tank",
                "format": "delimited",
                "channel": {"c2": {"name": "level", "scale": 0.1}},
            }
        )
        with server.accept()[0] as connection:
            time.sleep(0.2)
            connection.sendall(b"\n" + b"debug:1\n" * 9 + b"1,25\n" * 4)
            assert eventually(lambda: reader.rows("tank")) == [[1, 2.5]] * 4
    assert [each.name for each in reader.batches[0].channels] == ["c1", "level"]


def test_dtr_and_rts_are_set_before_the_port_opens():
    made = port.make_serial("loop://", 9600, PortConfig("loop://", dtr=True, rts=False))
    with made:
        assert (made.dsr, made.cts) == (True, False)  # the loop wires them across


def test_standard_input_is_read_to_its_end():
    command = [sys.executable, "-m", "lampyr", "run", "--port", "-"]
    assert "stdin: 5,000 rows of 2 channels" in subprocess.check_output(
        command, input="a,b\n" + "1,2\n" * 5000, text=True
    )


def test_modems_are_known_by_their_driver_or_by_udev_and_sockets_give_lasting_names(tmp_path):
    def plug(tty, usb, *drivers, udev=""):
        for number, driver in enumerate(drivers):
            (interface := tmp_path / f"sys/devices/{usb}/{usb}:1.{number}").mkdir(parents=True)
            (interface / "bInterfaceNumber").touch()
            (tmp_path / driver).mkdir(exist_ok=True)
            (interface / "driver").symlink_to(tmp_path / driver)
        (tmp_path / "sys/class/tty" / tty).mkdir(parents=True)
        (tmp_path / "sys/class/tty" / tty / "device").symlink_to(tmp_path / f"sys/devices/{usb}/{usb}:1.0")
        (tmp_path / "sys/class/tty" / tty / "dev").write_text(f"188:{usb}\n")
        (tmp_path / "run/udev/data").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"run/udev/data/c188:{usb}").write_text(f"E:ID_MM_CANDIDATE=1\n{udev}")
        return devices.is_modem(f"{tmp_path}/dev/{tty}", tmp_path)

    assert not plug("ttyUSB0", "1-1", "ch341")
    assert plug("ttyUSB1", "1-2", "option")
    assert plug("ttyACM0", "1-3", "cdc_acm", "cdc_mbim")
    assert plug("ttyACM1", "1-4", "cdc_acm", udev="E:ID_MM_PORT_TYPE_AT_PRIMARY=1")
    (tmp_path / "dev/serial/by-path").mkdir(parents=True)
    (tmp_path / "dev/serial/by-path/usb-1").symlink_to("../../ttyUSB0")
    assert devices.lasting_name(f"{tmp_path}/dev/ttyUSB0", tmp_path) == f"{tmp_path}/dev/serial/by-path/usb-1"


def test_globs_and_probe_leave_a_modem_alone(lampyr, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "is_modem", lambda path, root=None: path.endswith("1"))
    with PtyLink(tmp_path / "tty0"), PtyLink(tmp_path / "tty1"):
        assert devices.matching(f"{tmp_path}/tty*") == [f"{tmp_path}/tty0"]
        assert "modem" in lampyr("probe", tmp_path / "tty1").stderr


@pytest.fixture
def board(tmp_path, later, random):
    """Says a line over and over. Unless the reader has set 9600 baud, it comes out as noise."""

    def start(line):
        link, done = later.enter_context(PtyLink(tmp_path / "board")), threading.Event()

        def talk():
            with suppress(OSError, ValueError):
                while not done.wait(0.005):
                    link.wait_for_reader()  # which has then set its rate
                    right = termios.tcgetattr(link._descriptor)[4] == termios.B9600
                    link.write(line if right else random.bytes(300))

        threading.Thread(target=talk, daemon=True).start()
        later.callback(done.set)
        return link.path

    return start


def test_probe_finds_the_baud_rate_and_prints_a_section_that_loads(lampyr, board):
    result = lampyr("probe", path := board("Air: 19.40°C state=RUN\r\n".encode()))
    shown, _, section = result.stdout.partition("\n\n")
    assert "board: Air = 19.4 °C, state = RUN" in shown
    assert load_config(None, tomllib.loads(section)).ports == [PortConfig(str(path), 9600)]


@pytest.mark.parametrize(("line", "said"), [(b"", "said nothing"), (b"Sensor not found!\n", "It said: ")])
def test_probe_says_why_there_are_no_readings(lampyr, board, line, said):
    assert said in lampyr("probe", board(line), "--baud=9600", "--seconds=0.5").stderr


def test_probe_lists_ports_and_names_one_that_is_absent(lampyr, monkeypatch, tmp_path):
    found = serial.tools.list_ports_common.ListPortInfo(f"{tmp_path}/ttyUSB0")
    found.description = json.loads('"Pico\\u001b[2J"')
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [found])
    assert "ttyUSB0  Pico?[2J" in lampyr("probe").stdout
    assert "no such port" in lampyr("probe", found.device).stderr


def test_a_url_with_no_descriptor_is_read_at_full_speed(read, monkeypatch):
    opened, make = [], port.make_serial
    monkeypatch.setattr(port, "make_serial", lambda *given: opened.append(make(*given)) or opened[-1])
    reader = read({"path": "loop://", "name": "loop"})
    eventually(lambda: reader.inputs.status()["loop://"]["open"])
    opened[-1].write(b"\n" + b"a:1\n" * 20_000)  # at a byte for each look, it would take over a minute
    eventually(lambda: len(reader.rows("loop")) == 20_000)
