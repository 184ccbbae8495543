"""A clock that moves only when it is told to."""

from dataclasses import dataclass

from gateway.host.clock import Clock


@dataclass
class VirtualClock(Clock):
    seconds: float = 0.0
    unix_offset: float = 1.8e9
    synchronised: bool = True
    boot: str = "first"

    def now(self) -> float:
        return self.seconds

    def offset(self) -> float:
        return self.unix_offset

    def trusted(self) -> bool:
        return self.synchronised
