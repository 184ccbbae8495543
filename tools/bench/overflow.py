"""Ports at their full baud rate, which wait for nobody, while the gateway learns, fits and commits."""

import fcntl
import os
import struct
import termios
import time

from gateway.sources.drain import TTY_BYTES
from tools.bench import live
from tools.bench.measure import table, target
from tools.bench.throughput import stream

SECONDS = 20
_TICK_S = 0.002


def _fullest(ports: int, baud: int, format: str) -> list[object]:
    """A pseudo-terminal holds more than a real tty behind its 4 KB, so what counts is whether those ever fill."""
    streams = [stream(format, 16, at, 2000) for at in range(ports)]
    size = int(SECONDS * baud / 10)
    sent = [each.first + each.body * (size // len(each.body) + 1) for each in streams]
    with live.gateway(ports, [f"--baud={baud}", "--window=1s"]) as reader:
        ttys = [os.open(link.port, os.O_RDONLY | os.O_NOCTTY) for link in reader.links]
        fullest, step, began, before = 0, round(_TICK_S * baud / 10), time.monotonic(), reader.cpu_s
        due = began
        for at in range(0, size, step):
            for link, tty, data in zip(reader.links, ttys, sent):
                (waiting,) = struct.unpack("i", fcntl.ioctl(tty, termios.FIONREAD, bytes(4)))
                fullest = max(fullest, waiting + step)
                link.write(data[at : at + step])
            due = max(due + _TICK_S, time.monotonic() - _TICK_S)  # a wire sends no burst to catch up
            time.sleep(max(due - time.monotonic(), 0))
        seconds = time.monotonic() - began
        for tty in ttys:
            os.close(tty)
        reader.settle()
        nodes = reader.nodes()
        assert len(nodes) == ports and all(each["rows"] for each in nodes)
        lost = sum(each["rejected"] + each["missing_frames"] for each in nodes)
        return [
            ports,
            baud,
            format,
            SECONDS / seconds,
            100 * (reader.cpu_s - before) / seconds,
            fullest,
            lost,
        ]


def run() -> None:
    rows = [
        _fullest(*line, format) for line in ((8, 921_600), (32, 115_200)) for format in ("binary", "json")
    ]
    header = (
        "Ports",
        "Baud",
        "Format",
        "Share of that rate",
        "Percent of a core",
        "Fullest tty, bytes",
        "Rows lost",
    )
    table("Ports that do not wait", header, rows)
    target("bytes in the fullest tty", max(row[-2] for row in rows), most=TTY_BYTES)
    target("rows lost", sum(row[-1] for row in rows), most=0)
