"""The running gateway: ports in, summaries out, until it is told to stop."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace

from edge.machine import Machine
from edge.summary import Alarm, Summary
from gateway.clock import Clock
from gateway.config import Config, seconds
from gateway.inputs import Inputs
from gateway.pipeline import Pipeline
from gateway.publisher import Publisher
from gateway.state.folder import FolderLock, state_folder
from gateway.state.memory import Memory
from gateway.uplinks.dispatch import Dispatch
from kernels.loading import load_all

log = logging.getLogger("lampyr.gateway")

_POLL_S = 0.1  # on a quiet port this costs a sixth of waking for each line
_CHORES_S = 0.5  # looking for alarms, orders and a clock that was set

Watcher = Callable[[Summary | Alarm], None]


def serve(config: Config, stop: threading.Event, watcher: Watcher = lambda notice: None) -> None:
    """Run until `stop` is set or the input ends. `watcher` sees all that is published, with its date."""
    clock, analysis, folder = Clock(), config.analysis, state_folder(config.state)
    inputs, machines = Inputs(config, clock.now), _machines(config)
    with ExitStack() as stack:
        stack.enter_context(FolderLock(folder))
        memory = Memory(folder, analysis)
        dispatch = stack.enter_context(closing(Dispatch(config, folder, clock.now)))
        load_all()
        gateway = _Gateway(Pipeline(analysis, memory.analyzer, machines), memory, dispatch, clock, watcher)
        dispatch.start()
        inputs.start()
        try:
            behind = False
            while not (stop.wait(0 if behind else _POLL_S) or inputs.ended):
                now = clock.now()
                gateway.publish(gateway.pipeline.add(inputs.read(), now) + gateway.pipeline.tick(now))
                behind = inputs.waiting and clock.now() - now > _POLL_S / 5
        finally:
            now = clock.now()
            gateway.publish(gateway.pipeline.add(inputs.close(), now) + gateway.pipeline.close(now))
            memory.save_all()


class _Gateway:
    def __init__(
        self, pipeline: Pipeline, memory: Memory, dispatch: Dispatch, clock: Clock, watcher: Watcher
    ) -> None:
        self.pipeline, self._memory, self._dispatch, self._clock, self._watcher = (
            pipeline,
            memory,
            dispatch,
            clock,
            watcher,
        )
        self._publisher = Publisher(dispatch.gateway, dispatch.outbox, clock)
        self._chores_due_s = 0.0
        self._complaints: set[str] = set()

    def publish(self, summaries: list[Summary]) -> None:
        now = self._clock.now()
        if not summaries and now < self._chores_due_s:
            return
        self._chores_due_s = now + _CHORES_S
        self._memory.follow_orders()
        self._memory.note(summaries, now)
        alarms = self.pipeline.alarms(self._publisher.is_news)
        self._publisher.publish(summaries, alarms)
        if summaries or alarms:
            self._dispatch.wake()
        offset = self._clock.offset()
        for alarm in alarms:
            self._watcher(replace(alarm, time=alarm.time + offset))
        for summary in summaries:
            self._watcher(replace(summary, start=summary.start + offset, end=summary.end + offset))
        for complaint in set(self.pipeline.complaints() if summaries else ()) - self._complaints:
            self._complaints.add(complaint)
            log.warning("Check the settings: %s", complaint)


def _machines(config: Config) -> dict[str, Machine]:
    joined = [
        (each.nodes, Machine(each.name, seconds("machine.stale", each.stale))) for each in config.machine
    ]
    return {node: machine for nodes, machine in joined for node in nodes}
