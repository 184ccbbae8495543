"""Counts what each node has sent since the gateway started."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from edge.batch import Batch
from gateway.pipeline import MAX_NODES

_RATE_S = 10.0


@dataclass(eq=False)
class NodeTally:
    rows: int = 0
    rejected: int = 0
    missing_frames: int = 0
    heard_s: float = math.nan
    _marks: list[tuple[float, int]] = field(default_factory=list)  # the rows so far, at the last two looks

    def add(self, batch: Batch) -> None:
        self.rows += len(batch)
        self.rejected += batch.quality.rejected
        self.missing_frames += batch.quality.missing_frames
        if len(batch):
            self.heard_s = float(batch.times[-1])
            if not self._marks or self.heard_s - self._marks[-1][0] >= _RATE_S:
                self._marks = [*self._marks[-1:], (self.heard_s, self.rows)]

    def rate_hz(self, now: float) -> float:
        since_s, rows = self._marks[0] if self._marks else (now, 0)
        return (
            (self.rows - rows) / (self.heard_s - since_s)
            if self.heard_s > since_s and not self.is_stale(now)
            else 0.0
        )

    def is_stale(self, now: float) -> bool:
        """It has been silent for five of its periods, or has shown only losses."""
        since_s, rows = self._marks[0] if self._marks else (now, 0)
        period_s = (self.heard_s - since_s) / (self.rows - rows) if self.rows > rows else 720.0
        return not now - self.heard_s <= max(5 * period_s, _RATE_S)


class Tally:
    def __init__(self) -> None:
        self.nodes: dict[str, NodeTally] = {}

    def count(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if batch.node not in self.nodes and len(self.nodes) < MAX_NODES:
                self.nodes[batch.node] = NodeTally()
            if node := self.nodes.get(batch.node):
                node.add(batch)
            yield batch

    def forget(self, but: set[str]) -> None:
        self.nodes = {name: each for name, each in self.nodes.items() if name in but}
