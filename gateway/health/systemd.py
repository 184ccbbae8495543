"""What systemd is told, and how its journal is written to."""

import logging
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress

_BURST, _PERIOD_S = 10, 600.0  # of one kind of message
_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


def notify(message: str) -> None:
    """It does nothing unless systemd started this process with Type=notify."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with (
            suppress(OSError),
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as sender,
        ):
            sender.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


def watchdog_period_s() -> float:
    return int(os.environ.get("WATCHDOG_USEC") or 40e6) / 4e6


def is_journal(descriptor: int) -> bool:
    with suppress(OSError):
        stream = os.fstat(descriptor)
        return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return False


class LogHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """Each kind of message about each thing comes only so often. In the journal, each line has its priority."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._now, self._journal = now, is_journal(2)
        self._seen: dict[tuple[object, ...], tuple[float, int]] = {}  # since when, and how often

    def emit(self, record: logging.LogRecord) -> None:
        about = record.args[0] if isinstance(record.args, tuple) and record.args else None
        kind, now = (record.msg, about if isinstance(about, str) else None), self._now()
        since, count = self._seen.pop(kind, (now, 0))
        if now - since >= _PERIOD_S:
            record.skipped, since, count = count - _BURST, now, 0
        self._seen[kind] = since, count + 1
        if len(self._seen) > 2000:
            del self._seen[next(iter(self._seen))]
        record.is_last = count + 1 == _BURST
        if count < _BURST:
            super().emit(record)

    def format(self, record: logging.LogRecord) -> str:
        text, skipped = super().format(record), getattr(record, "skipped", 0)
        text += f" ({skipped:,} like it were left out)" * (skipped > 0)
        text += " (more like it will be left out for a while)" * getattr(record, "is_last", False)
        prefix = f"<{_PRIORITIES.get(record.levelno, 6)}>" if self._journal else ""
        return "\n".join(prefix + line for line in text.splitlines())
