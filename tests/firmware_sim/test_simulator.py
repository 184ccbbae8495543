import io
import threading
import time
from itertools import islice

import pytest
import serial

from firmware_sim.device import Device
from firmware_sim.link import PtyLink
from firmware_sim.node.lampyr_node import Channel, Node
from firmware_sim.scenarios import PUMP_CHANNELS, pump
from tests.support import Decoded


def test_every_format_carries_the_same_readings():
    def rows(format):
        device = Device("pump", PUMP_CHANNELS, format, lambda: 0)
        decoded = Decoded(*(device.encode(reading.values) for reading in islice(pump(seed=3), 300)))
        assert decoded.names == [channel.name for channel in PUMP_CHANNELS]
        return decoded.rows

    assert rows("binary") == rows("json") == rows("csv") == rows("plotter")


def test_a_link_waits_for_its_reader_and_drains_before_it_closes(tmp_path):
    sent, ready = bytes(range(256)) * 200, threading.Event()

    def play():
        with PtyLink(tmp_path / "port") as link:
            ready.set()
            link.write(sent)

    sender = threading.Thread(target=play, daemon=True)
    sender.start()
    ready.wait()
    time.sleep(0.1)  # the reader is late, and then slow
    with serial.Serial(str(tmp_path / "port"), timeout=30) as port:
        first = port.read(len(sent) - 1000)
        time.sleep(0.3)
        assert first + port.read(1000) == sent
    sender.join()
    assert not (tmp_path / "port").is_symlink()


@pytest.mark.parametrize(
    "misuse",
    [
        lambda node: node.send([1, 2]),
        lambda node: node.send_rows([[1]] * 4000, 1),
        lambda node: Channel("x", type="z"),
    ],
)
def test_the_node_refuses_what_the_protocol_cannot_carry(misuse):
    with pytest.raises(ValueError):
        misuse(Node(io.BytesIO(), "n", [Channel("a")], lambda: 0))
