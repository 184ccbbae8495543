import copy
import csv
import io
import json
import random
import time

import msgpack
import pytest
import sqlalchemy as sql

from firmware_sim import Channel, Device, Scenario, faults, scenarios
from gateway.errors import GatewayError
from lampyr.collector.storage import history
from lampyr.collector.storage.records import Stream
from tests.support import blocks, eventually, windows_of


def post(collector, *payloads):
    return [collector.http.post("/api/messages", content=each) for each in payloads]


def stored(collector, **query):
    return collector.http.get("/api/summaries", params=query).json()


def kinds(gateway, kind):
    return [each for each in gateway.receiver.payloads if msgpack.unpackb(each)["k"] == kind]


def query(collector, text):
    with collector.database.reading() as db:
        return db.execute(sql.text(text)).all()


def test_what_is_stored_is_what_decode_prints_in_any_order_and_however_often(collect, db, pump):
    collector, payloads = collect(db), pump.receiver.payloads * 2
    random.Random(0).shuffle(payloads)
    assert {each.status_code for each in post(collector, *payloads)} == {200}
    assert stored(collector) == json.loads(json.dumps(pump.summaries))
    (node,) = collector.http.get("/api/nodes").json()
    assert (node["mode"], node["concerns"], node["missing_windows"]) == (3, ["new mode"], 0)
    assert query(collector, "SELECT count(*) FROM held") == [(0,)]


@pytest.mark.parametrize("seed", range(20))
def test_a_stream_takes_each_window_once(seed):
    draw, stream, have, known = random.Random(seed), Stream("g", 1), set(), 0
    for _ in range(200):
        first = draw.randrange(150)
        wanted = set(range(first, first + draw.choice([1, 1, 2, 9])))
        if draw.random() < 0.1:
            stream.expect(known := max(known, first))
        assert stream.take(first, max(wanted)) == (not wanted & have)
        if not wanted & have:
            have, known = have | wanted, max(known, max(wanted) + 1)
        lacking = [n for low, high in stream.gaps for n in range(low, high + 1)]
        assert (lacking, stream.missing) == (sorted(set(range(known)) - have), len(lacking))


@pytest.mark.parametrize(
    "settings", [{"encoding": "json"}, {"max_bytes": 128}, {"daily_bytes": 20_000}], ids=str
)
def test_json_capped_and_merged_summaries_come_whole_from_a_gateway(collect, db, lampyr_gateway, settings):
    collector = collect(db)
    gateway = lampyr_gateway(
        scenarios.room(), to=collector.url, event="stuffy", window="10m", **settings
    ).run(40_000)
    found = stored(collector)
    assert windows_of(found) == list(range(found[-1]["windows"][1] + 1))
    assert sum(each["rows"] for each in found) == 60 * len(windows_of(found))
    assert len(windows_of(found)) > 30  # in how many messages depends on what the kernel counts on the wire
    if "encoding" in settings:
        for ours, theirs in zip(found, gateway.summaries):
            assert ours["channels"]["co2"]["max"] == theirs["channels"]["co2"]["max"]
            assert ours["channels"]["co2"]["mean"] == pytest.approx(
                theirs["channels"]["co2"]["mean"], abs=0.5
            )
            assert ours["channels"]["fan"] == theirs["channels"]["fan"]
            assert (ours["selected"], ours["events"]["stuffy"]["features"]) == (
                theirs["selected"],
                theirs["events"]["stuffy"]["features"],
            )
    assert collector.http.get("/nodes/1").status_code == 200


def test_a_new_database_asks_a_gateway_for_its_catalog_and_its_past(collect, lampyr_gateway, web):
    collector = collect(ask_after_s=0.01)
    gateway = lampyr_gateway(scenarios.pump(), to=web.url).run(1200)

    def forward(body):
        web.reply = post(collector, body)[0].content
        return 200

    web.answer = forward
    eventually(lambda: gateway.run(60) and windows_of(stored(collector))[:21] == list(range(21)))


def _mutated(message, draw):
    message = copy.deepcopy(message)
    holder = message
    while True:
        key = draw.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], list | dict) and holder[key] and draw.random() < 0.85):
            break
        holder = holder[key]
    odd = [
        0,
        1,
        7,
        9,
        600,
        -1,
        2**53 - 1,
        2**64 - 1,
        1e308,
        -1e299,
        1e-320,
        float("nan"),
        "",
        "\0",
        "<b>",
        [],
        [0],
        {},
        None,
        True,
    ]
    holder[key] = draw.choice(odd)
    if draw.random() < 0.15:
        del holder[key]
    return message


