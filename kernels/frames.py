"""The binary protocol's inner loops: COBS, CRC-32, sequence numbers and values. See docs/protocol.md."""

from typing import Any

import numpy as np

from kernels.arrays import F64, I64, U8, U32
from kernels.loading import helper, kernel
from kernels.scalars import byte, i32, i64, le16, le32, le64, unsigned

DESCRIPTION, ROW, ROWS, SAMPLES = 0x11, 0x12, 0x13, 0x14
HEADER_BYTES, CRC_BYTES = 15, 4
MAX_FRAME_BYTES = 16384  # on the wire, between delimiters
WRAP = 2**30  # of sequence numbers and ticks

# Columns of a table of frames. START and END bound the body; TICKS is in milliseconds.
KIND, NODE, BOOT, LAYOUT, SEQUENCE, TICKS, START, END = range(8)
# What `follow` remembers of a node. Its boot is -1 until the first frame.
LAST_BOOT, NEXT_SEQUENCE, LAST_TICKS, CLOCK = range(4)
TYPES = "bBhHiIqfd"  # the value types, by their letters in Python's struct module
_INT8, _UINT8, _INT16, _UINT16, _INT32, _UINT32, _INT64, _FLOAT32, _FLOAT64 = range(9)


def _crc_tables() -> U32:
    """Table k advances the CRC by a byte followed by k zero bytes, so sixteen bytes take one step."""
    tables = np.tile(np.arange(256, dtype=np.uint32), (16, 1))
    for k in range(16):
        for _ in range(8):
            tables[k:] = tables[k:] >> 1 ^ (tables[k:] & 1) * np.uint32(0xEDB88320)
    return tables


_CRC = _crc_tables()


@helper()
def _fold(word: Any, zeros: int) -> Any:
    """The CRC's share from four bytes that `zeros` more bytes follow."""
    low = _CRC[zeros + 3, unsigned(word & 255)] ^ _CRC[zeros + 2, unsigned(word >> 8 & 255)]
    return i64(low ^ _CRC[zeros + 1, unsigned(word >> 16 & 255)] ^ _CRC[zeros, unsigned(word >> 24)])


@helper()
def _crc32(data: U8, at: int, end: int) -> Any:
    crc = 0xFFFFFFFF
    while at + 16 <= end:
        later = 0
        for k in range(4, 16):
            later ^= i64(_CRC[15 - k, data[unsigned(at + k)]])
        crc = _fold(le32(data, at) ^ crc, 12) ^ later
        at += 16
    while at + 4 <= end:
        crc = _fold(le32(data, at) ^ crc, 0)
        at += 4
    while at < end:
        crc = crc >> 8 ^ i64(_CRC[0, unsigned((crc ^ byte(data, at)) & 255)])
        at += 1
    return crc ^ 0xFFFFFFFF


@helper()
def _zero_bytes(word: Any) -> Any:
    """Not 0 if any of the eight bytes is zero."""
    return (word - 0x0101010101010101) & ~word & -0x7F7F7F7F7F7F7F80


@helper()
def _next_zero(data: U8, at: int) -> int:
    while at + 16 <= len(data) and not _zero_bytes(le64(data, at)) | _zero_bytes(le64(data, at + 8)):
        at += 16
    if at + 8 <= len(data) and not _zero_bytes(le64(data, at)):
        at += 8
    while data[unsigned(at)]:
        at += 1
    return at


@helper()
def _unstuff(data: U8, start: int, end: int) -> int:
    """Undo COBS in place. The frame then lies from start + 1 to the result, which is -1 if it was damaged."""
    at, code = start, byte(data, start)
    while code < 255 and at + code < end:  # nothing moves until the first run of 254 bytes
        at += code
        code = byte(data, at)
        data[unsigned(at)] = 0
    written = at + code
    at += code
    while at < end:
        if code < 255:
            data[unsigned(written)] = 0
            written += 1
        code = byte(data, at)
        for offset in range(min(code, end - at) - 1):
            data[unsigned(written + offset)] = data[unsigned(at + 1 + offset)]
        at += code
        written += code - 1
    return written if at == end else -1


@kernel("i8(out u1[:], out i8[:,:], out i8[:])")
def unframe(data: U8, frames: I64, corrupt: I64) -> int:
    """Decode `data`, which ends in a zero, in place. Lists the sound frames, and returns how many.

    corrupt[0] counts the other frames before the first sound one, and corrupt[1] those after it.
    """
    count = start = 0
    while start < len(data):
        if data[unsigned(start)] == 0:
            start += 1
            continue
        stop = _next_zero(data, start)
        at, end = start + 1, _unstuff(data, start, stop) - CRC_BYTES
        if (
            end - at >= HEADER_BYTES
            and stop - start <= MAX_FRAME_BYTES
            and _crc32(data, at, end) == le32(data, end)
        ):
            i = unsigned(count)
            frames[i, KIND], frames[i, NODE] = byte(data, at), le16(data, at + 1)
            frames[i, BOOT], frames[i, LAYOUT] = le16(data, at + 3), le16(data, at + 5)
            frames[i, SEQUENCE], frames[i, TICKS] = le32(data, at + 7), le32(data, at + 11)
            frames[i, START], frames[i, END] = at + HEADER_BYTES, end
            count += 1
        else:
            corrupt[min(count, 1)] += 1
        start = stop + 1
    return count


