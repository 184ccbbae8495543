"""A gateway's state: its modes, and its status."""

import time
from collections.abc import Mapping
from typing import Any

from edge.model import Model
from lampyr.reports import wording
from lampyr.reports.terminal.style import aligned, bold, loud
from lampyr.reports.wording import number


def mode_list(node: str, model: Model) -> str:
    tracker, picker = model.tracker, model.picker
    units = {each.name: f" {each.unit}".rstrip() for each in model.roster.channels}
    rows = [
        [wording.mode_name(mode.info), "" if mode.accepted else "NEW", wording.traits(mode.info, units)]
        for mode in tracker.modes
    ]
    state = "still learning" if tracker.learning else "frozen" if tracker.frozen else "learned"
    work = f"  Fits: {tracker.fits:,} of modes, {picker.refits:,} of mixtures, {picker.reuses:,} spared by the cache"
    return "\n".join([f"{bold(node)}: {state}", *aligned(rows, "<<<"), work])


def status_report(status: Mapping[str, Any]) -> str:
    head = [loud(f"Problem: {each}") for each in status["problems"]] or [bold("Healthy")]
    if status["running"]:
        head.append(
            f"{status['gateway'] or 'The gateway'} has run for {wording.duration(round(status['up_s']))}"
            + "; its clock is not synchronised" * (not status["clock_trusted"])
        )
    tables = (
        ("ports", _port, "<<>", ["Port", "", "read"]),
        ("nodes", _node, "<>>>>><", ["Node", "rows", "a second", "damaged", "missing", "heard", ""]),
        ("uplinks", _uplink, "<>>>>", ["Uplink", "windows waiting", "lost", "refused", "last delivery"]),
    )
    parts = [
        aligned([titles, *([name, *cells(each)] for name, each in status[key].items())], sides)
        for key, cells, sides, titles in tables
        if status[key]
    ]
    return "\n\n".join("\n".join(part) for part in [head, *parts])


def _port(port: Mapping[str, Any]) -> list[str]:
    return ["open" if port["open"] else "closed", wording.size(port["bytes"] or 0)]


def _node(node: Mapping[str, Any]) -> list[str]:
    rows, damaged, missing = (f"{node[key]:,}" for key in ("rows", "rejected", "missing_frames"))
    mode = "no mode" if node["mode"] is None else f"mode {node['mode']} {node['mode_name']}".strip()
    mode += ", NEW" * bool(node["new_mode"]) + ", learning" * bool(node["learning"])
    return [rows, number(node["rate_hz"]), damaged, missing, _ago(node["heard_s_ago"]), mode]


def _uplink(uplink: Mapping[str, Any]) -> list[str]:
    since_s = uplink["delivered_at"] and time.time() - uplink["delivered_at"]
    return [*(f"{uplink[key]:,}" for key in ("backlog", "lost", "refused")), _ago(since_s)]


def _ago(seconds: float | None) -> str:
    return "never" if seconds is None else f"{wording.duration(round(max(seconds, 0)))} ago"
