"""Reads messages back, and puts the names from their catalogs into them."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np

from edge.batch import Channel, Quality
from edge.summary import (
    Alarm,
    EventUse,
    Explanation,
    Item,
    ModeInfo,
    Modes,
    ModeUse,
    Selection,
    Statistics,
    Summary,
    Trait,
)
from gateway.messages import values, wire
from gateway.messages.catalog import Catalog
from gateway.messages.documents import Document, alert_document, report_document, status_document
from gateway.messages.notices import Alert, Origin, Report

_Key = tuple[str, int]  # a gateway, and the id of one of its catalogs


class MessageError(ValueError):
    pass


class MessageReader:
    """Give it unpacked messages in any order. A summary that comes before its catalog waits for it."""

    def __init__(self) -> None:
        self.waiting: dict[_Key, list[wire.SummaryMessage]] = defaultdict(list)
        self._catalogs: dict[_Key, Catalog] = {}
        self._parts: dict[tuple[_Key, int], dict[int, str]] = defaultdict(dict)

    def read(self, unpacked: object) -> list[Document]:
        """The summaries and alerts that this message completes."""
        version = unpacked.get("v") if isinstance(unpacked, dict) else None
        if isinstance(version, int) and version > wire.VERSION:
            raise MessageError(
                f"it is of version {version}, and this Lampyr reads version {wire.VERSION}; upgrade"
            )
        try:
            message = msgspec.convert(unpacked, wire.Single | wire.Bundle)
            singles = message.messages if isinstance(message, wire.Bundle) else [message]
            return [document for single in singles for document in self._read(single)]
        except (msgspec.DecodeError, LookupError, ValueError) as error:
            raise MessageError(f"it is not a Lampyr message: {error}") from error

    def _read(self, message: wire.Single) -> Iterator[Document]:
        if isinstance(message, wire.AlertMessage):
            alarm = Alarm(message.node, message.time, message.what, message.name, tuple(message.features))
            yield alert_document(Alert(_origin(message), message.number, alarm))
            return
        if isinstance(message, wire.StatusMessage):
            yield status_document(message.gateway, message.online, message.delivered)
            return
        key = message.gateway, message.catalog
        if isinstance(message, wire.SummaryMessage):
            self.waiting[key].append(message)
        elif body := message.body or self._assembled(key, message.part):
            self._catalogs[key] = catalog_of(body)
        if key in self._catalogs:
            yield from (document_of(each, self._catalogs[key]) for each in self.waiting.pop(key, []))

    def _assembled(self, key: _Key, part: tuple[int, int, str] | None) -> wire.CatalogBody | None:
        if part is None:
            raise ValueError("a catalog has neither a body nor a part")
        number, total, text = part
        parts = self._parts[key, total]
        parts[number] = text
        if len(parts) < total:
            return None
        del self._parts[key, total]
        return msgspec.json.decode("".join(parts[at] for at in range(total)), type=wire.CatalogBody)


def _origin(message: wire.SummaryMessage | wire.AlertMessage) -> Origin:
    return Origin(message.gateway, message.epoch, not message.flags & wire.UNTRUSTED_CLOCK)


def catalog_of(body: wire.CatalogBody) -> Catalog:
    channels = tuple(Channel(row.name, row.unit, row.kind, row.words) for row in body.channels)
    modes = tuple(
        ModeInfo(
            row.id,
            row.name,
            row.accepted,
            tuple(Trait(channels[at].name, *place) for at, *place in row.traits),
        )
        for row in body.modes
    )
    return Catalog(
        body.node,
        channels,
        tuple(row.decimals for row in body.channels),
        tuple(body.events),
        modes,
        body.label,
    )


def document_of(message: wire.SummaryMessage, catalog: Catalog) -> Document:
    document = report_document(report_of(message, catalog))
    for name, (_, numbers) in numbers_of(message, catalog).items():
        document["channels"][name] |= zip(("min", "max", "mean", "std", "precision"), numbers)
    return document | {"cut_short": bool(message.flags & wire.CUT_SHORT)}


def numbers_of(message: wire.SummaryMessage, catalog: Catalog) -> dict[str, tuple[int, values.Numbers]]:
    """The count and the numbers of each channel that has any, just as they were sent."""
    missing, sent, found, place = dict(message.missing), message.values, {}, 0
    for at in range(len(catalog.channels)) if message.columns is None else message.columns:
        channel, count = catalog.channels[at], message.rows - missing.get(at, 0)
        if count and channel.kind != "word":
            found[channel.name] = count, values.from_wire(sent[place : place + 4], catalog.decimals[at])
            place += 4
    return found


def report_of(message: wire.SummaryMessage, catalog: Catalog) -> Report:
    """Of the channels' statistics it has only the counts and the words; `numbers_of` gives the rest."""
    names = [channel.name for channel in catalog.channels]
    columns = range(len(names)) if message.columns is None else message.columns
    statistics = _statistics(message, catalog, list(columns))
    uses = tuple(
        ModeUse(
            row.id,
            row.rows,
            row.seconds,
            row.entries,
            row.drift / 10,
            {names[at]: shift for at, shift in row.shifts},
        )
        for row in message.uses
    )
    events = {name: EventUse(name) for name in catalog.events}
    events |= {
        catalog.events[row.event]: _event(row, catalog.events[row.event], names) for row in message.events
    }
    summary = Summary(
        catalog.node,
        message.start,
        round(message.start + message.seconds, 3),
        message.rows,
        tuple(catalog.channels[at] for at in columns),
        statistics,
        Quality(
            *message.losses or (0, 0, 0),
            codes=tuple((names[at], code, count) for at, code, count in message.codes),
        ),
        Modes(bool(message.flags & wire.LEARNING), catalog.modes, uses, message.current, message.changes),
        tuple(events.values()),
        _selection(message.selection, names, catalog.label) if message.selection else None,
        tuple(names[at] for at in message.stuck),
        {names[at]: (last, increase) for at, last, increase in message.counters},
    )
    first = message.last if message.first is None else message.first
    return Report(_origin(message), first, message.last, catalog, summary)


def _statistics(message: wire.SummaryMessage, catalog: Catalog, columns: list[int]) -> Statistics:
    moments, words = np.zeros((5, len(columns))), {}
    missing, tallies = dict(message.missing), message.words[::-1]
    for place, at in enumerate(columns):
        channel, moments[0, place] = catalog.channels[at], message.rows - missing.get(at, 0)
        if moments[0, place] and channel.kind == "word":
            words[channel.name] = {word: count for word, count in zip(channel.words, tallies.pop()) if count}
    return Statistics(moments, words)


def _selection(row: wire.SelectionRow, names: list[str], label: str | None) -> Selection:
    channels, pair = tuple(names[at] for at in row.channels), (str(row.first), str(row.second))
    return Selection(channels, row.error / 1000, pair, row.hardest_error / 1000, label)


def _event(row: wire.EventRow, name: str, names: list[str]) -> EventUse:
    if row.items is None:
        return EventUse(name, row.rows, row.onsets, row.active)
    items = tuple(
        Item(
            names[item.channel],
            item.state,
            item.with_event / 100,
            item.without_event / 100,
            item.limit,
            item.before,
        )
        for item in row.items
    )
    together = np.diag([item.with_event for item in items] if row.together or len(items) == 1 else [])
    together[np.tril_indices_from(together, -1)] = np.array(row.together) / 100
    shares = tuple(map(tuple, np.maximum(together, together.T).tolist()))
    return EventUse(
        name, row.rows, row.onsets, row.active, Explanation(row.all_onsets, row.at_onset, items, shares)
    )
