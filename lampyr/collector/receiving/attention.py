"""Keeps a node's present state, and notices the changes that someone should be told of."""

from collections.abc import Iterator

from edge.events.rule import UNKNOWN_EVENT
from gateway.messages import wire
from gateway.messages.catalog import Catalog
from lampyr.collector.storage.records import Node, Notice

CALM, DOUBTFUL, URGENT = range(3)
_OLD_S = 3600.0  # news older than this is backlog, and is told of once in as long
_LOSSY = 0.05  # of the rows


def is_latest(node: Node, message: wire.SummaryMessage, new_epoch: bool) -> bool:
    """As against one that fills a gap. A gateway with no true date has only its numbers to go by."""
    if message.epoch == node.epoch:
        return message.last > node.last_window
    if message.flags & wire.UNTRUSTED_CLOCK and new_epoch:
        return True
    return message.start + message.seconds >= min(
        node.ended_at, node.heard_at if new_epoch else node.ended_at
    )


def follow_summary(
    node: Node, message: wire.SummaryMessage, catalog: Catalog, now: float
) -> Iterator[Notice]:
    end = message.start + message.seconds
    happening = {catalog.events[row.event]: row for row in message.events}
    for name, row in happening.items():
        features = [f"{catalog.channels[item.channel].name}:{item.state}" for item in row.items or ()]
        yield from _begin(node, name, message.start, features, now)
    for name, state in node.events.items():
        if name not in happening and state.get("since", end) < end and message.rows:
            del state["since"]
            if not state.pop("quietly", False):
                yield _about(node, name, "ended", message.start, [])
    if node.stale != (stale := not message.rows):
        yield Notice(message.start, node.gateway, node.name, "node_stale" if stale else "node_back")
    node.epoch, node.last_window, node.ended_at, node.stale = message.epoch, message.last, end, stale
    node.window_s = message.seconds if message.first is None else node.window_s
    node.mode = message.current
    for info in catalog.modes:
        if info.name or str(info.id) in node.mode_names:
            node.mode_names.setdefault(str(info.id), {})["gateway"] = info.name
    concerns = _concerns(message, catalog)
    node.concerns, node.urgency = list(concerns), max(concerns.values(), default=CALM)
    node.urgency = URGENT if active_events(node) or stale else node.urgency


def follow_alert(node: Node, message: wire.AlertMessage, now: float) -> Iterator[Notice]:
    if message.what == "mode":
        state = node.events.setdefault(f"mode {message.name}", {})
        if now - state.get("told", 0) > _OLD_S:
            state["told"] = now
            yield Notice(message.time, node.gateway, node.name, "new_mode", message.name, message.features)
    elif message.time >= node.ended_at - 0.5 or message.epoch != node.epoch:  # or its summary has told of it
        yield from _begin(node, message.name, message.time, message.features, now)
        node.urgency = URGENT


def active_events(node: Node) -> list[str]:
    return [name for name, state in node.events.items() if "since" in state]


def _begin(node: Node, name: str, time: float, features: list[str], now: float) -> Iterator[Notice]:
    """An event is on until a whole window passes without it, so one that chatters is told of once."""
    state = node.events.setdefault(name, {})
    if "since" not in state:
        state["since"], state["quietly"] = time, now - time > _OLD_S > now - state.get("told", 0)
        if not state["quietly"]:
            state["told"] = now
            yield _about(node, name, "started", time, features)


def _about(node: Node, event: str, change: str, time: float, features: list[str]) -> Notice:
    kind = f"{'unknown' if event == UNKNOWN_EVENT else 'event'}_{change}"
    return Notice(time, node.gateway, node.name, kind, event, features)


def _concerns(message: wire.SummaryMessage, catalog: Catalog) -> dict[str, int]:
    found, used = {}, {use.id for use in message.uses}
    if any(not info.accepted and info.id in used for info in catalog.modes):
        found["new mode"] = URGENT
    if message.stuck:
        found[f"stuck: {', '.join(catalog.channels[at].name for at in message.stuck[:3])}"] = DOUBTFUL
    if dead := [
        catalog.channels[at].name
        for at, count in message.missing
        if count == message.rows > 0 and catalog.channels[at].kind != "peak"
    ]:
        found[f"no value: {', '.join(dead[:3])}"] = DOUBTFUL
    if drifted := [catalog.channels[at].name for use in message.uses for at, _ in use.shifts]:
        found[f"drifting: {', '.join(list(dict.fromkeys(drifted))[:3])}"] = DOUBTFUL
    if message.losses and max(message.losses[:2]) > _LOSSY * message.rows:
        found["losing readings"] = DOUBTFUL
    if message.flags & wire.UNTRUSTED_CLOCK:
        found["clock not set"] = CALM
    if message.flags & wire.LEARNING:
        found["learning"] = CALM
    return found
