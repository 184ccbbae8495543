"""Reads what was stored: summaries page by page, and one node's stretch of time for its charts."""

from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sql

from gateway.messages import wire
from gateway.messages.decoding import document_of, report_of
from gateway.messages.documents import Document
from gateway.messages.notices import Report
from lampyr.collector.storage.catalogs import find_catalogs
from lampyr.collector.storage.database import load
from lampyr.collector.storage.digest import ROLLUP_SECONDS, Digest
from lampyr.collector.storage.records import Node
from lampyr.collector.storage.schema import nodes, rollups, summaries

_MOST_READ = 2000  # digests for one view
_COLUMNS = 240  # of a chart


@dataclass(frozen=True)
class Search:
    gateway: str | None = None
    node: str | None = None
    since: float | None = None
    until: float | None = None
    newest_first: bool = False


@dataclass(frozen=True)
class Stretch:
    """One node from `since` to `until`, which are widened to whole buckets if rollups were read."""

    since: float
    until: float
    columns: list[Digest]
    total: Digest
    latest: Report | None
    explained: dict[str, Report]  # by event: the last summary that had any of it


def page_of_summaries(
    db: sql.Connection, search: Search, after: tuple[float, int] | None, limit: int
) -> tuple[list[Document], tuple[float, int] | None]:
    """In order of time; and the place of the last, if there may be more."""
    start, id = summaries.c.started_at, summaries.c.id
    query = sql.select(start, id, summaries.c.node, summaries.c.message).limit(limit)
    named = [
        column == value
        for column, value in ((nodes.c.gateway, search.gateway), (nodes.c.name, search.node))
        if value is not None
    ]
    if named:
        few = list(db.scalars(sql.select(nodes.c.id).where(*named).limit(2)))
        query = query.where(
            summaries.c.node == few[0]
            if len(few) == 1
            else summaries.c.node.in_(sql.select(nodes.c.id).where(*named))
        )
    query = query.where(*[start >= search.since] if search.since is not None else ())
    query = query.where(*[start < search.until] if search.until is not None else ())
    if after and search.newest_first:
        query = query.where(start <= after[0], (start < after[0]) | (id < after[1]))
    elif after:
        query = query.where(start >= after[0], (start > after[0]) | (id > after[1]))
    rows = db.execute(
        query.order_by(*(each.desc() if search.newest_first else each for each in (start, id)))
    ).all()
    messages = [msgspec.msgpack.decode(row.message, type=wire.SummaryMessage) for row in rows]
    catalogs = find_catalogs(db, {(each.gateway, each.catalog) for each in messages})
    owners = {
        each.id: each
        for each in load(db, Node, nodes.select().where(nodes.c.id.in_({row.node for row in rows})))
    }
    documents = [document_of(each, catalogs[each.gateway, each.catalog]) for each in messages]
    for row, document in zip(rows, documents):
        for mode in document["modes"]:
            mode["name"] = owners[row.node].mode_name(mode["id"]) or mode["name"]
    return documents, (rows[-1].started_at, rows[-1].id) if len(rows) == limit else None


def find_node(db: sql.Connection, id: int) -> Node | None:
    return next(iter(load(db, Node, nodes.select().where(nodes.c.id == id))), None)


def first_start(db: sql.Connection, node: int) -> float | None:
    first: float | None = db.scalar(
        sql.select(sql.func.min(summaries.c.started_at)).where(summaries.c.node == node)
    )
    return first


def stretch_of(db: sql.Connection, node: int, since: float, until: float) -> Stretch:
    """From the summaries themselves if they are few, or else from the finest rollups that are."""
    start, own = summaries.c.started_at, summaries.c.node == node
    earlier = (
        sql.select(start, summaries.c.ended_at).where(own, start < since).order_by(start.desc()).limit(1)
    )
    first = next(
        (began for began, ended in db.execute(earlier) if ended > since), since
    )  # it reaches into the stretch
    query = _digests(summaries).where(own, start >= first, start < until).order_by(start)
    for seconds in ROLLUP_SECONDS:
        counted = (
            query.with_only_columns(sql.literal(1), maintain_column_froms=True)
            .order_by(None)
            .limit(_MOST_READ + 1)
        )
        if (db.scalar(sql.select(sql.func.count()).select_from(counted.subquery())) or 0) <= _MOST_READ:
            break
        low, high = int(since // seconds), int(-(-until // seconds))
        query = _digests(rollups).where(
            rollups.c.node == node, rollups.c.seconds == seconds, rollups.c.bucket.between(low, high - 1)
        )
        query = query.order_by(rollups.c.bucket)
    columns: dict[int, Digest] = {}
    for text in db.scalars(query):
        digest = msgspec.json.decode(text, type=Digest)
        place = int((digest.start - since) / (until - since) * _COLUMNS)
        columns[place] = columns[place].add(digest) if place in columns else digest
    total = Digest(since, until)
    for column in columns.values():
        total.add(column)
    explained = {
        name: report
        for name, (*_, latest) in total.events.items()
        if (report := _last(db, own, start == latest))
    }
    return Stretch(
        total.start,
        total.end,
        list(columns.values()),
        total,
        _last(db, own, start >= first, start < until),
        explained,
    )


def _digests(table: sql.Table) -> sql.Select[Any]:
    return sql.select(sql.cast(table.c.digest, sql.Text))


def _last(db: sql.Connection, *conditions: Any) -> Report | None:
    """Of the last few, the last that has rows."""
    query = (
        sql.select(summaries.c.message).where(*conditions).order_by(summaries.c.started_at.desc()).limit(200)
    )
    messages = (msgspec.msgpack.decode(each, type=wire.SummaryMessage) for each in db.scalars(query).all())
    if (message := next((each for each in messages if each.rows), None)) is None:
        return None
    key = message.gateway, message.catalog
    return report_of(message, find_catalogs(db, {key})[key])
