"""`lampyr analyze FOLDER`: which features of a sound tell the folder's classes apart, and how well."""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from edge.cores.gmm import MAX_GROUPS, GmmSelector
from edge.settings import Span
from edge.waveforms.features import NAMES, waveform_features
from edge.waveforms.track import LEAST_BLOCK, block_length
from gateway.decoding.names import clean
from gateway.errors import GatewayError
from gateway.sources.audio import is_audio, opened, tracks_of
from kernels.arrays import F64
from lampyr.reports.terminal.sounds import class_report

log = logging.getLogger("lampyr.analyze")

FOLDS = 5
_CLIP = Span(10)


@dataclass(frozen=True)
class _Example:
    features: list[float]
    label: str
    fold: int


def analyze_classes(folder: Path, block: Span | None, count: int, as_json: bool) -> None:
    """Features are selected anew inside each fold, and no fold is judged by another part of its own files.

    That takes five files a class. With fewer, a fold is a fifth of the class's length.
    """
    classes = _classes(folder)
    rates = {_rate_hz(path) for paths in classes.values() for path in paths}
    if len(rates) > 1:
        log.warning(
            "The files' rates differ, which would give their classes away; all are brought to %d Hz",
            min(rates),
        )
    by_file = min(map(len, classes.values())) >= FOLDS
    block = block or (_CLIP if by_file else None)
    examples = [each for item in classes.items() for each in _examples(*item, min(rates), block, by_file)]
    X, y = np.array([each.features for each in examples]), np.array([each.label for each in examples])
    folds, guesses = np.array([each.fold for each in examples]), y.copy()
    for fold in range(FOLDS):
        guesses[folds == fold] = (
            GmmSelector(count).fit(X[folds != fold], y[folds != fold]).predict(X[folds == fold])
        )
    found = {
        "selected": [NAMES[at] for at in GmmSelector(count).fit(X, y).selected_],
        "accuracy": float(np.mean([np.mean(guesses[y == name] == name) for name in classes])),
        "folds": "files" if by_file else "stretches",
        "sample_rate": min(rates),
        "classes": {
            name: {
                "files": len(paths),
                "examples": int((y == name).sum()),
                "taken_for": {
                    other: n for other in classes if (n := int((guesses[y == name] == other).sum()))
                },
            }
            for name, paths in classes.items()
        },
    }
    click.echo(json.dumps(found) if as_json else class_report(found))


def _classes(folder: Path) -> dict[str, list[Path]]:
    classes: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("*/**/*")):
        parts = path.relative_to(folder).parts
        if (
            is_audio(path)
            and path.is_file()
            and not any(part.startswith((".", "__MACOSX")) for part in parts)
        ):
            classes.setdefault(clean(parts[0]), []).append(path)
    if not 2 <= len(classes) <= MAX_GROUPS:
        raise GatewayError(
            f"{folder} needs 2 to {MAX_GROUPS} subfolders, each with one class's WAV, FLAC or Ogg files; "
            f"it has {len(classes)}"
        )
    return classes


def _rate_hz(path: Path) -> int:
    with opened(path) as file:
        return int(file.samplerate)


def _examples(
    label: str, paths: list[Path], rate_hz: int, block: Span | None, by_file: bool
) -> list[_Example]:
    found = [
        (list(waveform_features(x, rate_hz).values()), at)
        for at, path in enumerate(paths)
        for x in _blocks(path, rate_hz, block_length(rate_hz, block))
    ]
    if len(found) < FOLDS:
        raise GatewayError(
            f"{label} has {len(found)} blocks of sound, and needs {FOLDS}; add some, or shorten --block"
        )
    return [
        _Example(features, label, FOLDS * file // len(paths) if by_file else FOLDS * at // len(found))
        for at, (features, file) in enumerate(found)
    ]


def _blocks(path: Path, rate_hz: int, size: int) -> Iterator[F64]:
    """Whole blocks; or all of a file that is shorter than one."""
    with opened(path) as file:
        own_size, least = round(size * file.samplerate / rate_hz), LEAST_BLOCK
        while len(x := np.mean(list(tracks_of(file, own_size).values()), axis=0)) >= least:
            length, least = round(len(x) * rate_hz / file.samplerate), own_size
            yield x if length == len(x) else np.fft.irfft(np.fft.rfft(x), length) * length / len(x)
        if least == LEAST_BLOCK != own_size:
            raise GatewayError(f"{path} has fewer than {LEAST_BLOCK} samples; remove it")
