"""`lampyr check`."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

import click

from gateway.config import Config, load_config
from gateway.errors import GatewayError
from gateway.sources import devices
from gateway.sources.inputs import Inputs, Wiring
from gateway.sources.port import STANDARD_INPUT
from gateway.uplinks.dispatch import Dispatch
from gateway.uplinks.settings import uplinks_of
from gateway.uplinks.transport import UplinkError


def check(path: Path) -> None:
    for doubt in doubts(checked(load_config(path, {}), path)):
        click.echo(f"Note: {doubt}", err=True)
    click.echo(f"{path} is sound")


def checked(config: Config, path: Path) -> Config:
    """All that would stop `run` or an uplink, found without opening a port or a connection."""
    try:
        Inputs(config, Wiring(time.monotonic))
        Dispatch(config, "", time.monotonic, Random())
        for uplink in uplinks_of(config):
            if uplink.kind != "file":
                uplink.secret()
        if config.metrics:
            import gateway.health.metrics  # noqa: F401
    except (GatewayError, UplinkError) as error:
        raise GatewayError(f"{path}: {error}") from error
    return config


def doubts(config: Config) -> Iterator[str]:
    """What may only be so for now, or for this user."""
    for path in [each.path for each in config.ports] + [each.path for each in config.modbus]:
        if "://" in path or path == STANDARD_INPUT:
            continue
        found = devices.matching(path) if devices.is_pattern(path) else [path] * Path(path).exists()
        if not found:
            yield f"the port {path} is not there now, and will be waited for; `lampyr probe` lists the ports"
        for each in found:
            if not os.access(each, os.R_OK | os.W_OK):
                yield f"this user may not open {each}; run `sudo usermod -aG dialout $USER`, then log in again"
    for uplink in uplinks_of(config):
        if uplink.kind == "file" and not uplink.path.parent.is_dir():
            yield f"the folder of {uplink.name} is not there; make it"
