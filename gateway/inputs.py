"""All the gateway's ports and buses, read as batches whose node names do not clash."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from edge.batch import Batch
from gateway.config import BusConfig, Config, PortConfig
from gateway.decoding.names import clean
from gateway.errors import GatewayError
from gateway.sources import devices
from gateway.sources.port import STANDARD_INPUT, Port
from gateway.sources.stream import PortStream

if TYPE_CHECKING:
    from gateway.sources.modbus import BusPoller

log = logging.getLogger("lampyr.port")

MAX_PORTS = 128
_SCAN_S = 0.25


class Wiring:
    """Makes the ports and buses. A simulation puts its own in their place."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock

    def port(self, path: str, baud: int, settings: PortConfig) -> Port:
        return Port(path, baud, settings, self.clock)

    def bus(self, settings: BusConfig) -> "BusPoller":
        from gateway.sources import modbus

        return modbus.BusPoller(settings, modbus.Bus(settings), self.clock)


class Inputs:
    def __init__(self, config: Config, wiring: Wiring) -> None:
        if not (config.ports or config.modbus):
            raise GatewayError("there is no port to read; give --port /dev/ttyUSB0, or a configuration file")
        self._config, self._wiring, self._clock = config, wiring, wiring.clock
        self._patterns = [each for each in config.ports if devices.is_pattern(each.path)]
        fixed = {each.path: each for each in config.ports if each not in self._patterns}
        self._streams = [self._stream(path, settings) for path, settings in fixed.items()]
        self._buses = [wiring.bus(each) for each in config.modbus]
        self._names: dict[tuple[object, str], str] = {}  # what each source's nodes go by
        self._scan_due_s = 0.0

    @property
    def waiting(self) -> bool:
        """Whether bytes were left for the next `read`."""
        return any(each.port.waiting for each in self._streams)

    @property
    def ended(self) -> bool:
        """Only standard input ends."""
        return not (self._patterns or self._buses) and all(each.port.ended for each in self._streams)

    def start(self) -> None:
        for source in [each.port for each in self._streams] + self._buses:
            source.start()

    def read(self) -> Iterator[Batch]:
        if self._patterns and self._clock() >= self._scan_due_s:
            self._scan_due_s = self._clock() + _SCAN_S
            self._scan()
        for source in self._streams + self._buses:
            yield from self._named(source, source.read())

    def close(self) -> Iterator[Batch]:
        """Stop reading, and give up all that has come."""
        for source in self._streams + self._buses:
            yield from self._named(source, source.close())

    def _stream(self, path: str, settings: PortConfig) -> PortStream:
        name = "stdin" if path == STANDARD_INPUT else clean(Path(path).name)
        try:
            return PortStream(
                self._wiring.port(path, settings.baud or self._config.baud, settings),
                name,
                settings,
                self._config.analysis,
            )
        except ValueError as error:
            raise GatewayError(f"port: {path}: {error}") from error

    def _scan(self) -> None:
        """Read each new port that a glob matches, by its lasting name if it has one.

        One that has none takes the place of a port that has gone, as the same board under another name.
        """
        paths = [each.port.path for each in self._streams] + [each.path for each in self._config.modbus]
        taken = {Path(path).resolve() for path in paths}
        for settings in self._patterns:
            for path in devices.matching(settings.path):
                if Path(path).resolve() in taken:
                    continue
                taken.add(Path(path).resolve())
                lasting = path if "/by-id/" in path else devices.lasting_name(path)
                gone = (
                    each
                    for each in self._streams
                    if each.settings is settings and not Path(each.port.path).exists()
                )
                if not lasting and (stream := next(gone, None)):
                    stream.port.path = path
                elif len(self._streams) < MAX_PORTS:
                    self._streams.append(self._stream(lasting or path, settings))
                    self._streams[-1].port.start()
                    if len(self._streams) == MAX_PORTS:
                        log.warning("The limit of %d ports is reached; any more will not be read", MAX_PORTS)

    def _named(self, source: object, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if (source, batch.node) not in self._names:
                self._names[source, batch.node] = self._new_name(source, batch.node)
            name = self._names[source, batch.node]
            yield batch if name == batch.node else replace(batch, node=name)

    def _new_name(self, source: object, node: str) -> str:
        name, taken = node, set(self._names.values())
        if isinstance(source, PortStream) and (given := source.settings.name):
            own = node == source.name or node.startswith(f"{source.name}.")
            name = (
                given + node.removeprefix(source.name)
                if own
                else f"{given}.{node}"
                if given in taken
                else given
            )
        if name in taken:
            clash, name = name, f"{name}@{source.name if isinstance(source, PortStream) else len(taken)}"
            log.warning(
                "Two nodes are named %s, so one goes by %s. Give each a name in the settings", clash, name
            )
        return clean(name)
