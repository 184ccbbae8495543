"""The running gateway: ports in, summaries out, until it is told to stop."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from random import SystemRandom

from gateway.config import Config, address
from gateway.core import Core, Watcher
from gateway.errors import GatewayError
from gateway.health import systemd
from gateway.health.status import Status, answering, problems_of
from gateway.health.tally import Tally
from gateway.host import libc
from gateway.host.clock import Clock
from gateway.sources.inputs import Inputs, Wiring
from gateway.state.folder import FolderLock, state_folder
from gateway.state.memory import Memory
from gateway.state.models import ModelStore
from gateway.uplinks.dispatch import OUTBOX_FILE, Dispatch
from kernels.loading import load_all

log = logging.getLogger("lampyr.gateway")

_LONGEST_WAIT_S = 0.5  # a turn costs much the same for one row as for a thousand
_BYTES_A_TURN = 1 << 20  # what the wait is shortened to keep to


class Service:
    """`read_config` is called at the start, and again after `reload`."""

    def __init__(self, read_config: Callable[[], Config], watcher: Watcher | None = None) -> None:
        self._read_config, self._watcher = read_config, watcher
        self._config, self._clock, self._random, self._tally = read_config(), Clock(), SystemRandom(), Tally()
        self._folder, self._started_s = state_folder(self._config.state), self._clock.now()
        self._inputs = Inputs(self._config, Wiring(self._clock.now), ModelStore(self._folder).has)
        self._dispatch = self._new_dispatch(self._config)
        self._working = threading.Lock()  # held for each turn, so that a status is of one moment
        self._reloading = False
        self._bad_settings = ""

    def reload(self) -> None:
        """Safe in a signal handler."""
        self._reloading = True

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set or the input ends."""
        with ExitStack() as stack:
            stack.enter_context(FolderLock(self._folder))
            memory = Memory(self._folder, self._config.analysis)
            self._dispatch.open()
            stack.callback(lambda: self._dispatch.close())
            self._core = Core(self._config, memory, self._dispatch, self._clock, self._random, self._watcher)
            if self._config.metrics:
                from gateway.health.metrics import serving

                stack.enter_context(serving(*address("metrics", self._config.metrics), self.status))
            stack.enter_context(answering(self._folder, self.status))
            load_all()
            libc.reuse_memory()
            self._inputs.start()
            self._dispatch.start()
            systemd.notify("READY=1")
            try:
                self._loop(stop)
            finally:
                systemd.notify("STOPPING=1")
                with self._working:
                    self._core.finish(self._inputs.close())

    def status(self) -> Status:
        with self._working:
            now, modes = self._clock.now(), self._core.modes()
            unknown = {"mode": None, "mode_name": "", "new_mode": False, "learning": None}
            nodes = {
                name: {
                    "rows": each.rows,
                    "rate_hz": each.rate_hz(now),
                    "rejected": each.rejected,
                    "missing_frames": each.missing_frames,
                    "heard_s_ago": now - each.heard_s if each.rows else None,
                    "stale": each.is_stale(now),
                    **modes.get(name, unknown),
                }
                for name, each in self._tally.nodes.items()
            }
            status = {
                "running": True,
                "gateway": self._dispatch.gateway,
                "up_s": now - self._started_s,
                "clock_trusted": self._clock.trusted(),
                "ports": self._inputs.status(),
                "nodes": nodes,
                "uplinks": self._dispatch.status(),
                "troubles": [*self._core.troubles(), *[self._bad_settings] * bool(self._bad_settings)],
            }
        return status | {"problems": problems_of(status)}

    def _loop(self, stop: threading.Event) -> None:
        """The watchdog is fed from here alone, so it starves if a turn hangs. A reader that dies ends the loop."""
        wait_s, fed_s, period_s = _LONGEST_WAIT_S, 0.0, systemd.watchdog_period_s()
        while not (stop.wait(wait_s) or self._inputs.ended):
            with self._working:
                if self._reloading:
                    self._reload()
                waiting_bytes = self._inputs.waiting_bytes
                self._core.turn(self._tally.count(self._inputs.read()), self._inputs.read_up_to)
            wait_s = min(max(wait_s, 0.001) * min(_BYTES_A_TURN / (waiting_bytes + 1), 2), _LONGEST_WAIT_S)
            if (now := self._clock.now()) - fed_s >= period_s:
                fed_s = now
                systemd.notify("WATCHDOG=1")

    def _reload(self) -> None:
        """All that can be wrong with the new settings shows before anything is changed."""
        self._reloading = False
        systemd.notify("RELOADING=1")
        try:
            config = self._read_config()
            for key in ("state", "metrics"):
                if getattr(config, key) != getattr(self._config, key):
                    raise GatewayError(f"{key} cannot change while the gateway runs; restart it")
            Inputs(config, Wiring(self._clock.now))
            dispatch = self._new_dispatch(config)
        except GatewayError as error:
            self._bad_settings = f"the old settings are kept, because the new ones are wrong: {error}"
            log.error("The old settings are kept: %s", error)
        else:
            self._core.turn(self._tally.count(self._inputs.read()), self._inputs.read_up_to)
            left = self._inputs.reconfigure(config)
            self._core.turn(left, self._inputs.read_up_to)
            if (config.port, config.modbus) != (self._config.port, self._config.modbus):
                self._tally.forget(self._inputs.names)
            if dispatch.settings != self._dispatch.settings:
                self._dispatch.close()
                self._dispatch = dispatch
                dispatch.open()
                dispatch.start()
            self._core.reconfigure(config, self._dispatch)
            self._config, self._bad_settings = config, ""
            log.info("The settings are reloaded")
        systemd.notify("READY=1")

    def _new_dispatch(self, config: Config) -> Dispatch:
        return Dispatch(config, self._folder / OUTBOX_FILE, self._clock.now, self._random)
