"""Sends sensor readings to a Lampyr gateway. This one file runs on MicroPython 1.20 or later, and on CPython.

node = Node(uart, "pump", [Channel("temp", "C", "h", scale=0.01), Channel("rpm")], time.ticks_ms)
node.send([2304, 1440])  # 23.04 C and 1440 rpm
"""

import json
import os
import select
import sys
from array import array
from binascii import crc32
from struct import calcsize, pack_into

TYPE_CHECKING = False
if TYPE_CHECKING:  # MicroPython has no typing module, and never evaluates annotations
    from collections.abc import Callable, Sequence
    from typing import Any, Protocol

    Row = Sequence[float | str | None]

    class Stream(Protocol):
        def write(self, __data: Any) -> object: ...


_DESCRIPTION, _ROW, _ROWS, _BLOCK = 0x11, 0x12, 0x13, 0x14
_MASK = 0x3FFFFFFF  # numbers and ticks wrap at 2^30: any more would go on a 32-bit board's heap
_BODY = 17  # where the body starts in a buffer: after a zero, a COBS code and the header
_PART_BYTES = 224  # of a description. Text has no zeros, and a run of 254 bytes is slow to encode
_BLOCK_BYTES = 512
_MAX_BODY_BYTES = 16000
_DESCRIBE_EVERY_MS = 5000
_DESCRIBE_EVERY_FRAMES = 1000
_CPYTHON = sys.implementation.name == "cpython"
_ZERO = 0 if _CPYTHON else b"\0"  # as each one's bytearray.find likes it
_BITS = {"?": 1, "b": 8, "B": 8, "h": 16, "H": 16, "i": 32, "I": 32, "q": 64, "f": 0, "d": 0}


class Channel:
    """One signal. `type` is a letter of the struct module: ? b B h H i I q f d.

    The gateway multiplies what is sent by `scale`. With `words`, the channel sends one of those strings.
    A `counter` only rises, apart from resets. With `rate_hz` it is a waveform, which is sent by `send_block`.
    """

    def __init__(
        self,
        name: str,
        unit: str = "",
        type: str = "f",
        scale: float = 1,
        words: "Sequence[str]" = (),
        counter: bool = False,
        rate_hz: float = 0,
    ) -> None:
        if type not in _BITS:
            raise ValueError("type must be one of ? b B h H i I q f d")
        if rate_hz and (words or type == "?" or not 1 <= rate_hz <= 1_000_000):
            raise ValueError("a waveform holds numbers, at 1 to 1,000,000 a second")
        if not scale > 0 or len(words) > 64:
            raise ValueError("a channel has a scale above 0, and at most 64 words")
        self.name, self.unit, self.scale, self.words, self.counter = name, unit, scale, list(words), counter
        self.type, self.rate_hz = "B" if words else type, rate_hz

    def describe(self) -> str:
        # Joined by hand, because MicroPython's dicts have no order and the layout id depends on it.
        pairs = (
            ("name", self.name),
            ("type", self.type),
            ("counter", self.counter),
            ("unit", self.unit),
            ("scale", self.scale != 1 and self.scale),
            ("words", self.words),
            ("rate_hz", self.rate_hz),
        )
        given = ['"' + key + '":' + json.dumps(value) for key, value in pairs if value or key == "name"]
        return "{" + ",".join(given) + "}"

    def limits(self) -> "tuple[float, float]":
        """The least and the most that the type holds."""
        bits = _BITS[self.type] - (self.type in "bhiq")
        most = (1 << bits) - 1 if bits else 3.4e38 if self.type == "f" else float("1.797e308")
        return 0 if self.type in "?BHI" else -most - 1 if bits else -most, most


