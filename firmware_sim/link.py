"""A pseudo-terminal that any program can open as a serial port."""

import fcntl
import os
import select
import struct
import termios
import time
import tty
from collections.abc import Iterable
from pathlib import Path
from typing import Self

_POLL_S = 0.02
_SETTLE_S = 1.0  # for a reader that does not clear its input on opening, such as cat


class PtyLink:
    """`path` becomes a symbolic link to the port. Nothing is sent until a reader has it open."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __enter__(self) -> Self:
        self._master, slave = os.openpty()
        tty.setraw(slave)
        self._port = os.ttyname(slave)
        os.close(slave)
        os.set_blocking(self._master, False)
        fcntl.ioctl(
            self._master, termios.TIOCPKT, struct.pack("i", 1)
        )  # tells when the reader clears its input
        self._connected = False
        try:
            # Only a link left by an earlier simulator is replaced, never a real port or a file.
            if self.path.is_symlink() and os.readlink(self.path).startswith("/dev/pts/"):
                self.path.unlink()
            self.path.symlink_to(self._port)
        except OSError:
            os.close(self._master)
            raise
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        try:
            if error is None:
                self._drain()
        finally:
            self.path.unlink(missing_ok=True)
            master, self._master = self._master, -1  # a thread still writing must not reach its next owner
            os.close(master)

    def write(self, data: bytes) -> None:
        """Blocks while there is no reader, or while the reader is behind."""
        rest = memoryview(data)
        while rest:
            if not self._connected:
                self.wait_for_reader()
            events = self._poll(select.POLLOUT, 1)
            self._connected = not events & select.POLLHUP
            if self._connected and events & select.POLLOUT:
                rest = rest[os.write(self._master, rest) :]

    def play(self, rows: Iterable[bytes], rate_hz: float | None) -> int:
        """Send each row in its time, or as fast as they are read. Returns how many were sent."""
        self.wait_for_reader()
        due, count = time.monotonic(), 0
        for row in rows:
            self.write(row)
            count += 1
            if rate_hz:
                due = max(due + 1 / rate_hz, time.monotonic() - 1)  # after a pause, no burst to catch up
                time.sleep(max(due - time.monotonic(), 0))
        return count

    def wait_for_reader(self) -> None:
        """Wait until the port is open and, since pyserial then discards what is waiting, until it has."""
        while not self._connected:
            while self._poll(0, 0) & select.POLLHUP:
                time.sleep(_POLL_S)
            deadline = time.monotonic() + _SETTLE_S
            while (left := deadline - time.monotonic()) > 0 and self._poll(
                select.POLLPRI, left
            ) == select.POLLPRI:
                if os.read(self._master, 1024)[0] & termios.TIOCPKT_FLUSHREAD:
                    break
            self._connected = not self._poll(0, 0) & select.POLLHUP

    def _drain(self) -> None:
        """Closing would discard what the reader has not taken yet."""
        idle = 0
        while idle < 3 and not self._poll(0, 0) & select.POLLHUP:  # the kernel hands bytes over in steps
            slave = os.open(self._port, os.O_RDONLY | os.O_NOCTTY)
            (waiting,) = struct.unpack("i", fcntl.ioctl(slave, termios.FIONREAD, bytes(4)))
            os.close(slave)
            idle = 0 if waiting else idle + 1
            time.sleep(_POLL_S)

    def _poll(self, wanted: int, timeout_s: float) -> int:
        poller = select.poll()
        poller.register(self._master, wanted)
        return sum(events for _, events in poller.poll(timeout_s * 1000))
