"""Seeded machines whose true modes, events and causes are known."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from firmware_sim.node.lampyr_node import Channel

Value = float | str | None


@dataclass(frozen=True)
class Reading:
    values: list[Value]  # in the channels' units
    mode: str = ""  # the truth, which no device sends


PUMP_CHANNELS = (
    Channel("speed", "rpm", "H"),
    Channel("flow", "l/min", "h", 0.1),
    Channel("pressure", "bar", "h", 0.01),
    Channel("inlet", "bar", "h", 0.001),
    Channel("current", "A", "h", 0.01),
    Channel("vibration", "mm/s", "h", 0.01),
    Channel("room", "C", "h", 0.1),
    Channel("alarm", type="?"),
)
_PUMP_SPEEDS = {"idle": 600, "normal": 1450, "boost": 2400}


def pump(seed: int = 0, fault_at: int | None = 4500) -> Iterator[Reading]:
    """A pump that runs at three speeds. It cavitates, and raises its alarm, when the inlet pressure sags
    during a boost. From the row `fault_at` a worn bearing shakes it, and it is held at normal speed."""
    noise, row, sag = random.Random(seed), 0, 0.0
    while True:
        for mode in ("normal", "boost", "normal", "idle"):
            for _ in range(noise.randint(60, 110)):
                worn = fault_at is not None and row >= fault_at
                speed = _PUMP_SPEEDS["normal" if worn else mode]
                load, sag = speed / 1450, 0.6 * sag + noise.gauss(0, 0.8)
                values: list[Value] = [
                    noise.gauss(speed, 12),
                    noise.gauss(120 * load, 2.5),
                    noise.gauss(0.5 + 2.5 * load**2, 0.06),
                    0.8 - 0.04 * sag,
                    noise.gauss(1.5 + 4 * load**3 + 1.2 * worn, 0.12),
                    noise.gauss(0.6 + 1.1 * load + 4.5 * worn, 0.12 + 0.2 * worn),
                    noise.gauss(21, 0.2),
                    mode == "boost" and not worn and sag > 1.3,
                ]
                yield Reading(values, "worn bearing" if worn else mode)
                row += 1
