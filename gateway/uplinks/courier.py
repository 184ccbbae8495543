"""Carries the outbox to one receiver: alerts first, then what it asked for again, then the backlog."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import TypeVar

from gateway.messages.catalog import Catalog
from gateway.messages.encoding import LEAST_CAP
from gateway.messages.formats import Msgpack, read_request
from gateway.messages.notices import Alert, Report
from gateway.outbox.store import Outbox
from gateway.uplinks.pacing import Backoff, Budget
from gateway.uplinks.settings import Uplink
from gateway.uplinks.transport import Transport, UplinkError

log = logging.getLogger("lampyr.uplink")

Notice = TypeVar("Notice", Report, Alert)

_BATCH = 200
_GROUP_BYTES = 3900  # under the 4 KB that clouds bill by
_REMEMBERED_CATALOGS = 512


class Courier:
    """Each `step` does what is due. It never sleeps, but it waits on the network, so it wants its own thread."""

    def __init__(
        self,
        uplink: Uplink,
        gateway: str,
        transport: Transport,
        format: Msgpack,
        outbox: Outbox,
        now: Callable[[], float],
        random: Random,
    ) -> None:
        self._name, self._gateway, self._interval_s = uplink.name, gateway, uplink.interval_s
        self._transport, self._format, self._outbox, self._now = transport, format, outbox, now
        self._marks = outbox.marks[uplink.name]
        self._backoff, self._budget = (
            Backoff(random),
            Budget(uplink.config.daily_bytes, self._marks.debts, now()),
        )
        grouping = uplink.kind == "mqtt" and (uplink.interval_s or uplink.config.daily_bytes)
        self._usual_bundle_bytes = self._bundle_bytes = _GROUP_BYTES if grouping else transport.bundle_bytes
        self._due_s = 0.0
        self._wanted_catalogs: deque[int] = deque(maxlen=_REMEMBERED_CATALOGS)
        self._wanted_ranges: deque[tuple[int, int, int]] = deque(maxlen=256)
        self._suspects: set[str] = set()  # refused while a later message was taken
        self._arrived: set[str] = set()  # acknowledged, but behind a message that is not
        self._refusing = False
        self.trouble = ""

    def step(self, last: bool = False) -> bool:
        """True if there is more to do at once. The `last` steps wait for no interval or retry."""
        now = self._now()
        self._budget.pay(now)
        try:
            self._transport.tend()
            self._take_requests()
            if now < self._backoff.until_s and not last:
                return False
            if self._budget.allows_summaries and not last and self._transport.stays_connected:
                self._open()
                if not self._outbox.has_after(self._marks.delivered):
                    self.trouble = ""
            self._send_alerts()
            return self._budget.allows_summaries and (self._send_again() | self._send_backlog(last))
        except (UplinkError, OSError) as error:
            self._backoff.fail(self._now(), getattr(error, "retry_after_s", 0))
            if self.trouble != (trouble := getattr(error, "strerror", None) or str(error)):
                log.warning("%s: %s. Summaries wait in the outbox", self._name, trouble)
            self.trouble = trouble
            return False
        finally:
            self._charge()

    def close(self) -> None:
        try:
            self._transport.close()
            self._outbox.save_marks()
        except (UplinkError, OSError) as error:
            log.debug("%s: %s", self._name, error)

    def _open(self) -> None:
        if self._transport.open():
            self._marks.catalogs.clear()

    def _charge(self, for_alerts: bool = False) -> None:
        self._budget.charge(self._transport.spent(), for_alerts)
        self._marks.debts = self._budget.debts

    def _take_requests(self) -> None:
        while self._transport.requests:
            if request := read_request(self._transport.requests.popleft()):
                self._wanted_catalogs.extend(set(request.catalogs) - set(self._wanted_catalogs))
                self._wanted_ranges.extend(each for each in request.ranges if each not in self._wanted_ranges)
                if request.status:
                    self._transport.announce()

    def _send_alerts(self) -> None:
        if not (self._budget.allows_alerts and self._outbox.has_after(self._marks.alerted)):
            return
        reach, alerts = self._outbox.alerts(self._name)
        if alerts:
            self._charge()
            try:
                self._open()
                for alert, refusal in self._deliver(alerts):
                    if refusal:  # its summary says the same, so it must not hold up the next alert
                        self._set_aside(alert, refusal)
            finally:
                self._charge(for_alerts=True)
        self._marks.alerted = reach
        if alerts:
            self._outbox.save_marks()

    def _send_again(self) -> bool:
        if not (self._wanted_catalogs or self._wanted_ranges):
            return False
        self._open()
        if self._wanted_catalogs:
            if catalog := self._outbox.catalog(self._wanted_catalogs[0]):
                self._send_catalog(self._gateway, catalog)
            self._wanted_catalogs.popleft()
            return True
        epoch, first, last = self._wanted_ranges[0]
        reports = self._outbox.sent_before(
            self._name, epoch, first, last, 1 if self._budget.merge_within_s else _BATCH
        )
        self._introduce(reports)
        for report, refusal in self._deliver(reports):
            if refusal:
                self._set_aside(report, refusal)
        self._wanted_ranges.popleft()
        if reports and reports[-1].last < last:
            self._wanted_ranges.appendleft((epoch, reports[-1].last + 1, last))
        return True

    def _send_backlog(self, last: bool) -> bool:
        marks = self._marks
        if not self._outbox.has_after(marks.delivered) or (self._now() < self._due_s and not last):
            return False
        self._open()
        probing = self._backoff.failures and not self._refusing  # one is enough to find a link still down
        reach, offered = self._outbox.offer(self._name, 1 if probing else _BATCH, self._budget.merge_within_s)
        try:
            self._settle([report for _, report in offered if report.id not in self._arrived])
        finally:
            for id, report in offered:
                if report.id not in self._arrived:
                    break
                self._arrived.remove(report.id)
                marks.delivered = id
            else:
                marks.delivered = reach
            self._charge()
            self._budget.end_turn()
            if offered:
                self._outbox.save_marks()
        if offered and not self._outbox.has_after(marks.delivered):
            self._due_s = self._now() + self._interval_s
            self._bundle_bytes = min(2 * self._bundle_bytes, self._usual_bundle_bytes)
        return self._outbox.has_after(marks.delivered)

    def _settle(self, reports: Sequence[Report]) -> None:
        """Send the reports, and note as arrived each that was taken or is refused for good.

        For good means: refused, then a later one taken, then refused again. A receiver that refuses
        everything is misconfigured, and must not empty the outbox.
        """
        self._introduce(reports)
        refused: dict[str, str] = {}
        for report, refusal in self._deliver(reports):
            if refusal and report.id not in self._suspects:
                refused[report.id] = refusal
                continue
            if refusal:
                self._set_aside(report, refusal)
            else:
                self._suspects.update(refused)
            self._suspects.discard(report.id)
            self._arrived.add(report.id)
        self._refusing = bool(refused)
        if refused and next(iter(refused)) not in self._suspects:
            raise UplinkError(next(iter(refused.values())))

    def _introduce(self, reports: Sequence[Report]) -> None:
        """Send the catalogs that the receiver lacks, and wait until it has them."""
        for report in reports:
            if (report.origin.gateway, report.catalog.id) not in self._marks.catalogs:
                self._send_catalog(report.origin.gateway, report.catalog)

    def _send_catalog(self, gateway: str, catalog: Catalog) -> None:
        """One that is refused is tried again in smaller parts, since no summary can be read without it."""
        parts = self._format.catalog(gateway, catalog, self._format.cap)
        while refusal := next(filter(None, list(self._transport.send(parts))), None):
            if len(parts[0]) <= LEAST_CAP:
                raise UplinkError(refusal)
            parts = self._format.catalog(gateway, catalog, max(len(parts[0]) // 2, LEAST_CAP))
        self._marks.catalogs = [*self._marks.catalogs[1 - _REMEMBERED_CATALOGS :], (gateway, catalog.id)]

    def _deliver(self, notices: Sequence[Notice]) -> Iterator[tuple[Notice, str | None]]:
        """Each notice with its refusal, or None. A refused bundle is sent again in halves."""
        messages = [self._format.notice(each) for each in notices]
        groups = list(self._format.groups(messages, self._bundle_bytes))
        payloads = [self._format.bundle(messages[group.start : group.stop]) for group in groups]
        again: list[Notice] = []
        for group, payload, refusal in zip(
            groups, payloads, self._transport.send(payloads) if payloads else ()
        ):
            if refusal and len(group) > 1:
                self._bundle_bytes = min(self._bundle_bytes, len(payload) // 2)
                again += notices[group.start : group.stop]
                continue
            if not refusal:
                self._recover()
            yield from ((notices[at], refusal) for at in group)
        if again:
            yield from self._deliver(again)

    def _recover(self) -> None:
        if self.trouble:
            log.info("%s: delivering again", self._name)
        self.trouble, self._marks.delivered_at = "", time.time()
        self._backoff.succeed()

    def _set_aside(self, notice: Report | Alert, refusal: str) -> None:
        log.error("%s refuses %s (%s). It is set aside in the outbox", self._name, notice.id, refusal)
        self._outbox.refuse(self._name, refusal, self._format.notice(notice))
