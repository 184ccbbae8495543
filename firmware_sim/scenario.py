"""What a simulated machine does, apart from how any device reports it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from firmware_sim.node.lampyr_node import Channel

Value = Any  # a number, a word, None for a missing reading, or a waveform's samples


class Reading(NamedTuple):
    values: Sequence[Value] | Mapping[str, Value]  # in the channels' units, in their order or by their names
    mode: str = ""  # the truth, which no device sends


@dataclass(frozen=True)
class Scenario:
    """`readings` is given a seeded Random, and yields each row: its values, or a Reading."""

    name: str
    channels: Sequence[Channel]
    readings: Callable[[Random], Iterable[Any]]
    rate_hz: float = 1.0
    seed: int = 0
    causes: Mapping[str, frozenset[str]] = field(default_factory=dict)  # what truly goes with each event

    def __iter__(self) -> Iterator[tuple[list[Value], str]]:
        """Each row's values in the channels' order, and its mode. Every pass gives the same."""
        names = [channel.name for channel in self.channels]
        for reading in self.readings(Random(self.seed)):
            values, mode = reading if isinstance(reading, Reading) else (reading, "")
            if type(values) is not list and isinstance(values, Mapping):
                if unknown := values.keys() - names:
                    raise ValueError(
                        f"{self.name} has no channel {min(unknown)!r}; it has {', '.join(names)}"
                    )
                values = [values.get(name) for name in names]
            if len(values) != len(names):
                raise ValueError(f"{self.name} has {len(names)} channels, but a row of {len(values)} values")
            yield list(values), mode


def capture(path: Path | str, rate_hz: float = 1.0) -> Scenario:
    """A captured serial log, for a device of the format "raw". Each line or binary frame is a row."""

    def pieces(_: Random) -> Iterator[list[bytes]]:
        binary = data.count(0) > data.count(b"\n")
        return ([each[0]] for each in re.finditer(rb"\0*[^\0]+\0?|\0+" if binary else rb".*\n|.+", data))

    data = Path(path).read_bytes()
    return Scenario(Path(path).stem, [Channel("bytes")], pieces, rate_hz)
