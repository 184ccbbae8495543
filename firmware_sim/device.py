"""Turns readings into the bytes that a board would send, as binary frames or as text."""

import csv
import io
import json
import math
from collections.abc import Callable, Sequence
from typing import Literal

from firmware_sim.node.lampyr_node import Channel, Node
from firmware_sim.scenarios import Value

Format = Literal["binary", "json", "csv", "plotter"]


class Device:
    """A binary device runs the node library itself."""

    def __init__(
        self,
        name: str,
        channels: Sequence[Channel],
        format: Format,
        ticks_ms: Callable[[], int],
        node_id: int = 0,
    ) -> None:
        self._channels, self._format = channels, format
        self._wire = io.BytesIO()
        self._node = Node(self._wire, name, channels, ticks_ms, node_id) if format == "binary" else None
        self._names = [channel.name for channel in channels]
        if format != "binary":  # a line end first, as careful firmware does, so the first line is known whole
            self._wire.write(b"\r\n" + (_csv(self._names) if format == "csv" else b""))

    def encode(self, values: Sequence[Value]) -> bytes:
        """The bytes for one row, given in the channels' units. None and NaN are missing readings."""
        if self._node:
            self._node.send(
                [v / c.scale if isinstance(v, float) else v for c, v in zip(self._channels, values)]
            )
        else:
            self._wire.write(self._line([_printed(*each) for each in zip(self._channels, values)]))
        data = self._wire.getvalue()
        self._wire.seek(0)
        self._wire.truncate()
        return data

    def _line(self, values: list[Value]) -> bytes:
        if self._format == "json":
            return json.dumps(dict(zip(self._names, values)), separators=(",", ":")).encode() + b"\r\n"
        shown = ["nan" if value is None else value for value in values]
        if self._format == "csv":
            return _csv(shown)
        return "\t".join(f"{name}:{value}" for name, value in zip(self._names, shown)).encode() + b"\r\n"


def _printed(channel: Channel, value: Value) -> Value:
    """The value as the sensor resolves it."""
    if value is None or isinstance(value, str):
        return value
    if not math.isfinite(value):
        return None
    if channel.type not in "fd":
        value = float(f"{round(value / channel.scale) * channel.scale:.15g}")
    return int(value) if value == int(value) and abs(value) < 1e15 else value


def _csv(cells: Sequence[Value]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode()
