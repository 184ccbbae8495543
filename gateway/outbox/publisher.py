"""Gives summaries and alarms their ids and dates, and puts them in the outbox."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from edge.summary import Alarm, Summary
from gateway.host.clock import Clock
from gateway.messages.catalog import Catalog
from gateway.outbox.entries import Entry
from gateway.outbox.store import Outbox
from gateway.state.packing import pack

ALERT_GAP_S = 600.0  # between two alerts about the same thing; the summaries still count every onset


@dataclass(eq=False)
class _Stream:
    """One node's messages since the gateway started. Its windows are numbered without gaps, so gaps show."""

    epoch: int
    windows: int = 0
    alerts: int = 0
    catalog: Catalog | None = None


class Publisher:
    def __init__(self, gateway: str, outbox: Outbox | None, clock: Clock, random: Random) -> None:
        self._gateway, self._outbox, self._clock = gateway, outbox, clock
        self._streams: dict[str, _Stream] = defaultdict(lambda: _Stream(random.getrandbits(48)))
        self._alerted: dict[tuple[str, str, str], float] = {}
        self._dating: tuple[float, bool] | None = None

    def redirect(self, gateway: str, outbox: Outbox | None) -> None:
        if outbox is not self._outbox:  # an epoch is one gateway's, and has no window that was never stored
            if gateway != self._gateway or self._outbox is None:
                self._streams.clear()
            self._gateway, self._outbox = gateway, outbox

    def admit(self, alarm: Alarm) -> bool:
        """Whether to send an alert for it. If so, the next about the same thing has to wait."""
        now = self._clock.now()
        self._alerted = {subject: at for subject, at in self._alerted.items() if now - at < ALERT_GAP_S}
        if alarm.subject in self._alerted:
            return False
        self._alerted[alarm.subject] = now
        return True

    def publish(self, summaries: Sequence[Summary], alarms: Sequence[Alarm] = ()) -> None:
        """Store them in one commit. Call it with nothing too, so that it notices when the clock is set."""
        if self._outbox is None:
            return
        offset, trusted = self._clock.offset(), self._clock.trusted()
        if self._dating is None or abs(offset - self._dating[0]) > 1 or trusted != self._dating[1]:
            self._dating = offset, trusted
            self._outbox.redate(self._clock.boot, offset, trusted)

        def entry(
            stream: _Stream, number: int, catalog: Catalog | None, body: object
        ) -> tuple[Entry, Catalog | None]:
            identity, date = (
                (self._gateway, stream.epoch, number, number),
                (self._clock.boot, offset, trusted),
            )
            return Entry(0, *identity, *date, catalog.id if catalog else None, pack(body)), catalog

        entries = []
        for alarm in alarms:
            stream = self._streams[alarm.node]
            entries.append(entry(stream, stream.alerts, None, alarm))
            stream.alerts += 1
        for summary in summaries:
            stream = self._streams[summary.node]
            stream.catalog = Catalog.of(summary, stream.catalog)
            entries.append(entry(stream, stream.windows, stream.catalog, stream.catalog.strip(summary)))
            stream.windows += 1
        if entries:
            self._outbox.add(entries)
