"""The outbox's SQLite file: its format, and opening it whatever state it is in."""

import logging
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from gateway.errors import GatewayError
from gateway.state.folder import set_aside

log = logging.getLogger("lampyr.outbox")

VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    gateway TEXT, epoch INTEGER, first INTEGER, last INTEGER,
    boot TEXT, offset REAL, trusted INTEGER, -- offset turns the body's times, which count from that boot, into dates
    catalog INTEGER,                         -- NULL for an alert
    body BLOB
);
CREATE INDEX alerts ON entries (id) WHERE catalog IS NULL;
CREATE TABLE catalogs (id INTEGER PRIMARY KEY, body BLOB);
CREATE TABLE uplinks (name TEXT PRIMARY KEY, marks BLOB);
CREATE TABLE refused (id INTEGER PRIMARY KEY, uplink TEXT, reason TEXT, message BLOB);
PRAGMA user_version = {VERSION};
COMMIT;
"""


def is_damage(error: sqlite3.Error) -> bool:
    """As against a disk that is full or failing, where the file itself is sound."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def read_only(path: Path) -> closing[sqlite3.Connection]:
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
    try:
        if connection.execute("PRAGMA user_version").fetchone()[0] > VERSION:
            raise GatewayError(
                f"{path} is from a newer Lampyr, and was left as it is; upgrade, or use another --state"
            )
    except BaseException:
        connection.close()
        raise
    return closing(connection)


def open_database(path: Path | str) -> sqlite3.Connection:
    """A damaged file is set aside for a new one. If there is no room for that, the outbox is in memory."""
    if isinstance(path, str):
        return _connect(path)
    try:
        if path.exists():
            with read_only(path):
                pass
        return _connect(path.absolute().as_uri())
    except sqlite3.Error as error:
        if is_damage(error) and path.exists():
            return replace_database(path, error)
        log.error("Cannot open %s (%s). Until a restart, summaries wait in memory only", path, error)
        return _connect(":memory:")


def replace_database(path: Path, cause: object) -> sqlite3.Connection:
    try:
        kept = set_aside(path, cause)
    except OSError:
        return _connect(":memory:")
    for suffix in ("-wal", "-shm"):
        with suppress(OSError):
            Path(f"{path}{suffix}").replace(f"{kept}{suffix}")
    return open_database(path)


def _connect(path: str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, check_same_thread=False, uri=True)
    try:
        # FULL, because with less a power cut can undo a commit whose messages have already gone out.
        for setting in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "wal_autocheckpoint=250",
            "journal_size_limit=1048576",
            "cache_size=-512",
        ):
            connection.execute(f"PRAGMA {setting}")
        if connection.execute("PRAGMA user_version").fetchone()[0] == 0:
            connection.executescript(_SCHEMA)
    except sqlite3.Error:
        connection.close()
        raise
    return connection
