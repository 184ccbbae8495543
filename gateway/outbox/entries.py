"""What the outbox stores: entries, and each uplink's place among them."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from edge.summary import Alarm, Summary
from gateway.messages.catalog import Catalog
from gateway.messages.notices import Alert, Origin, Report
from gateway.state.packing import pack, unpack


class Entry(NamedTuple):
    """A row of the table `entries`."""

    id: int
    gateway: str
    epoch: int
    first: int
    last: int
    boot: str
    offset: float
    trusted: bool
    catalog: int | None
    body: bytes

    def alert(self) -> Alert:
        alarm = unpack(self.body, Alarm)
        return Alert(self._origin, self.first, replace(alarm, time=alarm.time + self.offset))

    def report(self, catalog: Catalog) -> Report:
        summary = catalog.restore(unpack(self.body, Summary), self.offset)
        return Report(self._origin, self.first, self.last, catalog, summary)

    def joined(self, catalog: Catalog, later: Self, later_catalog: Catalog) -> tuple[Self, Catalog]:
        """One entry for this and the next of its epoch. It takes the later one's place and clock."""
        summary = catalog.restore(unpack(self.body, Summary)) + later_catalog.restore(
            unpack(later.body, Summary)
        )
        both = Catalog.of(summary, later_catalog)
        return later._replace(first=self.first, catalog=both.id, body=pack(both.strip(summary))), both

    @property
    def _origin(self) -> Origin:
        return Origin(self.gateway, self.epoch, bool(self.trusted))


@dataclass(eq=False)
class Marks:
    """One uplink's progress, as entry ids. Those from `delivered` to `offered` may or may not have arrived."""

    delivered: int = 0
    offered: int = 0
    alerted: int = 0
    catalogs: list[tuple[str, int]] = field(default_factory=list)  # the latest that the receiver has
    refused: int = 0  # messages
    lost: int = 0  # windows that were dropped or damaged before they were sent
    debts: tuple[float, float] = (0.0, 0.0)  # bytes spent ahead of the plan, on summaries and on alerts
    delivered_at: float | None = None  # Unix time
