"""The gateway's two clocks. A Pi can boot weeks behind and then jump, so windows run on the steady one."""

import time
from pathlib import Path

from gateway.host import libc


class Clock:
    def __init__(self) -> None:
        self.boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()

    def now(self) -> float:
        """Seconds since this machine booted."""
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def offset(self) -> float:
        """What turns `now` into Unix time."""
        return time.time() - self.now()

    def trusted(self) -> bool:
        """Whether NTP, GPS or the like has set the clock, by the kernel's account."""
        return libc.clock_is_synchronised()