@kernel("i8(out i8[:,:], out i8[:])")
def follow(frames: I64, node: I64) -> int:
    """Turn one node's ticks into a clock that neither wraps nor restarts. Returns the frames missed."""
    missed = 0
    for i in range(len(frames)):
        skipped = (frames[i, SEQUENCE] - node[NEXT_SEQUENCE]) & (WRAP - 1)
        if frames[i, BOOT] == node[LAST_BOOT] and skipped < WRAP // 2:
            missed += skipped
            node[CLOCK] += (frames[i, TICKS] - node[LAST_TICKS]) & (WRAP - 1)
        elif frames[i, BOOT] != node[LAST_BOOT] >= 0:  # a reboot: its frames are numbered from 0
            missed += frames[i, SEQUENCE]
        node[LAST_BOOT], node[LAST_TICKS] = frames[i, BOOT], frames[i, TICKS]
        node[NEXT_SEQUENCE] = frames[i, SEQUENCE] + (frames[i, KIND] != DESCRIPTION)
        frames[i, TICKS] = node[CLOCK]
    return missed


@kernel("i8(u1[:], i8[:,:], i8, out i8[:], out f8[:], out i8[:])")
def locate(data: U8, frames: I64, row_bytes: int, offsets: I64, seconds: F64, malformed: I64) -> int:
    """List where each row lies and its time on the node's clock. Returns how many rows there are."""
    count = 0
    for i in range(len(frames)):
        start, end, last = frames[i, START], frames[i, END], frames[i, TICKS] / 1e3
        if frames[i, KIND] == ROW and end - start == row_bytes > 0:
            offsets[count], seconds[count] = start, last
            count += 1
        elif (
            frames[i, KIND] == ROWS
            and end - start > 4
            and row_bytes > 0
            and (end - start - 4) % row_bytes == 0
        ):
            period, rows = le32(data, start) / 1e6, (end - start - 4) // row_bytes
            for row in range(rows):
                offsets[count], seconds[count] = start + 4 + row * row_bytes, last - (rows - 1 - row) * period
                count += 1
        elif frames[i, KIND] != DESCRIPTION and frames[i, KIND] != SAMPLES:
            malformed[0] += 1
    return count


@helper()
def _value(data: U8, at: int, kind: int) -> float:
    if kind <= _UINT8:
        return float(np.int8(byte(data, at)) if kind == _INT8 else byte(data, at))
    if kind <= _UINT16:
        return float(np.int16(le16(data, at)) if kind == _INT16 else le16(data, at))
    if kind <= _UINT32:
        return float(i32(le32(data, at)) if kind == _INT32 else le32(data, at))
    if kind == _INT64:
        return float(le64(data, at))
    if kind == _FLOAT32:
        value = np.float64(np.uint32(le32(data, at)).view(np.float32))
    else:
        value = i64(le64(data, at)).view(np.float64)
    return value if abs(value) < np.inf else np.nan


@helper()
def _read_column(data: U8, block: I64, place: int, kind: int, values: F64, first: int, channel: int) -> None:
    for row in range(len(block)):
        values[unsigned(first + row), unsigned(channel)] = _value(data, block[row] + place, kind)


@kernel("void(u1[:], i8[:], i8[:,:], f8[:], out f8[:,:])")
def unpack(data: U8, offsets: I64, fields: I64, divisors: F64, values: F64) -> None:
    """Read the rows at `offsets`. fields holds each channel's type and place in a row. `divisors` may be empty."""
    size = 64 if len(fields) < 64 else 8  # wide rows can all fall on the same few lines of the cache
    for first in range(0, len(offsets), size):  # a block that stays in the cache, channel by channel
        block = offsets[first : first + size]
        for channel in range(len(fields)):
            kind, place = fields[channel, 0], fields[channel, 1]
            if kind == _INT16:  # a constant type gives each common one a loop with no test in it
                _read_column(data, block, place, _INT16, values, first, channel)
            elif kind == _FLOAT32:
                _read_column(data, block, place, _FLOAT32, values, first, channel)
            elif kind == _FLOAT64:
                _read_column(data, block, place, _FLOAT64, values, first, channel)
            else:
                _read_column(data, block, place, kind, values, first, channel)
        for row in range(len(block)):
            for channel in range(len(divisors)):
                values[unsigned(first + row), channel] /= divisors[channel]
            for group in range((len(fields) + 7) >> 3):
                absent = byte(data, block[row] + group)
                if absent:
                    for channel in range(8 * group, min(8 * group + 8, len(fields))):
                        if absent >> (channel & 7) & 1:
                            values[first + row, channel] = np.nan
