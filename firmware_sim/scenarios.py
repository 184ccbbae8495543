"""Seeded machines whose true modes, events and causes are known. None of them ends."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from firmware_sim.device import Device
from firmware_sim.node.lampyr_node import Channel
from firmware_sim.scenario import Reading, Scenario

_PUMP_SPEEDS = {"idle": 600, "normal": 1450, "boost": 2400}
MOTOR_RATE_HZ = 4000
OUTER_RACE = 3.57  # a damaged outer race rings this often in each turn of the shaft


def pump(seed: int = 0, fault_at: int | None = 4500) -> Scenario:
    """A pump that runs at three speeds. It cavitates, and raises its alarm, when the inlet pressure sags
    during a boost. From the row `fault_at` a worn bearing shakes it, and it is held at normal speed."""

    def readings(noise: Random) -> Iterator[Reading]:
        sag = 0.0
        for row, mode in enumerate(_cycle(noise, ("normal", "boost", "normal", "idle"), 60, 110)):
            worn = fault_at is not None and row >= fault_at
            speed = _PUMP_SPEEDS["normal" if worn else mode]
            load, sag = speed / 1450, 0.6 * sag + noise.gauss(0, 0.8)
            values = [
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

    channels = (
        Channel("speed", "rpm", "H"),
        Channel("flow", "l/min", "h", 0.1),
        Channel("pressure", "bar", "h", 0.01),
        Channel("inlet", "bar", "h", 0.001),
        Channel("current", "A", "h", 0.01),
        Channel("vibration", "mm/s", "h", 0.01),
        Channel("room", "C", "h", 0.1),
        Channel("alarm", type="?"),
    )
    return Scenario("pump", channels, readings, 1, seed, {"alarm": frozenset({"inlet:low", "speed:high"})})


def room(seed: int = 0) -> Scenario:
    """A meeting room, read every ten seconds. It is stuffy when it is in use while the fan has tripped."""

    def readings(noise: Random) -> Iterator[Reading]:
        fan, energy = True, 0.0
        for mode in _cycle(noise, ("empty", "in use", "empty", "empty"), 40, 80):
            used, fan = mode == "in use", noise.random() < (0.97 if fan else 0.15)
            energy += 0.4 + 1.2 * used
            values = [
                noise.gauss(20.5 + 2 * used, 0.15),
                noise.gauss(45, 1.5),
                noise.gauss(430 + 400 * used, 20),
                max(noise.gauss(30 + 420 * used, 10), 0),
                "RUN" if fan else "TRIP",
                energy,
                used and not fan,
            ]
            yield Reading(values, mode)

    channels = (
        Channel("temperature", "C", "h", 0.01),
        Channel("humidity", "%", "h", 0.1),
        Channel("co2", "ppm", "H"),
        Channel("light", "lx", "H"),
        Channel("fan", words=("RUN", "TRIP")),
        Channel("energy", "Wh", "I", counter=True),
        Channel("stuffy", type="?"),
    )
    causes = {"stuffy": frozenset({"fan:TRIP", "temperature:high", "co2:high", "light:high"})}
    return Scenario("room", channels, readings, 0.1, seed, causes)


def motor(seed: int = 0, fault_at: int | None = 900) -> Scenario:
    """A motor at two speeds, with a second of vibration in each row. From the row `fault_at` it is held at
    full speed, and a damaged bearing rings at 1,400 Hz. Nothing but the vibration shows that."""

    def readings(noise: Random) -> Iterator[Reading]:
        import numpy as np

        hiss, turned = np.random.default_rng(seed), 0.0
        for row, mode in enumerate(_cycle(noise, ("slow", "fast"), 30, 60)):
            damaged = fault_at is not None and row >= fault_at
            shaft_hz = 30 if damaged or mode == "fast" else 15
            turns = turned + np.arange(MOTOR_RATE_HZ) * shaft_hz / MOTOR_RATE_HZ
            shake = shaft_hz / 100 * (np.sin(math.tau * turns) + 0.4 * np.sin(2 * math.tau * turns))
            since_s = turns * OUTER_RACE % 1 / (OUTER_RACE * shaft_hz)
            shake += damaged * 0.8 * np.exp(-600 * since_s) * np.sin(math.tau * 1400 * since_s)
            shake += hiss.normal(0, 0.04, MOTOR_RATE_HZ)
            turned += shaft_hz
            yield Reading([noise.gauss(60 * shaft_hz, 5), shake.tolist()], "damaged" if damaged else mode)

    channels = (Channel("speed", "rpm", "H"), Channel("shake", "g", "h", 0.001, rate_hz=MOTOR_RATE_HZ))
    return Scenario("motor", channels, readings, 1, seed)


def station(seed: int = 0, fault_at: int | None = 4500) -> list[Device]:
    """One pump seen by three devices. The alarm's causes are on the other two: join them as a machine."""
    whole = pump(seed, fault_at)
    causes = {"panel.alarm": frozenset({"pump.inlet:low", "meter.speed:high"})}
    return [
        Device(replace(_part(whole, "panel", ("room", "alarm")), causes=causes), "json"),
        Device(_part(whole, "meter", ("speed", "current")), "modbus"),
        Device(_part(whole, "pump", ("flow", "pressure", "inlet", "vibration")), "binary"),
    ]


def _part(whole: Scenario, name: str, names: Sequence[str]) -> Scenario:
    own = [at for at, channel in enumerate(whole.channels) if channel.name in names]
    return Scenario(
        name,
        [whole.channels[at] for at in own],
        lambda _: (Reading([values[at] for at in own], mode) for values, mode in whole),
        whole.rate_hz,
    )


def _cycle(noise: Random, modes: Sequence[str], least_rows: int, most_rows: int) -> Iterator[str]:
    while True:
        for mode in modes:
            yield from [mode] * noise.randint(least_rows, most_rows)
