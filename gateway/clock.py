"""The gateway's two clocks. A Pi can boot weeks behind and then jump, so windows run on the steady one."""

import ctypes
import time
from pathlib import Path

_TIME_ERROR = 5  # what adjtimex returns while the clock is not synchronised


class Clock:
    def __init__(self) -> None:
        self.boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self._adjtimex = ctypes.CDLL(None).adjtimex

    def now(self) -> float:
        """Seconds since this machine booted."""
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def offset(self) -> float:
        """What turns `now` into Unix time."""
        return time.time() - self.now()

    def trusted(self) -> bool:
        """Whether NTP, GPS or the like has set the clock, by the kernel's account."""
        return 0 <= int(self._adjtimex(ctypes.create_string_buffer(512))) < _TIME_ERROR  # all zeros only asks
