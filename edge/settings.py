"""What the user asks of the analysis. Every setting has a default that needs no knowledge of the machine."""

import re
from dataclasses import dataclass
from typing import Self

from edge.events.rule import Rule

MAX_EVENTS = 16
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True)
class Span:
    """A stretch of a stream, in seconds or in rows."""

    length: float
    in_rows: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(\d+)|(\d*\.?\d+) ?(ms|s|m|min|h|d)", text.strip().lower())
        if not found or not 0 < float(found[1] or found[2]) < 1e15:
            raise ValueError(
                f"{text!r} is not a length; use a time such as 60s, 5m or 1h, or a row count such as 1000"
            )
        return cls(int(found[1]), True) if found[1] else cls(float(found[2]) * _SECONDS[found[3]])


@dataclass(frozen=True)
class Waveform:
    """A column of text that holds a sample in each row."""

    name: str
    rate_hz: float

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(.+?) ?@ ?(\d+\.?\d*) ?(k?)(hz)?", text.strip(), re.I)
        rate_hz = float(found[2]) * (1000 if found[3] else 1) if found else 0
        if not found or not 1 <= rate_hz <= 1e6:
            raise ValueError(
                f"waveform: {text!r} needs its samples a second, from 1 to 1,000,000, as in 'shake@2000'"
            )
        return cls(found[1], rate_hz)


@dataclass(frozen=True)
class Analysis:
    window: Span | None = Span(60)  # None makes the whole stream one window
    label: str | None = None  # the channel whose values selection tells apart, in place of the modes
    events: tuple[Rule, ...] = ()
    ignore: tuple[str, ...] = ()  # channels that get statistics and take no other part
    before: Span | None = None  # how far back explanations also look
    learn: Span | None = None  # the least length of the first learning period
    waveforms: tuple[Waveform, ...] = ()
    block: Span | None = None  # of a waveform, for each row of its features

    def __post_init__(self) -> None:
        if len(self.events) > MAX_EVENTS:
            raise ValueError(f"there are {len(self.events)} events, past the limit of {MAX_EVENTS}")

    @property
    def named_channels(self) -> list[str]:
        return [*([self.label] if self.label else []), *(rule.channel for rule in self.events), *self.ignore]
