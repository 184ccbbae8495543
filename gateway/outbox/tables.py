"""The outbox's queries. Each runs inside a transaction of the caller's."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress

from edge.summary import Summary
from gateway.messages.catalog import Catalog
from gateway.outbox import merging
from gateway.outbox.entries import Entry, Marks
from gateway.state.packing import pack, unpack

_KEPT_REFUSED = 100
_LISTED_EPOCHS = 64
_MAX_MERGED_AT_ONCE = 2000


class Tables:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    def stored_marks(self) -> dict[str, Marks]:
        """Marks that are damaged start from the oldest entry: a repeat is harmless, and a gap is not."""
        found = {}
        for name, packed in self.db.execute("SELECT name, marks FROM uplinks"):
            found[name] = Marks()
            with suppress(ValueError, TypeError):
                found[name] = unpack(packed, Marks)
        return found

    def resume(self, uplinks: Sequence[str]) -> tuple[int, dict[str, Marks]]:
        """The last id used, and each uplink's marks.

        A new uplink starts with the next entry. If others have gone from the settings, it is taken for
        their new address, and inherits their backlog.
        """
        stored = self.stored_marks()
        (last,) = self.db.execute("SELECT coalesce(max(id), 0) FROM entries").fetchone()
        last = max([last, *(max(each.offered, each.delivered, each.alerted) for each in stored.values())])
        gone = [marks for name, marks in stored.items() if name not in uplinks]
        start = min((marks.delivered for marks in gone), default=last if stored else 0)
        offered = max([start, *(marks.offered for marks in gone if marks.delivered == start)])
        marks = {name: stored.get(name) or Marks(start, offered, start) for name in uplinks}
        with suppress(sqlite3.OperationalError):  # on a full disk they are saved later
            if marks.keys() - stored.keys():
                self.db.execute("DELETE FROM uplinks")
                self.save_marks(marks)
                self.db.commit()
        return last, marks

    def save_marks(self, marks: Mapping[str, Marks]) -> None:
        rows = [(name, pack(each)) for name, each in marks.items()]
        self.db.executemany(
            "INSERT INTO uplinks VALUES (?, ?) ON CONFLICT DO UPDATE SET marks = excluded.marks", rows
        )

    def put(self, entry: Entry, catalog: Catalog | None) -> None:
        if catalog and not self.db.execute("SELECT 1 FROM catalogs WHERE id = ?", (catalog.id,)).fetchone():
            self.db.execute("INSERT INTO catalogs VALUES (?, ?)", (catalog.id, pack(catalog)))
        self.db.execute("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", entry)

    def drop(self, id: int) -> None:
        self.db.execute("DELETE FROM entries WHERE id = ?", (id,))

    def catalog(self, id: int | None) -> Catalog | None:
        for (body,) in self.db.execute("SELECT body FROM catalogs WHERE id = ?", (id,)).fetchall():
            with suppress(ValueError, TypeError):
                return unpack(body, Catalog)
            self.db.execute(
                "DELETE FROM catalogs WHERE id = ?", (id,)
            )  # damaged: the next summary stores it anew
        return None

    def after(self, id: int, alerts: bool, limit: int) -> list[Entry]:
        return self._select(f"id > ? AND catalog IS {'' if alerts else 'NOT'} NULL", limit, id)

    def within(self, delivered: int, epoch: int, first: int, last: int, limit: int) -> list[Entry]:
        wanted = "id <= ? AND epoch = ? AND first >= ? AND last <= ? AND catalog IS NOT NULL"
        return self._select(wanted, limit, delivered, epoch, first, last)

    def last_windows(self, delivered: int) -> list[tuple[int, int]]:
        query = (
            "SELECT epoch, max(last) FROM entries WHERE id <= ? AND catalog IS NOT NULL "
            "GROUP BY epoch ORDER BY max(id) DESC LIMIT ?"
        )
        return self.db.execute(query, (delivered, _LISTED_EPOCHS)).fetchall()

    def progress(self, marks: Marks) -> dict[str, object]:
        query = "SELECT total(last - first + 1) FROM entries WHERE id > ? AND catalog IS NOT NULL"
        backlog = int(self.db.execute(query, (marks.delivered,)).fetchone()[0])
        return {
            "backlog": backlog,
            "refused": marks.refused,
            "lost": marks.lost,
            "delivered_at": marks.delivered_at,
        }

    def keep_refused(self, uplink: str, reason: str, message: bytes) -> None:
        id = self.db.execute(
            "INSERT INTO refused VALUES (NULL, ?, ?, ?)", (uplink, reason, message)
        ).lastrowid
        self.db.execute("DELETE FROM refused WHERE id <= ? - ?", (id, _KEPT_REFUSED))

    def redate(self, boot: str, offset: float, trusted: bool) -> None:
        self.db.execute(
            "UPDATE entries SET offset = ?1, trusted = ?2 "
            "WHERE boot = ?3 AND NOT trusted AND (?2 OR abs(offset - ?1) > 1)",
            (offset, trusted, boot),
        )

    def merge_next(self, after: int, within_s: float, uplinks: Sequence[Marks]) -> int | None:
        """Merge each epoch's entries, of those that end within so long of the first. Returns the last one's id."""
        extents, limit = [], None
        for entry in self.after(after, alerts=False, limit=_MAX_MERGED_AT_ONCE):
            with suppress(ValueError):
                end = unpack(entry.body, Summary).end + entry.offset
                limit = limit or end + within_s
                if end > limit:
                    break
            extents.append((entry.id, entry.epoch, entry.first, entry.last))
        for earlier, later in merging.neighbours(extents, uplinks):
            self._merge(earlier[0], later[0])
        return extents[-1][0] if extents else None

    def make_room(self, max_bytes: int, uplinks: Sequence[Marks]) -> list[Entry]:
        """Remove what was sent, then merge what was not, and only then drop it. Returns what was dropped."""
        dropped: list[Entry] = []
        sent = "id <= max(?1, ?2) AND id <= iif(catalog IS NULL, ?2, ?1)"
        oldest_sent = (
            f"DELETE FROM entries WHERE id IN (SELECT id FROM entries WHERE {sent} ORDER BY id LIMIT ?3)"
        )
        had = min(marks.delivered for marks in uplinks), min(marks.alerted for marks in uplinks)
        while self._size() > max_bytes:
            count, newest = self.db.execute("SELECT count(*), max(id) FROM entries").fetchone()
            if count <= 1:
                break
            step = min(count // 20 + 1, 500)
            if not self.db.execute(oldest_sent, (*had, step)).rowcount and not self._thin(
                newest, step, uplinks
            ):
                oldest = self.after(0, alerts=True, limit=step) or self.after(0, alerts=False, limit=step)
                for entry in oldest:
                    self.drop(entry.id)
                dropped += oldest
            self.db.execute(
                "DELETE FROM catalogs WHERE id NOT IN (SELECT catalog FROM entries WHERE catalog IS NOT NULL)"
            )
        return dropped

    def _thin(self, newest: int, count: int, uplinks: Sequence[Marks]) -> bool:
        """Merge some pairs. Alerts only repeat their summaries, so once they outnumber those, they go first."""
        extents = self.db.execute(
            "SELECT id, epoch, first, last FROM entries WHERE catalog IS NOT NULL ORDER BY id"
        ).fetchall()
        if self.db.execute("SELECT count(*) FROM entries WHERE catalog IS NULL").fetchone()[0] > len(extents):
            return False
        pairs = merging.cheapest(merging.neighbours(extents, uplinks), newest, count)
        return sum(self._merge(*pair) for pair in pairs) > 0

    def _merge(self, earlier_id: int, later_id: int) -> bool:
        earlier, later = self._select("id IN (?, ?)", 2, earlier_id, later_id)
        catalog = self.catalog(earlier.catalog)
        later_catalog = catalog if earlier.catalog == later.catalog else self.catalog(later.catalog)
        with suppress(ValueError):  # a damaged entry is dealt with when it is read
            if catalog and later_catalog:
                self.put(*earlier.joined(catalog, later, later_catalog))
                self.drop(earlier_id)
                return True
        return False

    def _select(self, condition: str, limit: int, *values: int) -> list[Entry]:
        rows = self.db.execute(f"SELECT * FROM entries WHERE {condition} ORDER BY id LIMIT {limit}", values)
        return list(map(Entry._make, rows))

    def _size(self) -> int:
        pages, free, size = (
            self.db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)
