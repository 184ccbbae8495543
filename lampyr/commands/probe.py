"""`lampyr probe`."""

import json
import termios
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import msgspec
import serial
from serial.tools import list_ports

from edge.batch import Batch, Channel
from gateway.config import BusConfig, PortConfig
from gateway.decoding.conditioning import Conditioner
from gateway.decoding.names import clean
from gateway.decoding.stream import StreamDecoder
from gateway.errors import GatewayError
from gateway.sources import devices
from gateway.sources.port import explain, make_serial
from gateway.sources.stream import diagnose, is_noise
from kernels.loading import load_all

BAUD_RATES = (115200, 9600, 57600, 38400, 19200, 230400, 460800, 921600, 74880, 250000, 4800)
_SHOWN_ROWS = 5


def list_all() -> None:
    ports = sorted(list_ports.comports())
    for port in ports:
        note = (
            "a modem, which globs leave alone"
            if devices.is_modem(port.device)
            else devices.lasting_name(port.device)
        )
        click.echo(f"{port.device}  {clean(port.description)}  {note or ''}".rstrip())
    click.echo(
        "\nTo see what one says: lampyr probe PORT"
        if ports
        else "There are no serial ports. Is the board plugged in?"
    )


def probe(path: str, baud: int | None, seconds: float) -> None:
    """Listens only. The port stays open while the rates are tried, since opening it reboots many boards."""
    _spare_modem(path)
    load_all()
    try:
        with make_serial(path, baud or BAUD_RATES[0], PortConfig(path)) as port:
            rate = _find_rate(port, path, [baud] if baud else BAUD_RATES, seconds)
    except (OSError, termios.error, ValueError) as error:
        raise GatewayError(f"{path}: {explain(error)}") from error
    click.echo(f"\n[[port]]\npath = {_quoted(devices.lasting_name(path) or path)}\nbaud = {rate}")


def probe_modbus(path: str, baud: int | None, parity: str, unit: int, reads: Sequence[str]) -> None:
    from gateway.sources.modbus import Bus, NoAnswer, channels_of

    _spare_modem(path)
    wanted = [
        dict(zip(("table", "address", "type", "word_order"), each.split(":")))
        for each in reads or ["holding:0"]
    ]
    keys = {"path": path, "baud": baud or 9600, "parity": parity, "unit": [{"id": unit, "read": wanted}]}
    try:
        settings = msgspec.convert(keys, BusConfig, strict=False)
    except msgspec.ValidationError as error:
        raise GatewayError(
            f"--read takes TABLE:ADDRESS[:TYPE[:ORDER]], as in input:30:float32 ({error})"
        ) from error
    bus, (polled,) = Bus(settings), settings.unit
    try:
        values, complaint = bus.read(polled)
    except NoAnswer as error:
        raise GatewayError(f"unit {unit} on {path}: {error}") from error
    finally:
        bus.close()
    if complaint:
        raise GatewayError(f"unit {unit} on {path}: {complaint}")
    click.echo(_row(channels_of(polled), values))
    click.echo(f"\n[[modbus]]\npath = {_quoted(devices.lasting_name(path) or path)}")
    click.echo(f"baud = {settings.baud}\nparity = {_quoted(parity)}")
    click.echo(f"\n[[modbus.unit]]\nid = {unit}\nread = [")
    for each, channel in zip(polled.read, channels_of(polled)):
        shown = {
            "name": channel.name,
            "table": each.table,
            "address": each.address,
            "type": each.type,
            "word_order": each.word_order,
        }
        click.echo(f"    {{ {', '.join(f'{key} = {_quoted(value)}' for key, value in shown.items())} }},")
    click.echo("]")


def _spare_modem(path: str) -> None:
    if devices.is_modem(path):
        raise GatewayError(f"{path} belongs to a modem, and was left alone")


def _find_rate(port: serial.Serial, path: str, rates: Sequence[int], seconds: float) -> int:
    """The first rate that gives readings, which are shown."""
    for rate in rates:
        if rate != port.baudrate:
            port.baudrate = rate
            port.reset_input_buffer()
        heard = bytearray()
        if _show(_listen(port, clean(Path(path).name), seconds, heard), rate):
            return rate
        if not heard and rate == rates[0]:
            hint = "give a slow board more --seconds, and a Modbus device its --unit"
            raise GatewayError(f"{path} said nothing in {seconds:g} s; {hint}")
        if len(heard) > 20 and not is_noise(heard):
            raise GatewayError(f"{path}: {diagnose(heard, rate)}. It said: {clean(bytes(heard[-80:]))}")
        click.echo(f"Not {rate} baud", err=True)
    raise GatewayError(f"{path} sends only noise at the rates that were tried; give its rate with --baud")


def _listen(port: serial.Serial, name: str, seconds: float, heard: bytearray) -> Iterator[Batch]:
    """For `seconds`, or until it is plainly noise. All the bytes are added to `heard`."""
    decoder, condition, deadline, rows = StreamDecoder(name), Conditioner(), time.monotonic() + seconds, 0
    decoder.interrupt()
    while time.monotonic() < deadline and (rows or len(heard) < 4000 or not is_noise(heard)):
        time.sleep(0.02)
        heard += (data := port.read(4096))
        del heard[:-20_000]
        for batch in condition(decoder.feed(data, time.monotonic())):
            rows += len(batch)
            yield batch
    yield from condition(decoder.close())


def _show(batches: Iterator[Batch], baud: int) -> bool:
    shown = 0
    for batch in batches:
        for row in batch.values[: _SHOWN_ROWS - shown].tolist():
            click.echo(f"At {baud} baud:\n" * (not shown) + f"  {batch.node}: {_row(batch.channels, row)}")
            shown += 1
        if shown == _SHOWN_ROWS:
            break
    return shown > 0


def _row(channels: Sequence[Channel], values: Sequence[float]) -> str:
    shown = (
        "missing"
        if value != value
        else each.words[int(value)]
        if each.words
        else f"{value:.7g} {each.unit}".strip()
        for each, value in zip(channels, values)
    )
    return ", ".join(f"{each.name} = {text}" for each, text in zip(channels, shown))


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # a JSON string or number is also TOML
