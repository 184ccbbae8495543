"""`lampyr sim`."""

import signal
import sys
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import click

from edge.batch import Batch
from firmware_sim import scenarios
from firmware_sim.device import Device, Format
from firmware_sim.link import PtyLink
from firmware_sim.node.lampyr_node import Channel
from gateway.sources.recording import read_recording


def sim(link: Path, replay: Path | None, format: Format, rate: float | None) -> None:
    rows = _replayed(replay, format) if replay else pump_rows(format)
    first = next(rows)  # a file that cannot be read fails now, not once a reader has come
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if link.exists() and not link.is_symlink():
        raise click.ClickException(f"{link} exists; give --link a new path")
    with PtyLink(link) as port:
        click.echo(f"Waiting for a reader, such as: lampyr run --port {link}", err=True)
        count = port.play(chain([first], rows), rate if replay or rate is not None else 10)
    click.echo(f"Sent {count:,} rows", err=True)


def pump_rows(format: Format) -> Iterator[bytes]:
    device = Device("pump", scenarios.PUMP_CHANNELS, format, _ticks_ms)
    return (device.encode(reading.values) for reading in scenarios.pump())


def _replayed(path: Path, format: Format) -> Iterator[bytes]:
    devices: dict[str, tuple[object, Device]] = {}
    for batch in read_recording(path):
        if (
            devices.get(batch.node, (None,))[0] != batch.channels
        ):  # it is new, or has gained a channel or a word
            number = [*devices, batch.node].index(batch.node)
            devices[batch.node] = (
                batch.channels,
                Device(batch.node, _channels(batch), format, _ticks_ms, number),
            )
        words = [(at, channel.words) for at, channel in enumerate(batch.channels) if channel.kind == "word"]
        for row in batch.values.tolist():
            for at, vocabulary in words:
                row[at] = vocabulary[int(row[at])] if row[at] == row[at] else None
            yield devices[batch.node][1].encode(row)


def _channels(batch: Batch) -> list[Channel]:
    return [Channel(each.name, each.unit, "d", words=each.words[:64]) for each in batch.channels]


def _ticks_ms() -> int:
    return time.monotonic_ns() // 1_000_000
