"""The ways that boards print a row."""

import csv
import io
import json
import re
from collections.abc import Callable

from firmware_sim.scenario import Scenario, Value

Dialect = Callable[[Scenario, dict[str, Value]], str]  # a row by name, None where missing, to its lines


_compact = json.JSONEncoder(separators=(",", ":")).encode


def csv_line(cells: list[Value]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(map(_shown, cells))
    return line.getvalue()


def _shown(value: Value) -> Value:
    return "nan" if value is None else value


def _labels(scenario: Scenario, row: dict[str, Value], form: str) -> list[str]:
    units = [f" {channel.unit}".rstrip() for channel in scenario.channels]
    return [form.format(name, _shown(value)) + unit for (name, value), unit in zip(row.items(), units)]


def _influx(scenario: Scenario, row: dict[str, Value]) -> str:
    def escaped(name: str) -> str:
        return re.sub(r"([ ,=])", r"\\\1", name)

    fields = [f"{escaped(name)}={json.dumps(value)}" for name, value in row.items() if value is not None]
    return f"{escaped(scenario.name)} {','.join(fields)}"


DIALECTS: dict[str, Dialect] = {
    "json": lambda _, row: _compact(row),
    "csv": lambda _, row: csv_line(list(row.values())),  # under a header, which is printed at each boot
    "numbers": lambda _, row: " ".join(str(_shown(value)) for value in row.values()),
    "plotter": lambda _, row: "\t".join(f"{name}:{_shown(value)}" for name, value in row.items()),
    "labelled": lambda scenario, row: "  ".join(_labels(scenario, row, "{}: {}")),
    "lines": lambda scenario, row: "\r\n".join([*_labels(scenario, row, "{} = {}"), ""]),
    "influx": _influx,
}
