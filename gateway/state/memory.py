"""Looks after the nodes' models while the gateway runs: restores them, saves them, and applies orders."""

import logging
from pathlib import Path

from edge.analyzer import Analyzer
from edge.settings import Analysis
from edge.summary import Summary
from gateway.state.models import ModelStore

log = logging.getLogger("lampyr.state")

_SAVE_EVERY_S = 3600.0  # SD cards wear out, and an hour of drift is soon learned again


class Memory:
    def __init__(self, folder: Path, analysis: Analysis) -> None:
        self._store, self._analysis = ModelStore(folder), analysis
        self._store.check_versions()
        self._analyzers: dict[str, Analyzer] = {}
        self._saved: dict[str, tuple[float, object]] = {}  # when, and what its modes were then

    def analyzer(self, node: str) -> Analyzer:
        if node not in self._analyzers:
            self._analyzers[node] = Analyzer(node, self._analysis, self._store.load(node))
        return self._analyzers[node]

    def note(self, summaries: list[Summary], now: float) -> None:
        """Save a model before its new modes are published, so that a power cut cannot give an id a new meaning."""
        for node, summary in {each.node: each for each in summaries}.items():
            saved_s, saved_modes = self._saved.get(node, (now, None))
            modes = summary.modes.learning, [info.id for info in summary.modes.known]
            if modes != saved_modes or now - saved_s >= _SAVE_EVERY_S:
                self._store.save(node, self._analyzers[node].model)
                self._saved[node] = now, modes

    def follow_orders(self) -> None:
        for node, order in self._store.orders():
            try:
                self.analyzer(node).obey(order)
            except ValueError as error:
                log.warning("%s: %s", node, error)
            self._store.save(node, self.analyzer(node).model)

    @property
    def failing(self) -> bool:
        return self._store.failing

    def retune(self, analysis: Analysis) -> None:
        """Call it between windows."""
        self._analysis = analysis
        self._analyzers = {
            node: Analyzer(node, analysis, each.model) for node, each in self._analyzers.items()
        }

    def save_all(self) -> None:
        for node, analyzer in self._analyzers.items():
            self._store.save(node, analyzer.model)
