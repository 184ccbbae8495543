"""A hundred gateways, a real Mosquitto, and collectors in processes of their own."""

from contextlib import closing

import httpx
import pytest

from gateway.config import Config
from gateway.uplinks.settings import uplinks_of
from tests.support import eventually
from tools.rig import Rig
from tools.servers import free_port


class Fleet:
    def __init__(self, folder, broker, later, size):
        self._folder, self._url, self.sent = folder, broker.url, 0
        self.gateways = [self._start(number) for number in range(size)]
        later.callback(lambda: [each.close() for each in self.gateways])

    def _start(self, number, clock=None):
        (self._folder / f"{number}").mkdir(exist_ok=True)
        return Rig(self._folder / f"{number}", clock, name=f"gw{number}", to=self._url)

    def restart(self, number):
        self.gateways[number].close()
        self.gateways[number] = self._start(number, self.gateways[number].clock)

    def send(self, minutes):
        for gateway in self.gateways:
            gateway.run(minutes)
        self.sent += minutes * len(self.gateways)

    def arrives_exactly_once(self, url):
        def count():
            for gateway in self.gateways:
                gateway.step(1)
            return len(get(f"{url}/api/summaries?limit=5000")) >= self.sent

        eventually(count, 180)
        found = get(f"{url}/api/summaries?limit=5000")
        assert len(found) == len({(each["gateway"], each["start"]) for each in found}) == self.sent
        assert {each["missing_windows"] for each in get(f"{url}/api/nodes")} == {0}


def get(url):
    return httpx.get(url, trust_env=False, timeout=60).json()


@pytest.fixture
def start(spawn, broker):
    def collector(db, port):
        process = spawn("collect", "--db", db, "--listen", f"127.0.0.1:{port}", "--from", broker.url)
        eventually(lambda: "Receiving from" in process.stderr.readline())
        process.url = f"http://127.0.0.1:{port}"
        return process

    return collector


def test_two_collectors_share_the_load_and_one_is_killed_mid_stream(start, postgres, broker, later, tmp_path):
    broker.start()
    db, ports = postgres.new_database(), (free_port(), free_port())
    steady, victim = (start(db, port) for port in ports)
    fleet = Fleet(tmp_path, broker, later, 100)
    fleet.send(5)
    victim.kill()
    fleet.send(3)
    victim = start(db, ports[1])
    fleet.send(4)
    fleet.arrives_exactly_once(steady.url)
    for each in (steady, victim):
        assert 'fate="stored"} 0.0' not in httpx.get(f"{each.url}/metrics", trust_env=False).text


def test_a_collector_that_was_down_for_longer_than_the_broker_s_queue_lasts(start, broker, later, tmp_path):
    broker.start(queued=200)
    db, port = tmp_path / "c.db", free_port()
    collector, fleet = start(db, port), Fleet(tmp_path, broker, later, 100)
    late, fleet.gateways = fleet.gateways[90:], fleet.gateways[:90]
    fleet.send(2)
    collector.kill()
    fleet.gateways += late  # all that these ever say is dropped,
    fleet.send(6)
    fleet.restart(3)  # and so is the end of an epoch
    fleet.send(2)
    fleet.arrives_exactly_once(start(db, port).url)


def test_a_message_on_another_gateway_s_topic_is_refused_and_a_will_shows(
    collect, broker, later, tmp_path, caplog
):
    broker.start()
    collector = collect(broker=uplinks_of(Config(to=broker.url))[0])
    eventually(lambda: collector.http.get("/health").status_code == 200)
    with closing(
        Rig(tmp_path, name="thief", to=[{"url": broker.url, "topic": "lampyr/well/data"}])
    ) as gateway:
        gateway.run(1)
        eventually(lambda: "another gateway than its topic" in caplog.text)
        assert eventually(lambda: collector.http.get("/api/nodes").json())[0]["online"]
    eventually(lambda: not collector.http.get("/api/nodes").json()[0]["online"])
    assert collector.http.get("/api/summaries").json() == []
