"""A real gateway, or a peer, in a process of its own on pseudo-terminals, and what it costs."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from firmware_sim import PtyLink
from gateway.health.status import ask


class Reader:
    """`start_s` is how long it took to open its ports."""

    def __init__(self, command: list[str], links: list[PtyLink], folder: Path, **environment: str) -> None:
        self.links, self._folder, began = links, folder, time.perf_counter()
        self.sent_rows, environment = 0, os.environ | environment
        with (folder / "log").open("wb") as log:
            self.process = subprocess.Popen([sys.executable, "-m", *command], env=environment, stderr=log)
        threading.Thread(target=self._watch, daemon=True).start()
        for link in links:
            link.wait_for_reader()
        self.start_s = time.perf_counter() - began
        time.sleep(0.2)

    def _watch(self) -> None:
        """A link would wait for ever for a reader that has died."""
        with (self._folder / "log").open() as log:
            if self.process.wait() not in (0, -signal.SIGTERM):
                print(log.read(), file=sys.stderr)
                for link in self.links:
                    link.interrupt()

    @property
    def cpu_s(self) -> float:
        return time.clock_gettime(~self.process.pid << 3 | 2)  # Linux's clock of that process's CPU time

    def megabytes(self, which: str = "VmHWM") -> float:
        return (
            int(re.findall(rf"{which}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0])
            / 1024
        )

    def nodes(self) -> list[dict]:
        """A gateway's, as its status gives them."""
        return list(ask(self._folder / "state")["nodes"].values())

    def rows(self) -> int:
        return sum(node["rows"] for node in self.nodes())

    def settle(self) -> None:
        """Wait until it has done its work."""
        before = -1.0
        while (now := self.cpu_s) - before > 0.01:
            before = now
            time.sleep(0.55 if "lampyr" in self.process.args else 0.05)  # a gateway's longest turn

    def on_each(self, work: Callable[[int, PtyLink], object]) -> list[object]:
        with ThreadPoolExecutor(len(self.links)) as pool:
            return list(pool.map(work, range(len(self.links)), self.links))


@contextmanager
def _started(
    make: Callable[[list[str], Path], list[str]], ports: int, **environment: str
) -> Iterator[Reader]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        links = [stack.enter_context(PtyLink(folder / f"port{at}")) for at in range(ports)]
        reader = Reader(make([link.port for link in links], folder), links, folder, **environment)
        stack.callback(reader.process.wait)
        stack.callback(reader.process.terminate)
        yield reader


def gateway(ports: int = 1, options: Sequence[str] = (), to: str = "", **environment: str):
    """With all three analyses, and the outbox."""

    def command(paths: list[str], folder: Path) -> list[str]:
        uplink = to or f"file:{folder}/out"
        return [
            "lampyr",
            "run",
            *(f"--port={path}" for path in paths),
            f"--state={folder}/state",
            f"--to={uplink}",
            "--event=alarm",
            *options,
        ]

    return _started(command, ports, **environment)


def peer(name: str, ports: int = 1):
    return _started(lambda paths, _: ["tools.bench.peers", name, *paths], ports)


def wait_until(condition: Callable[[], bool], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never finished"
        time.sleep(0.05)
