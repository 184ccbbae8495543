"""Reads a saved table, a captured serial log or a sound file, a piece at a time."""

import gzip
import math
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from edge.batch import Batch
from edge.settings import Analysis
from edge.waveforms.stage import WaveformStage
from gateway.decoding.conditioning import Conditioner
from gateway.decoding.names import clean
from gateway.decoding.stream import StreamDecoder
from gateway.errors import GatewayError
from gateway.sources.audio import is_audio, read_audio

_CHUNK_BYTES = 1 << 19
_CLOCK = re.compile(r"(?:.*[._ ])?(?:time|timestamp|ts|epoch|unix|(millis)|(micros))", re.I)


def read_recording(
    path: Path,
    analysis: Analysis | None = None,
    progress: Callable[[int], None] = lambda size: None,
) -> Iterator[Batch]:
    """`progress` is told how many more of the file's bytes have been read."""
    node, analysis, rows = clean(Path(path.name.removesuffix(".gz")).stem), analysis or Analysis(), 0
    condition = Conditioner(waveforms=WaveformStage(analysis.waveforms, analysis.block))
    decoded = (
        ([each] for each in read_audio(path, node, progress))
        if is_audio(path)
        else _decoded(path, node, progress)
    )
    for batches in chain(decoded, [None]):
        for batch in condition(map(_dated, batches or ()), last=batches is None):
            rows += len(batch)
            yield batch
    if not rows and (is_audio(path) or analysis.waveforms):
        raise GatewayError(
            f"{path} is too short for one block of a waveform; give a shorter --block, of 64 samples or more"
        )
    if not rows:
        raise GatewayError(
            f"found no readings in {path}. Lampyr reads UTF-8 tables of up to 512 columns, JSON Lines, "
            "label:value lines, its own binary frames and sound files; save a spreadsheet as CSV UTF-8"
        )


def _decoded(path: Path, node: str, progress: Callable[[int], None]) -> Iterator[list[Batch]]:
    decoder, position = StreamDecoder(node, recorded=True), 0
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if path.suffix == ".gz" else raw
            while data := file.read(_CHUNK_BYTES):
                yield decoder.feed(data, math.nan)
                progress(-position + (position := raw.tell()))
    except (OSError, EOFError, zlib.error) as error:
        raise GatewayError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    yield decoder.close()


def _dated(batch: Batch) -> Batch:
    """Rows with no date take their times from a channel of Unix time, or of a board's millis or micros."""
    for column, channel in enumerate(batch.channels if len(batch) and np.isnan(batch.times).all() else ()):
        if named := _CLOCK.fullmatch(channel.name):
            values = batch.values[:, column]
            unix = [scale for scale in (1, 1e3, 1e6, 1e9) if 9e8 < np.fmax.reduce(values) / scale < 5e9]
            if named.lastindex or unix:
                return replace(batch, times=values / (1e3**named.lastindex if named.lastindex else unix[0]))
    return batch
