"""The node library on CPython. test_micropython.py runs it on the real thing."""

import io
import os
import random
import zlib
from array import array

import pytest
from cobs import cobs

from firmware_sim.node import lampyr_node
from firmware_sim.node.lampyr_node import Channel, Node
from tests.support import Decoded


def wire_of(channels, rows):
    node = Node(wire := io.BytesIO(), "n", channels, lambda: 5, boot_id=1)
    for row in rows:
        node.send(row)
    return wire.getvalue()


@pytest.mark.parametrize("seed", range(20))
def test_the_short_cut_for_cpython_reads_as_a_board_would(seed, monkeypatch):
    draw = random.Random(seed)
    channels = [Channel(f"c{at}", type=draw.choice("?bBhHiIqfd")) for at in range(draw.randint(1, 4))]
    pool = [0, 1, 1, 0, True, 2, -1, 127, 128, 255, 65535, 2**31, 2**63, 0.4, -0.0, 1e39, None, float("nan")]
    rows = [[draw.choice(pool) for _ in channels] for _ in range(300)]
    quick = Decoded(wire_of(channels, rows)).rows
    monkeypatch.setattr(lampyr_node, "_CPYTHON", False)
    assert quick == Decoded(wire_of(channels, rows)).rows


def test_frames_are_dropped_and_counted_while_the_host_does_not_read():
    near, far = os.pipe()
    with open(near, "rb", 0) as host, open(far, "wb", 0) as stream:
        node = Node(stream, "n", [Channel("n", type="i")], lambda: 0, patience_ms=1)
        sent = [number for number in range(5000) if node.send([number])]
        heard = host.read(1 << 20)
        assert node.send([5000])
        decoded = Decoded(heard, host.read(1 << 20))
        assert [row[0] for row in decoded.rows] == [*sent, 5000]
        assert decoded.quality.missing_frames == node.dropped == 5000 - len(sent) > 0
        host.close()
        assert not node.send([0])


def test_a_stream_that_never_reports_room_is_still_written_to():
    class Mute(io.BytesIO):
        def fileno(self):
            return near

    near, far = os.pipe()
    assert Node(stream := Mute(), "n", [Channel("a")], lambda: 0).send([1])
    assert Decoded(stream.getvalue()).rows == [[1]]
    os.close(near), os.close(far)


def test_a_block_is_cut_into_numbered_frames_and_a_break_skips_a_number():
    node = Node(wire := io.BytesIO(), "n", [Channel("a"), Channel("w", type="h", rate_hz=100)], lambda: 0)
    samples = array("h", range(1000, 1600))
    node.send_block("w", samples), node.send_block("w", [7], continues=True), node.send_block("w", [8])
    frames = [cobs.decode(each) for each in wire.getvalue().split(b"\0") if each][1:]
    assert all(zlib.crc32(each[:-4]).to_bytes(4, "little") == each[-4:] for each in frames)
    assert [int.from_bytes(each[17:21], "little") for each in frames] == [1, 257, 513, 601, 603]
    assert array("h", b"".join(each[21:-4] for each in frames)).tolist() == [*samples, 7, 8]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda node: node.send([1, 2]),
        lambda node: node.send_rows([[1]] * 4000, 1),
        lambda node: node.send_block("a", [1]),
        lambda node: Channel("x", type="z"),
        lambda node: Channel("x", type="?", rate_hz=100),
        lambda node: Channel("x", scale=0),
    ],
)
def test_the_node_refuses_what_the_protocol_cannot_carry(misuse):
    with pytest.raises(ValueError):
        misuse(Node(io.BytesIO(), "n", [Channel("a")], lambda: 0))
