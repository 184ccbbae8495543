"""The one thread that writes messages. Whatever waits goes into the same commit."""

import logging
import queue
import threading
import time
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass

import sqlalchemy as sql

from lampyr.collector.receiving.ingest import Ingest
from lampyr.collector.receiving.payloads import Payload, Refusal
from lampyr.collector.receiving.requests import due_requests
from lampyr.collector.settings import Settings
from lampyr.collector.storage import schema
from lampyr.collector.storage.database import Database, cause

log = logging.getLogger("lampyr.collector")

MAX_WAITING = 2048  # payloads
_MESSAGES_AT_ONCE = 2000
_RETRY_S = 1.0
_AWAY = (
    sql.exc.OperationalError,
    sql.exc.InterfaceError,
    sql.exc.TimeoutError,
    sql.exc.InternalError,
    sql.exc.ProgrammingError,
)


@dataclass(frozen=True)
class Receipt:
    refusal: Refusal | None = None
    request: bytes = b""  # to send back, if the payload came by HTTP


_Job = tuple[Payload, Future[Receipt]]


class Intake:
    """While the database is away, payloads wait and nothing is acknowledged."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self.counts = Counter[str]()
        self.trouble = ""  # why nothing can be stored
        self._jobs: queue.Queue[_Job] = queue.Queue(MAX_WAITING)
        self._refusals = 0

    def submit(self, payload: Payload, wait: bool = False) -> Future[Receipt]:
        """The future is done once the payload is committed. Raises queue.Full, unless it is to `wait`."""
        self._jobs.put((payload, future := Future[Receipt]()), wait)
        return future

    def note_refusal(self, refusal: Refusal, sender: str, unread: bool = False) -> None:
        """After the first few, only each doubling is logged. One that was `unread` has not been counted yet."""
        self.counts["refused"] += unread
        self._refusals += 1
        if self._refusals < 10 or self._refusals.bit_count() == 1:
            log.warning("Refused a message from %s: %s (%d so far)", sender, refusal, self._refusals)

    def run(self, stop: threading.Event) -> None:
        jobs: list[_Job] = []
        while not stop.is_set():
            jobs = jobs or self._next_jobs()
            try:
                while jobs:
                    del jobs[: self._store(jobs)]
            except _AWAY as error:
                if self.trouble != (trouble := cause(error)):
                    log.error("Cannot store anything (%s). Gateways keep their messages", trouble)
                self.trouble = trouble
                stop.wait(_RETRY_S)

    def _next_jobs(self) -> list[_Job]:
        jobs, size = list[_Job](), 0
        try:
            while size < _MESSAGES_AT_ONCE:
                payload, future = self._jobs.get(not jobs, 0.2)
                if future.set_running_or_notify_cancel():
                    jobs.append((payload, future))
                    size += len(payload.messages)
        except queue.Empty:
            pass
        return jobs

    def _store(self, jobs: list[_Job]) -> int:
        """Returns how many of the first jobs are done. One that breaks the store is found by halving, and refused."""
        try:
            receipts = self._commit([payload for payload, _ in jobs])
        except _AWAY:
            raise
        except Exception as error:
            if len(jobs) > 1:
                return self._store(jobs[: len(jobs) // 2])
            log.exception("A message could not be stored, which is a bug in Lampyr")
            receipts = [Receipt(Refusal(f"it cannot be stored ({type(error).__name__})"))]
        for (payload, future), receipt in zip(jobs, receipts):
            if receipt.refusal:
                self.note_refusal(receipt.refusal, payload.messages[0].gateway)
            future.set_result(receipt)
        return len(jobs)

    def _commit(self, payloads: list[Payload]) -> list[Receipt]:
        with self._database.writing() as db:
            ingest = Ingest(self._database, db, self._settings, now := time.time())
            refusals = ingest.store(payloads)
            senders = [
                payload.messages[0].gateway if payload.via == "http" and not refusal else ""
                for payload, refusal in zip(payloads, refusals)
            ]
            due = [
                each
                for name in set(senders) - {""}
                if (each := ingest.gateways[name]).ask_at and each.ask_at <= now
            ]
            requests = due_requests(db, due, now, self._settings.ask_after_s)
            self._database.save(db, schema.gateways, due)
        self.counts.update(ingest.counts)
        self.trouble = ""
        return [Receipt(refusal, requests.pop(sender, b"")) for refusal, sender in zip(refusals, senders)]
