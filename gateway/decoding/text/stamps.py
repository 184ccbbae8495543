"""Recognises dates and times of day, and finds the order of their parts."""

import re
from collections.abc import Sequence

from kernels.parsing import DAY, HOUR, MINUTE, MONTH, MONTHS, SECOND, YEAR

_NAMED_MONTH = rb"(?:%b)[a-z]*\.?" % "|".join(MONTHS).encode()
_CLOCK = (
    rb"\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?|\.\d\d\.\d\d)(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?"
)
_DATE = (
    rb"(?P<iso>\d{4}[-/.]\d\d?[-/.]\d\d?)"
    rb"|(?P<first>\d\d?)(?:[-/](?=\d\d?[-/])|(?P<dotted>\.)(?=\d\d?\.\d{4}))(?P<second>\d\d?)[-/.]\d\d(?:\d\d)?"
    rb"|(?P<day_named>\d\d?[-. ]+%b[- ,]+\d\d(?:\d\d)?)|(?P<month_named>%b \d\d?,? \d{4})"
) % (_NAMED_MONTH, _NAMED_MONTH)
is_stamp = re.compile(rb"(?P<date>%b)(?:,?[ t_]+(?P<time>%b))?|%b" % (_DATE, _CLOCK, _CLOCK), re.I).fullmatch


def order_of(cells: Sequence[bytes]) -> int:
    """The order of the parts in a column of stamps, as kernels.lines takes it."""
    found = [match for cell in cells if (match := is_stamp(cell))]
    parts = [HOUR, MINUTE, SECOND]
    if found[0]["iso"]:
        parts = [YEAR, MONTH, DAY, *parts]
    elif found[0]["date"]:
        parts = [*([DAY, MONTH] if _day_first(found) else [MONTH, DAY]), YEAR, *parts]
    return sum(part << 3 * place for place, part in enumerate(parts))


def is_ambiguous(cells: Sequence[bytes]) -> bool:
    """Whether nothing in a column of stamps shows if 01/02 is in January or in February."""
    dates = {
        (match["first"], match["second"])
        for cell in cells
        if (match := is_stamp(cell)) and not match["dotted"]
    }
    first, second = dates.pop() if len(dates) == 1 else (None, None)
    parts = {int(first or 0), int(second or 0)}
    return len(parts) == 2 and max(parts) <= 12


def has_date(order: int) -> bool:
    return order & 7 != HOUR


def _day_first(found: list[re.Match[bytes]]) -> bool:
    """A month is at most 12, and changes less often than the day."""
    if found[0]["day_named"] or found[0]["month_named"] or found[0]["dotted"]:
        return not found[0]["month_named"]
    first, second = ({int(match[part]) for match in found if match[part]} for part in ("first", "second"))
    return max(first) > 12 or (max(second) <= 12 and len(first) >= len(second))
