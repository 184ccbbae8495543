"""Polls the units on one Modbus RTU bus, on a thread of its own."""

import logging
import math
import struct
import termios
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from edge.batch import Batch, Channel, Quality
from gateway.config import BusConfig, RegisterConfig, UnitConfig, seconds
from gateway.decoding.conditioning import Conditioner, scaled
from gateway.decoding.names import clean, distinct
from gateway.errors import GatewayError
from gateway.sources.port import explain

try:
    from pymodbus.client import ModbusSerialClient
    from pymodbus.exceptions import ModbusException, ModbusIOException
except ImportError as error:
    raise GatewayError("Modbus needs an extra: in Lampyr's checkout, run pip install '.[modbus]'") from error

log = logging.getLogger("lampyr.modbus")
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it logs every unanswered request

_LETTERS = {
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float32": "f",
    "float64": "d",
}
_READERS = {
    "holding": "read_holding_registers",
    "input": "read_input_registers",
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
}
_MAX_BLOCK = 120  # the protocol allows 125 registers
_MAX_SKIPPED_POLLS = 30


class NoAnswer(Exception):
    pass


class Bus:
    def __init__(self, settings: BusConfig, client: type[ModbusSerialClient] = ModbusSerialClient) -> None:
        self._settings = settings
        self._client = client(
            settings.path,
            baudrate=settings.baud,
            parity=settings.parity,
            stopbits=settings.stop_bits,
            timeout=seconds("modbus.timeout", settings.timeout) or 0,
            retries=0,
        )

    def read(self, unit: UnitConfig) -> tuple[list[float], str]:
        """The unit's readings, NaN for any that it refuses, and its complaint. Raises NoAnswer."""
        values, complaint = dict.fromkeys(unit.read, math.nan), ""
        for block in _blocks(unit.read):
            first, count = (
                block[0].address,
                max(each.address + _size(each) for each in block) - block[0].address,
            )
            answer = self._ask(_READERS[block[0].table], first, count, unit.id)
            words = None if answer.isError() else answer.bits if _is_bit(block[0]) else answer.registers
            if words is None or len(words) < count:
                complaint = (
                    f"it refuses {block[0].table} {first} to {first + count - 1}; addresses count from 0"
                )
                continue
            values |= {each: _value(each, words[each.address - first :][: _size(each)]) for each in block}
        return [values[each] for each in unit.read], complaint

    def close(self) -> None:
        self._client.close()

    def _ask(self, reader: str, address: int, count: int, unit: int):  # type: ignore[no-untyped-def]
        try:
            if not self._client.connect():
                open(self._settings.path).close()  # pymodbus keeps the cause to itself
                raise OSError("cannot open the port with these settings")
            return getattr(self._client, reader)(address, count=count, device_id=unit)
        except ModbusIOException as error:
            raise NoAnswer("no answer; check its id, the baud rate and the parity") from error
        except (ModbusException, OSError, termios.error) as error:
            self.close()
            raise NoAnswer(explain(error)) from error


class BusPoller:
    """A unit that does not answer is asked less and less often, so that it takes little of the others' time."""

    def __init__(self, settings: BusConfig, bus: Bus, clock: Callable[[], float]) -> None:
        self.settings, self._clock, self._bus = settings, clock, bus
        self.troubles: dict[str, str] = {}  # by unit
        self._units = [self._polls(unit) for unit in settings.unit]
        self._every_s = seconds("modbus.every", settings.every) or 0
        self._batches: deque[Batch] = deque(maxlen=100_000)
        self._condition = Conditioner()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def read(self) -> list[Batch]:
        return self._condition(self._batches.popleft() for _ in range(len(self._batches)))

    def close(self) -> list[Batch]:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(timeout=5)
        return self.read()

    def poll(self) -> None:
        """One round. After `start`, its own thread does this."""
        self._batches.extend(next(polls) for polls in self._units)

    def _run(self) -> None:
        due_s = self._clock()
        while not self._stopping.wait(max(due_s - self._clock(), 0)):
            self.poll()
            due_s = max(due_s + self._every_s, self._clock())
        self._bus.close()

    def _polls(self, unit: UnitConfig) -> Iterator[Batch]:
        """A batch for each round. A poll that was not answered, or not made, is a missing frame."""
        name, channels, said, failures = clean(unit.name or f"unit{unit.id}"), channels_of(unit), "", 0
        missed = Batch(name, channels, np.empty(0), np.empty((0, len(channels))), Quality(missing_frames=1))
        while True:
            try:
                values, complaint = self._bus.read(unit)
                batches, failures = [Batch(name, channels, np.array([self._clock()]), np.array([values]))], 0
            except NoAnswer as error:
                complaint, failures = str(error), failures + 1
                batches = [missed] * min(2 ** max(min(failures, 9) - 2, 0), _MAX_SKIPPED_POLLS)
            if complaint != said:
                log.warning("%s on %s: %s", name, self.settings.path, complaint or "answering again")
            said = self.troubles[name] = complaint
            yield from batches


def channels_of(unit: UnitConfig) -> tuple[Channel, ...]:
    names = distinct(clean(each.name or f"{each.table}{each.address}") for each in unit.read)
    return tuple(
        Channel(name, clean(each.unit), "flag" if _is_bit(each) else "level")
        for name, each in zip(names, unit.read)
    )


def _blocks(registers: Sequence[RegisterConfig]) -> list[list[RegisterConfig]]:
    """Those that adjoin are read in one request. A gap is not bridged, since many units refuse it."""
    blocks: list[list[RegisterConfig]] = []
    for each in sorted(registers, key=lambda each: (each.table, each.address)):
        last = blocks[-1] if blocks else None
        adjoins = last and last[-1].table == each.table and each.address <= last[-1].address + _size(last[-1])
        if last and adjoins and each.address - last[0].address < _MAX_BLOCK:
            last.append(each)
        else:
            blocks.append([each])
    return blocks


def _is_bit(register: RegisterConfig) -> bool:
    return register.table in ("coil", "discrete")


def _size(register: RegisterConfig) -> int:
    return 1 if _is_bit(register) else struct.calcsize(_LETTERS[register.type]) // 2


def _value(register: RegisterConfig, words: list[int]) -> float:
    if _is_bit(register):
        return float(words[0])
    kind = ModbusSerialClient.DATATYPE[register.type.upper()]
    number = np.array(ModbusSerialClient.convert_from_registers(words, kind, register.word_order), float)
    return float(scaled(number, register.scale)) if np.isfinite(number) else math.nan
