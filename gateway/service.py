"""The running gateway: ports in, summaries out, until it is told to stop."""

import threading
from contextlib import ExitStack, closing
from random import SystemRandom

from gateway.clock import Clock
from gateway.config import Config
from gateway.core import Core, Watcher
from gateway.inputs import Inputs, Wiring
from gateway.state.folder import FolderLock, state_folder
from gateway.state.memory import Memory
from gateway.uplinks.dispatch import OUTBOX_FILE, Dispatch
from kernels.loading import load_all

_POLL_S = 0.1  # on a quiet port this costs a sixth of waking for each line


def serve(config: Config, stop: threading.Event, watcher: Watcher | None = None) -> None:
    """Run until `stop` is set or the input ends."""
    clock, random, analysis, folder = Clock(), SystemRandom(), config.analysis, state_folder(config.state)
    inputs = Inputs(config, Wiring(clock.now))
    with ExitStack() as stack:
        stack.enter_context(FolderLock(folder))
        memory = Memory(folder, analysis)
        dispatch = stack.enter_context(closing(Dispatch(config, folder / OUTBOX_FILE, clock.now, random)))
        core = Core(config, memory, dispatch, clock, random, watcher)
        load_all()
        dispatch.start()
        inputs.start()
        try:
            behind = False
            while not (stop.wait(0 if behind else _POLL_S) or inputs.ended):
                began_s = clock.now()
                core.turn(inputs.read())
                behind = inputs.waiting and clock.now() - began_s > _POLL_S / 5
        finally:
            core.finish(inputs.close())
