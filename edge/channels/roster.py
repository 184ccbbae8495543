"""A node's channels in a fixed order."""

from dataclasses import dataclass, replace

import numpy as np

from edge.batch import MAX_CHANNELS, MAX_WORDS, OTHER_WORD, Batch, Channel
from kernels.arrays import F64


@dataclass(eq=False)
class Roster:
    """Channels and words keep their places for good, whatever order a decoder meets them in."""

    channels: tuple[Channel, ...] = ()
    crowded: bool = False  # some channel did not fit

    def arrange(self, batch: Batch) -> F64:
        """The batch's values, in these columns and with these word numbers."""
        if batch.channels is self.channels or batch.channels == self.channels:
            self.channels = batch.channels
            return batch.values
        columns = {channel.name: column for column, channel in enumerate(self.channels)}
        channels, placed = list(self.channels), {}
        for source, channel in enumerate(batch.channels):
            column = columns.get(channel.name, len(channels))
            if column == MAX_CHANNELS:
                self.crowded = True
                continue
            values = batch.values[:, source]
            known = channels[column].words if column < len(channels) else ()
            if channel.kind == "word":
                channel, values = _renumbered(channel, known, values)
            channels[column : column + 1] = [channel]
            placed[column] = values
        self.channels = tuple(channels)
        rows = np.full((len(batch), len(channels)), np.nan)
        for column, values in placed.items():
            rows[:, column] = values
        return rows


def _renumbered(channel: Channel, known: tuple[str, ...], values: F64) -> tuple[Channel, F64]:
    words = tuple(dict.fromkeys(known + channel.words))
    if len(words) > MAX_WORDS:
        words = (*words[:MAX_WORDS], OTHER_WORD)
    places = np.array(
        [*(words.index(word) if word in words else MAX_WORDS for word in channel.words), np.nan]
    )
    return replace(channel, words=words), places[np.nan_to_num(values, nan=-1).astype(int)]
