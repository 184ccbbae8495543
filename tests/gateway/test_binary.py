import io
import re
import struct
import zlib
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from cobs import cobs

from edge.batch import Quality
from firmware_sim.node.lampyr_node import Channel, Node
from gateway.decoding.stream import StreamDecoder
from tests.support import Decoded, split_at_random


class Board:
    """A node whose frames are kept one by one."""

    def __init__(self, channels=None, name="pump", clock=lambda: 0, **ids):
        self.frames = []
        self.node = Node(
            self, name, channels or [Channel("n", type="i"), Channel("x", type="d")], clock, **ids
        )

    def write(self, frame):
        self.frames.append(bytes(frame).rstrip(b"\0") + b"\0")

    def count(self, numbers):
        for number in numbers:
            self.node.send([number, number / 7])
        return self


def frame(kind, body, layout, node=0, sequence=0):
    """Built from the protocol page with the cobs package, not with the node library."""
    content = struct.pack("<BHHHII", kind, node, 1, layout, sequence, 0) + body
    return b"\0" + cobs.encode(content + struct.pack("<I", zlib.crc32(content))) + b"\0"


def described(text, *bodies):
    layout = zlib.crc32(text) & 0xFFFF
    return frame(0x11, b"\0\1" + text, layout) + b"".join(
        frame(0x12, body, layout, sequence=at) for at, body in enumerate(bodies)
    )


def test_the_worked_frame_in_the_protocol_page():
    wire = io.BytesIO()
    channels = [Channel("temp", "C", "h", 0.01), Channel("rpm")]
    Node(wire, "pump", channels, lambda: 1000, node_id=7, boot_id=0xBEEF).send([2304, 1440.0])
    page = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()
    (worked,) = re.findall(r"^ +(00 (?:[0-9a-f]{2} )+00)$", page, re.M)
    assert wire.getvalue().endswith(bytes.fromhex(worked))
    assert Decoded(wire.getvalue()).rows == [[23.04, 1440]]


def test_every_type_at_its_limits():
    limits = {"b": 2**7, "B": 2**8, "h": 2**15, "H": 2**16, "i": 2**31, "I": 2**32, "q": 2**53}
    channels = [Channel(letter, "V", letter) for letter in [*limits, "f", "d", "?"]] + [
        Channel("s", words=["ON", "OFF"])
    ]
    rows = [
        [*(limit - 1 for limit in limits.values()), 0.5, 1e300, 1, "OFF"],
        [*(-limit * letter.islower() for letter, limit in limits.items()), -2.0, -0.1, 0, "ON"],
        [None] * 11,
    ]
    board = Board(channels)
    for row in [*rows, [2**63] * 7 + [1e39, float("inf"), 2, "other"]]:
        board.node.send(row)
    decoded = Decoded(*board.frames)
    assert decoded.rows == [*rows, [None] * 11]
    assert [(each.unit, each.kind) for each in decoded.channels[-3:]] == [
        ("V", "level"),
        ("V", "flag"),
        ("", "word"),
    ]


@pytest.mark.parametrize("width", [1, 29, 30, 31, 63, 512])
@pytest.mark.parametrize("zeros", [0, 0.01, 1])
def test_the_node_and_the_kernel_both_agree_with_the_cobs_package(random, width, zeros):
    board = Board([Channel(f"channel {at}", type="d") for at in range(width)])
    rows = np.where(random.random((5, width)) < zeros, 0, random.normal(size=(5, width))).tolist()
    for row in rows:
        board.node.send(row)
    contents = [cobs.decode(each[1:-1]) for each in board.frames]
    assert all(zlib.crc32(each[:-4]) == int.from_bytes(each[-4:], "little") for each in contents)
    assert Decoded(*board.frames).rows == rows
    assert Decoded(b"".join(cobs.encode(each) + b"\0" for each in contents)).rows == rows


def test_rows_of_one_frame_are_dated_back_across_a_wrap_of_the_ticks():
    board = Board(clock=count(2**30 - 100, 300).__next__)
    for first in (0, 3):
        board.node.send_rows([[n, 0] for n in range(first, first + 3)], period_us=100_000)
    (batch,) = StreamDecoder("port").feed(b"".join(board.frames), now=50)
    assert batch.times == pytest.approx([49.5, 49.6, 49.7, 49.8, 49.9, 50])


