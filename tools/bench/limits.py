"""The kernels beside what the machine can do: copying the same bytes, or multiplying matrices."""

import time
from collections import Counter
from unittest import mock

import numpy as np

from edge.analyzer import Analyzer
from gateway.config import load_config
from gateway.decoding.conditioning import Conditioner
from gateway.decoding.stream import StreamDecoder
from gateway.host import libc
from gateway.pipeline import Pipeline
from kernels import firefly
from kernels.loading.decorators import Kernel
from tools.bench import peers
from tools.bench.measure import table, timed
from tools.bench.throughput import stream

_CHUNK_BYTES = 1 << 18


class _Path:
    """From a port's bytes to its summaries, with no port."""

    def __init__(self, format: str) -> None:
        analysis = load_config(None, {"event": "alarm", "learn": 2000}).analysis
        self._pipeline = Pipeline(analysis, lambda node: Analyzer(node, analysis))
        self._decoder, self._condition, self._now = StreamDecoder("node"), Conditioner(), 0.0
        self.stream = stream(format)
        self.feed(self.stream.first + self.stream.body)
        self._now += 60

    def feed(self, data: bytes = b"") -> None:
        for chunk in _chunks(data or self.stream.body):
            self._now += 0.01
            self._pipeline.add(self._condition(self._decoder.feed(chunk, self._now)), self._now)


def _chunks(data: bytes) -> list[bytes]:
    return [data[at : at + _CHUNK_BYTES] for at in range(0, len(data), _CHUNK_BYTES)]


def _from_memory(paths: dict[str, _Path]) -> None:
    json = paths["json"].stream
    theirs = timed(lambda: peers.summarise((0, each) for each in _chunks(json.body)), 20)[0] / json.rows
    ours = {format: timed(path.feed, 20)[0] / path.stream.rows for format, path in paths.items()}
    table(
        "16 channels from memory, with no port: nanoseconds a row",
        ["Format", "Lampyr", "The script, on JSON", "Ratio"],
        [[format, round(1e9 * each), round(1e9 * theirs), theirs / each] for format, each in ours.items()],
    )


def _passes(paths: dict[str, _Path]) -> None:
    def watched(kernel: Kernel, *arguments: object) -> object:
        start, result = time.perf_counter(), call(kernel, *arguments)
        seconds[kernel.source.__name__] += time.perf_counter() - start
        return result

    call, found = Kernel.__call__, Counter[str]()
    for path in paths.values():
        seconds = Counter[str]()
        with mock.patch.object(Kernel, "__call__", watched):
            for _ in range(20):
                path.feed()
        found |= {name: each / 20 / path.stream.rows for name, each in seconds.items()}
    source, copy = np.ones((2, 8192, 16))
    copying = timed(lambda: np.copyto(copy, source), 50)[0] / len(source)
    table(
        f"Each pass over a 16-channel row, beside copying it in {1e9 * copying:.1f} ns",
        ["Kernel", "Nanoseconds", "Copies"],
        [[name, 1e9 * each, each / copying] for name, each in found.most_common(11)],
    )


def _arithmetic() -> None:
    rows, out = [], np.empty((1024, 1024), np.float32)
    for width in (16, 512):
        columns = np.random.default_rng(0).random((width, 1024), np.float32)
        points = columns.T.copy()
        ours = timed(lambda columns=columns: firefly.distances(columns, out), 20)[0]
        best = timed(lambda both=(points, columns): np.matmul(*both, out=out), 20)[0]
        rows.append([width, 1e3 * ours, 1e3 * best, ours / best])
    table(
        "Distances among 1,024 points: milliseconds",
        ["Columns", "Kernel", "A BLAS product", "Times that"],
        rows,
    )


def run() -> None:
    libc.reuse_memory()
    paths = {format: _Path(format) for format in ("json", "binary")}
    _from_memory(paths)
    _passes(paths)
    _arithmetic()
