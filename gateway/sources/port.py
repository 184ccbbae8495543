"""Reads one serial port on a thread of its own, so that no commit or model fit lets its buffer overflow."""

import errno
import logging
import math
import os
import select
import termios
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import serial

from gateway.config import PortConfig

log = logging.getLogger("lampyr.port")

STANDARD_INPUT = "-"
MAX_WAITING_BYTES = 4 << 20  # past this the port is left unread until the gateway catches up
_LONGEST_WAIT_S = 0.1
_RETRY_S = 0.25
_COMFORTABLE_BYTES = 1024  # a tty holds 4 KB
_FIRST_LOOK_S = 0.02


@dataclass(frozen=True)
class Chunk:
    data: bytes
    first_s: float  # when its first bytes came
    received_s: float  # and its last
    after_gap: bool  # bytes may have been lost just before it


def make_serial(path: str, baud: int, settings: PortConfig) -> serial.Serial:
    """Not yet open. Raises ValueError for a URL that pyserial does not know."""
    port = serial.serial_for_url(
        path, baud, parity=settings.parity, timeout=0, exclusive=True, do_not_open=True
    )
    port.dtr, port.rts = settings.dtr, settings.rts
    return port


def explain(error: Exception) -> str:
    remedies = {
        errno.ENOENT: "no such port",
        errno.EACCES: "permission denied; run `sudo usermod -aG dialout $USER`, then log in again",
        errno.EAGAIN: "another program has the port",
        errno.EBUSY: "another program has the port",
    }
    return remedies.get(getattr(error, "errno", None) or 0, str(error))


class Port:
    """Opens the port, and opens it again whenever it is lost, until `stop`. Collect its bytes with `take`.

    Another thread may set `path`, which is looked up at each try, and `reopen_after_s`.
    """

    def __init__(self, path: str, baud: int, settings: PortConfig, clock: Callable[[], float]) -> None:
        make_serial(path, baud, settings)
        self.path, self.baud, self.is_open = path, baud, False
        self.reopen_after_s = math.inf  # of silence: a link can die with no error
        self._settings, self._clock = settings, clock
        self._chunks: deque[Chunk] = deque()
        self._read_bytes = self._taken_bytes = 0  # each is written by one thread only
        self._stopping = threading.Event()
        self._thread = threading.Thread(
            target=self._read_input if path == STANDARD_INPUT else self._run, daemon=True
        )

    @property
    def waiting(self) -> bool:
        return bool(self._chunks)

    @property
    def ended(self) -> bool:
        return not self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(timeout=2)

    def take(self, about_bytes: int) -> Chunk | None:
        """The oldest bytes, joined up as far as the next gap."""
        run, size = list[Chunk](), 0
        while self._chunks and size < about_bytes and not (run and self._chunks[0].after_gap):
            run.append(self._chunks.popleft())
            size += len(run[-1].data)
        self._taken_bytes += size
        if len(run) < 2:
            return run[0] if run else None
        return Chunk(
            b"".join(each.data for each in run), run[0].first_s, run[-1].received_s, run[0].after_gap
        )

    def _run(self) -> None:
        complaint = ""
        while not self._stopping.is_set():
            try:
                with make_serial(self.path, self.baud, self._settings) as port:
                    log.info("Reading %s", self.path)
                    complaint, self.is_open = "", True
                    self._read(port)
            except (OSError, termios.error, ValueError) as error:
                self.is_open = False
                if complaint != (complaint := explain(error)):
                    log.warning("%s: %s. It will be tried again", self.path, complaint)
                self._stopping.wait(_RETRY_S)

    def _read(self, port: serial.Serial) -> None:
        # A device that is heard at once was probably in the middle of a line. One that starts later was not.
        self._stopping.wait(_FIRST_LOOK_S)
        first = port.read(4096)
        self._keep(first or (b"\n" if self._read_bytes else b""), after_gap=bool(first or self._read_bytes))
        wait_s = longest_s = min(_LONGEST_WAIT_S, 2 * _COMFORTABLE_BYTES * 10 / self.baud)
        heard_s = self._clock()
        while True:
            stopping, size = self._stopping.wait(wait_s), 0
            while self._has_room() and (data := port.read(4096)):
                self._keep(data, after_gap=False)
                size += len(data)
            if stopping:
                return
            if size or not self._has_room():
                heard_s = self._clock()
            elif self._clock() - heard_s > self.reopen_after_s:
                self.reopen_after_s *= 2  # opening reboots many boards, so less and less often
                raise OSError("it has fallen silent")
            wait_s = min(max(wait_s * min(_COMFORTABLE_BYTES / (size + 1), 2), 0.0005), longest_s)

    def _read_input(self) -> None:
        while not self._stopping.is_set():
            if not self._has_room():
                self._stopping.wait(0.01)
            elif select.select([0], [], [], _LONGEST_WAIT_S)[0]:
                if not (data := os.read(0, 1 << 14)):
                    return
                self._keep(data, after_gap=False)

    def _has_room(self) -> bool:
        return self._read_bytes - self._taken_bytes < MAX_WAITING_BYTES

    def _keep(self, data: bytes, after_gap: bool) -> None:
        if data:
            self._read_bytes += len(data)
            self._chunks.append(Chunk(data, now := self._clock(), now, after_gap))