class Node:
    """Writes frames to `stream`. `ticks_ms` is a millisecond clock; `node_id` tells nodes on one port apart.

    A frame that the stream has no room for within `patience_ms` is counted in `dropped`. After that,
    frames are dropped without waiting until there is room again.
    """

    def __init__(
        self,
        stream: "Stream",
        name: str,
        channels: "Sequence[Channel]",
        ticks_ms: "Callable[[], Any]",
        node_id: int = 0,
        boot_id: "int | None" = None,
        patience_ms: int = 100,
    ) -> None:
        self.dropped = 0
        self._outlet, self._ticks_ms, self._id = _Outlet(stream, patience_ms), ticks_ms, node_id
        self._boot = int.from_bytes(os.urandom(2), "little") if boot_id is None else boot_id
        described = ",".join(channel.describe() for channel in channels)
        text = ('{"name":' + json.dumps(name) + ',"channels":[' + described + "]}").encode()
        if not 0 < len(channels) <= 512 or len(text) > 255 * _PART_BYTES:
            raise ValueError("a node has 1 to 512 channels, described in at most 57,120 bytes")
        self._layout = crc32(text) & 0xFFFF
        parts = [text[at : at + _PART_BYTES] for at in range(0, len(text), _PART_BYTES)]
        frames = {len(part): _Frame(2 + len(part)) for part in (parts[0], parts[-1])}
        self._parts = [(frames[len(part)], "BB" + str(len(part)) + "s", part) for part in parts]
        self._packer = _Packer([each for each in channels if not each.rate_hz])
        self._row = self._rows = _Frame(self._packer.size)
        self._waveforms = {each.name: (at, each.type) for at, each in enumerate(channels) if each.rate_hz}
        self._next_sample = [0] * len(channels)
        self._sequence = self._described_ms = self._until_description = 0

    def send(self, row: "Row") -> bool:
        """Send a reading of each channel that is no waveform. None is a missing one. False if it was dropped."""
        self._packer.pack(row, self._row.wire, _BODY)
        return self._send(_ROW, self._row)

    def send_rows(self, rows: "Sequence[Row]", period_us: int) -> bool:
        """Send rows that were taken `period_us` apart, the last of them now, in one frame."""
        size = 4 + len(rows) * self._packer.size
        if size > _MAX_BODY_BYTES:
            raise ValueError("too many rows for one frame of 16,000 bytes")
        if self._rows.end != _BODY + size:
            self._rows = _Frame(size)
        pack_into("<I", self._rows.wire, _BODY, period_us)
        for at in range(len(rows)):
            self._packer.pack(rows[at], self._rows.wire, _BODY + 4 + at * self._packer.size)
        return not rows or self._send(_ROWS, self._rows)

    def send_block(self, name: str, samples: "Sequence[float]", continues: bool = False) -> bool:
        """Send any number of a waveform's samples. Say `continues` if none was missed since the last block."""
        if name not in self._waveforms:
            raise ValueError("no channel with a rate_hz is named " + name)
        number, letter = self._waveforms[name]
        first, count = self._next_sample[number] + (not continues), _BLOCK_BYTES // calcsize(letter)
        self._next_sample[number], whole = (first + len(samples)) & _MASK, True
        for at in range(0, len(samples), count):
            data = bytes(array(letter, samples[at : at + count]))
            frame = _Frame(6 + len(data), frugal=False)
            pack_into("<HI" + str(len(data)) + "s", frame.wire, _BODY, number, (first + at) & _MASK, data)
            whole = self._send(_BLOCK, frame) and whole
        return whole

    def _send(self, kind: int, frame: "_Frame") -> bool:
        now, sequence = self._ticks_ms() & _MASK, self._sequence
        if self._until_description <= 0 or (now - self._described_ms) & _MASK >= _DESCRIBE_EVERY_MS:
            self._describe(now)
        self._until_description -= 1
        self._sequence = 0 if sequence == _MASK else sequence + 1
        pack_into("<BHHHII", frame.wire, 2, kind, self._id, self._boot, self._layout, sequence, now)
        if self._outlet.put(frame.seal()):
            return True
        self.dropped += self.dropped < _MASK
        return False

    def _describe(self, now: int) -> None:
        self._described_ms, self._until_description = now, _DESCRIBE_EVERY_FRAMES
        for number in range(len(self._parts)):
            frame, form, text = self._parts[number]
            wire = frame.wire
            pack_into(
                "<BHHHII", wire, 2, _DESCRIPTION, self._id, self._boot, self._layout, self._sequence, now
            )
            pack_into(form, wire, _BODY, number, len(self._parts), text)
            if not self._outlet.put(frame.seal()):
                self._until_description = 0
                return


