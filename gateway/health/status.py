"""The running gateway's state as plain data, and the socket on which `lampyr status` asks for it."""

import json
import os
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

Status = dict[str, Any]

_PATIENCE_S = 10.0
_LOSSY = 0.05  # of a node's rows


def problems_of(status: Status) -> list[str]:
    """What a health check should fail for. A new mode or an alarm is the machine's trouble, not the gateway's."""
    found = [f"{path}: {port['trouble']}" for path, port in status["ports"].items() if port["trouble"]]
    for name, node in status["nodes"].items():
        if node["stale"]:
            found.append(f"{name}: no readings are coming")
        elif max(node["rejected"], node["missing_frames"]) > max(_LOSSY * node["rows"], 100):
            found.append(f"{name}: over {_LOSSY:.0%} of its rows are damaged or missing")
    found += [
        f"{name}: {uplink['trouble']}" for name, uplink in status["uplinks"].items() if uplink["trouble"]
    ]
    return (
        found
        + list(status["troubles"])
        + ["no node has been heard yet"] * (not found and not status["nodes"])
    )


@contextmanager
def answering(folder: Path, status: Callable[[], Status]) -> Iterator[None]:
    """On an abstract socket, so that nothing is written to the card and nothing goes stale."""

    def serve() -> None:
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection, suppress(OSError):
                    connection.settimeout(_PATIENCE_S)
                    if _is_trusted(connection, folder):
                        connection.sendall(json.dumps(status()).encode())

    with socket.socket(socket.AF_UNIX) as listener:
        with suppress(OSError):  # if someone else has the name, there is no status, but the gateway runs
            listener.bind(_address(folder))
            listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)


def ask(folder: Path) -> Status | None:
    """None if no gateway is running. Raises TimeoutError if one is stuck."""
    with socket.socket(socket.AF_UNIX) as connection, suppress(ConnectionError):
        connection.settimeout(_PATIENCE_S)
        connection.connect(_address(folder))
        with connection.makefile("rb") as answer:
            if _is_trusted(connection, folder) and (data := answer.read()):
                return dict(json.loads(data))
    return None


def _address(folder: Path) -> str:
    return "\0lampyr-status-{0.st_dev}-{0.st_ino}".format(folder.stat())


def _is_trusted(connection: socket.socket, folder: Path) -> bool:
    """An abstract socket has no permissions, so each end looks at who the other is."""
    _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return user in (0, os.geteuid(), folder.stat().st_uid)