@pytest.mark.parametrize("encoding", ["msgpack", "json"])
def test_a_damaged_message_is_refused_with_a_reason_or_else_harms_no_page(
    collect, db, pump, encoding, caplog
):
    collector, draw = collect(db), random.Random(1)
    sound = (
        pump.summaries[70:] + pump.alerts
        if encoding == "json"
        else list(map(msgpack.unpackb, pump.receiver.payloads))
    )
    post(collector, *kinds(pump, "c"))
    for number in range(250):
        message = draw.choice(sound) | ({"epoch": number} if encoding == "json" else {"e": number})
        data = (
            json.dumps(_mutated(message, draw)).encode()
            if encoding == "json"
            else msgpack.packb(_mutated(message, draw))
        )
        (answer,) = post(collector, data)
        assert answer.status_code == 200 or (answer.status_code in (400, 422) and len(answer.text) > 10)
    pages = [
        f"/nodes/{each['id']}?last=all" for each in collector.http.get("/api/nodes").json() if each["id"]
    ]
    for path in ["/", "/api/summaries", "/api/summaries.csv", "/metrics", *pages]:
        assert collector.http.get(path).status_code == 200
    assert len(query(collector, "SELECT * FROM readings")) > 100
    assert "bug" not in caplog.text


@pytest.mark.parametrize(
    ("data", "status", "said"),
    [
        (b"", 400, "holds 1 to"),
        (b"\xc1", 400, "not a Lampyr message"),
        (b"\x91" * 50_000, 400, "not a Lampyr message"),
        (b"[" * 50_000, 400, "not a Lampyr message"),
        (msgpack.packb({"v": 2, "k": "o", "g": "a", "o": True}), 400, "newer Lampyr"),
        (msgpack.packb({"v": 1, "k": "o", "g": "a/#", "o": True}), 400, "gateway's name"),
        (bytes(2 << 20), 413, "limit"),
    ],
    ids=lambda each: str(each)[:12],
)
def test_what_is_no_message_is_refused(collect, data, status, said):
    (answer,) = post(collect(), data)
    assert (answer.status_code, said in answer.text) == (status, True)


def test_paging_searching_and_the_sql_view(collect, db, pump):
    collector = collect(db)
    post(collector, b"".join(pump.receiver.payloads))  # as a file uplink holds them
    for order, numbers in (("oldest", range(10, 80)), ("newest", range(79, 9, -1))):
        found, link = (
            [],
            f"/api/summaries?limit=16&node=pump&since=2027-01-15T08:10Z&until={1.8e9 + 4800}&order={order}",
        )
        while link:
            answer = collector.http.get(link)
            found, link = found + answer.json(), answer.links.get("next", {}).get("url")
        assert windows_of(found) == list(numbers)
    assert stored(collector, gateway="x' OR '1'='1") == []
    for bad in ("limit=0", "since=soon", "after=x", "order=up", "node=%00"):
        assert collector.http.get(f"/api/summaries?{bad}").status_code == 400
    flow = [each["channels"]["flow"] for each in pump.summaries]
    rows = query(collector, "SELECT count, min, mean, max FROM readings WHERE channel = 'flow' ORDER BY time")
    assert rows == [(each["count"], each["min"], each["mean"], each["max"]) for each in flow]


def test_a_spreadsheet_runs_no_name_and_gets_every_row(collect, lampyr_gateway):
    collector = collect()
    node = Scenario("=cmd()", [Channel('+a,"b"', "@°C")], lambda _: [[-1.5]] * 600)
    post(collector, b"".join(lampyr_gateway(node, window=1).run(600).receiver.payloads))
    rows = list(
        csv.DictReader(io.StringIO(collector.http.get("/api/summaries.csv").content.decode("utf-8-sig")))
    )
    assert (len(rows), [rows[0][key] for key in ("node", "channel", "unit", "min")]) == (
        600,
        ["'=cmd()", '\'+a,"b"', "'@°C", "-1.5"],
    )


