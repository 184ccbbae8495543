"""Turns a payload into messages that are safe to store, or says why it cannot."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import msgpack
import msgspec

from gateway.host.identity import NAME
from gateway.messages import wire
from gateway.messages.catalog import Catalog
from gateway.messages.decoding import catalog_of, numbers_of
from lampyr.collector.receiving.plain import from_json
from lampyr.collector.storage.digest import Digest

MAX_PAYLOAD_BYTES = 1 << 20
MAX_MESSAGES = 10_000  # in one payload
_LAST_DATE = 2**33  # the year 2242
_LARGEST = 1e300  # so that sums of values stay finite
_CONTROL = re.compile(rb"\\u00[01]|(?<!\\)(?:\\\\)*\\[bfnrt]|\x7f|\xc2[\x80-\x9f]")  # as JSON spells them
_DECODER = msgspec.msgpack.Decoder(wire.Single | wire.Bundle)


class Refusal(ValueError):
    """The reason is safe to log and to send back."""

    def __init__(self, reason: object) -> None:
        super().__init__("".join(each if each.isprintable() else "?" for each in str(reason)[:200]))


@dataclass(frozen=True)
class Payload:
    messages: list[wire.Single]
    via: str
    retained: bool = False  # an old status, which the broker hands to each new subscriber


def read_payload(data: bytes) -> list[wire.Single]:
    if len(data) > MAX_PAYLOAD_BYTES:
        raise Refusal(f"it is larger than the limit of {MAX_PAYLOAD_BYTES:,} bytes")
    try:
        messages = list(from_json(data) if data.lstrip()[:1] in (b"[", b"{") else _from_msgpack(data))
    except (
        ValueError,
        LookupError,
        ArithmeticError,
        TypeError,
        RecursionError,
        msgpack.UnpackException,
        msgspec.DecodeError,
    ) as error:
        newer = "; is it from a newer Lampyr?" * bool(re.search(r"\.(v|version)`$", str(error)))
        raise Refusal(f"it is not a Lampyr message: {error or 'it is not msgpack'}{newer}") from error
    if not 0 < len(messages) <= MAX_MESSAGES:
        raise Refusal(f"a payload holds 1 to {MAX_MESSAGES:,} messages")
    for message in messages:
        _check(message)
    return messages


def checked_catalog(body: wire.CatalogBody) -> Catalog:
    _check_text(body)
    if len({row.name for row in body.channels}) < len(body.channels):
        raise Refusal("a catalog names a channel twice")
    try:
        return catalog_of(body)
    except IndexError as error:
        raise Refusal("a catalog's mode names a channel that it lacks") from error


def digest_of(message: wire.SummaryMessage, catalog: Catalog, size: int) -> Digest:
    """Raises Refusal if the summary does not fit its catalog."""
    _check_fit(message, catalog)
    try:
        numbers = numbers_of(message, catalog)
    except ValueError as error:
        raise Refusal("a summary has too few values for its catalog") from error
    channels = {name: (count, low, mean, high) for name, (count, (low, high, mean, _, _)) in numbers.items()}
    return Digest(
        message.start,
        message.start + message.seconds,
        1,
        message.rows,
        *message.losses or (0, 0, 0),
        size,
        channels,
        {str(use.id): use.rows for use in message.uses},
        {
            catalog.events[row.event]: (row.onsets, row.rows, message.start)
            for row in message.events
            if row.rows
        },
    )


def _from_msgpack(data: bytes) -> Iterator[wire.Single]:
    """One message or bundle or, as a file uplink writes them, several in a row."""
    unpacker, start = msgpack.Unpacker(), 0
    unpacker.feed(data)
    while start < len(data):
        unpacker.skip()
        message = _DECODER.decode(data[start : (start := unpacker.tell())])
        yield from message.messages if isinstance(message, wire.Bundle) else [message]


def _check(message: wire.Single) -> None:
    if not NAME.fullmatch(message.gateway):
        raise Refusal("a gateway's name is up to 32 letters, digits, dots, dashes and underscores")
    if isinstance(message, wire.SummaryMessage):
        if not 0 <= message.start <= message.start + message.seconds < _LAST_DATE:
            raise Refusal("a summary's time is no date")
        if (message.first or 0) > message.last:
            raise Refusal("a summary's windows run backwards")
    elif isinstance(message, wire.AlertMessage):
        _check_text(message)
        if not 0 <= message.time < _LAST_DATE or len(message.features) > 64:
            raise Refusal("an alert's time is no date, or it has over 64 features")
    elif isinstance(message, wire.CatalogMessage):
        if message.body:
            checked_catalog(message.body)
        elif not (message.part and message.part[0] < message.part[1] <= MAX_MESSAGES):
            raise Refusal("a catalog has neither a body nor a sound part")


def _check_text(value: object) -> None:
    if _CONTROL.search(msgspec.json.encode(value)):
        raise Refusal("a name holds a control character")


def _check_fit(message: wire.SummaryMessage, catalog: Catalog) -> None:
    channels, selection = catalog.channels, message.selection
    named = [
        *(message.columns or ()),
        *message.stuck,
        *(selection.channels if selection else ()),
        *(each[0] for each in (*message.missing, *message.counters, *message.codes)),
        *(at for use in message.uses for at, _ in use.shifts),
        *(item.channel for row in message.events for item in row.items or ()),
    ]
    if max(named, default=-1) >= len(channels) or any(
        row.event >= len(catalog.events) for row in message.events
    ):
        raise Refusal("a summary names a channel or an event that its catalog lacks")
    lacking = dict(message.missing)
    columns = range(len(channels)) if message.columns is None else message.columns
    words = sum(channels[at].kind == "word" and lacking.get(at, 0) < message.rows for at in columns)
    sizes = [(len(row.items or ()), len(row.together)) for row in message.events]
    if (
        max(lacking.values(), default=0) > message.rows
        or sum(use.rows for use in message.uses) > message.rows
        or words > len(message.words)
        or any(items > 64 or pairs not in (0, items * (items - 1) // 2) for items, pairs in sizes)
        or not -_LARGEST < min(message.values, default=0) <= max(message.values, default=0) < _LARGEST
    ):
        raise Refusal("a summary's numbers do not add up")
