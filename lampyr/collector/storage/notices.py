"""The log of notices, which is also the webhook's queue."""

from collections.abc import Sequence
from typing import Any

import msgspec
import sqlalchemy as sql

from lampyr.collector.storage.records import Notice
from lampyr.collector.storage.schema import notices

_AT_ONCE = 1.0  # a time that has passed, whatever is done to the clock


def add_notices(db: sql.Connection, new: Sequence[Notice], now: float, send: bool) -> None:
    if new:
        queued = {"made_at": now, "send_at": _AT_ONCE if send else None, "tries": 0}
        db.execute(notices.insert(), [msgspec.structs.asdict(each) | queued for each in new])


def notice_document(row: Any) -> dict[str, Any]:
    notice = Notice(*(getattr(row, field) for field in Notice.__struct_fields__))
    return {"id": row.id, **msgspec.structs.asdict(notice), "text": notice.text}


def latest_notices(db: sql.Connection, limit: int, *conditions: Any) -> list[dict[str, Any]]:
    query = notices.select().where(*conditions).order_by(notices.c.id.desc()).limit(limit)
    return list(map(notice_document, db.execute(query)))
