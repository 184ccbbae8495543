"""What Linux says about serial ports: their lasting names, and which of them belong to modems."""

import glob
from contextlib import suppress
from pathlib import Path

_MODEM_DRIVERS = frozenset(
    {"option", "option1", "qcserial", "qcaux", "sierra", "qmi_wwan", "cdc_mbim", "huawei_cdc_ncm"}
)


def is_pattern(path: str) -> bool:
    return "://" not in path and any(mark in path for mark in "*?[")


def matching(pattern: str, root: Path = Path("/")) -> list[str]:
    """The ports that a glob names, each once, without modems."""
    by_device = {Path(path).resolve(): path for path in sorted(glob.glob(pattern), reverse=True)}
    return sorted(
        path for device, path in by_device.items() if device.is_char_device() and not is_modem(path, root)
    )


def is_modem(path: str, root: Path = Path("/")) -> bool:
    """By the driver of any of its USB device's interfaces, or by what udev has told ModemManager."""
    tty = root / "sys/class/tty" / Path(path).resolve().name
    interface = next(
        (
            each
            for each in [(tty / "device").resolve(), *(tty / "device").resolve().parents]
            if (each / "bInterfaceNumber").exists()
        ),
        None,
    )
    if (
        interface
        and {driver.resolve().name for driver in interface.parent.glob("*:*/driver")} & _MODEM_DRIVERS
    ):
        return True
    with suppress(OSError):
        return (
            "E:ID_MM_PORT_TYPE_"
            in (root / "run/udev/data" / f"c{(tty / 'dev').read_text().strip()}").read_text()
        )
    return False


def lasting_name(path: str, root: Path = Path("/")) -> str | None:
    """The port's name by its USB socket, which a replug keeps, and which no two cheap adapters share."""
    links = sorted((root / "dev/serial/by-path").glob("*"))
    return next((str(link) for link in links if link.resolve() == Path(path).resolve()), None)
