"""All the gateway's ports, read and decoded into batches whose node names do not clash."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from edge.batch import Batch
from gateway.config import Config, PortConfig
from gateway.decoding.names import clean
from gateway.decoding.stream import StreamDecoder
from gateway.errors import GatewayError
from gateway.sources.port import Port

log = logging.getLogger("lampyr.inputs")

_PUZZLING_BYTES = 20_000


@dataclass(eq=False)
class _Input:
    settings: PortConfig
    port: Port
    decoder: StreamDecoder
    names: dict[str, str] = field(default_factory=dict)  # what each of its nodes goes by
    unread_bytes: int = 0  # since the last row


class Inputs:
    def __init__(self, config: Config, clock: Callable[[], float]) -> None:
        if not config.ports:
            raise GatewayError("there is no port to read; give --port /dev/ttyUSB0, or a configuration file")
        self._inputs = []
        for settings in dict.fromkeys(config.ports):
            try:
                port = Port(settings.path, settings.baud or config.baud, clock)
            except ValueError as error:
                raise GatewayError(f"port: {settings.path}: {error}") from error
            self._inputs.append(_Input(settings, port, StreamDecoder(_short_name(settings))))

    def start(self) -> None:
        for each in self._inputs:
            each.port.start()

    def read(self) -> Iterator[Batch]:
        for each in self._inputs:
            for chunk in each.port.take():
                if chunk.after_gap:
                    each.decoder.interrupt()
                batches = each.decoder.feed(chunk.data, chunk.received_s)
                self._mind_noise(each, len(chunk.data), batches)
                yield from (self._named(each, batch) for batch in batches)

    def close(self) -> Iterator[Batch]:
        """Stop reading, and give up all that has come."""
        for each in self._inputs:
            each.port.stop()
        yield from self.read()
        for each in self._inputs:
            yield from (self._named(each, batch) for batch in each.decoder.close())

    def _named(self, source: _Input, batch: Batch) -> Batch:
        if batch.node not in source.names:
            taken = {name for each in self._inputs for name in each.names.values()}
            name = source.settings.name or batch.node
            if name in taken and source.settings.name:
                name = f"{name}.{batch.node}"
            elif name in taken:
                name = f"{name}@{_short_name(source.settings)}"
                log.warning(
                    "Two ports have a node named %s, so one goes by %s. Give each port a name.",
                    batch.node,
                    name,
                )
            source.names[batch.node] = clean(name)
        return (
            batch if source.names[batch.node] == batch.node else replace(batch, node=source.names[batch.node])
        )

    def _mind_noise(self, source: _Input, size: int, batches: list[Batch]) -> None:
        before = source.unread_bytes
        source.unread_bytes = 0 if any(map(len, batches)) else before + size
        if before < _PUZZLING_BYTES <= source.unread_bytes:
            log.warning("%s sends bytes but no readings; is the baud rate right?", source.settings.path)


def _short_name(settings: PortConfig) -> str:
    return clean(PurePath(settings.path).name)
