"""`lampyr sim`."""

import signal
import sys
from itertools import zip_longest
from pathlib import Path

import click

from firmware_sim import Device, Player, PtyLink, scenarios

_USUAL_RATE_HZ = 10


def sim(
    link: Path,
    scenario: str,
    replay: Path | None,
    format: str,
    rate: float | None,
    baud: int | None,
    seed: int,
) -> None:
    if link.exists() and not link.is_symlink():
        raise click.ClickException(f"{link} exists; give --link a new path")
    try:
        if replay:
            from lampyr.testing.replay import replay_all

            found = replay_all(replay)
        else:
            found = [getattr(scenarios, scenario)(seed)]
        hz = rate if replay or rate is not None else 1 if scenario == "motor" else _USUAL_RATE_HZ
        devices = [Device(each, format, rate_hz=hz, id=at, log=False) for at, each in enumerate(found, 1)]
    except ValueError as error:
        raise click.ClickException(str(error)) from error
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    click.echo(f"Waiting for a reader, such as: lampyr run --port {link}", err=True)
    if format == "modbus":
        with Player(devices[0], PtyLink(link, baud), 1 if hz else None) as player:
            player.wait(None)
    else:
        with PtyLink(link, baud) as port:
            port.play(map(b"".join, zip_longest(*devices, fillvalue=b"")), hz)
    click.echo(f"Sent {sum(each.report.rows for each in devices):,} rows", err=True)
