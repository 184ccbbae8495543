"""Waveforms whose pitch or tempo is known, and the public recordings, for tests and benchmarks."""

import numpy as np
import soundfile
from scipy import io, signal

from firmware_sim import Channel, Reading, Scenario
from kernels.arrays import F32, F64
from tools.panels import DATA

BEARING_RATE_HZ = 12000
FAULTS_HZ = {"inner race": 161.7, "outer race": 107.6}


def tone(hz: float, rate_hz: int, seconds: float, random: np.random.Generator) -> F64:
    """Up to ten harmonics of random weight and phase, with a little noise."""
    turns = np.arange(int(seconds * rate_hz)) * hz / rate_hz
    harmonics = [k for k in range(1, random.integers(2, 12)) if k * hz < 0.48 * rate_hz]
    parts = [random.uniform(0.4, 1) * np.sin(2 * np.pi * (k * turns + random.random())) for k in harmonics]
    return np.sum(parts, axis=0) + random.normal(0, 0.03, len(turns))


def clicks(bpm: float, rate_hz: int, seconds: float, random: np.random.Generator) -> F64:
    since_s = (np.arange(int(seconds * rate_hz)) / rate_hz + random.random()) % (60 / bpm)
    ring = np.sin(2 * np.pi * min(1000, rate_hz / 5) * since_s) * np.exp(-since_s * random.uniform(40, 400))
    return ring + random.normal(0, random.choice([0, 0.003]), len(ring))


def bearings() -> dict[str, F64]:
    """The drive end of Case Western's four bearings, all at 12 kHz."""
    files = {"normal": "Normal_0", "ball": "B007_0", "inner race": "IR007_0", "outer race": "OR007@6_0"}
    found = {}
    for name, file in files.items():
        (x,) = (
            each
            for key, each in io.loadmat(DATA / f"cwru-bearing/{file}.mat").items()
            if key.endswith("DE_time")
        )
        found[name] = signal.resample_poly(x.ravel(), 1, 4) if name == "normal" else x.ravel()
    return found


def bearing_rig(block: int = 2048) -> Scenario:
    """Each bearing's recording once, in turn, as a board would send it in bursts."""
    rows = [
        Reading([x[at : at + block]], name)
        for name, x in bearings().items()
        for at in range(0, len(x) - block + 1, block)
    ]
    channel = Channel("shake", "g", "h", 0.0002, rate_hz=BEARING_RATE_HZ)
    return Scenario("rig", [channel], lambda _: rows, 1)


def esc10() -> list[tuple[F32, int, str, int]]:
    """Each clip's samples, rate, class and fold."""
    clips = [
        (path, *soundfile.read(path, dtype="float32", always_2d=True))
        for path in sorted(DATA.glob("esc10/*/*.ogg"))
    ]
    return [(x.mean(axis=1), rate, path.parent.name, int(path.name[0])) for path, x, rate in clips]
