"""The device's end of a cable: a pseudo-terminal or a loopback socket, which any program can open."""

import fcntl
import os
import select
import socket
import struct
import termios
import threading
import time
import tty
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

_POLL_S = 0.02
_SETTLE_S = 1.0  # for a reader that does not clear its input on opening, such as cat
_SOCKET_SETTLE_S = 0.25  # pyserial clears its input just after connecting, and a socket does not show when
_PACKET_S = 0.002  # of bytes at a time, under a baud rate


class LinkClosed(OSError):
    pass


class Link(ABC):
    """Nothing is sent until a reader has `port` open. Any thread may `interrupt`; the rest is for one thread."""

    port: str  # what to give pyserial, or `lampyr run --port`

    def __init__(self, baud: int | None = None) -> None:
        self._baud, self._free_s = baud, 0.0
        self._descriptor, self._connected = -1, False
        self._interrupted = threading.Event()

    def __enter__(self) -> Self:
        self.plug()
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        """The reader gets all that was sent, unless there was an error."""
        if error:
            self.interrupt()
        self.unplug()
        self.interrupt()

    @abstractmethod
    def plug(self) -> None: ...

    @abstractmethod
    def unplug(self) -> None: ...

    @abstractmethod
    def wait_for_reader(self) -> None: ...

    @abstractmethod
    def read(self, timeout_s: float) -> bytes:
        """What the reader has written."""

    def interrupt(self) -> None:
        """Make every wait raise LinkClosed."""
        self._interrupted.set()

    def sleep(self, seconds: float) -> None:
        if self._interrupted.wait(seconds) if seconds > 0 else self._interrupted.is_set():
            raise LinkClosed("the link is closed")

    def write(self, data: bytes) -> None:
        """Blocks while there is no reader, while the reader is behind, or for the time that the baud rate takes."""
        rest = memoryview(data)
        while rest:
            self.wait_for_reader()
            self.sleep(self._free_s - time.monotonic() - _PACKET_S)
            events = self._poll(select.POLLOUT, 0.1)
            self._connected = not events & (select.POLLHUP | select.POLLERR)
            if self._connected and events & select.POLLOUT:
                with suppress(ConnectionError):
                    size = os.write(
                        self._descriptor, rest[: self._baud and int(self._baud / 10 * _PACKET_S) + 1]
                    )
                    rest = rest[size:]
                    if self._baud:
                        self._free_s = (
                            max(self._free_s, time.monotonic() - _PACKET_S) + 10 * size / self._baud
                        )

    def play(self, rows: Iterable[bytes], rate_hz: float | None = None) -> None:
        """Send each row in its time, or as fast as they are read."""
        self.wait_for_reader()
        due = time.monotonic()
        for row in rows:
            self.write(row)
            if rate_hz:
                due = max(due + 1 / rate_hz, time.monotonic() - 1)  # after a pause, no burst to catch up
            self.sleep(due - time.monotonic())

    def _poll(self, wanted: int, timeout_s: float) -> int:
        self.sleep(0)
        poller = select.poll()
        poller.register(self._descriptor, wanted)
        return sum(events for _, events in poller.poll(max(timeout_s, 0) * 1000))


class PtyLink(Link):
    """`path` becomes a symbolic link to the port."""

    def __init__(self, path: Path | str, baud: int | None = None) -> None:
        super().__init__(baud)
        self.path, self.port = Path(path), str(path)

    def plug(self) -> None:
        master, slave = os.openpty()
        tty.setraw(slave)
        self._tty = os.ttyname(slave)
        os.close(slave)
        os.set_blocking(master, False)
        fcntl.ioctl(master, termios.TIOCPKT, struct.pack("i", 1))  # tells when the reader clears its input
        try:
            # Only a link left by an earlier simulator is replaced, never a real port or a file.
            if self.path.is_symlink() and os.readlink(self.path).startswith("/dev/pts/"):
                self.path.unlink()
            self.path.symlink_to(self._tty)
        except OSError:
            os.close(master)
            raise
        self._descriptor, self._connected = master, False

    def unplug(self) -> None:
        if self._descriptor >= 0:
            try:
                with suppress(LinkClosed):
                    self._drain()
            finally:
                self.path.unlink(missing_ok=True)
                master, self._descriptor = (
                    self._descriptor,
                    -1,
                )  # a thread still writing must not reach its next owner
                os.close(master)

    def wait_for_reader(self) -> None:
        """Wait until the port is open and, since pyserial then discards what is waiting, until it has."""
        while not self._connected:
            while self._poll(0, 0) & select.POLLHUP:
                self.sleep(_POLL_S)
            deadline = time.monotonic() + _SETTLE_S
            while self._poll(select.POLLPRI, deadline - time.monotonic()) == select.POLLPRI:
                if os.read(self._descriptor, 1024)[0] & termios.TIOCPKT_FLUSHREAD:
                    break
            self._connected = not self._poll(0, 0) & select.POLLHUP

    def read(self, timeout_s: float) -> bytes:
        if self._poll(select.POLLIN, timeout_s) == select.POLLIN:
            data = os.read(self._descriptor, 1024)[1:]  # after the byte that TIOCPKT puts first
            self._connected = self._connected or bool(data)
            return data
        self.sleep(min(timeout_s, _POLL_S) * bool(self._poll(0, 0)))  # with no reader, poll does not wait
        return b""

    def _drain(self) -> None:
        """Closing would discard what the reader has not taken yet."""
        idle = 0
        while idle < 3 and not self._poll(0, 0) & select.POLLHUP:  # the kernel hands bytes over in steps
            slave = os.open(self._tty, os.O_RDONLY | os.O_NOCTTY)
            (waiting,) = struct.unpack("i", fcntl.ioctl(slave, termios.FIONREAD, bytes(4)))
            os.close(slave)
            idle = 0 if waiting else idle + 1
            self.sleep(_POLL_S)


class SocketLink(Link):
    """A TCP port on loopback, as a serial server gives."""

    def __init__(self, baud: int | None = None) -> None:
        super().__init__(baud)
        self._address = "127.0.0.1", 0
        self._sockets: list[socket.socket] = []  # the listener, then the connection

    def plug(self) -> None:
        self._sockets = [socket.create_server(self._address)]
        self._address = self._sockets[0].getsockname()
        self.port = "socket://{}:{}".format(*self._address)

    def unplug(self) -> None:
        self._descriptor, self._connected = -1, False
        while self._sockets:
            self._sockets.pop().close()

    def wait_for_reader(self, settle_s: float = _SOCKET_SETTLE_S) -> None:
        while not self._connected:
            if len(self._sockets) > 1:
                self._sockets.pop().close()
            self._descriptor = self._sockets[0].fileno()
            if self._poll(select.POLLIN, 0.1):
                self._sockets.append(connection := self._sockets[0].accept()[0])
                connection.setblocking(False)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._descriptor, self._connected = connection.fileno(), True
                self.sleep(settle_s)

    def read(self, timeout_s: float) -> bytes:
        self.wait_for_reader(0)
        data = b""
        if self._poll(select.POLLIN, timeout_s):
            with suppress(ConnectionError):
                data = os.read(self._descriptor, 1024)
            self._connected = bool(data)
        return data
