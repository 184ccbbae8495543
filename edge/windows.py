"""Cuts a node's stream into windows, by time or by rows."""

import math

import numpy as np

from edge.analyzer import Analyzer
from edge.batch import Batch
from edge.settings import Span
from edge.summary import Summary

_MOST_AT_ONCE = 100  # after a suspend, the empty windows come a few at a time


class Windows:
    """A window opens with its first row, so a slow node makes no empty summaries, unless it has fallen silent."""

    def __init__(self, analyzer: Analyzer, length: Span | None) -> None:
        self.analyzer = analyzer
        self._rows_each = int(length.length) if length and length.in_rows else math.inf
        self._seconds_each = length.length if length and not length.in_rows else math.inf
        self._open = False
        self._start = self._latest = self._ended = math.nan
        self._rows = 0

    def add(self, batch: Batch, now: float = math.nan) -> list[Summary]:
        """The summaries of the windows that this batch ends. `now` dates a batch that has no rows."""
        summaries = []
        while True:
            if not self._open:
                self._begin(float(batch.times[0]) if len(batch) else now)
            late = np.flatnonzero(batch.times >= self._start + self._seconds_each)
            count = int(min(late[0] if len(late) else len(batch), self._rows_each - self._rows))
            whole = count == len(batch)
            inside, batch = (batch, batch) if whole else batch.split(count)
            self.analyzer.add(inside)
            self._rows += count
            if count:
                if math.isnan(self._start) or self._seconds_each == math.inf:
                    self._start = float(np.fmin.reduce(inside.times, initial=self._start))
                self._latest = float(np.fmax.reduce(inside.times, initial=self._latest))
            if self._rows == self._rows_each:
                summaries += self.close()
            elif not whole:
                summaries += self.close(self._start + self._seconds_each)
            if whole:
                return summaries

    def tick(self, now: float) -> list[Summary]:
        """End the windows whose time is up."""
        summaries: list[Summary] = []
        while now >= (due := (self._start if self._open else self._ended) + self._seconds_each):
            self.analyzer.digest()
            if self.analyzer.note_silence(due) and not self._open:
                self._begin(self._ended)
            elif not self._open:
                self._ended = due
            summaries += self.close(due)
            if len(summaries) == _MOST_AT_ONCE:
                break
        return summaries

    def close(self, end: float | None = None) -> list[Summary]:
        """End the open window, if there is one."""
        if not self._open:
            return []
        self._open, self._ended = False, self._latest if end is None else end
        return [self.analyzer.close(self._start, self._ended)]

    def _begin(self, first: float) -> None:
        """A timed window follows straight on from the last, unless the node has been silent for longer."""
        follows = first < self._ended + self._seconds_each < math.inf
        self._start = self._ended if follows else first
        self._open, self._latest, self._rows = True, self._start, 0
