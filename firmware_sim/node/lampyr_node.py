"""Sends sensor readings to a Lampyr gateway. This one file runs on MicroPython and on CPython.

node = Node(uart, "pump", [Channel("temp", "C", "h", scale=0.01), Channel("rpm")], time.ticks_ms)
node.send([2304, 1440.0])  # 23.04 C and 1440 rpm
"""

import json
import os
from binascii import crc32
from struct import pack

TYPE_CHECKING = False
if TYPE_CHECKING:  # MicroPython has no typing module, and never evaluates annotations
    from collections.abc import Callable, Sequence
    from typing import Protocol

    Row = Sequence[float | str | None]

    class Stream(Protocol):
        def write(self, data: bytes, /) -> object: ...


_DESCRIPTION, _ROW, _ROWS = 0x11, 0x12, 0x13
_MASK = 0x3FFFFFFF  # sequence numbers and ticks wrap at 2^30, as MicroPython's ticks do
_PART_BYTES = 256
_MAX_BODY_BYTES = 16000
_DESCRIBE_EVERY_MS = 2000
_DESCRIBE_EVERY_FRAMES = 1000
_BITS = {"?": 1, "b": 8, "B": 8, "h": 16, "H": 16, "i": 32, "I": 32, "q": 64, "f": 0, "d": 0}


class Channel:
    """One signal. `type` is a letter of the struct module: ? b B h H i I q f d.

    The gateway multiplies what is sent by `scale`. With `words`, the channel sends one of those strings.
    A `counter` only rises, apart from resets.
    """

    def __init__(
        self,
        name: str,
        unit: str = "",
        type: str = "f",
        scale: float = 1,
        words: "Sequence[str]" = (),
        counter: bool = False,
    ) -> None:
        if type not in _BITS:
            raise ValueError("type must be one of ? b B h H i I q f d")
        self.name, self.unit, self.scale, self.words, self.counter = name, unit, scale, list(words), counter
        self.type = "B" if words else type
        bits = _BITS[self.type]
        self._limit = 1 << bits - (self.type in "bhiq") if bits else 3.4e38 if type == "f" else float("inf")
        self._least = 0 if self.type in "?BHI" else -self._limit

    def describe(self) -> str:
        # Joined by hand, because MicroPython's dicts have no order and the layout id depends on it.
        given = [("unit", self.unit), ("scale", self.scale != 1 and self.scale), ("words", self.words)]
        pairs = [("name", self.name), ("type", self.type), ("counter", self.counter)] + given  # noqa: RUF005
        return (
            "{"
            + ",".join('"' + key + '":' + json.dumps(value) for key, value in pairs if value or key == "name")
            + "}"
        )

    def encode(self, value: "float | str | None") -> "float | None":
        """The number to send, or None for a reading that is missing or that the type cannot hold."""
        if isinstance(value, str):
            return self.words.index(value) if value in self.words else None
        if value is None or not self._least <= value < self._limit:
            return None
        return value if self.type in "fd" else min(round(value), self._limit - 1)


class Node:
    """Writes frames to `stream`. `ticks_ms` is a millisecond clock; `node_id` tells nodes on one port apart."""

    def __init__(
        self,
        stream: "Stream",
        name: str,
        channels: "Sequence[Channel]",
        ticks_ms: "Callable[[], int]",
        node_id: int = 0,
        boot_id: "int | None" = None,
    ) -> None:
        self._stream, self._channels, self._ticks_ms, self._id = stream, channels, ticks_ms, node_id
        self._boot = int.from_bytes(os.urandom(2), "little") if boot_id is None else boot_id
        described = ",".join(channel.describe() for channel in channels)
        self._description = ('{"name":' + json.dumps(name) + ',"channels":[' + described + "]}").encode()
        if not 0 < len(channels) <= 512 or len(self._description) > 255 * _PART_BYTES:
            raise ValueError("a node has 1 to 512 channels, described in at most 65,280 bytes")
        self._layout = crc32(self._description) & 0xFFFF
        self._format = "<" + "".join(channel.type for channel in channels).replace("?", "B")
        self._sequence = 0
        self._described_ms = 0

    def send(self, row: "Row") -> None:
        """Send one reading of each channel. None is a missing reading."""
        self._send(_ROW, self._pack(row))

    def send_rows(self, rows: "Sequence[Row]", period_us: int) -> None:
        """Send rows that were taken `period_us` apart, the last of them now, in one frame."""
        body = pack("<I", period_us) + b"".join(self._pack(row) for row in rows)
        if len(body) > _MAX_BODY_BYTES:
            raise ValueError("too many rows for one frame of 16,000 bytes")
        if rows:
            self._send(_ROWS, body)

    def _pack(self, row: "Row") -> bytes:
        if len(row) != len(self._channels):
            raise ValueError("a row needs one value for each channel")
        absent, numbers = bytearray((len(row) + 7) // 8), []
        for at, channel in enumerate(self._channels):
            number = channel.encode(row[at])
            if number is None:
                absent[at >> 3] |= 1 << (at & 7)
            numbers.append(0 if number is None else number)
        return bytes(absent) + pack(self._format, *numbers)

    def _send(self, kind: int, body: bytes) -> None:
        now = self._ticks_ms() & _MASK
        overdue = (now - self._described_ms) & _MASK >= _DESCRIBE_EVERY_MS
        if overdue or self._sequence % _DESCRIBE_EVERY_FRAMES == 0:
            self._described_ms = now
            parts = (len(self._description) + _PART_BYTES - 1) // _PART_BYTES
            for part in range(parts):
                text = self._description[part * _PART_BYTES : (part + 1) * _PART_BYTES]
                self._write(_DESCRIPTION, now, bytes((part, parts)) + text)
        self._write(kind, now, body)
        self._sequence = (self._sequence + 1) & _MASK

    def _write(self, kind: int, now: int, body: bytes) -> None:
        frame = pack("<BHHHII", kind, self._id, self._boot, self._layout, self._sequence, now) + body
        wire = bytearray(1)
        for run in (frame + pack("<I", crc32(frame))).split(b"\0"):  # COBS
            while len(run) >= 254:
                wire += b"\xff" + run[:254]
                run = run[254:]
            wire.append(len(run) + 1)
            wire += run
        wire.append(0)
        self._stream.write(bytes(wire))
