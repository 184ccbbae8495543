"""A binary node's frames of samples, joined into unbroken runs."""

import struct
from dataclasses import dataclass, field

import numpy as np

from edge.batch import After, Channel, Samples
from kernels import frames
from kernels.arrays import F64, I64, U8

_HEAD = struct.Struct("<HI")  # the channel's place, and the first sample's number


@dataclass(frozen=True)
class Described:
    channel: Channel
    rate_hz: float
    dtype: np.dtype[np.generic]
    scale: float


@dataclass(eq=False)
class _Run:
    place: int
    after: After
    data: list[bytes] = field(default_factory=list)
    last_s: float = 0.0


class BlockReader:
    """`waveforms` are by their places in the node's description."""

    def __init__(self, waveforms: dict[int, Described]) -> None:
        self._waveforms = waveforms
        self._expected: dict[int, tuple[int, int]] = {}  # the boot, and the next sample's number

    def read(self, data: U8, table: I64, shift_s: float) -> tuple[tuple[Samples, ...], int]:
        """The runs, and how many frames did not fit the description."""
        runs, latest, malformed = list[_Run](), dict[int, _Run](), 0
        for boot, ticks, start, end in table[
            :, [frames.BOOT, frames.TICKS, frames.START, frames.END]
        ].tolist():
            place, first = _HEAD.unpack_from(data.data, start) if end - start > _HEAD.size else (-1, 0)
            waveform = self._waveforms.get(place)
            if waveform is None or (end - start - _HEAD.size) % waveform.dtype.itemsize:
                malformed += 1
                continue
            last_boot, expected = self._expected.get(place, (boot, 0))
            skipped = (first - expected * (boot == last_boot)) % frames.WRAP
            self._expected[place] = boot, first + (end - start - _HEAD.size) // waveform.dtype.itemsize
            after: After = (
                "pause" if skipped == 1 else "samples" if skipped == 0 and boot == last_boot else "loss"
            )
            if after != "samples" or place not in latest or ticks / 1e3 + shift_s > latest[place].last_s + 1:
                runs.append(_Run(place, after))
                latest[place] = runs[-1]
            latest[place].data.append(data[start + _HEAD.size : end].tobytes())
            latest[place].last_s = ticks / 1e3 + shift_s
        return tuple(samples for run in runs for samples in self._samples(run)), malformed

    def _samples(self, run: _Run) -> list[Samples]:
        waveform = self._waveforms[run.place]
        with np.errstate(all="ignore"):
            values: F64 = np.frombuffer(b"".join(run.data), waveform.dtype).astype(float) * waveform.scale
        if not (np.abs(values) < 1e100).all():  # a float that is no number spoils the run
            return [Samples(waveform.channel, waveform.rate_hz, values[:0], run.last_s, "loss")]
        return [Samples(waveform.channel, waveform.rate_hz, values, run.last_s, run.after)]
