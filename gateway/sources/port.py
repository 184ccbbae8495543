"""Reads one serial port on a thread of its own, so that no commit or model fit lets its buffer overflow."""

import errno
import logging
import termios
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import serial

log = logging.getLogger("lampyr.port")

MAX_WAITING_BYTES = 4 << 20  # past this the port is left unread until the gateway catches up
_LONGEST_WAIT_S = 0.1
_RETRY_S = 0.25
_COMFORTABLE_BYTES = 1024  # a tty holds 4 KB
_FIRST_LOOK_S = 0.02


@dataclass(frozen=True)
class Chunk:
    data: bytes
    received_s: float
    after_gap: bool  # bytes may have been lost just before it


class Port:
    """Opens the port, and opens it again whenever it is lost, until `stop`. Collect its bytes with `take`."""

    def __init__(self, path: str, baud: int, clock: Callable[[], float]) -> None:
        self.path = path
        self._serial = serial.serial_for_url(path, baud, timeout=0, exclusive=True, do_not_open=True)
        self._clock = clock
        self._longest_wait_s = min(_LONGEST_WAIT_S, 2 * _COMFORTABLE_BYTES * 10 / baud)
        self._chunks: deque[Chunk] = deque()
        self._read_bytes = self._taken_bytes = 0  # each is written by one thread only
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=path, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(timeout=2)

    def take(self) -> list[Chunk]:
        """What has arrived, joined up except across a gap."""
        runs: list[list[Chunk]] = []
        for _ in range(len(self._chunks)):
            chunk = self._chunks.popleft()
            self._taken_bytes += len(chunk.data)
            if chunk.after_gap or not runs:
                runs.append([])
            runs[-1].append(chunk)
        return [
            Chunk(b"".join(each.data for each in run), run[-1].received_s, run[0].after_gap) for run in runs
        ]

    def _run(self) -> None:
        complaint = ""
        while not self._stopping.is_set():
            try:
                with self._serial:
                    log.info("Reading %s", self.path)
                    complaint = ""
                    self._read()
            except (OSError, termios.error, ValueError) as error:
                if complaint != (complaint := _explain(error)):
                    log.warning("%s: %s", self.path, complaint)
                self._stopping.wait(_RETRY_S)

    def _read(self) -> None:
        # A device that is heard at once was probably in the middle of a line. One that starts later was not.
        self._stopping.wait(_FIRST_LOOK_S)
        first = self._serial.read(1 << 16)
        self._keep(first or (b"\n" if self._read_bytes else b""), after_gap=bool(first or self._read_bytes))
        wait_s = self._longest_wait_s
        while True:
            stopping, size = self._stopping.wait(wait_s), 0
            while self._read_bytes - self._taken_bytes < MAX_WAITING_BYTES and (
                data := self._serial.read(1 << 16)
            ):
                self._keep(data, after_gap=False)
                size += len(data)
            if stopping:
                return
            wait_s = min(max(wait_s * min(_COMFORTABLE_BYTES / (size + 1), 2), 0.0005), self._longest_wait_s)

    def _keep(self, data: bytes, after_gap: bool) -> None:
        if data:
            self._read_bytes += len(data)
            self._chunks.append(Chunk(data, self._clock(), after_gap))


def _explain(error: Exception) -> str:
    remedies = {
        errno.ENOENT: "no such port; waiting for it to appear",
        errno.EACCES: "permission denied; add this user to the dialout group, then log in again",
        errno.EAGAIN: "another program has the port; waiting for it",
        errno.EBUSY: "another program has the port; waiting for it",
    }
    return remedies.get(getattr(error, "errno", None) or 0, f"{error}; trying again")
