from contextlib import closing

import httpx
import pytest

from firmware_sim import Device, scenarios
from lampyr.collector.server import Collector
from lampyr.collector.settings import Settings
from lampyr.testing.gateway import VirtualGateway
from tests.support import require
from tools.servers import POSTGRES, Postgres


@pytest.fixture(scope="session")
def postgres():
    require(POSTGRES, "PostgreSQL is not installed")
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    return (
        str(tmp_path / "c.db")
        if request.param == "sqlite"
        else request.getfixturevalue("postgres").new_database()
    )


@pytest.fixture
def collect(later, tmp_path):
    """Starts a collector in this process. Its `http` is a client for it."""

    def start(db=None, **settings):
        collector = later.enter_context(Collector(Settings(db or str(tmp_path / "c.db"), port=0, **settings)))
        collector.http = later.enter_context(
            httpx.Client(base_url=collector.url, timeout=60, trust_env=False)
        )
        return collector

    return start


@pytest.fixture(scope="session")
def pump():
    """Ninety minutes of a pump with an alarm and a late fault, as its gateway sent them."""
    with VirtualGateway(Device(scenarios.pump()), name="well", event="alarm") as gateway:
        yield gateway.run(5400)
