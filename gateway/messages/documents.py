"""Summaries and alerts as plain dictionaries with names inline: the form of every JSON output."""

import math
from dataclasses import asdict
from typing import Any

from edge.summary import EventUse, ModeInfo, ModeUse, Summary
from gateway.messages.notices import Alert, Report
from kernels.signals import COUNT, LEAST, MEAN, MOST

Document = dict[str, Any]


def summary_document(summary: Summary) -> Document:
    modes, selection, quality = summary.modes, summary.selection, summary.quality
    return {
        "node": summary.node,
        "start": summary.start if math.isfinite(summary.start) else None,
        "end": summary.end if math.isfinite(summary.end) else None,
        "rows": summary.rows,
        "rejected": quality.rejected,
        "missing_frames": quality.missing_frames,
        "silent_s": quality.silent_s,
        "stuck": list(summary.stuck),
        "channels": _channels(summary),
        "learning": modes.learning,
        "modes": [_mode(info, use, summary.rows) for info, use in modes.described],
        "current_mode": modes.current,
        "mode_changes": modes.changes,
        "unassigned": summary.unassigned,
        "selected": list(selection.channels) if selection else [],
        "selection": selection
        and {key: value for key, value in asdict(selection).items() if key != "channels"},
        "events": {event.name: _event(event) for event in summary.events},
    }


def report_document(report: Report) -> Document:
    document = summary_document(report.summary)
    return {"kind": "summary", **_identity(report), "windows": [report.first, report.last], **document}


def alert_document(alert: Alert) -> Document:
    return {"kind": "alert", **_identity(alert), **vars(alert.alarm), "features": list(alert.alarm.features)}


def status_document(gateway: str, online: bool, delivered: list[tuple[int, int]]) -> Document:
    return {"kind": "status", "version": 1, "gateway": gateway, "online": online, "delivered": delivered}


def _identity(notice: Report | Alert) -> Document:
    origin = notice.origin
    return {
        "version": 1,
        "gateway": origin.gateway,
        "id": notice.id,
        "epoch": origin.epoch,
        "clock_trusted": origin.trusted_clock,
    }


def _channels(summary: Summary) -> dict[str, Document]:
    statistics, documents = summary.statistics, {}
    columns = zip(*statistics.moments[[COUNT, LEAST, MOST, MEAN]].tolist(), statistics.deviations.tolist())
    for channel, (count, *numbers) in zip(summary.channels, columns):
        document = {
            "kind": channel.kind,
            "unit": channel.unit,
            "count": int(count),
            "missing": summary.rows - int(count),
        }
        if channel.kind == "word":
            document["words"] = statistics.words.get(channel.name, {})
        else:
            named = zip(("min", "max", "mean", "std"), numbers)
            document |= {key: number if count and math.isfinite(number) else None for key, number in named}
        document |= zip(("last", "increase"), summary.counters.get(channel.name, ()))
        if codes := {
            f"{code:g}": count for name, code, count in summary.quality.codes if name == channel.name
        }:
            document["missing_codes"] = codes
        documents[channel.name] = document
    return documents


def _mode(info: ModeInfo, use: ModeUse, rows: int) -> Document:
    return {
        "id": use.id,
        "name": info.name,
        "new": not info.accepted,
        "share": use.rows / max(rows, 1),
        "rows": use.rows,
        "seconds": use.seconds,
        "entries": use.entries,
        "drift": use.drift,
        "shifts": use.shifts,
        "traits": [vars(trait) for trait in info.traits],
    }


def _event(event: EventUse) -> Document:
    found = event.explanation
    document = {"count": event.rows, "onsets": event.onsets, "active": event.active}
    return document | {
        "features": [item.name for item in found.items] if found else [],
        "explanation": found and asdict(found),
    }
