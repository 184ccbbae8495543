"""`lampyr run` through pseudo-terminals, as fast as it reads, beside a tuned script that only keeps statistics."""

import time
from dataclasses import dataclass, replace
from functools import cache

from firmware_sim import Device, scenarios
from firmware_sim.dialects import DIALECTS
from tools.bench import live
from tools.bench.measure import table, target
from tools.bench.simulation import sixteen

_WINDOW_S = 10  # a sixth of the default, so that windows end while it is measured
_OPTIONS = f"--window={_WINDOW_S}s", "--learn=2000"
_BYTES = 150 << 20  # in one go
_GOES = 4


@dataclass(frozen=True)
class Stream:
    first: bytes  # from which it is learned
    body: bytes  # which is then repeated
    rows: int  # in the body


@cache
def stream(format: str, width: int = 16, node: int = 0, rows: int = 0) -> Stream:
    device = Device(replace(sixteen(7 + node, 1000, width), name=f"node{node}"), format, log=False)
    rows = rows or max(min(400_000 // width, 25_000), 2000)
    return Stream(device.run(4), device.run(rows / 1000), rows)


def _go(reader: live.Reader, streams: list[Stream]) -> float:
    """Microseconds of CPU a row."""
    repeats, before = max(_BYTES // sum(len(each.body) for each in streams), 1), reader.cpu_s
    reader.on_each(lambda at, link: [link.write(streams[at].body) for _ in range(repeats)])
    reader.settle()
    reader.sent_rows += (rows := repeats * sum(each.rows for each in streams))
    return 1e6 * (reader.cpu_s - before) / rows


def _costs(streams: list[Stream], json: list[Stream] | None = None, goes: int = _GOES) -> list[float]:
    """The gateway's, and that of only reading; then the same for the script. They take turns, to share any noise."""
    ports = len(streams)
    with (
        live.gateway(ports, _OPTIONS) as ours,
        live.peer("only_reading", ports) as reading,
        live.peer("bulk", ports) as script,
    ):
        work = [(ours, streams), (reading, streams), *([(script, json), (reading, json)] if json else [])]
        for reader, each in work:
            reader.on_each(lambda at, link, each=each: link.write(each[at].first))
        time.sleep(_WINDOW_S + 0.5)
        found = [[_go(*each) for each in work] for _ in range(goes)]
        assert ours.rows() >= ours.sent_rows, "the gateway lost rows"
    return [sum(each) / goes for each in zip(*found)]


def _beside_the_script() -> None:
    rows, least = [], {"json": 2, "binary": 6}
    for width, ports in ((16, 1), (16, 32), (2, 1), (512, 1)):
        for format in least:
            streams, json = (
                [stream(each, width, at, 2000 * (ports > 1)) for at in range(ports)]
                for each in (format, "json")
            )
            ours, our_reading, theirs, their_reading = _costs(streams, json, _GOES if width == 16 else 1)
            net = (theirs - their_reading) / max(ours - our_reading, 1e-9)
            rows.append([format, width, ports, ours, our_reading, theirs, their_reading, theirs / ours, net])
    header = "Lampyr", "Only reading", "The script, on JSON", "Only reading that", "Gross ratio", "Net ratio"
    table("lampyr run: microseconds of CPU a row", ["Format", "Channels", "Ports", *header], rows)
    for format, _, ports, *_, net in rows[:4]:
        target(f"net ratio for {format} on {ports} port(s)", net, least=least[format])


def _other_inputs() -> None:
    rows = [[format, *_costs([stream(format)], goes=1)] for format in DIALECTS]
    table("Each dialect, 16 channels: microseconds of CPU a row", ["Format", "Lampyr", "Only reading"], rows)
    rows = []
    for ports in (1, 32):
        motors = [Device(replace(scenarios.motor(), name=f"motor{at}"), log=False) for at in range(ports)]
        streams = [Stream(each.run(10), each.run(20), 20) for each in motors]
        rows.append([ports, *(round(each) for each in _costs(streams, goes=1))])
    table(
        "The motor's waveform: microseconds of CPU a second of it", ["Ports", "Lampyr", "Only reading"], rows
    )


def _length() -> None:
    rows = []
    with live.gateway(1, _OPTIONS) as reader:
        reader.links[0].write(stream("binary").first)
        for _ in range(12):
            cost = _go(reader, [stream("binary")])
            rows.append([reader.sent_rows, cost, reader.megabytes("VmRSS")])
    table(
        "A long binary stream",
        ["Rows so far", "Microseconds a row", "Resident MB"],
        [rows[at] for at in (1, 6, 11)],
    )
    early, late = (sum(row[1] for row in part) for part in (rows[2:6], rows[-4:]))
    target("cost of a late row as a share of an early one", late / early, most=1.1)


def run() -> None:
    _beside_the_script()
    _other_inputs()
    _length()
