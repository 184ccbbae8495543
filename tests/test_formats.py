"""What a release stored must open, whole, in every later one.

Each folder in tests/formats was written by the first code to use that version, from the simulated pump with its uplink
down. `decoded.jsonl.gz` is what that code's `lampyr decode` made of the messages. Never write one again: add the next.
"""

import gzip
import json
import shutil
from pathlib import Path

import httpx
import pytest

from firmware_sim import scenarios
from gateway.outbox import database
from gateway.state import models
from lampyr.testing.gateway import VirtualGateway

FORMATS = sorted(Path(__file__).with_name("formats").iterdir())


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "stored"))


def decoded(stored, kind=None):
    found = map(json.loads, gzip.decompress((stored / "decoded.jsonl.gz").read_bytes()).splitlines())
    return [each for each in found if kind in (None, each["kind"])]


def test_the_current_versions_have_a_folder():
    assert {str(database.VERSION), str(models.VERSION)} <= {each.name for each in FORMATS}


def test_messages_read_as_they_did(stored, lampyr):
    assert list(
        map(json.loads, lampyr("decode", stored / "messages.msgpack").stdout.splitlines())
    ) == decoded(stored)


def test_the_backlog_is_delivered_and_the_modes_keep_their_ids(stored):
    backlog = decoded(stored, "summary")
    with VirtualGateway(scenarios.pump(), state=stored / "state", name="well", event="alarm") as gateway:
        summaries = json.loads(json.dumps(gateway.run(5700).summaries))
    assert len(backlog) > 20 and summaries[: len(backlog)] == backlog
    later = summaries[len(backlog) :]
    assert not any(each["learning"] for each in later)
    assert {(mode["id"], mode["name"], mode["new"]) for each in later for mode in each["modes"]} == {
        (0, "", False),
        (1, "full speed", False),
        (2, "", False),
        (3, "", True),
    }


def test_the_collector_serves_what_it_stored(stored):
    from lampyr.collector.server import Collector  # an extra, which the run on ARM lacks
    from lampyr.collector.settings import Settings

    with Collector(Settings(str(stored / "collector.db"), port=0)) as collector:
        assert httpx.get(f"{collector.url}/api/summaries", trust_env=False).json() == decoded(
            stored, "summary"
        )
