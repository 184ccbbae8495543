"""`lampyr demo --web`: simulated sites, a gateway for each, and a collector, all in this process."""

import logging
import tempfile
import time
from contextlib import ExitStack
from typing import Any

import click

from firmware_sim import Device, faults, scenarios
from gateway.config import address
from kernels.loading import load_all
from lampyr.collector.settings import Settings
from lampyr.commands.collect import collector_for
from lampyr.commands.stopping import stop_on_signals
from lampyr.testing.gateway import VirtualGateway


def demo_web(listen: str) -> None:
    logging.getLogger("lampyr").setLevel(logging.WARNING)
    load_all()
    stop = stop_on_signals()
    with ExitStack() as stack:
        settings = Settings(
            f"{stack.enter_context(tempfile.TemporaryDirectory())}/demo.db",
            *address("--listen", listen),
            silent_after_s=300,
        )
        url = stack.enter_context(collector_for(settings)).url
        click.echo("Simulating the last few hours of four sites...")
        began, sites = time.time(), []
        for history_s, device, keys in _sites():
            gateway = stack.enter_context(VirtualGateway(device, to=url, **keys))
            gateway.clock.unix_offset = began - history_s
            sites.append(gateway.run(history_s))
        click.echo(f"The page is at {url}\nThe sites now run in real time. Stop with Ctrl-C.")
        while not stop.wait(1):
            for gateway in sites:
                gateway.run(time.time() - gateway.clock.unix_offset - gateway.clock.seconds)
                gateway.receiver.payloads.clear()


def _sites() -> list[tuple[float, Device, dict[str, Any]]]:
    """Each one's seconds of history, its device, and its gateway's settings."""
    noisy = [faults.BitFlips(0.002), faults.Silence(at=4000, lasting=420), faults.Stuck("inlet", at=6600)]
    return [
        (
            7200,
            Device(scenarios.pump(1, fault_at=6000), log=False),
            {"name": "north-well", "event": "alarm", "window": "30s"},
        ),
        (
            7200,
            Device(scenarios.pump(2, None), faults=noisy, log=False),
            {"name": "south-well", "event": "alarm", "window": "30s"},
        ),
        (
            43200,
            Device(scenarios.room(), "json", log=False),
            {"name": "office", "event": "stuffy", "window": "2m"},
        ),
        (600, Device(scenarios.motor(fault_at=None), log=False), {"name": "workshop", "window": "15s"}),
    ]
