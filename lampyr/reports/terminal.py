"""Summaries as text for a terminal."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC
from typing import Any

import click

from edge.events.rule import UNKNOWN_EVENT
from edge.model import Model
from edge.summary import Alarm, Summary
from kernels.signals import COUNT, LEAST, MEAN, MOST
from lampyr.reports import wording
from lampyr.reports.wording import number, percent

_MAX_CHANNELS = 64


def report(summary: Summary, live: bool = False) -> str:
    """All that the summary says. A `live` one is from a gateway, in local time; a file's times are as written."""
    head = [
        f"{_bold(summary.node)}: {wording.extent(summary, None if live else UTC)}",
        *(f"  {_loud(each)}" for each in wording.troubles(summary)),
    ]
    parts = [head, *(list(part(summary)) for part in (_channels, _modes, _events, _selection))]
    if live and any(not info.accepted for info, _ in summary.modes.described):
        parts[2].append("  If a new mode is normal, say so with: lampyr modes accept ID")
    return "\n\n".join("\n".join(part) for part in parts if part)


def headline(summary: Summary) -> str:
    """The summary in one line."""
    said = [
        _loud("NEW ") * (not info.accepted) + f"{wording.mode_name(info)} {percent(use.rows / summary.rows)}"
        for info, use in summary.modes.described
    ]
    for event in summary.events:
        if event.rows:
            causes = ", ".join(item.name for item in event.explanation.items[:2]) if event.explanation else ""
            name = (
                "UNKNOWN BEHAVIOUR"
                if event.name == UNKNOWN_EVENT
                else f"{event.name} x{max(event.onsets, 1)}"
            )
            said.append(_loud(name) + (f" with {causes}" if causes else ""))
    said += [_loud(each) for each in wording.troubles(summary)]
    return ("learning: " if summary.modes.learning else "") + ("  ".join(said) or "too few rows so far")


def alarm_line(alarm: Alarm) -> str:
    what = {
        "event": f"{alarm.name} began",
        "unknown": "unknown behaviour",
        "mode": f"in the NEW mode {alarm.name}",
    }
    features = f" ({', '.join(alarm.features)})" if alarm.features else ""
    return _loud(f"{wording.moment(alarm.time, None)} {alarm.node}: {what[alarm.what]}{features}")


def mode_list(node: str, model: Model) -> str:
    tracker, picker = model.tracker, model.picker
    units = {each.name: f" {each.unit}".rstrip() for each in model.roster.channels}
    rows = [
        [wording.mode_name(mode.info), "" if mode.accepted else "NEW", wording.traits(mode.info, units)]
        for mode in tracker.modes
    ]
    state = "still learning" if tracker.learning else "frozen" if tracker.frozen else "learned"
    work = f"  Fits: {tracker.fits:,} of modes, {picker.refits:,} of mixtures, {picker.reuses:,} spared by the cache"
    return "\n".join([f"{_bold(node)}: {state}", *_aligned(rows, "<<<"), work])


def status_report(status: Mapping[str, Any]) -> str:
    def ago(seconds: float | None) -> str:
        return "never" if seconds is None else f"{wording.duration(round(max(seconds, 0)))} ago"

    def mode(node: Mapping[str, Any]) -> str:
        name = "no mode" if node["mode"] is None else f"mode {node['mode']} {node['mode_name']}".strip()
        return name + ", NEW" * bool(node["new_mode"]) + ", learning" * bool(node["learning"])

    tables = [
        (
            ["Port", "", "read"],
            "<<>",
            [
                [path, "open" if each["open"] else "closed", wording.size(each["bytes"] or 0)]
                for path, each in status["ports"].items()
            ],
        ),
        (
            ["Node", "rows", "a second", "damaged", "missing", "heard", ""],
            "<>>>>><",
            [
                [
                    name,
                    f"{each['rows']:,}",
                    number(each["rate_hz"]),
                    f"{each['rejected']:,}",
                    f"{each['missing_frames']:,}",
                    ago(each["heard_s_ago"]),
                    mode(each),
                ]
                for name, each in status["nodes"].items()
            ],
        ),
        (
            ["Uplink", "windows waiting", "lost", "refused", "last delivery"],
            "<>>>>",
            [
                [
                    name,
                    *(f"{each[key]:,}" for key in ("backlog", "lost", "refused")),
                    ago(each["delivered_at"] and time.time() - each["delivered_at"]),
                ]
                for name, each in status["uplinks"].items()
            ],
        ),
    ]
    head = [_loud(f"Problem: {each}") for each in status["problems"]] or [_bold("Healthy")]
    if status["running"]:
        head.append(
            f"{status['gateway'] or 'The gateway'} has run for {wording.duration(round(status['up_s']))}"
            + "; its clock is not synchronised" * (not status["clock_trusted"])
        )
    return "\n\n".join(
        [
            "\n".join(head),
            *("\n".join(_aligned([names, *rows], sides)) for names, sides, rows in tables if rows),
        ]
    )


