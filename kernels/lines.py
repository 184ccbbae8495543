"""Matches lines of text against known shapes, and parses the values in them.

A shape is a list of steps. Each step is some literal text followed by one value; the last has no value.
"""

from typing import Any

import numpy as np

from kernels.arrays import F64, I32, I64, U8, Mask
from kernels.loading import helper, kernel
from kernels.scalars import byte, i64, unsigned

# Columns of `steps`. STOP is the byte that ends a value, and IN_TABLE allows quotes, padding and empty
# cells. OPTION is a number's decimal mark plus 256 times the first byte of its thousands separator, or the
# order of a stamp's parts as octal digits, lowest first.
TEXT_START, TEXT_END, KIND, COLUMN, STOP, IN_TABLE, OPTION = range(7)
FINISH, WORD, STAMP, SKIP, NUMBER, LENIENT = range(6)  # LENIENT is a number, or text that stands for none
YEAR, MONTH, DAY, HOUR, MINUTE, SECOND = range(1, 7)
# Entries of `cursor`. LINES counts the lines that matched, and BREAKS the line feeds since the last.
# The last four describe a NEW_WORD.
POSITION, ROWS, SHAPE, LINES, BREAKS, WORD_COLUMN, WORD_HASH, WORD_START, WORD_END = range(9)
# Columns of `points`: how many decimals a column has had, in how many values running; the last; doubts since.
DECIMALS, STREAK, LATEST, DOUBTS = range(4)
LETTER = 1  # as an OPTION: the value may also be t or f
AFTER_BLANK = 1 << 16  # added to a row's shape if a blank line came before it
DONE, FULL, UNKNOWN_LINE, NEW_WORD = range(4)

MISSING_WORDS = (
    "nan",
    "inf",
    "infinity",
    "ovf",
    "null",
    "none",
    "na",
    "n/a",
    "#n/a",
    "#div/0!",
    "#value!",
    "?",
    "-",
)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def _packed(*words: str) -> I64:
    return np.array([int.from_bytes(word.encode()) for word in words], np.int64)


_MISSING, _MONTHS = _packed(*MISSING_WORDS), _packed(*MONTHS)
_TRUE, _FALSE, _AM, _PM = _packed("true", "false", "am", "pm").tolist()
_T, _F = b"tf"
_POWERS = np.array([float(f"1e{power}") for power in range(309)])
_TAB, _LF, _CR, _SPACE, _QUOTE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _BACKSLASH, _E = b'\t\n\r "+,-.0\\e'


@helper()
def _is_digit(code: Any) -> Any:
    return unsigned(code - _ZERO) < 10


@helper()
def _is_letter(code: Any) -> Any:
    return unsigned((code | 32) - 97) < 26


@helper()
def _ends_line(code: Any) -> Any:
    return (code == _LF) | (code == _CR)


@helper()
def _halves(x: float) -> tuple[float, float]:
    high = x * 134217729.0 - (x * 134217729.0 - x)
    return high, x - high


@helper()
def _scaled(digits: int, power: int) -> float:
    """digits x 10^power: the nearest double for the powers that sensors print, within two units otherwise."""
    if power >= 0:
        return float(digits * _POWERS[power]) if power < 309 else np.nan
    divisor = _POWERS[min(-power, 308)]
    value: float = digits / divisor
    if digits > 2**53 and power >= -22:  # the digits were rounded: correct by the exact remainder (Dekker)
        (a, b), (c, d), product = _halves(value), _halves(divisor), value * divisor
        remainder = float(digits) - product - (a * c - product + a * d + b * c + b * d)
        value += (remainder + (digits - int(float(digits)))) / divisor
    return value if power >= -308 else value / _POWERS[min(-power - 308, 308)]


@helper()
def _named_value(data: U8, at: int, stop: int) -> tuple[int, float]:
    """Read true, false, or one of the words for a missing value."""
    word, start = 0, at
    while at - start < 8 and byte(data, at) != stop:
        code = byte(data, at)
        if not (_is_letter(code) or code in (33, 35, 45, 47, 48, 63)):  # the letters and ! # - / 0 ?
            break
        word = word << 8 | code | 32
        at += 1
    if word in (_TRUE, _FALSE):
        return at, 1.0 if word == _TRUE else 0.0
    for missing in _MISSING:
        if word == missing:
            return at, np.nan
    return -1, np.nan


@helper()
def _past_grouping(data: U8, at: int) -> int:
    """Skip a thousands separator, which may be several bytes of UTF-8, if exactly three digits follow it."""
    after = at + 1
    while byte(data, after) >> 6 == 2:
        after += 1
    digits = 0
    while digits < 4 and _is_digit(byte(data, after + digits)):
        digits += 1
    return after if digits == 3 else at


