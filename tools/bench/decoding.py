"""The binary decoder beside the cobs package and binascii."""

import io
import struct
from binascii import crc32
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from cobs import cobs

from firmware_sim.node.lampyr_node import Channel, Node
from gateway.decoding.stream import StreamDecoder
from kernels.arrays import F64
from tools.bench.measure import table, target, timed

FRAMES, CHANNELS, CHUNK_BYTES = 100_000, 16, 1 << 17


def lampyr(chunks: list[bytes]) -> Iterator[F64]:
    decoder = StreamDecoder("bench")
    return (batch.values for chunk in chunks for batch in decoder.feed(chunk, 0.0))


def peer(chunks: list[bytes], letter: str) -> Iterator[F64]:
    """Checks each frame and leaves the values to numpy. It follows no sequence numbers or descriptions."""
    rest, residue = b"", crc32(struct.pack("<I", crc32(b"")))
    for chunk in chunks:
        *stuffed, rest = (rest + chunk).split(b"\0")
        frames = map(cobs.decode, filter(None, stuffed))
        rows = [frame[17:-4] for frame in frames if crc32(frame) == residue and frame[0] == 0x12]
        yield np.frombuffer(b"".join(rows), f"<{letter}").reshape(-1, CHANNELS).astype(float)


def _seconds(decode: Callable[[], Iterator[F64]]) -> float:
    """Each table is dropped as the next comes, as in a gateway."""
    return timed(lambda: sum(map(len, decode())), 10)[0]


def run() -> None:
    rows = []
    for name, letter in (("int16", "h"), ("float32", "f"), ("float64", "d")):
        wire = io.BytesIO()
        node = Node(wire, "bench", [Channel(f"c{at}", type=letter) for at in range(CHANNELS)], lambda: 123456)
        for row in np.random.default_rng(0).normal(2000, 500, (FRAMES, CHANNELS)).tolist():
            node.send(row)
        wire.seek(0)
        chunks = list(iter(partial(wire.read, CHUNK_BYTES), b""))
        assert np.array_equal(np.vstack(list(lampyr(chunks))), np.vstack(list(peer(chunks, letter))))
        ours, theirs = _seconds(partial(lampyr, chunks)), _seconds(partial(peer, chunks, letter))
        rows.append([name, round(ours / FRAMES * 1e9), round(theirs / FRAMES * 1e9), theirs / ours])
    table(
        "Decoding 16-channel frames: nanoseconds a frame", ["Values", "Lampyr", "cobs + crc32", "Ratio"], rows
    )
    target("speed over cobs + crc32, at its least", min(row[3] for row in rows), 4)
