"""The outbox. One connection writes it, and each method holds the lock, so any thread may call them."""

import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gateway.messages.catalog import Catalog
from gateway.messages.notices import Alert, Report
from gateway.outbox import database
from gateway.outbox.entries import Entry, Marks
from gateway.outbox.tables import Tables

log = logging.getLogger("lampyr.outbox")

MAX_UNSAVED = 5000  # entries that wait in memory while the disk is full
_CATALOGS_IN_USE = 64


class Outbox:
    """Keeps entries in order of id, and `marks` for each uplink.

    A write that the disk fails raises nothing. A failed read of entries, or use after `close`, raises OSError.
    """

    def __init__(self, path: Path | str, uplinks: Sequence[str], max_bytes: int) -> None:
        """`path` is a file, or the URI of a database in memory."""
        self._path, self._max_bytes = path, max_bytes
        self._lock = threading.RLock()
        self._tables = Tables(database.open_database(path))
        self._unsaved: deque[tuple[Entry, Catalog | None]] = deque()
        self._in_use: dict[int, Catalog] = {}  # those of the latest entries, which need no reading back
        self.failing = self._closed = False
        self._last_id = 0
        self.marks = {name: Marks() for name in uplinks}
        with self._transaction() as tables:
            self._last_id, self.marks = tables.resume(uplinks)

    def close(self) -> None:
        with self._lock:
            self._save()
            if self._unsaved:
                log.error(
                    "%d summaries and alerts could not be stored; those not yet sent are lost",
                    len(self._unsaved),
                )
            self._closed = True
            self._tables.db.close()

    def add(self, entries: Sequence[tuple[Entry, Catalog | None]]) -> None:
        """Store entries, whose ids are given here. They are on disk when this returns, unless it is full."""
        with self._lock:
            for entry, catalog in entries:
                self._last_id += 1
                if catalog and catalog.id not in self._in_use:
                    self._in_use = dict(list(self._in_use.items())[-_CATALOGS_IN_USE:]) | {
                        catalog.id: catalog
                    }
                self._unsaved.append((entry._replace(id=self._last_id), catalog))
            self._save()
            while len(self._unsaved) > MAX_UNSAVED:
                self._count_lost([self._unsaved.popleft()[0]])
            with self._transaction() as tables:
                self._count_lost(tables.make_room(self._max_bytes, list(self.marks.values())))

    def has_after(self, id: int) -> bool:
        return id < self._last_id

    def alerts(self, uplink: str) -> tuple[int, list[Alert]]:
        """The id that they reach to, and the uplink's unsent alerts: of several about one thing, the latest."""
        with self._lock:
            found = self._read(self._entries(self.marks[uplink].alerted, alerts=True, limit=-1))
            latest = {each.alarm.subject: each for _, each in found if isinstance(each, Alert)}
            return self._last_id, list(latest.values())

    def offer(
        self, uplink: str, limit: int, merge_within_s: float | None = None
    ) -> tuple[int, list[tuple[int, Report]]]:
        """The id that they reach to, and the uplink's next summaries. From now on they will not be merged.

        With `merge_within_s`, those that end within so long of the first are merged beforehand.
        """
        with self._lock:
            marks = self.marks[uplink]
            reach = self._last_id
            if merge_within_s is not None and marks.offered > marks.delivered:
                reach = marks.offered
            elif merge_within_s is not None:
                with self._transaction() as tables:
                    reach = (
                        tables.merge_next(marks.delivered, merge_within_s, list(self.marks.values())) or reach
                    )
            entries = [
                each for each in self._entries(marks.delivered, alerts=False, limit=limit) if each.id <= reach
            ]
            reach = entries[-1].id if len(entries) == limit else reach
            if entries and reach > marks.offered:
                marks.offered = reach
                self.save_marks()
            return reach, [(id, each) for id, each in self._read(entries) if isinstance(each, Report)]

    def sent_before(self, uplink: str, epoch: int, first: int, last: int, limit: int) -> list[Report]:
        """Summaries that the uplink has had, that are still here, and that lie wholly within the range."""
        with self._transaction() as tables:
            entries = tables.within(self.marks[uplink].delivered, epoch, first, last, limit)
            return [each for _, each in self._read(entries) if isinstance(each, Report)]
        return []

    def delivered(self, uplink: str) -> list[tuple[int, int]]:
        """The latest epochs that can be sent again, each with the last window that the uplink has had."""
        with self._transaction() as tables:
            return tables.last_windows(self.marks[uplink].delivered)
        return []

    def progress(self) -> dict[str, dict[str, object]]:
        with self._transaction() as tables:
            return {name: tables.progress(marks) for name, marks in self.marks.items()}
        return {}

    def catalog(self, id: int) -> Catalog | None:
        with self._lock:
            if id in self._in_use:
                return self._in_use[id]
            if waiting := [catalog for entry, catalog in self._unsaved if entry.catalog == id][:1]:
                return waiting[0]
            with self._transaction() as tables:
                return tables.catalog(id)
            return None

    def save_marks(self) -> None:
        with self._transaction() as tables:
            tables.save_marks(self.marks)

    def refuse(self, uplink: str, reason: str, message: bytes) -> None:
        """Set aside a message that the receiver will never take."""
        self.marks[uplink].refused += 1
        with self._transaction() as tables:
            tables.keep_refused(uplink, reason, message)

    def redate(self, boot: str, offset: float, trusted: bool) -> None:
        """The clock was set: give this boot's entries their true dates."""
        with self._lock:
            self._unsaved = deque(
                (entry if entry.trusted else entry._replace(offset=offset, trusted=trusted), catalog)
                for entry, catalog in self._unsaved
            )
            with self._transaction() as tables:
                tables.redate(boot, offset, trusted)

    def _save(self) -> None:
        if not self._unsaved:
            return
        with self._transaction() as tables:
            for entry, catalog in self._unsaved:
                tables.put(entry, catalog)
            tables.db.commit()
            self._unsaved.clear()
            if self.failing:
                log.warning("The outbox can be written again")
            self.failing = False

    def _entries(self, after: int, alerts: bool, limit: int) -> list[Entry]:
        entries = None
        with self._transaction() as tables:
            entries = tables.after(after, alerts, limit)
        if entries is None:  # skipping to the unsaved ones would lose those on disk
            raise OSError("the outbox cannot be read")
        entries += [each for each, _ in self._unsaved if each.id > after and (each.catalog is None) == alerts]
        return entries if limit < 0 else entries[:limit]

    def _read(self, entries: list[Entry]) -> list[tuple[int, Report | Alert]]:
        catalogs = {id: self.catalog(id) for id in {each.catalog for each in entries} if id is not None}
        found: list[tuple[int, Report | Alert]] = []
        for entry in entries:
            try:
                if entry.catalog is None:
                    found.append((entry.id, entry.alert()))
                elif catalog := catalogs[entry.catalog]:
                    found.append((entry.id, entry.report(catalog)))
                else:
                    raise ValueError("its catalog is gone")
            except (ValueError, TypeError) as error:
                log.error("An entry in the outbox is damaged (%s), and is dropped", error)
                self._count_lost([entry])
                with self._transaction() as tables:
                    tables.drop(entry.id)
        return found

    def _count_lost(self, entries: Sequence[Entry]) -> None:
        for name, marks in self.marks.items():
            lost = sum(
                each.last - each.first + 1
                for each in entries
                if each.catalog is not None and each.id > marks.delivered
            )
            if lost and marks.lost.bit_length() < (marks.lost + lost).bit_length():  # said at each doubling
                log.error(
                    "%d windows for %s have been lost, for lack of room or by damage", marks.lost + lost, name
                )
            marks.lost += lost
        if entries:
            self.save_marks()

    @contextmanager
    def _transaction(self) -> Iterator[Tables]:
        """If the disk fails it, the rest of the block is skipped, and the gateway goes on."""
        with self._lock:
            if self._closed:
                raise OSError("the outbox is closed")
            try:
                with self._tables.db:
                    yield self._tables
            except sqlite3.Error as error:
                if database.is_damage(error):
                    self._tables.db.close()
                    self._tables = Tables(database.replace_database(Path(self._path), error))
                elif not self.failing:
                    self.failing = True
                    log.error(
                        "Cannot write to the outbox (%s). Summaries wait in memory, and are still sent", error
                    )