@helper()
def _number(data: U8, at: int, marks: int, stop: int) -> tuple[int, float, int]:
    """Returns the position after the number, or -1; its value; and its decimals, or -1 if it has no digits."""
    negative = byte(data, at) == _MINUS
    at += negative | (byte(data, at) == _PLUS)
    start, digits, power, mark, grouping = at, 0, 0, marks & 255, marks >> 8
    while _is_digit(byte(data, at)):
        if digits < 10**17:
            digits = digits * 10 + byte(data, at) - _ZERO
        else:
            power += 1
        at += 1
        if grouping and byte(data, at) == grouping:
            at = _past_grouping(data, at)
    if byte(data, at) == mark and (at > start or _is_digit(byte(data, at + 1))):
        at += 1
        while _is_digit(byte(data, at)):
            if digits < 10**17:
                digits, power = digits * 10 + byte(data, at) - _ZERO, power - 1
            at += 1
    if at == start:
        if marks == LETTER and byte(data, at) | 32 in (_T, _F) and not _is_letter(byte(data, at + 1)):
            return at + 1, 1.0 if byte(data, at) | 32 == _T else 0.0, -1
        at, value = _named_value(data, at - (negative and not _is_letter(byte(data, at))), stop)
        return at, value, -1
    if byte(data, at) | 32 == _E:
        sign = byte(data, at + 1)
        after, exponent = at + 1 + (sign in (_MINUS, _PLUS)), 0
        while _is_digit(byte(data, after)):
            exponent = min(exponent * 10 + byte(data, after) - _ZERO, 9999)
            after += 1
            at = after
        power += -exponent if sign == _MINUS else exponent
    value = _scaled(digits, power)
    return at, (0.0 - value if negative else value) if value < np.inf else np.nan, -power


@helper()
def _lost_its_point(value: float, decimals: int, points: F64, column: Any) -> bool:
    """Whether 2304 is 23.04, in a column that has long had two decimals. A real spike would have them too."""
    if decimals == points[column, DECIMALS]:
        points[column, STREAK] += 1
    elif decimals >= 0:
        # A printer that drops zeros also gives one decimal for a while, so that takes longer to believe.
        long = points[column, STREAK] >= (10 if points[column, DECIMALS] > 1 else 80)
        if decimals == 0 and long and points[column, DOUBTS] < 3:
            latest, restored = (
                points[column, LATEST],
                value / _POWERS[min(abs(int(points[column, DECIMALS])), 308)],
            )
            near = abs(restored - latest) < abs(latest) / 2 + (abs(restored) >= 1)
            if near and abs(value) >= 10 and abs(restored - latest) < abs(value - latest) / 8:
                points[column, DOUBTS] += 1
                return True
        points[column, DECIMALS], points[column, STREAK] = decimals, 1
    points[column, LATEST], points[column, DOUBTS] = value, 0
    return False


@helper()
def _text_end(data: U8, at: int, stop: int, in_table: bool) -> int:
    """Where text that runs up to `stop` ends, less any padding; -1 if it holds a control character."""
    start = at
    while True:
        code = byte(data, at)
        if code == stop == _QUOTE and in_table and byte(data, at + 1) == _QUOTE:
            at += 1
        elif code == stop or _ends_line(code) or (code == _TAB and stop == _SPACE):
            break
        elif code < _SPACE and code != _TAB:
            return -1
        elif code == _BACKSLASH and stop == _QUOTE and not in_table and not _ends_line(byte(data, at + 1)):
            at += 1
        at += 1
    while stop != _QUOTE and at > start and byte(data, at - 1) == _SPACE:
        at -= 1
    return at


@helper()
def _word(data: U8, start: int, end: int, column: int, words: I64, cursor: I64) -> float:
    """The word's place in the column's vocabulary. A word that needs a place is noted in the cursor."""
    after, value = _named_value(data, start, 0)
    if end == start or (after == end and value != value):
        return np.nan
    digest = 0
    for at in range(start, end):
        digest = (digest ^ byte(data, at)) * 0x100000001B3 + 1
    for place in range(words.shape[1]):
        if words[column, place] == digest:
            return float(place)
        if words[column, place] == 0:
            cursor[WORD_COLUMN], cursor[WORD_HASH], cursor[WORD_START], cursor[WORD_END] = (
                column,
                digest,
                start,
                end,
            )
            break
    return float(words.shape[1])


