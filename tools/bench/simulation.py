"""A simulated day through the in-process gateway."""

import json
import struct
import time
from binascii import crc32
from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from random import Random

import numpy as np
from cobs import cobs

from firmware_sim import Channel, Device, Scenario
from lampyr.testing.gateway import VirtualGateway
from tools.bench.measure import table, target, timed

DAY_S = 86400


def sixteen(seed: int = 0, rate_hz: float = 1, width: int = 16) -> Scenario:
    """Channels of two decimals in three modes, with an alarm that goes with the first of them."""

    def readings(_: Random) -> Iterator[list[float]]:
        noise = np.random.default_rng(seed)
        centres = noise.uniform(20, 200, (3, width))
        while True:
            rows = noise.normal(centres[noise.integers(3)], 1.5, (noise.integers(100, 400), width))
            rows[:, -1] = rows[:, 0] > centres[:, 0].max() + 3
            yield from rows.tolist()

    channels = [Channel(f"sensor{at}", "", "h", 0.01) for at in range(width - 1)] + [
        Channel("alarm", type="?")
    ]
    return Scenario("plant", channels, readings, rate_hz)


def _day(format: str) -> tuple[float, list[bytes]]:
    start = time.perf_counter()
    with VirtualGateway(Device(sixteen(), format), event="alarm") as gateway:
        gateway.run(DAY_S).stop()
        seconds = time.perf_counter() - start
        assert sum(each["rows"] for each in gateway.summaries) == DAY_S
        return seconds, gateway.receiver.payloads


def _script(format: str, scenario: Scenario, rows: int) -> bytes:
    """What a test's author would write in the simulator's place: no faults, descriptions or record of the truth."""
    names, sent = [each.name for each in scenario.channels], []
    for number, row in enumerate(islice(scenario.readings(Random()), rows)):
        if format == "json":
            sent.append(json.dumps({name: round(x, 2) for name, x in zip(names, row)}).encode() + b"\n")
        else:
            body = struct.pack(f"<I{len(row)}h", number, *[round(100 * x) for x in row])
            sent.append(cobs.encode(body + struct.pack("<I", crc32(body))) + b"\0")
    return b"".join(sent)


def _devices() -> None:
    def simulate(format: str, scenario: Scenario, rows: int) -> bytes:
        return Device(scenario, format, log=False).run(rows)

    found = []
    for format, width in product(("binary", "json"), (2, 16, 512)):
        job = format, sixteen(width=width), 200_000 // width
        ours, theirs = (1e6 * timed(partial(each, *job), 3)[0] / job[2] for each in (simulate, _script))
        found.append([format, width, ours, theirs, theirs / ours])
    table(
        "A device: microseconds a row", ["Format", "Channels", "Simulator", "A bare script", "Ratio"], found
    )


def run() -> None:
    _devices()
    rows = []
    for format, repeats in (("binary", 3), ("json", 1)):
        days = [_day(format) for _ in range(repeats)]
        assert all(payloads == days[0][1] for _, payloads in days), "the same seed gave another result"
        start = time.perf_counter()
        Device(sixteen(), format).run(DAY_S)
        rows.append([format, time.perf_counter() - start, min(seconds for seconds, _ in days)])
    table(
        "A day of a 1 Hz, 16-channel device: seconds",
        ["Format", "The device alone", "With the gateway"],
        rows,
    )
    target("seconds for a binary day, with the same messages each time", rows[0][2], most=3)
