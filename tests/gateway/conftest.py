from contextlib import ExitStack, closing

import pytest

from tests.support import require
from tools.rig import Rig
from tools.servers import MOSQUITTO, Broker, Subscriber, WebServer


@pytest.fixture
def later():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def rig(tmp_path, later):
    """Starts the sending half of a gateway, and first stops the one before, as a restart would."""
    running = ExitStack()

    def start(*to, clock=None, **keys):
        running.close()
        return running.enter_context(closing(Rig(tmp_path, clock, to=list(to), **keys)))

    with running:
        yield start


@pytest.fixture
def web(later):
    return later.enter_context(closing(WebServer()))


@pytest.fixture
def broker(tmp_path, later):
    require(MOSQUITTO, "mosquitto is not installed")
    broker = Broker(tmp_path)
    later.callback(broker.stop)
    broker.url = f"mqtt://127.0.0.1:{broker.port}"
    return broker


@pytest.fixture
def subscribe(broker, later):
    return lambda *topic: later.enter_context(closing(Subscriber(broker, *topic)))
