"""The gateway's name."""

import re
import zlib
from pathlib import Path

from gateway.errors import GatewayError

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,31}")  # safe in a topic, a header and a file name


def gateway_name(given: str | None, system: Path = Path("/sys")) -> str:
    """By default it comes from the hardware, since clones of one SD card share host name and machine id."""
    if given is None:
        return f"gw-{zlib.crc32(_hardware_id(system)):08x}"
    if not NAME.fullmatch(given):
        raise GatewayError(
            f"name: {given!r} will not do; use up to 32 letters, digits, dots, dashes and underscores"
        )
    return given


def _hardware_id(system: Path) -> bytes:
    """The board's serial number; or else the address of a network card, built-in ones first."""
    cards = sorted(
        system.glob("class/net/*/address"), key=lambda card: (not card.with_name("device").exists(), card)
    )
    for source in [system / "firmware/devicetree/base/serial-number", *cards]:
        if source.is_file() and (found := source.read_bytes().strip(b"0:\0\n")):
            return found
    raise GatewayError("this machine has no serial number or network address to be named after; give --name")
