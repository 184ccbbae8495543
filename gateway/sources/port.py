"""Reads one serial port on a thread of its own, so that no commit or model fit lets its buffer overflow."""

import errno
import io
import logging
import math
import os
import select
import termios
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import serial

from gateway.config import PortConfig

log = logging.getLogger("lampyr.port")

STANDARD_INPUT = "-"
MAX_WAITING_BYTES = 4 << 20  # past this the port is left unread until the gateway catches up
_LONGEST_WAIT_S = 0.1
_IDLE_S = 2.0
_RETRY_S = 0.25
_READ_BYTES, _READS_A_CHUNK = 4096, 16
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
        errno.EIO: "it has hung up",
        errno.EBUSY: "another program has the port",
    }
    return remedies.get(getattr(error, "errno", None) or 0, str(error))


class Port:
    """Opens the port, and opens it again whenever it is lost, until `stop`. Collect its bytes with `take`.

    Another thread may set `path`, which is looked up at each try, and `reopen_after_s`.
    """

    def __init__(self, path: str, baud: int, settings: PortConfig, clock: Callable[[], float]) -> None:
        make_serial(path, baud, settings)
        self.path, self.baud, self.is_open, self.trouble = path, baud, path == STANDARD_INPUT, ""
        self.reopen_after_s = math.inf  # of silence: a link can die with no error
        self._settings, self._clock = settings, clock
        self._chunks: deque[Chunk] = deque()
        self.read_bytes = self._taken_bytes = 0  # each is written by one thread only
        self._stopping, self._bell = threading.Event(), -1
        self._thread = threading.Thread(
            target=self._read_input if path == STANDARD_INPUT else self._run, daemon=True
        )

    @property
    def waiting_bytes(self) -> int:
        return self.read_bytes - self._taken_bytes

    @property
    def oldest_s(self) -> float:
        """When the first bytes came that have not been taken."""
        return self._chunks[0].first_s if self._chunks else math.inf

    @property
    def ended(self) -> bool:
        return self._bell >= 0 and not self._thread.is_alive()

    def start(self) -> None:
        self._bell = os.eventfd(0, os.EFD_CLOEXEC)  # ends a wait for bytes
        self._thread.start()

    def stop(self) -> None:
        if self._bell >= 0:
            self._stopping.set()
            os.eventfd_write(self._bell, 1)
            self._thread.join(timeout=2)
            if not self._thread.is_alive():
                os.close(self._bell)
            self._bell = -1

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
            b"".join([each.data for each in run]), run[0].first_s, run[-1].received_s, run[0].after_gap
        )

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with make_serial(self.path, self.baud, self._settings) as port:
                    log.info("Reading %s", self.path)
                    self.trouble, self.is_open = "", True
                    self._read(port)
            except (OSError, termios.error, ValueError) as error:
                self.is_open = False
                if self.trouble != (trouble := explain(error)):
                    log.warning("%s: %s. It will be tried again", self.path, trouble)
                self.trouble = trouble
                self._stopping.wait(_RETRY_S)

    def _read(self, port: serial.Serial) -> None:
        # A device that is heard at once was probably in the middle of a line. One that starts later was not.
        self._stopping.wait(_FIRST_LOOK_S)
        first = port.read(_READ_BYTES)
        self._keep([first or (b"\n" if self.read_bytes else b"")], after_gap=bool(first or self.read_bytes))
        poller, read = self._ways_in(port)
        wait_s = longest_s = min(_LONGEST_WAIT_S, 2 * _COMFORTABLE_BYTES * 10 / self.baud)
        heard_s, size = self._clock(), 0
        while True:
            # Only a port that had nothing is waited on. A busy one is left to gather bytes.
            ready = not size and poller and self._has_room() and poller.poll(_IDLE_S * 1000)
            stopping = self._stopping.wait(wait_s if size or not poller or not self._has_room() else 0)
            size = self._drain(read)
            if stopping:
                return
            if size or not self._has_room():
                heard_s = self._clock()
            elif ready:
                raise OSError("it has hung up")
            elif self._clock() - heard_s > self.reopen_after_s:
                self.reopen_after_s *= 2  # opening reboots many boards, so less and less often
                raise OSError("it has fallen silent")
            wait_s = min(max(wait_s * min(_COMFORTABLE_BYTES / (size + 1), 2), 0.0005), longest_s)

    def _ways_in(self, port: serial.Serial) -> tuple["select.poll | None", Callable[[int], bytes]]:
        """pyserial's `read` costs several times what the system's does, but some of its URLs have no descriptor."""
        try:
            return self._poller(port.fileno()), partial(os.read, port.fileno())
        except io.UnsupportedOperation:
            return None, port.read

    def _poller(self, descriptor: int) -> "select.poll":
        poller = select.poll()
        for each in (descriptor, self._bell):
            poller.register(each, select.POLLIN)
        return poller

    def _drain(self, read: Callable[[int], bytes]) -> int:
        before, more = self.read_bytes, True
        while more and self._has_room():
            pieces, more = list[bytes](), False
            try:
                while len(pieces) < _READS_A_CHUNK and (data := read(_READ_BYTES)):
                    pieces.append(data)
                more = len(pieces) == _READS_A_CHUNK
            except BlockingIOError:
                pass
            finally:
                self._keep(pieces, after_gap=False)
        return self.read_bytes - before

    def _read_input(self) -> None:
        poller = self._poller(0)
        while not self._stopping.is_set():
            if not self._has_room():
                self._stopping.wait(0.01)
            elif any(descriptor == 0 for descriptor, _ in poller.poll()):
                if not (data := os.read(0, _READS_A_CHUNK * _READ_BYTES)):
                    return
                self._keep([data], after_gap=False)

    def _has_room(self) -> bool:
        return self.waiting_bytes < MAX_WAITING_BYTES

    def _keep(self, pieces: list[bytes], after_gap: bool) -> None:
        if data := b"".join(pieces):
            self.read_bytes += len(data)
            self._chunks.append(Chunk(data, now := self._clock(), now, after_gap))
