"""Finds the separator, the header and the kind of each column in lines of a table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edge.batch import MAX_WORDS
from gateway.decoding.names import clean, distinct
from gateway.decoding.text import stamps
from gateway.decoding.text.shape import Field, Shape, is_missing, is_number
from kernels import lines

_SEPARATORS = (b"\t", b";", b"|", b",", b" ")  # the later ones are the likelier to occur inside a cell
_UNIT = re.compile(r"\[(.+)\]$")
Row = list[bytes]


@dataclass(frozen=True)
class Table:
    shape: Shape
    first_row: int  # among the lines given
    headings: range  # the lines of names and units

    @property
    def rank(self) -> tuple[bool, bool]:
        """A reading with several columns, and none of them loose text, is the likeliest."""
        fields = self.shape.fields
        return all(each.kind != lines.WORD for each in fields) and len(fields) > 1, len(fields) > 1


def find_table(text: Sequence[bytes], least_rows: int) -> Table | None:
    """The table that most of the lines belong to, if it has `least_rows` rows or more."""
    separators = [each for each in _SEPARATORS if each == b" " or any(each in line for line in text)]
    found = [table for separator in separators if (table := _read(text, separator, least_rows))]
    return max(found, key=lambda table: table.rank, default=None)


def _read(text: Sequence[bytes], separator: bytes, least_rows: int) -> Table | None:
    rows = [_cells(line, separator) for line in text]
    widths = Counter(len(row) for row in rows if any(map(_is_numeric, row)))
    if not widths:
        return None
    width = max(widths, key=lambda width: (widths[width], width))
    candidates = [at for at, row in enumerate(rows) if len(row) == width and any(map(_is_numeric, row))]
    columns = list(zip(*(rows[at] for at in candidates)))
    fields = _dated_once([_field(column) for column in columns])
    fitting = [at for at in candidates if all(map(_fits, fields, rows[at]))]
    if len(fitting) < least_rows or 2 * len(fitting) <= sum(map(any, rows[fitting[0] :])):
        return None
    headings = _headings(rows[: fitting[0]], fields)
    numeric = sum(each.kind in (lines.NUMBER, lines.STAMP) and each.proven for each in fields)
    if not any(each.kind == lines.NUMBER and each.proven for each in fields) or (
        not headings and 2 * numeric < width
    ):
        return None  # prose with a number in it
    fields = _named(fields, [rows[at] for at in headings])
    before = separator.strip(b" ")
    fields = [replace(each, before=before if at else b"") for at, each in enumerate(fields)]
    return Table(Shape(tuple(fields), b"", separator), fitting[0], headings)


def _cells(line: bytes, separator: bytes) -> Row:
    if separator == b" ":
        line = line.replace(b"\t", b" ").strip()
    # Latin-1 maps bytes to characters one to one, so the cells come back as the same bytes.
    cells = next(
        csv.reader([line.decode("latin-1")], delimiter=separator.decode(), skipinitialspace=True), []
    )
    return [cell.encode("latin-1").strip() for cell in cells]


def _is_numeric(cell: bytes) -> bool:
    return bool(is_number(cell.replace(b",", b".")))


def _field(column: Sequence[bytes]) -> Field:
    cells = [cell for cell in column if not is_missing(cell)]
    if 2 * sum(map(_is_numeric, cells)) >= len(cells):
        mark = b"," if any(b"," in cell and _is_numeric(cell) for cell in cells) else b"."
        return Field(b"", lines.NUMBER, option=mark[0], proven=bool(cells))
    if 2 * sum(bool(stamps.is_stamp(cell)) for cell in cells) > len(cells):
        return Field(b"", lines.STAMP, option=stamps.order_of(cells))
    serial_numbers = len(set(cells)) > MAX_WORDS
    return Field(b"", lines.SKIP if serial_numbers else lines.WORD)


def _dated_once(fields: list[Field]) -> list[Field]:
    """Keep the first stamp, and a time of day that follows a date. Settle the empty columns' decimal mark."""
    dates = [at for at, each in enumerate(fields) if each.kind == lines.STAMP]
    kept = dates[:2] if len({stamps.has_date(fields[at].option) for at in dates[:2]}) == 2 else dates[:1]
    return [
        replace(each, kind=lines.SKIP) if at in dates and at not in kept else each
        for at, each in enumerate(fields)
    ]


def _fits(field: Field, cell: bytes) -> bool:
    if field.kind == lines.STAMP:
        return not cell or bool(stamps.is_stamp(cell))
    return field.kind != lines.NUMBER or _is_numeric(cell) or bool(is_missing(cell))


def _headings(above: list[Row], fields: list[Field]) -> range:
    """The line of names just above the data, or the two lines of names and units."""
    filled = sum(each.proven for each in fields)

    def heads(row: Row) -> bool:
        return filled - 1 <= len(row) <= len(fields) + 1 and 2 * sum(map(bool, row)) >= filled

    last = next((at for at in reversed(range(len(above))) if any(above[at])), None)
    if last is None:
        return range(0)
    short_cells = all(len(cell) <= 10 for cell in above[last])
    if (
        last
        and filled > 2
        and heads(above[last - 1])
        and len(above[last]) == len(above[last - 1])
        and short_cells
    ):
        return range(last - 1, last + 1)
    return range(last, last + 1) if heads(above[last]) and not _is_cut_row(above[last]) else range(0)


def _is_cut_row(row: Row) -> bool:
    return 2 * sum(map(_is_numeric, row)) >= len(row)


def _named(fields: list[Field], headings: list[Row]) -> list[Field]:
    names, units = ([clean(cell) for cell in row] for row in [*headings, [], []][:2])
    if names:
        names[0] = names[0].lstrip("# ")
    if len(names) == len(fields) - 1 and names and fields[-1].proven:  # each row starts with its own number
        names.insert(0, "")
    names += [""] * (len(fields) - len(names))
    units += [""] * (len(fields) - len(units))
    named = []
    for at, (field, given, name, unit) in enumerate(zip(fields, names, distinct(names), units)):
        unwanted = not given and (not field.proven or (at == 0 and any(names) and field.kind != lines.STAMP))
        bracketed = _UNIT.search(name)
        unit = unit.strip("[]()") or (bracketed[1] if bracketed else "")
        named.append(replace(field, kind=lines.SKIP if unwanted else field.kind, name=name, unit=unit))
    return named
