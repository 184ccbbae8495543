"""Reads WAV, FLAC and Ogg files as waveforms."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from edge.batch import MAX_WAVEFORMS, Batch, Channel, Samples
from gateway.errors import GatewayError
from kernels.arrays import F64

SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus")
_SAMPLES_AT_ONCE = 1 << 18


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        import soundfile
    except ImportError as error:
        raise GatewayError(
            "sound files need an extra: in Lampyr's checkout, run pip install '.[audio]'"
        ) from error
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise GatewayError(f"cannot read {path} as sound: {error.error_string or 'it is damaged'}") from error


def tracks_of(file: Any, samples: int) -> dict[str, F64]:
    """The file's next samples. Stereo is mixed; more channels than two are taken for separate sensors."""
    block: F64 = file.read(samples, always_2d=True)
    if file.channels > MAX_WAVEFORMS:
        raise GatewayError(
            f"{file.name.name} has {file.channels} channels, past the limit of {MAX_WAVEFORMS}"
        )
    if not np.isfinite(block).all():
        raise GatewayError(f"{file.name.name} holds samples that are no numbers")
    if file.channels <= 2:
        return {"sound": block.mean(axis=1)}
    return {f"sound{at}": column for at, column in enumerate(block.T, 1)}


def read_audio(path: Path, node: str, progress: Callable[[int], None]) -> Iterator[Batch]:
    with opened(path) as file:
        done = 0
        while count := len(next(iter((tracks := tracks_of(file, _SAMPLES_AT_ONCE)).values()))):
            last_s, rate_hz = (done + count) / file.samplerate, file.samplerate
            samples = [
                Samples(Channel(name), rate_hz, x, last_s, "samples" if done else "pause")
                for name, x in tracks.items()
            ]
            yield Batch(node, (), np.empty(0), np.empty((0, 0)), samples=tuple(samples))
            progress(path.stat().st_size * count // max(file.frames, 1))
            done += count