def sound_lines(tracks: Mapping[str, Mapping[str, float | None]]) -> str:
    forms = {
        "pitch_hz": "pitch {} Hz",
        "tempo_bpm": "tempo {} bpm",
        "modulation_hz": "loudness pulses at {} Hz",
    }
    said = {
        name: [
            form.format(number(value))
            for key, form in forms.items()
            if (value := found[key]) and (key != "pitch_hz" or (found["pitch_strength"] or 0) >= 0.75)
        ]
        for name, found in tracks.items()
    }
    return "".join(
        f"\n\n{_bold(f'{name}, as a whole')}: {', '.join(each) or 'no steady pitch or beat'}"
        for name, each in said.items()
    )


def class_report(found: Mapping[str, Any]) -> str:
    rows = [["", "files", "blocks", "right", "mostly taken for"]]
    for name, each in found["classes"].items():
        wrong = {other: count for other, count in each["taken_for"].items() if other != name}
        right = percent(each["taken_for"].get(name, 0) / each["examples"])
        rows.append(
            [
                name,
                str(each["files"]),
                f"{each['examples']:,}",
                right,
                max(wrong, key=lambda other: wrong[other], default=""),
            ]
        )
    basis = {
        "files": "Each file was judged by a model of other files.",
        "stretches": "With under five files a class, each fifth of a class was judged by the rest. "
        "New recordings may score lower.",
    }
    return "\n".join(
        [
            f"{_bold('Features that best tell the classes apart')}: {', '.join(found['selected'])}",
            f"{_bold('Cross-validated accuracy')}: {found['accuracy']:.1%}, "
            f"where guessing gives {1 / len(found['classes']):.0%}",
            f"  {basis[found['folds']]}\n",
            *_aligned(rows, "<>>><"),
        ]
    )


def _channels(summary: Summary) -> Iterator[str]:
    statistics, units = summary.statistics, wording.units_of(summary)
    rows, words = [["", "min", "mean", "max", "std", ""]], []
    columns = zip(*statistics.moments[[COUNT, LEAST, MEAN, MOST]].tolist(), statistics.deviations.tolist())
    for channel, (count, *values, deviation) in zip(summary.channels[:_MAX_CHANNELS], columns):
        missing = f"{summary.rows - int(count):,} missing" if count < summary.rows else ""
        if channel.kind == "word":
            common = sorted(statistics.words.get(channel.name, {}).items(), key=lambda each: -each[1])[:5]
            words.append(
                f"  {channel.name}: " + ", ".join(f"{word} {percent(n / summary.rows)}" for word, n in common)
            )
        else:
            shown = (
                [*(number(value, deviation) for value in values), number(deviation)] if count else [""] * 4
            )
            notes = [
                units[channel.name].strip(),
                f"counter, up {number(counted[1])}"
                if (counted := summary.counters.get(channel.name))
                else "",
                missing,
            ]
            rows.append([channel.name, *shown, ", ".join(filter(None, notes))])
    yield from (*_aligned(rows, "<>>>><"), *words)
    if len(summary.channels) > _MAX_CHANNELS:
        yield f"  and {len(summary.channels) - _MAX_CHANNELS} more, which the JSON output has"


def _modes(summary: Summary) -> Iterator[str]:
    modes, units = summary.modes, wording.units_of(summary)
    if not modes.uses and modes.learning:
        yield f"{_bold('Modes')}: still learning, with too few rows so far"
        return
    now = "none" if modes.current is None else f"mode {modes.current}"
    title = _bold("Modes") + " (still learning)" * modes.learning
    yield f"{title}: {wording.counted(modes.changes, 'change')}, ending in {now}"
    rows, notes = [], []
    for info, use in modes.described:
        name, time = wording.mode_name(info), wording.duration(use.seconds) if use.seconds else ""
        rows.append([name, percent(use.rows / summary.rows), time, wording.traits(info, units)])
        if not info.accepted:
            notes.append(_loud(f"  NEW: {name} was not seen while learning"))
        if use.shifts:
            notes.append(f"  Since it was learned, {name} has drifted: {wording.shifts(use.shifts, units)}")
    if unassigned := summary.unassigned:
        rows.append(
            [
                "none",
                percent(unassigned / summary.rows),
                "",
                f"{wording.counted(unassigned, 'row')} in no known mode",
            ]
        )
    yield from (*_aligned(rows, "<>><"), *notes)


def _events(summary: Summary) -> Iterator[str]:
    units = wording.units_of(summary)
    for at, event in enumerate(wording.notable(summary.events)):
        yield "\n" * bool(at) + f"{_bold(wording.event_name(event))}: {wording.occurrences(event)}"
        found = event.explanation
        if found and found.items:
            rows = [
                [wording.item(item, units), percent(item.with_event), percent(item.without_event)]
                for item in found.items
            ]
            yield from _aligned([["", wording.basis(found), "otherwise"], *rows], "<>>")
            yield from (f"  {each}" for each in [wording.together(found)] if each)
        elif found:
            yield f"  {wording.nothing_stands_out(found)}"


def _selection(summary: Summary) -> Iterator[str]:
    if selection := summary.selection:
        yield f"{_bold(wording.selection_title(selection))}: {', '.join(selection.channels)}"
        yield f"  {wording.selection_quality(selection)}"


def _aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [
        "".join(f"  {cell:{side}{width}}" for cell, side, width in zip(row, sides, widths) if width).rstrip()
        for row in rows
    ]


def _bold(text: str) -> str:
    return click.style(text, bold=True)


def _loud(text: str) -> str:
    return click.style(text, fg="yellow")
