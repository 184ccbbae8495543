"""The shapes that a stream has shown, laid out for the scanning kernel, and the channels that they fill."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edge.batch import MAX_CHANNELS, MAX_WORDS, OTHER_WORD, Channel
from gateway.decoding.names import clean
from gateway.decoding.text.shape import Field, Shape
from kernels import lines
from kernels.arrays import F64

MAX_SHAPES = 256  # past this they are all forgotten and learned again; the channels stay
_BUFFER_VALUES = 1 << 16
_LINE = re.compile(rb"[^\r\n]*")

Rows = tuple[tuple[Channel, ...], F64, F64, tuple[int, ...]]  # channels, stamps and values


class ShapeReader:
    def __init__(self) -> None:
        self.shapes: list[Shape] = []
        self.channels: tuple[Channel, ...] = ()
        self.columns: dict[str, int] = {}
        self._unproven: set[str] = set()  # channels whose kind is open, since they have only been missing
        self._steps = np.empty((0, 7), np.int32)
        self._starts = np.empty((0, 2), np.int32)
        self._text = np.empty(0, np.uint8)
        self._words = np.zeros((0, MAX_WORDS), np.int64)
        self._points = np.zeros((0, 4))
        self._cursor = np.zeros(lines.WORD_END + 1, np.int64)
        self._values, self._stamps = np.empty((1, 0)), np.empty(1)
        self._matched = np.empty(4096, np.int32)
        self._parts = np.zeros((0, 0), bool)  # the columns that each labelled shape gives of a record
        self._record, self._filled = np.empty(1), np.zeros(0, bool)
        self._ready: list[Rows] = []
        self._gaps: list[int] = []  # where among the buffered rows a line was not read

    @property
    def lines_read(self) -> int:
        return int(self._cursor[lines.LINES])

    def has_room_for(self, shape: Shape) -> bool:
        return len(self.columns.keys() | shape.names) <= MAX_CHANNELS

    def add(self, shape: Shape) -> None:
        self.end_record()
        if len(self.shapes) == MAX_SHAPES:
            self.forget()
        steps, at = [], len(self._text)
        fields = (*shape.fields, Field(shape.after, lines.FINISH))
        for field, following in zip(fields, (*fields[1:], fields[-1])):
            stop = (field.stop or shape.separator or following.before or b" ")[0]
            steps.append(
                (at, at + len(field.before), *self._place(field), stop, bool(shape.separator), field.option)
            )
            at += len(field.before)
        self._starts = np.vstack([self._starts, [len(self._steps), len(self.shapes)]], dtype=np.int32)
        self._steps = np.vstack([self._steps, steps], dtype=np.int32)
        self._text = np.append(self._text, np.frombuffer(b"".join(each.before for each in fields), np.uint8))
        self.shapes.append(shape)
        if len(self.channels) > len(self._words):
            self._words = np.pad(self._words, ((0, len(self.channels) - len(self._words)), (0, 0)))
            self._points = np.pad(self._points, ((0, len(self.channels) - len(self._points)), (0, 0)))
            rows = min(len(self._matched), _BUFFER_VALUES // len(self.channels))
            self._values, self._stamps = np.empty((rows, len(self.channels))), np.empty(rows)
        given = [each.names if each.is_labelled else frozenset() for each in self.shapes]
        self._parts = np.array(
            [[channel.name in names for channel in self.channels] for names in given], bool
        )
        self._record, self._filled = np.empty(len(self.channels) + 1), np.zeros(len(self.channels), bool)

    def forget(self) -> None:
        """Drop the shapes. The channels stay."""
        self.end_record()
        self.shapes.clear()
        self._steps, self._starts, self._text = self._steps[:0], self._starts[:0], self._text[:0]
        self._cursor[lines.SHAPE] = 0

    def allow_text(self, name: str) -> None:
        """Text has come where numbers do. It stands for a missing one, unless there has never been one."""
        self._flush()
        column = self.columns[name]
        if name in self._unproven:
            self._unproven.remove(name)
            self._set(column, replace(self.channels[column], kind="word"))
        numeric = (self._steps[:, lines.COLUMN] == column) & (self._steps[:, lines.KIND] >= lines.NUMBER)
        self._steps[numeric, lines.KIND] = (
            lines.WORD if self.channels[column].kind == "word" else lines.LENIENT
        )

    def is_unproven(self, name: str) -> bool:
        self._flush()
        return name in self._unproven

    def end_record(self) -> None:
        """Make a row of the lines that wait for the rest of their record."""
        self._flush()
        if self._filled.any():
            self._ready.append((self.channels, self._record[-1:].copy(), self._record[None, :-1].copy(), ()))
            self._filled[:] = False

    def read(self, data: bytes) -> Iterator[bytes]:
        """Read whole lines into rows, and yield each line of no known shape. The caller may `add` meanwhile."""
        array, cursor, position = np.frombuffer(data, np.uint8), self._cursor, 0
        while True:
            cursor[lines.POSITION] = position
            reason = lines.scan(
                array,
                self._steps,
                self._starts,
                self._text,
                self._words,
                self._points,
                self._values,
                self._stamps,
                self._matched,
                cursor,
            )
            position = int(cursor[lines.POSITION])
            if reason == lines.DONE:
                return
            if reason == lines.FULL:
                self._flush()
            elif reason == lines.NEW_WORD:
                column, digest, start, end = cursor[lines.WORD_COLUMN :].tolist()
                self._add_word(column, digest, clean(data[start:end]))
            else:
                line = _LINE.match(data, position)
                assert line is not None
                position = line.end()
                self._gaps.append(int(cursor[lines.ROWS]))
                yield line[0]

    def take(self) -> list[Rows]:
        self._flush()
        ready, self._ready = self._ready, []
        return ready

    def _flush(self) -> None:
        rows, self._cursor[lines.ROWS] = self._cursor[lines.ROWS], 0
        gaps = tuple(self._gaps)
        if rows:
            self._gaps = []
        else:
            del self._gaps[1:]
        if rows and self._parts.any():
            lines_before = rows
            read = self._values[:rows], self._stamps[:rows], self._matched[:rows]
            rows = lines.fold(*read, self._parts, self._record, self._filled)
            gaps = tuple(
                near
                for gap in gaps
                for near in range(
                    max(gap * rows // lines_before - 1, 0), min(gap * rows // lines_before + 1, rows) + 1
                )
            )
            self._gaps = [0] if gaps and not rows else []
        if rows:
            values = self._values[:rows].copy()
            self._ready.append((self.channels, self._stamps[:rows].copy(), values, gaps))
            self._unproven = {
                name for name in self._unproven if np.isnan(values[:, self.columns[name]]).all()
            }

    def _place(self, field: Field) -> tuple[int, int]:
        """How the kernel is to read the field, and into which column."""
        if field.kind not in (lines.NUMBER, lines.WORD):
            return field.kind, 0
        column = self.columns.setdefault(field.name, len(self.columns))
        if column == len(self.channels):
            self._set(column, Channel(field.name, field.unit))
            self._unproven.add(field.name)
        if field.kind == lines.WORD and field.proven:
            self.allow_text(field.name)
        elif field.proven:
            self._unproven.discard(field.name)
        if self.channels[column].kind == "word":
            return lines.WORD, column
        return (lines.NUMBER if field.kind == lines.NUMBER else lines.LENIENT), column

    def _add_word(self, column: int, digest: int, word: str) -> None:
        words = (*self.channels[column].words, word)
        self._words[column, len(words) - 1] = digest
        self._set(
            column,
            replace(self.channels[column], words=(*words, OTHER_WORD) if len(words) == MAX_WORDS else words),
        )

    def _set(self, column: int, channel: Channel) -> None:
        self.channels = (*self.channels[:column], channel, *self.channels[column + 1 :])
