"""What the running gateway costs in memory, start-up time and CPU, and what building its kernels does."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from firmware_sim import Device
from kernels.loading.modules import NAMES
from tools.bench import live
from tools.bench.measure import table, target, timed
from tools.bench.simulation import sixteen
from tools.servers import Broker, Subscriber

ROWS = 12_000  # of each node: 100 windows


def _peak_megabytes(url: str, nodes: int, format: str, **environment: str) -> float:
    streams = [
        list(Device(replace(sixteen(at), name=f"node{at}"), format, rows=ROWS, log=False))
        for at in range(nodes)
    ]
    with live.gateway(nodes, ["--window=120"], url, **environment) as reader:
        pieces = [[b"".join(rows[at : at + 30]) for at in range(0, ROWS, 30)] for rows in streams]
        reader.on_each(lambda at, link: link.play(pieces[at], 15 if nodes > 1 else 100))
        live.wait_until(lambda: reader.rows() == nodes * ROWS)
        time.sleep(2)
        return reader.megabytes()


def _light_load(url: str) -> None:
    """The two run at once, since what a wake costs here changes from minute to minute."""

    def shares(work: Callable[[], object]) -> list[float]:
        before, began = [each.cpu_s for each in readers], time.monotonic()
        work()
        return [(each.cpu_s - was) / (time.monotonic() - began) for each, was in zip(readers, before)]

    lines = list(Device(sixteen(), "json", rows=11_000, log=False))
    with live.gateway(to=url, options=["--learn=3000"]) as gateway, live.peer("blocking") as script:
        readers = gateway, script
        gateway.links[0].play(lines[:5000], 80)  # one window, to learn from
        with ThreadPoolExecutor() as pool:
            ours, theirs = shares(
                lambda: list(pool.map(lambda each: each.links[0].play(lines[5000:], 100), readers))
            )
        idle, _ = shares(lambda: time.sleep(20))
    table(
        "At 100 JSON lines a second: microseconds of CPU a line",
        ["Lampyr", "A blocking script"],
        [[round(1e4 * ours), round(1e4 * theirs)]],
    )
    target("CPU as a share of the script's", ours / theirs, most=0.5)
    target("percent of a core when idle", 100 * idle, most=0.2)


def _start(url: str) -> None:
    def once() -> float:
        with live.gateway(to=url) as reader:
            return reader.start_s

    target("seconds until the port is open", sorted(once() for _ in range(5))[2], most=0.5)
    helping = partial(subprocess.run, [sys.executable, "-m", "lampyr", "--help"], capture_output=True)
    target("seconds for lampyr --help", timed(helping)[0], most=0.2)


def _build_megabytes(name: str) -> float:
    """The builder's peak, and on top of it the largest C compiler that it runs."""
    program = (
        "import sys, pathlib; from kernels.loading import compiler;"
        "compiler.build(sys.argv[1], pathlib.Path(sys.argv[2]));"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0], open(sys.argv[3]).read())"
    )
    with tempfile.TemporaryDirectory() as folder:
        (wrapper := Path(folder, "cc")).write_text(
            f'#!/bin/sh\nexec /usr/bin/time -a -o {folder}/peaks -f %M gcc "$@"\n'
        )
        wrapper.chmod(0o755)
        command = [sys.executable, "-c", program, name, f"{folder}/k.so", f"{folder}/peaks"]
        own, *compilers = map(
            int, subprocess.check_output(command, env=os.environ | {"CC": str(wrapper)}).split()
        )
    return (own + max(compilers)) / 1024


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (broker := Broker(Path(folder))).start()
        url = f"mqtt://127.0.0.1:{broker.port}"
        with closing(Subscriber(broker)):
            rows = [
                [format, *(_peak_megabytes(url, nodes, format) for nodes in (1, 32))]
                for format in ("binary", "json")
            ]
            subprocess.run(
                [sys.executable, "-m", "lampyr", "compile"], env=os.environ | {"LAMPYR_JIT": "1"}, check=True
            )
            jit = ["binary, with the JIT", _peak_megabytes(url, 1, "binary", LAMPYR_JIT="1"), ""]
            table(
                "lampyr run with an MQTT uplink: peak resident MB",
                ["Input", "One node", "32 nodes"],
                [*rows, jit],
            )
            target("MB with one node", max(row[1] for row in rows), most=60)
            target("MB with 32 nodes", max(row[2] for row in rows), most=90)
            _start(url)
            _light_load(url)
        broker.stop()
    target("MB to build the largest kernel module", max(map(_build_megabytes, NAMES)), most=400)