class _Packer:
    """Lays out a row: a bit for each missing reading, then the values."""

    def __init__(self, channels: "Sequence[Channel]") -> None:
        self.size = self._bitmap_bytes = (len(channels) + 7) // 8
        self._fields: list[tuple[int, str, int, float, float, bool, list[str]]] = []
        for number, channel in enumerate(channels):
            form, (least, most) = "<" + channel.type.replace("?", "B"), channel.limits()
            self._fields.append((number, form, self.size, least, most, form[1] not in "fd", channel.words))
            self.size += calcsize(form)
        self._flags = [number for number, channel in enumerate(channels) if channel.type == "?"]
        self._form = "<" + str(self._bitmap_bytes) + "x" + "".join(field[1][1] for field in self._fields)

    def pack(self, row: "Any", wire: bytearray, start: int) -> None:
        """A reading that its type cannot hold is sent as missing, never wrapped around."""
        if _CPYTHON:  # its struct module checks types and ranges, so a plain row takes one call
            try:
                for number in self._flags:
                    if row[number] not in (0, 1):
                        break
                else:
                    pack_into(self._form, wire, start, *row)
                    return
            except Exception:  # not plain after all
                pass
        if len(row) != len(self._fields):
            raise ValueError("a row needs one value for each channel that is no waveform")
        for at in range(self._bitmap_bytes):
            wire[start + at] = 0
        for number, form, place, least, most, whole, words in self._fields:
            value = row[number]
            if words and isinstance(value, str):
                value = words.index(value) if value in words else None
            if value is None or not least <= value <= most:
                wire[start + (number >> 3)] |= 1 << (number & 7)
                value = 0
            elif whole and type(value) is not int and type(value) is not bool:
                value = min(round(float(value)), most)
            pack_into(form, wire, start + place, value)


class _Frame:
    """The buffer for a frame. It is filled, then encoded where it lies."""

    def __init__(self, body_bytes: int, frugal: bool = True) -> None:
        self.end = _BODY + body_bytes
        self.wire = bytearray(self.end + 5 + (self.end + 2) // 254)  # room for COBS; spare zeros do no harm
        self._checked = memoryview(self.wire)[2 : self.end]
        self._frugal = frugal and bool(_CRC_LOW)

    def seal(self) -> bytearray:
        wire, end = self.wire, self.end + 4
        if self._frugal:
            low = high = 0xFFFF
            for at in range(2, self.end):
                entry = (low ^ wire[at]) & 0xFF
                low = (low >> 8 | (high & 0xFF) << 8) ^ _CRC_LOW[entry]
                high = high >> 8 ^ _CRC_HIGH[entry]
            pack_into("<HH", wire, self.end, low ^ 0xFFFF, high ^ 0xFFFF)
        else:
            pack_into("<I", wire, self.end, crc32(self._checked))
        if len(wire) > end + 1:  # the last frame may have grown into these
            for at in range(end, len(wire)):
                wire[at] = 0
        code = 1
        while code < end:  # COBS: each zero becomes the distance to the next
            zero = wire.find(_ZERO, code + 1)
            if zero - code >= 255:
                zero = code + 255
                for at in range(end, zero, -1):
                    wire[at] = wire[at - 1]
                end += 1
            wire[code] = zero - code
            code = zero
        return wire


# A 32-bit board would put crc32's result on the heap, so there it is worked out in halves.
_CRC_LOW, _CRC_HIGH = array("H"), array("H")
for _byte in range(256 if sys.maxsize < 1 << 32 else 0):
    _entry = crc32(bytes([_byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF
    _CRC_LOW.append(_entry & 0xFFFF)
    _CRC_HIGH.append(_entry >> 16)


class _Outlet:
    """Writes to a stream, unless that would wait for a host that has gone."""

    def __init__(self, stream: "Any", patience_ms: int) -> None:
        self._stream, self._patience_ms = stream, patience_ms
        self._wait_ms = 0
        self._tells = False  # some ports never report room, so a stream is believed once it has
        try:
            poller = select.poll()
            poller.register(stream, select.POLLOUT)
            self._poll: Any = getattr(poller, "ipoll", poller.poll)  # ipoll allocates on its first call only
            self._has_room()
        except (AttributeError, OSError, TypeError, ValueError):  # it cannot be polled
            self._poll = None

    def put(self, wire: bytearray) -> bool:
        if self._poll and not self._has_room():
            return False
        try:
            written = self._stream.write(wire)
        except OSError:
            return False
        return bool(written == len(wire) or (written is None and not self._poll))

    def _has_room(self) -> bool:
        room = False
        for event in self._poll(self._wait_ms):
            room = event[1] == select.POLLOUT
        self._tells = self._tells or room
        self._wait_ms = self._patience_ms if room else 0
        return room or not self._tells