def test_any_split_gives_the_same_rows():
    wire = b"".join(Board().count(range(3)).frames)
    for cut in range(len(wire) + 1):
        decoded = Decoded(wire[:cut], wire[cut:])
        assert (decoded.rows, decoded.quality) == ([[n, n / 7] for n in range(3)], Quality())


@pytest.mark.parametrize("seed", range(25))
def test_damage_costs_only_the_frames_it_touches_and_is_counted(seed):
    random = np.random.default_rng(seed)
    description, *frames = map(bytearray, Board().count(range(200)).frames)
    damaged = set(random.integers(199, size=20).tolist())
    for number in damaged:
        place = int(random.integers(1, len(frames[number]) - 1))
        match random.integers(4):
            case 0:
                frames[number][place] ^= 1 << int(random.integers(8))
            case 1:
                del frames[number][place]
            case 2:
                frames[number][place:place] = b"\1" + random.bytes(random.integers(400))
            case 3:
                del frames[number][place:]
    wire = b"".join([b"ets Jun  8 2016\r\n\xff\0\xfe", description, *frames])
    whole, pieces = Decoded(wire), Decoded(*split_at_random(wire, random))
    assert whole.rows == pieces.rows == [[n, n / 7] for n in range(200) if n not in damaged]
    assert whole.quality == pieces.quality
    assert whole.quality.missing_frames == len(damaged)
    assert whole.quality.rejected >= len(damaged) - 5  # a frame cut to nothing leaves only its gap


def test_a_gateway_that_attaches_late_reads_what_came_before_the_description():
    wire = b"".join(Board(clock=count(0, 250).__next__).count(range(30)).frames[4:])
    decoded = Decoded(*(wire[at : at + 50] for at in range(9, len(wire), 50)))
    assert ([row[0] for row in decoded.rows], decoded.quality) == (list(range(4, 30)), Quality())


def test_a_reboot_is_no_loss_and_new_firmware_is_never_read_by_the_old_layout():
    old, again = Board(boot_id=1).count(range(3)), Board(boot_id=2).count(range(2))
    new = Board([Channel("x", type="d"), Channel("n", type="i")], boot_id=3)
    new.node.send([0.5, 9])
    assert Decoded(*old.frames, *again.frames, *new.frames).quality == Quality()
    assert Decoded(*old.frames, *new.frames).rows[-1] == [0.5, 9]
    undescribed = Decoded(*old.frames, *new.frames[1:])
    assert (len(undescribed.rows), undescribed.quality.rejected) == (3, 1)


def test_nodes_that_share_a_port_and_a_name_stay_apart():
    a, b = Board(node_id=1).count(range(3)), Board(node_id=2).count(range(10, 13))
    batches = Decoded(b"".join(x + y for x, y in zip(a.frames, b.frames))).batches
    assert {batch.node: batch.values[:, 0].tolist() for batch in batches} == {
        "pump": [0, 1, 2],
        "pump-2": [10, 11, 12],
    }


def test_a_board_can_change_between_text_and_frames():
    text = b'{"a":1}\n' * 4
    decoded = Decoded(text, b"".join(Board().count(range(2)).frames), text)
    assert [(batch.node, len(batch)) for batch in decoded.batches if len(batch)] == [
        ("port", 4),
        ("pump", 2),
        ("port", 4),
    ]


def test_names_from_a_device_cannot_drive_a_terminal_and_bad_rows_are_counted():
    text = b'{"name":"\\u001b[2Jx","channels":[{"name":"a\\nb","type":"B","words":["ON"]}]}'
    decoded = Decoded(described(text, b"\0\0", b"\0\x09", b"\0\0\0"))
    assert (decoded.batches[0].node, decoded.names, decoded.rows) == ("?[2Jx", ["a b"], [["ON"], [None]])
    assert decoded.quality.rejected == 1


@pytest.mark.parametrize("text", [b"{", b"[" * 200, b'{"name":"x","channels":[{"name":"a","type":"z"}]}'])
def test_a_wrong_description_is_reported_once(caplog, text):
    assert Decoded(described(text, b"\0\0") * 3).rows == []
    assert caplog.text.count("description is wrong") == 1
