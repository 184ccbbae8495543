"""What a dialect finds in a line: literal text, and the values between it."""

import re
from dataclasses import dataclass, field, replace

from kernels import lines, parsing

NUMBER = rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
MISSING = rb"[-+]?(?i:%b)" % b"|".join(
    re.escape(word.encode()) for word in sorted(parsing.MISSING_WORDS, key=len)[::-1]
)

SERIES = (
    "(series)"  # a channel that holds an Influx line's measurement and tags. Each of its values is a node
)

is_number = re.compile(rb"%b|(?i:true|false)" % NUMBER).fullmatch
is_missing = re.compile(rb"%b|" % MISSING).fullmatch


@dataclass(frozen=True)
class Field:
    before: bytes  # the literal text that leads up to the value
    kind: int  # NUMBER, WORD, STAMP or SKIP, from kernels.lines
    name: str = ""
    unit: str = ""
    option: int = ord(".")  # as in kernels.lines
    stop: bytes = b""  # what ends the value, if it is not the table's separator
    proven: bool = field(default=True, compare=False)  # False if the values seen left the reading open


@dataclass(frozen=True)
class Shape:
    fields: tuple[Field, ...]
    after: bytes
    separator: bytes = b""  # a table's; a space stands for any run of blanks

    @property
    def names(self) -> frozenset[str]:
        return frozenset(each.name for each in self.fields if each.kind in (lines.NUMBER, lines.WORD))

    @property
    def is_json(self) -> bool:
        return self.outline.startswith(b"{")

    @property
    def is_labelled(self) -> bool:
        return bool(self.fields) and not (self.separator or self.is_json or self.fields[0].name == SERIES)

    @property
    def outline(self) -> bytes:
        """The line with a zero byte for each value."""
        return b"\0".join([*(each.before for each in self.fields), self.after])


def cut(line: bytes, values: list[tuple[int, int, Field]]) -> Shape:
    """The shape of a line whose values lie at the given spans."""
    fields, at = [], 0
    for start, end, value in values:
        before = line[at:start].rstrip(b" ")  # the kernel skips padding before a value
        fields.append(replace(value, before=before))
        at = end
    return Shape(tuple(fields), line[at:])
