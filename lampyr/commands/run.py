"""`lampyr run`."""

from pathlib import Path
from typing import Any

import click

from edge.summary import Alarm, Summary
from gateway.config import load_config
from gateway.service import serve
from lampyr.commands.stopping import stop_on_signals
from lampyr.reports.terminal import alarm_line, report


def run(path: Path | None, options: dict[str, Any]) -> None:
    config, stop = load_config(path, options), stop_on_signals()
    serve(config, stop, None if config.to else _show)


def _show(notice: Summary | Alarm) -> None:
    click.echo(f"{report(notice, live=True) if isinstance(notice, Summary) else alarm_line(notice)}\n")
