"""Matches lines of text against known shapes, and parses the values in them.

A shape is a list of steps. Each step is some literal text followed by one value; the last has no value.
"""

from typing import Any

import numpy as np

from kernels.arrays import F64, I32, I64, U8, Mask
from kernels.loading import helper, kernel
from kernels.parsing import (
    LF,
    POWERS,
    QUOTE,
    SECOND,
    SPACE,
    TAB,
    ends_line,
    named_value,
    read_number,
    read_stamp,
    text_end,
)
from kernels.scalars import byte, i64, le64, unsigned

# Columns of `steps`. STOP is the byte that ends a value, and IN_TABLE allows quotes, padding and empty
# cells. OPTION is a number's decimal mark plus 256 times the first byte of its thousands separator, or the
# order of a stamp's parts as octal digits, lowest first.
TEXT_START, TEXT_END, KIND, COLUMN, STOP, IN_TABLE, OPTION = range(7)
FINISH, WORD, STAMP, SKIP, NUMBER, LENIENT = range(6)  # LENIENT is a number, or text that stands for none
# Entries of `cursor`. LINES counts the lines that matched, and BREAKS the line feeds since the last.
# The last four describe a NEW_WORD.
POSITION, ROWS, SHAPE, LINES, BREAKS, WORD_COLUMN, WORD_HASH, WORD_START, WORD_END = range(9)
# Columns of `points`: how many decimals a column has had, in how many values running; the last; doubts since.
DECIMALS, STREAK, LATEST, DOUBTS = range(4)
AFTER_BLANK = 1 << 16  # added to a row's shape if a blank line came before it
DONE, FULL, UNKNOWN_LINE, NEW_WORD = range(4)


@helper()
def _lost_its_point(value: float, decimals: int, points: F64, column: Any) -> bool:
    """Whether 2304 is 23.04, in a column that has long had two decimals. A real spike would have them too."""
    usual, streak = i64(points[column, DECIMALS]), i64(points[column, STREAK])
    # A printer that drops zeros also gives one decimal for a while, so that takes longer to believe.
    if (decimals == 0) & (usual > 0) and streak >= (10 if usual > 1 else 80) and points[column, DOUBTS] < 3:
        latest, restored = points[column, LATEST], value / POWERS[min(usual, 308)]
        near = abs(restored - latest) < abs(latest) / 2 + (abs(restored) >= 1)
        if near and abs(value) >= 10 and abs(restored - latest) < abs(value - latest) / 8:
            points[column, DOUBTS] += 1
            return True
    if decimals >= 0:
        points[column, DECIMALS], points[column, STREAK] = decimals, streak * (decimals == usual) + 1
    points[column, LATEST], points[column, DOUBTS] = value, 0
    return False


@helper()
def _word(data: U8, start: int, end: int, column: int, words: I64, cursor: I64) -> float:
    """The word's place in the column's vocabulary. A word that needs a place is noted in the cursor."""
    after, value = named_value(data, start, 0)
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
def _skip_blanks(data: U8, at: int, stop: int) -> int:
    while byte(data, at) == SPACE or (byte(data, at) == TAB != stop):
        at += 1
    return at


@helper()
def _starts_with(data: U8, at: int, text: U8, start: int, end: int) -> bool:
    """Whether text[start:end], which holds no line end, comes at `at`."""
    if end - start >= 8 and at + end - start <= len(data):  # by eights, of which the last may overlap
        while end - start > 8:
            if le64(data, at) != le64(text, start):
                return False
            at, start = at + 8, start + 8
        return bool(le64(data, at + end - start - 8) == le64(text, end - 8))
    while start < end and byte(data, at) == byte(text, start):
        at, start = at + 1, start + 1
    return start == end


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
        if not _starts_with(data, at, text, spec[TEXT_START], spec[TEXT_END]):
            return -1, seconds
        at += spec[TEXT_END] - spec[TEXT_START]
        kind, stop, in_table = spec[KIND], i64(spec[STOP]), spec[IN_TABLE] > 0
        if kind == FINISH:
            while byte(data, at) in (SPACE, TAB, 0):
                at += 1
            return at if ends_line(byte(data, at)) else -1, seconds
        at = _skip_blanks(data, at, stop)
        quoted = in_table and byte(data, at) == QUOTE
        at += quoted
        start, until = at, QUOTE if quoted else stop
        if kind < NUMBER:
            at = text_end(data, at, until, in_table)
            if at > start and kind == WORD:
                row[spec[COLUMN]] = _word(data, start, at, spec[COLUMN], words, cursor)
            elif at > start and kind == STAMP:
                part = read_stamp(data, start, at, spec[OPTION], parts)
                seconds = part + seconds if seconds == seconds else part
                at = at if part == part else -1
        elif not (in_table and (byte(data, at) == until or ends_line(byte(data, at)))):
            column = unsigned(spec[COLUMN])
            at, row[column], decimals = read_number(
                data, _skip_blanks(data, at, stop) if quoted else at, spec[OPTION], until
            )
            if at >= 0 and _lost_its_point(row[column], decimals, points, column):
                return -1, seconds
            if kind == LENIENT and at < 0:
                at = text_end(data, start, until, in_table)
        if at < 0:
            return -1, seconds
        if in_table and (quoted or byte(data, at) != stop or stop == SPACE):
            if quoted:
                at = _skip_blanks(data, at, stop)
                if byte(data, at) != QUOTE:
                    return -1, seconds
                at += 1
            if stop != SPACE:
                at = _skip_blanks(data, at, stop)
            elif at == start or byte(data, at) > SPACE:  # between blanks, a cell is never empty or joined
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
        while byte(data, at) in (SPACE, 0):
            at += 1
        end = _skip_blanks(data, at, 0)
        if not ends_line(byte(data, end)):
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
        cursor[BREAKS] += byte(data, end) == LF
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
