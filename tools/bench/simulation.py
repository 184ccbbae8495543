"""A simulated day through the in-process gateway."""

import time
from collections.abc import Iterator
from random import Random

import numpy as np

from firmware_sim import Channel, Device, Scenario
from lampyr.testing.gateway import VirtualGateway
from tools.bench.measure import table, target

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


def run() -> None:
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
