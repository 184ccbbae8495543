from contextlib import ExitStack, closing

import pytest

from tools.rig import Rig
from tools.servers import Subscriber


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
def subscribe(broker, later):
    return lambda *topic: later.enter_context(closing(Subscriber(broker, *topic)))
