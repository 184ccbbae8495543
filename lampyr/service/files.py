"""The text of the files that the service needs."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

from gateway.config import Config
from gateway.errors import GatewayError
from gateway.sources import devices
from gateway.uplinks.settings import uplinks_of

SECRETS = """\
## The MQTT password and the HTTP token. After a change: sudo systemctl restart lampyr
#LAMPYR_PASSWORD=
#LAMPYR_TOKEN=
"""
_EXAMPLES = {
    "port": ["/dev/ttyUSB0"],
    "baud": 115200,
    "to": ["mqtt://broker.example"],
    "name": "north-well",
    "event": ["alarm", "temp>80"],
}
_PLAIN = re.compile(r"[\w./:+@=, -]+")  # needs no escaping in a unit or a rule


def configuration(keys: Mapping[str, Any]) -> str:
    """What is not given is shown commented out."""
    lines = {
        key: f"{'' if keys.get(key) else '# '}{key} = {json.dumps(keys.get(key) or example, ensure_ascii=False)}"
        for key, example in _EXAMPLES.items()
    }
    return _template("gateway.toml").substitute(lines)


def units(python: str, config: Config) -> dict[str, str]:
    written = [each.config.url[len("file:") :] for each in uplinks_of(config) if each.kind == "file"]
    folders = sorted({str(Path(path.removeprefix("//")).parent) for path in written if path.startswith("/")})
    values = {
        "python": _quoted(python),
        "shared": _template("shared").template.strip(),
        "writable": f"ReadWritePaths={' '.join(_quoted(f'-{folder}') for folder in folders)}",
    }
    return {name: _template(name).substitute(values) for name in ("lampyr.service", "lampyr-kernels.service")}


def udev_rules(config: Config) -> str:
    """By lasting names only: a modem can come to have a sensor's tty name, and must be left to ModemManager."""
    lines = [
        "# Written by `lampyr service install`. It keeps ModemManager from sending commands to Lampyr's sensors."
    ]
    for path in [each.path for each in config.ports] + [each.path for each in config.modbus]:
        ports = devices.matching(path) if devices.is_pattern(path) else [path] * (not devices.is_modem(path))
        links = [each if each.startswith("/dev/serial/") else devices.lasting_name(each) for each in ports]
        lines += [
            f'ACTION!="remove", SUBSYSTEM=="tty", SYMLINK=="{link.removeprefix("/dev/")}", '
            'ENV{ID_MM_DEVICE_IGNORE}="1", ENV{ID_MM_PORT_IGNORE}="1"'
            for link in links
            if link and _PLAIN.fullmatch(link)
        ]
        if path.startswith("/dev/") and not any(links):
            lines.append(
                f"# {path!r} has no name in /dev/serial now. If it is a USB port, plug it in and install again."
            )
    return "\n".join(lines) + "\n"


def _quoted(path: str) -> str:
    if not _PLAIN.fullmatch(path):
        raise GatewayError(f"{path!r} cannot go in a systemd unit; use a path of letters, digits and - _ . /")
    return f'"{path}"' if " " in path else path


def _template(name: str) -> Template:
    return Template(Path(__file__).with_name(f"{name}.in").read_text("utf-8"))
