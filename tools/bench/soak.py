"""Thirty simulated days and 50 million rows, with faults, outages and a full outbox. It takes about six minutes."""

import itertools
import logging
import multiprocessing
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

import msgspec

from firmware_sim import Channel, Device, Scenario, faults
from gateway.messages import wire
from lampyr.testing.gateway import VirtualGateway
from tools.bench.measure import table, target
from tools.bench.simulation import DAY_S, sixteen

DAYS, LINES_A_MINUTE = 30, 1110


def _devices() -> tuple[Device, Device]:
    """A binary node at 1 Hz with every fault, and a JSON one at 18.5 Hz, whose minutes are printed beforehand."""
    plan = [
        faults.BitFlips(0.002),
        faults.DroppedBytes(0.001),
        faults.BootNoise(),
        faults.Reboot(at=5000, every=2.3 * DAY_S),
        faults.Unplug(at=9000, lasting=900, every=1.7 * DAY_S),
        faults.Silence(at=20_000, lasting=400, every=0.6 * DAY_S),
        faults.Stuck("sensor3", at=30_000, lasting=3000, every=3 * DAY_S),
        faults.Missing("sensor4", at=40_000, lasting=3000, every=4 * DAY_S),
        faults.Drift("sensor5", 0.02),
    ]
    printer = Device(sixteen(1), "json", log=False)
    minutes = [[printer.run(LINES_A_MINUTE)] for _ in range(50)]
    fast = Scenario("fast", [Channel("bytes")], lambda _: itertools.cycle(minutes), 1 / 60)
    return Device(sixteen(), faults=plan, log=False), Device(
        fast, "raw", [faults.Silence(at=7000, lasting=600, every=DAY_S)], log=False
    )


def _soak(days: int) -> None:
    logging.disable(logging.WARNING)
    (binary, text), counts, seen, rows = _devices(), Counter[str](), dict[int, int](), []

    def take() -> None:
        for message in (msgspec.msgpack.decode(each, type=wire.Single) for each in gateway.receiver.payloads):
            if isinstance(message, wire.SummaryMessage):
                assert seen.get(message.epoch, 0) == (
                    message.last if message.first is None else message.first
                )
                seen[message.epoch] = message.last + 1
                counts.update(rows=message.rows, missing=message.losses[1] if message.losses else 0)
        gateway.receiver.payloads.clear()

    with (
        tempfile.TemporaryDirectory() as folder,
        VirtualGateway(binary, text, event="alarm", state=folder, outbox_mb=16) as gateway,
    ):
        for day in range(1, days + 1):
            began = time.process_time()
            with gateway.outage():
                gateway.run(3600 * (20 if day % 7 == 1 else 1))
            gateway.jump_clock(2)
            while gateway.clock.seconds < day * DAY_S:
                gateway.run(3600)
                take()
            megabytes = int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
            rows.append([day, megabytes, time.process_time() - began])
        gateway.stop()
        take()
    table(
        "The soak, simulator included",
        ["Day", "Resident MB", "CPU seconds"],
        [rows[at] for at in (0, 1, days // 2, -1)],
    )
    target("growth in MB after the first day", max(row[1] for row in rows) - rows[0][1], most=2)
    sent = binary.report.intact + text.report.intact * LINES_A_MINUTE
    target(f"rows not accounted for, of {sent:,}", abs(sent - counts["rows"]), most=0)
    target(
        f"lost frames not counted, of {binary.report.missing_frames:,}",
        abs(binary.report.missing_frames - counts["missing"]),
        most=0,
    )


def run() -> None:
    """In a new process, so that no other benchmark's freed memory can hide growth."""
    process = multiprocessing.get_context("spawn").Process(target=_soak, args=(DAYS,))
    process.start()
    process.join()