@helper()
def _days(year: int, month: int, day: int) -> int:
    """Days since 1970, counting years from March so that the leap day comes last."""
    year, month = (year - 1, month + 9) if month < 3 else (year, month - 3)
    return year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719469


@helper()
def _stamp(data: U8, at: int, end: int, order: int, parts: I64) -> float:
    """Seconds for a date, a time of day or both; NaN if it is none. A time with no zone is read as UTC."""
    for part in range(len(parts)):
        parts[part] = 0
    seconds, zone, taken = 0.0, 0, 0
    while at < end:
        start, value, before = at, 0, byte(data, max(at - 1, 0))
        while at < end and _is_digit(byte(data, at)):
            value, at = min(value * 10 + byte(data, at) - _ZERO, 10**12), at + 1
        if at == start:
            while at < end and _is_letter(byte(data, at)):
                value, at = value << 8 | byte(data, at) | 32 if at < start + 3 else value, at + 1
            if value in (_AM, _PM):
                parts[HOUR] = parts[HOUR] % 12 + 12 * (value == _PM)
            for month in range(12):
                if value == _MONTHS[month] and order & 7 == MONTH:
                    parts[MONTH], order, taken = month + 1, order >> 3, MONTH
            at += at == start
        elif taken >= MINUTE and before in (_PLUS, _MINUS):
            zone = 1 if before == _PLUS else -1
            seconds -= zone * (value * 3600 if at - start <= 2 else value // 100 * 3600 + value % 100 * 60)
        elif zone:
            seconds -= zone * value * 60
        elif taken == SECOND:
            seconds += value / _POWERS[min(at - start, 12)]
        elif order:
            taken, order = order & 7, order >> 3
            parts[taken] = value + (2000 if taken == YEAR and at - start == 2 else 0)
        else:
            return np.nan
    month, day = parts[MONTH], parts[DAY]
    if month > 12:  # the first rows left the order of day and month open
        month, day = day, month
    dated = parts[YEAR] > 0
    if not taken or order & 7 not in (0, HOUR, SECOND) or (dated and not (0 < month <= 12 and 0 < day <= 31)):
        return np.nan
    seconds += parts[HOUR] * 3600 + parts[MINUTE] * 60 + parts[SECOND]
    return float(seconds + (_days(parts[YEAR], month, day) * 86400 if dated else 0))


@helper()
def _skip_blanks(data: U8, at: int, stop: int) -> int:
    while byte(data, at) == _SPACE or (byte(data, at) == _TAB != stop):
        at += 1
    return at


@helper()
def _match(
    data: U8,
    at: int,
    steps: I32,
    step: int,
    text: U8,
    words: I64,
    points: F64,
    row: F64,
    cursor: I64,
    parts: I64,
) -> tuple[int, float]:
    """Read one line into `row`. Returns where it ends, or -1 if it has another shape, and its time."""
    seconds = np.nan
    while True:
        spec = steps[unsigned(step)]
        step += 1
        for offset in range(spec[TEXT_START], spec[TEXT_END]):
            if byte(data, at) != byte(text, offset):
                return -1, seconds
            at += 1
        kind, stop, in_table = spec[KIND], i64(spec[STOP]), spec[IN_TABLE] > 0
        if kind == FINISH:
            while byte(data, at) in (_SPACE, _TAB, 0):
                at += 1
            return at if _ends_line(byte(data, at)) else -1, seconds
        at = _skip_blanks(data, at, stop)
        quoted = in_table and byte(data, at) == _QUOTE
        at += quoted
        start, until = at, _QUOTE if quoted else stop
        if kind < NUMBER:
            at = _text_end(data, at, until, in_table)
            if at > start and kind == WORD:
                row[spec[COLUMN]] = _word(data, start, at, spec[COLUMN], words, cursor)
            elif at > start and kind == STAMP:
                part = _stamp(data, start, at, spec[OPTION], parts)
                seconds = part + seconds if seconds == seconds else part
                at = at if part == part else -1
        elif not (in_table and (byte(data, at) == until or _ends_line(byte(data, at)))):
            column = unsigned(spec[COLUMN])
            at, row[column], decimals = _number(
                data, _skip_blanks(data, at, stop) if quoted else at, spec[OPTION], until
            )
            if at >= 0 and _lost_its_point(row[column], decimals, points, column):
                return -1, seconds
            if kind == LENIENT and at < 0:
                at = _text_end(data, start, until, in_table)
        if at < 0:
            return -1, seconds
        if in_table and (quoted or byte(data, at) != stop or stop == _SPACE):
            if quoted:
                at = _skip_blanks(data, at, stop)
                if byte(data, at) != _QUOTE:
                    return -1, seconds
                at += 1
            if stop != _SPACE:
                at = _skip_blanks(data, at, stop)
            elif at == start or byte(data, at) > _SPACE:  # between blanks, a cell is never empty or joined
                return -1, seconds


@kernel(
    "i8(u1[:], i4[:,:], out i4[:,:], u1[:], i8[:,:], out f8[:,:], out f8[:,:], out f8[:], out i4[:], out i8[:])"
)
def scan(
    data: U8,
    steps: I32,
    shapes: I32,
    text: U8,
    words: I64,
    points: F64,
    values: F64,
    times: F64,
    matched: I32,
    cursor: I64,
) -> int:
    """Read lines from the cursor on into `values`, `times` and `matched`, until there is a reason to stop.

    Returns the reason. `data` ends a line. A row of `shapes` holds a shape's first step, and the
    shape that last came after it, which is tried first. A line that holds nothing gives no row.
    """
    parts = np.empty(SECOND + 1, np.int64)
    while cursor[POSITION] < len(data):
        at = cursor[POSITION]
        while byte(data, at) in (_SPACE, 0):
            at += 1
        end = _skip_blanks(data, at, 0)
        if not _ends_line(byte(data, end)):
            if cursor[ROWS] == len(values):
                return FULL
            row, end, seconds, shape = values[cursor[ROWS]], -1, np.nan, 0
            for attempt in range(len(shapes)):
                shape = shapes[cursor[SHAPE], 1] + attempt
                shape -= len(shapes) * (shape >= len(shapes))
                for column in range(len(row)):
                    row[column] = np.nan
                cursor[WORD_COLUMN] = -1
                end, seconds = _match(
                    data, at, steps, shapes[shape, 0], text, words, points, row, cursor, parts
                )
                if end >= 0:
                    break
            if end < 0:
                cursor[BREAKS] = 0
                return UNKNOWN_LINE
            if cursor[WORD_COLUMN] >= 0:
                return NEW_WORD
            shapes[cursor[SHAPE], 1] = shape
            cursor[SHAPE] = shape
            cursor[LINES] += 1
            times[cursor[ROWS]], matched[cursor[ROWS]] = seconds, shape + AFTER_BLANK * (cursor[BREAKS] > 1)
            cursor[BREAKS] = 0
            blank = seconds != seconds and steps[shapes[shape, 0], IN_TABLE] > 0 and len(row) != 1
            for column in range(len(row) if blank else 0):
                if row[column] == row[column]:
                    blank = False
                    break
            cursor[ROWS] += not blank and steps[shapes[shape, 0], KIND] != FINISH
        cursor[BREAKS] += byte(data, end) == _LF
        cursor[POSITION] = end + 1
    return DONE


@helper()
def _put(record: F64, values: F64, times: F64, row: int) -> None:
    for column in range(values.shape[1]):
        values[row, column] = record[column]
    times[row] = record[-1]


@kernel("i8(out f8[:,:], out f8[:], i4[:], b1[:,:], out f8[:], out b1[:])")
def fold(values: F64, times: F64, matched: I32, parts: Mask, record: F64, filled: Mask) -> int:
    """Join lines that each give part of a record, in place. Returns how many rows are complete.

    parts (shapes, columns) marks what each shape gives; one that gives nothing there is a whole row. The
    open `record`, with its time last, ends when it has all the parts, when one comes again, or at a blank line.
    """
    count = wanted = 0
    for column in range(len(filled)):
        given = False
        for shape in range(len(parts)):
            given |= parts[shape, column]
        wanted += given
    line = np.empty(len(record))
    for i in range(len(values)):
        part, size, held, repeated = parts[matched[i] % AFTER_BLANK], 0, 0, False
        for column in range(len(filled)):
            line[column] = values[i, column]
            size, held, repeated = (
                size + part[column],
                held + filled[column],
                repeated | (part[column] & filled[column]),
            )
        line[-1] = times[i]
        if size == 0 or (size == wanted and held == 0):
            _put(line, values, times, count)
            count += 1
            continue
        repeated |= matched[i] >= AFTER_BLANK and held > 0
        if repeated:
            _put(record, values, times, count)
            count, held = count + 1, 0
        for column in range(len(filled)):
            filled[column] = part[column] or (held > 0 and filled[column])
            record[column] = line[column] if part[column] or held == 0 else record[column]
        record[-1] = line[-1]
        if held + size == wanted and not repeated:
            _put(record, values, times, count)
            count, filled[:] = count + 1, False
    return count
