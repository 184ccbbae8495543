"""Reads a saved table or a captured serial log, a piece at a time."""

import gzip
import math
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge.batch import Batch
from gateway.conditioning import Conditioner
from gateway.decoding.names import clean
from gateway.decoding.stream import StreamDecoder
from gateway.errors import GatewayError

_CHUNK_BYTES = 1 << 19
_CLOCK = re.compile(r"(?:.*[._ ])?(?:time|timestamp|ts|epoch|unix|(millis)|(micros))", re.I)


def read_recording(
    path: Path, progress: Callable[[int], None] = lambda size: None, share: float = 1
) -> Iterator[Batch]:
    """The file's rows, or a `share` of them in stretches spread through it.

    `progress` is told how many more of the file's bytes have been read.
    """
    decoder = StreamDecoder(clean(Path(path.name.removesuffix(".gz")).stem), recorded=True)
    condition, rows, position = Conditioner(), 0, 0
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if path.suffix == ".gz" else raw
            while True:
                data = file.read(_CHUNK_BYTES)
                kept = data[: math.ceil(len(data) * share)] if rows else data
                batches = decoder.feed(kept, math.nan) if data else decoder.close()
                if len(kept) < len(data):
                    decoder.interrupt()
                for batch in condition(batches):
                    rows += len(batch)
                    yield _dated(batch)
                if not data:
                    break
                progress(-position + (position := raw.tell()))
    except (OSError, EOFError, zlib.error) as error:
        raise GatewayError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    if not rows:
        raise GatewayError(
            f"found no readings in {path}. Lampyr reads UTF-8 tables of up to 512 columns, JSON Lines, "
            "label:value lines and its own binary frames; save a spreadsheet as CSV UTF-8"
        )


def _dated(batch: Batch) -> Batch:
    """Rows with no date take their times from a channel of Unix time, or of a board's millis or micros."""
    for column, channel in enumerate(batch.channels if len(batch) and np.isnan(batch.times).all() else ()):
        if named := _CLOCK.fullmatch(channel.name):
            values = batch.values[:, column]
            unix = [scale for scale in (1, 1e3, 1e6, 1e9) if 9e8 < np.fmax.reduce(values) / scale < 5e9]
            if named.lastindex or unix:
                return replace(batch, times=values / (1e3**named.lastindex if named.lastindex else unix[0]))
    return batch