@pytest.mark.parametrize("most", [2000, 20, 2, 0])
def test_rollups_of_every_length_add_up_to_the_summaries(collect, db, pump, monkeypatch, most):
    collector = collect(db)
    post(collector, *pump.receiver.payloads[:40], b"".join(pump.receiver.payloads[40:]))
    monkeypatch.setattr(history, "_MOST_READ", most)
    with collector.database.reading() as connection:
        stretch = history.stretch_of(connection, 1, 1.8e9, 1.8e9 + 5400)
    flow = [each["channels"]["flow"] for each in pump.summaries]
    expected = (
        5400,
        min(each["min"] for each in flow),
        sum(each["mean"] for each in flow) / 90,
        max(each["max"] for each in flow),
    )
    assert stretch.total.channels["flow"] == pytest.approx(expected)
    assert len(stretch.columns) == {2000: 90, 20: 9}.get(most, 1)
    assert stretch.total.events["alarm"][0] == sum(
        each["events"]["alarm"]["onsets"] for each in pump.summaries
    )


def test_retention_deletes_the_old_and_does_not_ask_for_it_again(collect, db, pump):
    collector = collect(db, keep_s=1830)
    post(collector, b"".join(pump.receiver.payloads))
    collector.chores.do(1.8e9 + 5400)
    assert [each.content for each in post(collector, *kinds(pump, "s")[:3])] == [b""] * 3
    assert windows_of(stored(collector)) == list(range(59, 90))


def test_nothing_is_acknowledged_while_the_database_is_away(collect, postgres, pump, monkeypatch):
    collector = collect(postgres.new_database())
    monkeypatch.setattr("lampyr.collector.web.api._COMMIT_S", 0.3)
    postgres.stop()
    try:
        assert post(collector, pump.receiver.payloads[0])[0].status_code == 503
        assert [collector.http.get(path).status_code for path in ("/health", "/")] == [503, 503]
    finally:
        postgres.start()
    eventually(lambda: post(collector, b"".join(pump.receiver.payloads))[0].status_code == 200)
    assert (len(stored(collector)), collector.http.get("/health").json()["ok"]) == (90, True)
    assert 'messages_total{fate="stored"} 90.0' in collector.http.get("/metrics").text


def test_a_database_from_a_newer_release_is_left_alone(collect, db):
    with collect(db).database.writing() as connection:
        connection.execute(sql.text("UPDATE lampyr SET version = 99"))
    with pytest.raises(GatewayError, match="newer Lampyr"):
        collect(db)


def test_the_webhook_is_told_of_each_change_once_and_in_order_despite_failures(
    collect, db, web, lampyr_gateway
):
    answers = iter([500, 503, 302])
    web.answer = lambda body: next(answers, 200)
    collector = collect(db, webhook=web.url, ask_after_s=0.05)
    event = Scenario(
        "<!here>",
        [Channel("x"), Channel("alarm", type="?")],
        lambda r: ([r.gauss(99 * (900 <= n < 930), 1), 700 <= n < 790] for n in range(9999)),
    )
    gateway = lampyr_gateway(
        Device(event, faults=[faults.Silence(at=1080, lasting=200)]), to=collector.url, event="alarm"
    )
    gateway.clock.unix_offset = time.time() - 1500
    gateway.run(1440)
    collector.chores.do(time.time() + 4000)
    gateway.run(60)
    eventually(lambda: b"gateway_back" in b"".join(web.payloads))
    told = list(map(json.loads, web.payloads))
    assert [each["kind"] for each in told] == [
        *("event_started", "event_ended", "unknown_started", "unknown_ended"),
        *("node_stale", "node_back", "gateway_silent", "gateway_back"),
    ]
    assert (told[0]["text"], told[0]["node"]) == ("simulated / < !here>: alarm began", "<!here>")
    assert [each["id"] for each in collector.http.get("/api/notices").json()] == [
        each["id"] for each in told[::-1]
    ]


def test_a_long_backlog_does_not_flood_and_a_node_that_never_returns_is_stale(collect, lampyr_gateway):
    collector = collect(silent_after_s=0.2)
    gateway = lampyr_gateway(scenarios.pump(fault_at=None), event="alarm", window=20)
    gateway.clock.unix_offset = time.time() - 86400
    post(collector, b"".join(gateway.run(3600).receiver.payloads))
    assert [each["kind"] for each in collector.http.get("/api/notices").json()] == [
        "event_ended",
        "event_started",
    ]
    with collector.database.writing() as db:
        db.execute(sql.text("UPDATE gateways SET heard_at = heard_at + 100"))
    collector.chores.do(time.time())
    assert collector.http.get("/api/nodes").json()[0]["stale"]


def test_the_manual_s_query_runs(collect, db, pump):
    post(collector := collect(db), b"".join(pump.receiver.payloads))
    assert len(query(collector, blocks("collector.md", "sql")[0])) == 89
