"""The running gateway: ports in, summaries out, until it is told to stop."""

import logging
import threading
from collections.abc import Callable

from edge.machine import Machine
from edge.summary import Summary
from gateway.clock import Clock
from gateway.config import Config, seconds
from gateway.inputs import Inputs
from gateway.memory import Memory
from gateway.pipeline import Pipeline
from gateway.publisher import Publisher
from gateway.state.folder import FolderLock, state_folder
from kernels.loading import load_all

log = logging.getLogger("lampyr.gateway")

_POLL_S = 0.1  # on a quiet port this costs a sixth of waking for each line
_CHORES_S = 1.0


def serve(config: Config, stop: threading.Event, watcher: Callable[[Summary], None] | None = None) -> None:
    """Run until `stop` is set, then end the open windows. `watcher` sees each summary, dated in Unix time."""
    clock, analysis = Clock(), config.analysis
    inputs, machines = Inputs(config, clock.now), _machines(config)
    folder = state_folder(config.state)
    with FolderLock(folder):
        memory = Memory(folder, analysis)
        with Publisher(config, folder, clock) as publisher:
            load_all()
            pipeline = Pipeline(analysis, memory.analyzer, machines)
            said: set[str] = set()

            def publish(summaries: list[Summary]) -> None:
                for summary in summaries:
                    memory.note(summary, clock.now())
                    dated = publisher.publish(summary)
                    if watcher:
                        watcher(dated)
                for complaint in set(pipeline.complaints() if summaries else ()) - said:
                    said.add(complaint)
                    log.warning("Check the settings: %s", complaint)

            inputs.start()
            chores_due = 0.0
            try:
                while not stop.wait(_POLL_S):
                    now = clock.now()
                    publish(pipeline.add(inputs.read(), now) + pipeline.tick(now))
                    if now >= chores_due:
                        chores_due = now + _CHORES_S
                        memory.follow_orders()
            finally:
                publish(pipeline.add(inputs.close(), clock.now()) + pipeline.close(clock.now()))
                memory.save_all()


def _machines(config: Config) -> dict[str, Machine]:
    joined = [
        (each.nodes, Machine(each.name, seconds("machine.stale", each.stale))) for each in config.machine
    ]
    return {node: machine for nodes, machine in joined for node in nodes}
