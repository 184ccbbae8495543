"""The collector's rate of storing, and its pages with a million summaries stored."""

import http.client
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import msgspec

from firmware_sim import Device
from gateway.messages import wire
from lampyr.testing.gateway import VirtualGateway
from tools.bench.measure import table, target, timed
from tools.bench.simulation import sixteen
from tools.servers import Postgres, free_port

BUNDLE = 200  # as a gateway sends its backlog
_encode, _bundles = msgspec.msgpack.encode, msgspec.msgpack.Decoder(wire.Bundle)


class Traffic:
    """A real gateway's messages, under other names and dates."""

    def __init__(self) -> None:
        with VirtualGateway(Device(sixteen()), event="alarm") as gateway:
            sent = [
                msgspec.msgpack.decode(each, type=wire.Single)
                for each in gateway.run(30_000).receiver.payloads
            ]
        steady = [each for each in sent if isinstance(each, wire.SummaryMessage)][-200:]
        self._summaries = [each for each in steady if each.catalog == steady[-1].catalog]
        self._catalog = next(
            each
            for each in sent
            if isinstance(each, wire.CatalogMessage) and each.catalog == steady[-1].catalog
        )
        self._began = int(time.time()) - 3 * 365 * 86400

    def catalog(self, gateway: str) -> bytes:
        return _encode(msgspec.structs.replace(self._catalog, gateway=gateway))

    def summary(self, gateway: str, number: int) -> wire.SummaryMessage:
        like = self._summaries[number % len(self._summaries)]
        return msgspec.structs.replace(like, gateway=gateway, last=number, start=self._began + 60 * number)

    def backlog(self, gateway: str, count: int) -> Iterator[bytes]:
        for first in range(0, count, BUNDLE):
            messages = [self.summary(gateway, number) for number in range(first, min(first + BUNDLE, count))]
            yield self.catalog(gateway) * (not first) + _encode(wire.Bundle(version=1, messages=messages))


@contextmanager
def running(db: str) -> Iterator[tuple[int, int]]:
    """Its port and its process."""
    command = [
        sys.executable,
        "-m",
        "lampyr",
        "collect",
        f"--db={db}",
        f"--listen=127.0.0.1:{(port := free_port())}",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield port, process.pid
        finally:
            process.terminate()


def _ask(port: int, requests: Iterable[tuple[str, str, bytes | None]]) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for request in requests:
            connection.request(*request)
            answer = connection.getresponse()
            assert answer.status == 200, answer.read()
            answer.read()


def _rate(port: int, payloads: list[bytes], summaries: int, senders: int) -> int:
    start = time.perf_counter()
    with ThreadPoolExecutor(senders) as pool:
        list(
            pool.map(
                lambda at: _ask(port, (("POST", "/", each) for each in payloads[at::senders])), range(senders)
            )
        )
    return round(summaries / (time.perf_counter() - start))


def _rates(port: int, traffic: Traffic) -> list[int]:
    """Backlogs; then a steady fleet, whose gateways each send one summary, or 15 under an interval."""
    backlogs = [each for at in range(100) for each in traffic.backlog(f"old{at}", 1000)]
    names = [f"gw{at}" for at in range(2000)]
    _rate(port, [traffic.catalog(name) + _encode(traffic.summary(name, 0)) for name in names], 1, 32)
    single = [_encode(traffic.summary(name, number)) for number in (1, 2, 3) for name in names]
    grouped = [
        _encode(wire.Bundle(version=1, messages=[traffic.summary(name, n) for n in range(4, 19)]))
        for name in names
    ]
    return [
        _rate(port, backlogs, 100_000, 1),
        _rate(port, grouped, 15 * len(names), 64),
        _rate(port, single, len(single), 64),
    ]


def _bare_rate(traffic: Traffic, path: str) -> int:
    """The ceiling: each summary decoded and committed as it is, with no HTTP, checks, gaps, digests or notices."""
    payloads = [each for at in range(100) for each in list(traffic.backlog(f"old{at}", 1200))[1:]]
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            "PRAGMA journal_mode=WAL; CREATE TABLE kept (gateway, number, body, UNIQUE (gateway, number))"
        )
        start = time.perf_counter()
        for payload in payloads:
            rows = [(each.gateway, each.last, _encode(each)) for each in _bundles.decode(payload).messages]
            with db:
                db.executemany("INSERT OR IGNORE INTO kept VALUES (?, ?, ?)", rows)
        return round(BUNDLE * len(payloads) / (time.perf_counter() - start))


def _views(port: int) -> list[list[object]]:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/api/nodes?search=long")
        node = msgspec.json.decode(connection.getresponse().read())[0]["id"]
    end = time.time() - 3 * 365 * 86400 + 60 * 800_000
    ranges = {
        f"{days} days": f"?since={end - days * 86400:.0f}&until={end:.0f}" for days in (1.38, 13.8, 330)
    }
    paths = {
        "The fleet": "/",
        "A node, as it opens": f"/nodes/{node}",
        **{f"A node, {name}": f"/nodes/{node}{query}" for name, query in ranges.items()},
        "A node, all 600 days": f"/nodes/{node}?last=all",
        "100 summaries from the API": f"/api/summaries?gateway=long&since={end:.0f}&limit=100",
    }
    asks = {name: partial(_ask, port, [("GET", path, None)]) for name, path in paths.items()}
    return [[name, round(1e3 * timed(ask, 3)[0])] for name, ask in asks.items()]


def run() -> None:
    traffic = Traffic()
    with tempfile.TemporaryDirectory() as folder, running(f"{folder}/c.db") as (port, _):
        rates = [["SQLite", *_rates(port, traffic)]]
        rates.append(
            ["Bare SQLite inserts, in one process", _bare_rate(traffic, f"{folder}/bare.db"), "", ""]
        )
        rest = 1_000_000 - 100_000 - 19 * 2000
        sustained = _rate(port, list(traffic.backlog("long", rest)), rest, 1)
        views, size = _views(port), os.path.getsize(Path(folder, "c.db"))
    with closing(Postgres()) as postgres, running(postgres.new_database()) as (port, _):
        rates.append(["PostgreSQL", *_rates(port, traffic)])
    header = [
        "Database",
        f"Backlogs, {BUNDLE} a request",
        "2,000 gateways, 15 a request",
        "2,000 gateways, 1 a request",
    ]
    table("Summaries stored a second, by one collector over HTTP", header, rates)
    target("summaries a second into SQLite from batches", min(rates[0][1], sustained), 5000)
    table(f"With a million stored, in {size / 1e6:.0f} MB: milliseconds", ["Page", "Time"], views)
    target("the slowest view, in milliseconds", max(time for _, time in views), most=300)
