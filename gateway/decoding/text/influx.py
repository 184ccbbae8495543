"""The shape of a line of Influx line protocol, such as `pump,site=north temp=41.5,starts=212i,run=t`."""

import re

from gateway.decoding.names import clean, distinct
from gateway.decoding.text.shape import NUMBER, SERIES, Field, Shape, cut
from kernels import lines, parsing

_NAME = rb"[\w.\-/]+"
_FIELD = re.compile(rb'(%b)=(?:(%b)[iu]?|((?i:true|false|t|f))|"([^"]*)")' % (_NAME, NUMBER))
_LINE = re.compile(
    rb"([A-Za-z][\w.\-]*(?:,%b=%b)*) (%b(?:,%b)*)(?: (?P<time>\d{10,19}))?"
    % (_NAME, _NAME, _FIELD.pattern, _FIELD.pattern)
)


def influx_shape(line: bytes) -> Shape | None:
    whole = _LINE.fullmatch(line)
    if not whole or not (b"," in line or whole["time"]):  # "Air temp=3" is a label with a space in it
        return None
    found = list(_FIELD.finditer(line, *whole.span(2)))
    spans = [(*whole.span(1), Field(b"", lines.WORD, SERIES, stop=b" "))]
    for each, name in zip(found, distinct(clean(each[1]) for each in found)):
        kind, option = (
            lines.WORD if each[4] is not None else lines.NUMBER,
            parsing.LETTER if each[3] else ord("."),
        )
        spans.append((*each.span(each.lastindex or 0), Field(b"", kind, name, option=option)))
    if whole["time"]:
        spans.append((*whole.span("time"), Field(b"", lines.SKIP)))
    return cut(line, spans)
