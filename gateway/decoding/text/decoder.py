"""Decodes lines of text, learning each new shape from lines that repeat it."""

import functools
import logging
import math
import re
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.batch import MAX_CHANNELS, Batch, Quality
from gateway.decoding.text.influx import influx_shape
from gateway.decoding.text.jsonlines import json_shape
from gateway.decoding.text.labelled import labelled_shape
from gateway.decoding.text.reader import ShapeReader
from gateway.decoding.text.shape import Shape
from gateway.decoding.text.tables import Table, find_table, is_header, misfits
from kernels import lines

log = logging.getLogger("lampyr.text")

MAX_LINE_BYTES = 32768
_REPEATS = 3  # boot text and damaged lines seldom come this often within
_HORIZON = 64  # this many lines
_DIALECTS = {"json": json_shape, "influx": influx_shape, "labelled": labelled_shape}
_PREVIEW_LINES = 400
_SPOILT = b"\x01"
# What a sketch says just before its first row, and which must not pass for a header.
_CHATTER = re.compile(
    rb"(?i)[^,;|\t\d]*(?:[.!]|\b(?:ready|start|boot|init|setup|begin|connect|test|done|ok)[a-z]*\b)[^,;|\t\d]*"
)
_NOISE = re.compile(rb"[\x00-\x08\x0a-\x1f]")

Arrivals = Sequence[tuple[float, float]]  # shares of some data, from 0 to 1, each with when so much had come


@dataclass(frozen=True)
class _Held:
    number: int  # among the lines that were not blank
    line: bytes
    shape: Shape | None  # if the line names its own values


