"""Scripts that read a port, for the gateway to be set beside: python -m tools.bench.peers NAME PORT..."""

import os
import select
import sys
from collections.abc import Iterator

import msgspec
import numpy as np
import serial


def chunks(paths: list[str]) -> Iterator[tuple[int, bytes]]:
    ports, poller = [serial.Serial(path, timeout=0) for path in paths], select.poll()
    for port in ports:
        poller.register(port, select.POLLIN)
    while True:
        for descriptor, _ in poller.poll():
            yield descriptor, os.read(descriptor, 1 << 16)


def only_reading(paths: list[str]) -> None:
    for _ in chunks(paths):
        pass


def bulk(paths: list[str]) -> None:
    summarise(chunks(paths))


def summarise(received: Iterator[tuple[int, bytes]]) -> None:
    """Parses 64 KB of JSON lines at a time into structs, and keeps numpy statistics."""
    held: dict[int, bytearray] = {}
    decoder, totals = None, []
    for descriptor, data in received:
        buffer = held.setdefault(descriptor, bytearray())
        buffer += data
        if len(buffer) < 1 << 16:
            continue
        lines, _, held[descriptor] = buffer.rpartition(b"\n")
        if decoder is None:
            first = msgspec.json.decode(lines.split(None, 1)[0])
            decoder = msgspec.json.Decoder(
                msgspec.defstruct("Row", [(name, float) for name in first], gc=False)
            )
        if rows := decoder.decode_lines(lines):
            table = np.array(list(map(msgspec.structs.astuple, rows)))
            totals[:] = table.min(axis=0), table.max(axis=0), table.sum(axis=0), (table * table).sum(axis=0)


def blocking(paths: list[str]) -> None:
    """Wakes for each line, parses it, and keeps each channel's count, sums and extremes."""
    port, rest, totals = serial.Serial(paths[0]), b"", {}
    while True:
        data = port.read(1)
        data += port.read(port.in_waiting)
        *lines, rest = (rest + data).split(b"\n")
        for line in filter(bytes.strip, lines):
            for name, x in msgspec.json.decode(line).items():
                count, total, squares, least, most = totals.get(name) or (0, 0.0, 0.0, x, x)
                totals[name] = count + 1, total + x, squares + x * x, min(least, x), max(most, x)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2:])
