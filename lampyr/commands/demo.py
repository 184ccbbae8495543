"""`lampyr demo`: a simulated pump, on a pseudo-terminal, through the real gateway."""

import logging
import tempfile
import threading
from functools import reduce
from operator import add
from pathlib import Path

import click

from edge.summary import Alarm, Summary
from firmware_sim import Device, Player, PtyLink, scenarios
from gateway.config import Config
from gateway.service import Service
from lampyr.reports.terminal.summaries import headline, report

_ROWS, _WINDOW_ROWS, _RATE_HZ = 6000, 250, 750

_INTRODUCTION = """\
A simulated pump is sending binary frames over a serial port. Lampyr has been told
one thing about it: that the channel "alarm" is worth explaining.
"""
_CONCLUSION = """\
What the simulator really did: it ran the pump at 600, 1450 and 2400 rpm, raised the alarm
when the inlet pressure sagged at full speed, and wore out a bearing at row 4,500.

The gateway read {received:,} bytes and wrote {sent:,} bytes of msgpack summaries.
Now try your own data:  lampyr analyze FILE.csv   or   lampyr run --port /dev/ttyUSB0"""


def demo() -> None:
    logging.getLogger("lampyr").setLevel(logging.WARNING)
    pump = Device(scenarios.pump(), rows=_ROWS, rate_hz=_RATE_HZ)
    summaries, stop = list[Summary](), threading.Event()

    def watch(summary: Summary | Alarm) -> None:
        if isinstance(summary, Alarm):
            return
        if not summaries:
            click.echo(_INTRODUCTION)
        summaries.append(summary)
        click.echo(f"row {sum(each.rows for each in summaries):>5,}  {headline(summary)}")
        if len(summaries) == _ROWS // _WINDOW_ROWS:
            stop.set()

    with tempfile.TemporaryDirectory() as folder:
        port, messages = Path(folder, "pump"), Path(folder, "summaries.msgpack")
        config = Config(
            name="demo",
            state=folder,
            port=str(port),
            to=f"file:{messages}",
            window=_WINDOW_ROWS,
            event="alarm",
        )
        with Player(pump, PtyLink(port), speed=1):
            Service(lambda: config, watch).run(stop)
        sent = messages.stat().st_size
    click.echo(f"\n{report(reduce(add, summaries), live=True)}\n")
    click.echo(_CONCLUSION.format(received=pump.report.bytes, sent=sent))
