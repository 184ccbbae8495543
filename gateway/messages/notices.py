"""The two things that a gateway has to say, each with what identifies it."""

from dataclasses import dataclass

from edge.summary import Alarm, Summary
from gateway.messages.catalog import Catalog


@dataclass(frozen=True)
class Origin:
    gateway: str
    epoch: int  # drawn at random for each node at each start, so that no id is ever used again
    trusted_clock: bool


@dataclass(frozen=True, eq=False)
class Report:
    """A summary, dated in Unix time, of the windows `first` to `last` of its epoch."""

    origin: Origin
    first: int
    last: int
    catalog: Catalog
    summary: Summary

    @property
    def id(self) -> str:
        numbers = str(self.last) if self.first == self.last else f"{self.first}-{self.last}"
        return f"{self.origin.gateway}/{self.origin.epoch:012x}/{numbers}"


@dataclass(frozen=True)
class Alert:
    """Sent at once. It needs no catalog, and repeats what the window's summary will say."""

    origin: Origin
    number: int
    alarm: Alarm  # dated in Unix time

    @property
    def id(self) -> str:
        return f"{self.origin.gateway}/{self.origin.epoch:012x}/a{self.number}"
