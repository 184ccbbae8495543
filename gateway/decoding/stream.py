"""Tells binary frames from text, so that a port needs no format setting."""

from edge.batch import Batch
from gateway.decoding.binary import BinaryDecoder
from gateway.decoding.text.decoder import TextDecoder


class StreamDecoder:
    """Everything is text until a frame passes its CRC, and again once text has yielded rows."""

    def __init__(self, name: str, recorded: bool = False) -> None:
        """`name` is the node's name if it sends text. `recorded` is as for TextDecoder."""
        self._name, self._recorded = name, recorded
        self._binary = BinaryDecoder()
        self._text: TextDecoder | None = None

    def feed(self, data: bytes, now: float) -> list[Batch]:
        frames_before = self._binary.frames_seen
        batches = self._binary.feed(data, now)
        if self._binary.frames_seen > frames_before:
            text, self._text = self._text, None
            return (text.close() if text and text.reading else []) + batches
        self._text = self._text or TextDecoder(self._name, self._recorded)
        batches += self._text.feed(data, now)
        if self._binary.frames_seen and self._text.reading:
            batches += self._binary.close()
            self._binary = BinaryDecoder()
        return batches

    def interrupt(self) -> None:
        """Bytes were lost here, so the line in hand and the rest of it cannot be trusted. Frames have a CRC."""
        self._text = self._text or TextDecoder(self._name, self._recorded)
        self._text.spoil_line()

    def close(self) -> list[Batch]:
        """The stream has ended: read or count whatever was held back."""
        return self._binary.close() + (self._text.close() if self._text else [])