class TextDecoder:
    """Bytes in, batches out. Lines are held while their shape is learned, then read; the rest are counted."""

    def __init__(self, node: str, recorded: bool = False, format: str = "auto") -> None:
        """A `recorded` stream is a file: its first chunk shows the layout, and its last line needs no end.

        A `format` other than "auto" is the only dialect that is learned.
        """
        self._node, self._recorded = node, recorded
        self._dialects = [shape_of for name, shape_of in _DIALECTS.items() if format in ("auto", name)]
        self._tables = format in ("auto", "delimited")
        self._headed = False  # a table took its names from a header
        self._reader = ShapeReader()
        self._rest = b""
        self._held: deque[_Held] = deque()
        self._unread = 0  # lines that came and are not among the reader's lines_read
        self._rejected = 0
        self._started = False
        self._now = math.nan

    @property
    def reading(self) -> bool:
        """Whether the stream has shown any channel."""
        return bool(self._reader.channels)

    def feed(self, data: bytes, now: float, earlier: Arrivals = ()) -> list[Batch]:
        """Rows are dated by when the data came, the last of it `now`. If that is NaN, by the times in the lines."""
        self._now = now
        if self._rest == _SPOILT and data[:1] in (b"\r", b"\n") and not self.reading:
            self._rest = b""  # a stream that starts with a line end has lost nothing
        data = self._rest + data
        whole = data.rfind(b"\n") + 1
        whole = max(whole, data.rfind(b"\r", whole) + 1)
        self._rest = data[whole:]
        if len(self._rest) > MAX_LINE_BYTES:
            self.spoil_line()
        if whole:
            self._read(data[:whole])
        return self._batches(earlier)

    def spoil_line(self) -> None:
        """Make the unfinished line noise, so that it is counted once when it ends."""
        self._rest = _SPOILT

    def close(self) -> list[Batch]:
        if self._recorded:
            self._read(self._rest + b"\n")
        elif self._rest.strip(_SPOILT + b" "):
            self._rejected += 1
        if not self._reader.shapes:  # a stream of a few lines
            self._adopt(self._repeated(1 if self._recorded else _REPEATS))
        self._reader.end_record()
        self._rejected += len(self._held)
        self._rest = b""
        self._held.clear()
        return self._batches()

    def _read(self, data: bytes) -> None:
        if self._recorded and not data.isascii():
            data = data.replace("\N{MINUS SIGN}".encode(), b"-")  # as some locales and documents write it
        if self._recorded and not self._started:
            self._started, data = True, self._past_headings(data.removeprefix(b"\xef\xbb\xbf"))
        for line in self._reader.read(data):
            self._learn(line.strip(b" \0"))
        self._expire()

    def _past_headings(self, data: bytes) -> bytes:
        """Learn a file's table from many lines at once. Titles and names above it are not rejected rows."""
        text = data.splitlines(keepends=True)
        head = [
            line.strip(b" \r\n") if len(line) <= MAX_LINE_BYTES else b"" for line in text[:_PREVIEW_LINES]
        ]
        named = sum(self._own_shape(line) is not None for line in head[-20:])
        table = None if 2 * named > len(head[-20:]) else find_table(head, 1)
        if table is None or not self._add_table(table, head):
            return data
        if any(each.kind == lines.STAMP and not each.proven for each in table.shape.fields):
            _warn_once(
                f"{self._node}: its first dates could be day/month or month/day; they are read as day/month"
            )
        return b"".join(text[table.first_row :])

    def _learn(self, line: bytes) -> None:
        self._unread += 1
        self._expire()
        if self._recorded and line.startswith(b"#"):
            return
        if len(line) > MAX_LINE_BYTES or _NOISE.search(line):
            self._rejected += 1
            return
        shape = self._own_shape(line)
        self._held.append(_Held(self._reader.lines_read + self._unread, line, shape))
        if shape is None:
            if self._tables and not (self._try_header() or self._try_words()):
                self._try_table()
        elif shape in self._reader.shapes:
            pass  # the kernel refused this line, and would again
        elif shape.is_json:
            self._adopt([shape] * self._has_sound_keys(shape))
        elif shape in self._repeated(_REPEATS + 1):  # by then the other lines of its record have come enough
            self._adopt(self._repeated(_REPEATS))

    def _own_shape(self, line: bytes) -> Shape | None:
        return next(filter(None, (shape_of(line.rstrip()) for shape_of in self._dialects)), None)

    def _has_sound_keys(self, shape: Shape) -> bool:
        """JSON shows its own damage, except in a key. A damaged key takes the place of a known one."""
        others = [held.shape.names for held in self._held if held.shape]
        return any(each.fields and each.names <= shape.names for each in self._reader.shapes) or all(
            sum(name in names for names in others) >= _REPEATS
            for name in shape.names - self._reader.columns.keys()
        )

    def _repeated(self, times: int) -> list[Shape]:
        """The new shapes that came so often. One that could be a torn line must have come in an unbroken run."""
        known, run = self._reader.shapes, Counter(held.shape for held in self._run())
        return [
            shape
            for shape, count in Counter(held.shape for held in self._held).items()
            if shape
            and count >= times
            and shape not in known
            and (run[shape] >= times or not any(_is_torn(shape, whole) for whole in known))
        ]

    def _try_header(self) -> bool:
        """A new header over as many columns means new firmware. Its rows must not go to the old names."""
        line = self._held[-1].line
        tables = [each for each in self._reader.shapes if each.separator and self._headed]
        if self._recorded:  # where a row of words is more often a remark, unless it repeats a name
            tables = [each for each in tables if any(name.encode() in line for name in each.names)]
        if not any(is_header(table, line) for table in tables):
            return False
        self._reader.forget()
        return True

    def _try_words(self) -> bool:
        """Whether the latest line is a row of a known table. A word that recurs in it is no damage."""
        for table in (each for each in self._reader.shapes if each.separator):
            if (found := misfits(table, self._held[-1].line)) is None:
                continue
            for name, word in found:
                repeats = sum(
                    (name, word) in (misfits(table, held.line) or ())
                    for held in self._held
                    if word in held.line
                )
                if repeats >= _REPEATS or (self._recorded and self._reader.is_unproven(name)):
                    self._reader.allow_text(name)
                    self._read_held()
            return True
        return False

    def _run(self) -> list[_Held]:
        """The latest held lines that came one after another."""
        last = self._held[-1].number if self._held else 0
        return [held for back, held in enumerate(reversed(self._held)) if last - held.number == back][::-1]

    def _try_table(self) -> None:
        """A table's rows do not name their values, so only an unbroken run of them starts a new one."""
        least = _REPEATS if not self._reader.shapes else 2 * _REPEATS
        run = self._run()[-2 * least - 2 :]
        if len(run) < least or any(held.shape for held in run[-least:]):
            return
        text = [held.line for held in run]
        text = text[max((at + 1 for at, line in enumerate(text) if _is_chatter(line)), default=0) :]
        table = find_table(text, least)
        if table and table.shape not in self._reader.shapes and self._add_table(table, text):
            self._read_held()

    def _add_table(self, table: Table, text: list[bytes]) -> bool:
        if not self._add(table.shape):
            return False
        self._headed = bool(table.headings)
        for at in table.headings:  # a board prints them again at each reset
            self._reader.add(Shape((), text[at].rstrip()))
        return True

    def _add(self, shape: Shape) -> bool:
        if self._reader.has_room_for(shape):
            self._reader.add(shape)
            return True
        _warn_once(
            f"{self._node} has more than the limit of {MAX_CHANNELS} channels; such lines are rejected"
        )
        return False

    def _adopt(self, shapes: list[Shape]) -> None:
        if sum(map(self._add, shapes)):
            self._read_held()

    def _read_held(self) -> None:
        waiting = len(self._held)
        self._held = deque(held for held in self._held if list(self._reader.read(held.line + b"\r")))
        self._unread -= waiting - len(self._held)

    def _expire(self) -> None:
        while self._held and self._held[0].number <= self._reader.lines_read + self._unread - _HORIZON:
            self._held.popleft()
            self._rejected += 1

    def _batches(self, earlier: Arrivals = ()) -> list[Batch]:
        batches = [
            Batch(self._node, channels, stamps, values, gaps=gaps)
            for channels, stamps, values, gaps in self._reader.take()
        ]
        if batches and not math.isnan(self._now):
            count, (shares, moments) = sum(map(len, batches)), zip(*earlier, (1.0, self._now))
            times = np.interp(np.arange(count), np.multiply(shares, count - 1), moments)
            for batch in batches:
                batch.times[:], times = times[: len(batch)], times[len(batch) :]
        if self._rejected and self.reading:
            channels, quality = self._reader.channels, Quality(self._rejected)
            batches.append(Batch(self._node, channels, np.empty(0), np.empty((0, len(channels))), quality))
            self._rejected = 0
        return batches


@functools.lru_cache(256)
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _is_chatter(line: bytes) -> bool:
    return b":0x" in line or (len(line) < 200 and bool(_CHATTER.fullmatch(line)))


def _is_torn(shape: Shape, whole: Shape) -> bool:
    """Whether a line of `shape` could be a piece of one of `whole`, or two of them joined."""
    same_line = shape.outline == whole.outline  # with a word where a number was
    return (
        bool(whole.fields)
        and not same_line
        and (shape.outline in whole.outline or bool(shape.names & whole.names))
    )
