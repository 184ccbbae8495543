"""`lampyr service install`. All that can fail is done before the old service is touched."""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from gateway.config import Config, load_config
from gateway.errors import GatewayError
from gateway.state.folder import write_whole
from lampyr.commands.check import checked, doubts
from lampyr.service import files

CONFIG = Path("/etc/lampyr/gateway.toml")
_HIDDEN = ("/home", "/root", "/tmp", "/var/tmp", "/run/user")  # from the service


@dataclass(frozen=True)
class File:
    path: Path
    text: str
    mode: int = 0o644  # 0o640 is for the service's group


Step = File | list[str]


def install(keys: dict[str, Any], dry_run: bool, root: Path | None) -> None:
    kept = (root or Path("/")) / CONFIG.relative_to("/")
    if not (dry_run or root) and os.geteuid():
        raise GatewayError("installing needs sudo; --dry-run shows what it would do")
    config = _settings(kept, keys)
    hidden = [
        each
        for each in (sys.executable, sys.base_prefix, __file__)
        if any(Path(each).resolve().is_relative_to(top) for top in _HIDDEN)
    ]
    notes = (
        [f"the service cannot see {hidden[0]}; install Lampyr under /opt, with the system's Python"]
        if hidden
        else []
    )
    if notes and not (dry_run or root):
        raise GatewayError(notes[0])
    for note in [*notes, *doubts(config)]:
        click.echo(f"Note: {note}", err=True)
    for step in _steps(config, kept, keys):
        if dry_run:
            click.echo(
                f"==> {step.path} <==\n{step.text}" if isinstance(step, File) else f"$ {shlex.join(step)}\n"
            )
        elif isinstance(step, File):
            _write(step, root)
        elif not root:
            _run(step)
    if not (dry_run or root):
        click.echo(
            f"The gateway is running. See how it does with: sudo lampyr status\nIts settings are in {CONFIG}"
        )


def _settings(kept: Path, keys: dict[str, Any]) -> Config:
    if kept.exists() and any(keys.values()):
        raise GatewayError(f"{kept} exists, and is kept; edit it, and install with no settings")
    if not kept.exists() and not keys["port"]:
        keys["port"] = ["/dev/serial/by-id/*"]
    return checked(load_config(kept, {}) if kept.exists() else load_config(None, keys), kept)


def _steps(config: Config, kept: Path, keys: dict[str, Any]) -> list[Step]:
    settings = [
        File(CONFIG, files.configuration(keys), 0o640),
        File(CONFIG.with_name("secrets.env"), files.SECRETS, 0o600),
    ]
    as_service = ["runuser", "-u", "lampyr", "--", "env", "-C", "/", "LAMPYR_CACHE=/var/cache/lampyr"]
    return [
        File(Path("/etc/sysusers.d/lampyr.conf"), 'u lampyr - "Lampyr gateway" /var/lib/lampyr\n'),
        ["systemd-sysusers", "lampyr.conf"],
        ["install", "-d", "/var/cache/lampyr"],
        ["chown", "-R", "lampyr:", "/var/cache/lampyr"],  # it may have been copied from a twin
        [*as_service, sys.executable, "-m", "lampyr", "compile"],
        *(each for each in settings if not kept.with_name(each.path.name).exists()),
        ["chgrp", "lampyr", str(CONFIG)],
        *(
            File(Path("/etc/systemd/system", name), text)
            for name, text in files.units(sys.executable, config).items()
        ),
        File(Path("/etc/udev/rules.d/77-lampyr.rules"), files.udev_rules(config)),
        ["ln", "-sfn", str(Path(sys.executable).with_name("lampyr")), "/usr/local/bin/lampyr"],
        ["udevadm", "control", "--reload"],
        ["udevadm", "trigger", "--subsystem-match=tty"],
        ["systemctl", "daemon-reload"],
        ["systemctl", "enable", "lampyr.service"],
        ["systemctl", "restart", "lampyr.service"],
    ]


def _write(file: File, root: Path | None) -> None:
    path = (root or Path("/")) / file.path.relative_to("/")
    click.echo(f"Writing {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, file.text.encode(), file.mode)


def _run(command: list[str]) -> None:
    click.echo(f"$ {shlex.join(command)}")
    if not shutil.which(command[0]):
        raise GatewayError(f"there is no {command[0]} here; the service needs systemd and udev")
    if subprocess.run(command).returncode:
        raise GatewayError("that failed, and nothing after it was done; `journalctl -u lampyr` may say more")
