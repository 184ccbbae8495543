"""Numbers and dates each summary, and writes it to the files that the settings name."""

from dataclasses import replace
from pathlib import Path
from typing import Self

from edge.summary import Summary
from gateway.clock import Clock
from gateway.config import Config, listed
from gateway.errors import GatewayError
from gateway.identity import gateway_name, new_epoch
from gateway.messages.catalog import Catalog
from gateway.messages.encoding import encode_catalog, encode_report
from gateway.messages.notices import Origin, Report


class Publisher:
    def __init__(self, config: Config, folder: Path, clock: Clock) -> None:
        self._name, self._clock = gateway_name(config.name), clock
        if not all(url.startswith("file:") for url in listed(config.to)):
            raise GatewayError("to: give a file:PATH")
        self._files = [open(url.removeprefix("file:"), "ab", buffering=0) for url in listed(config.to)]  # noqa: SIM115
        self._last: dict[str, Report] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for file in self._files:
            file.close()

    def publish(self, summary: Summary) -> Summary:
        offset, last = self._clock.offset(), self._last.get(summary.node)
        summary = replace(summary, start=summary.start + offset, end=summary.end + offset)
        origin = Origin(self._name, last.origin.epoch if last else new_epoch(), self._clock.trusted())
        number, catalog = last.last + 1 if last else 0, Catalog.of(summary, last.catalog if last else None)
        report = self._last[summary.node] = Report(origin, number, number, catalog, summary)
        messages = [] if last and last.catalog is catalog else encode_catalog(self._name, catalog)
        for file in self._files:
            file.write(b"".join([*messages, encode_report(report)]))
        return summary
