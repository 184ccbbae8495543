"""The JSON encoding, turned into the messages that a msgpack uplink would have sent."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from edge.batch import MAX_CHANNELS, Channel, Kind, Quality
from edge.summary import (
    Alarm,
    EventUse,
    Explanation,
    ModeInfo,
    Modes,
    ModeUse,
    Selection,
    Statistics,
    Summary,
    Trait,
)
from gateway.messages import encoding, wire
from gateway.messages.catalog import Catalog
from gateway.messages.notices import Alert, Origin, Report


class _Channel(Struct):
    kind: Kind
    unit: str
    count: wire.Count
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    words: dict[str, int] = {}
    last: float | None = None
    increase: float = 0.0
    missing_codes: dict[float, int] = {}


class _Mode(Struct):
    id: int
    name: str
    new: bool
    rows: int
    seconds: float
    entries: int
    drift: float
    shifts: dict[str, float]
    traits: tuple[Trait, ...]


class _Event(Struct):
    count: int
    onsets: int
    active: bool
    explanation: Explanation | None


class _Document(Struct, tag_field="kind"):
    version: Literal[1]
    gateway: str


class _Status(_Document, tag="status"):
    online: bool
    delivered: list[tuple[int, int]] = []


class _Alert(_Document, tag="alert"):
    id: str
    epoch: int
    clock_trusted: bool
    node: str
    time: float
    what: Literal["event", "unknown", "mode"]
    name: str
    features: tuple[str, ...]


class _Summary(_Document, tag="summary"):
    epoch: int
    clock_trusted: bool
    windows: tuple[int, int]
    node: str
    start: float
    end: float
    rows: int
    rejected: int
    missing_frames: int
    silent_s: float
    stuck: tuple[str, ...]
    channels: Annotated[dict[str, _Channel], Meta(max_length=MAX_CHANNELS)]
    learning: bool
    modes: list[_Mode]
    current_mode: int | None
    mode_changes: int
    selected: tuple[str, ...]
    selection: dict[str, Any] | None
    events: dict[str, _Event]


_Any = _Status | _Alert | _Summary
_DECODER = msgspec.json.Decoder(list[_Any] | _Any)


def from_json(data: bytes) -> Iterator[wire.Single]:
    """One document or an array of them or, as a file uplink writes them, one on each line."""
    for each in _DECODER.decode_lines(data):
        for document in each if isinstance(each, list) else [each]:
            yield from (msgspec.msgpack.decode(message, type=wire.Single) for message in _encoded(document))


def _encoded(document: _Any) -> list[bytes]:
    if isinstance(document, _Status):
        status = wire.StatusMessage(
            version=1, gateway=document.gateway, online=document.online, delivered=document.delivered
        )
        return [msgspec.msgpack.encode(status)]
    origin = Origin(document.gateway, document.epoch, document.clock_trusted)
    if isinstance(document, _Alert):
        alarm = Alarm(document.node, document.time, document.what, document.name, document.features)
        return [encoding.encode_alert(Alert(origin, int(document.id.rpartition("/a")[2]), alarm))]
    with np.errstate(all="ignore"):
        catalog = Catalog.of(summary := _summary(document))
        report = Report(origin, *document.windows, catalog, summary)
        return [*encoding.encode_catalog(origin.gateway, catalog), encoding.encode_report(report)]


def _summary(given: _Summary) -> Summary:
    channels, modes = given.channels.items(), given.modes
    moments = [
        [each.count, each.min or 0, each.max or 0, each.mean or 0, (each.std or 0) ** 2 * each.count]
        for _, each in channels
    ]
    codes = tuple((name, *code) for name, each in channels for code in each.missing_codes.items())
    return Summary(
        given.node,
        given.start,
        given.end,
        given.rows,
        tuple(Channel(name, each.unit, each.kind, tuple(each.words)) for name, each in channels),
        Statistics(np.array(moments, float).reshape(-1, 5).T, {name: each.words for name, each in channels}),
        Quality(given.rejected, given.missing_frames, given.silent_s, codes),
        Modes(
            given.learning,
            tuple(ModeInfo(each.id, each.name, not each.new, each.traits) for each in modes),
            tuple(
                ModeUse(each.id, each.rows, each.seconds, each.entries, each.drift, each.shifts)
                for each in modes
            ),
            given.current_mode,
            given.mode_changes,
        ),
        tuple(
            EventUse(name, each.count, each.onsets, each.active, each.explanation)
            for name, each in given.events.items()
        ),
        msgspec.convert(given.selection | {"channels": given.selected}, Selection)
        if given.selection
        else None,
        given.stuck,
        {name: (each.last, each.increase) for name, each in channels if each.last is not None},
    )
