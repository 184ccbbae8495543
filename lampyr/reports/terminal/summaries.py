"""Summaries and alarms."""

from collections.abc import Iterator
from datetime import UTC

from edge.events.rule import UNKNOWN_EVENT
from edge.summary import Alarm, Summary
from kernels.signals import COUNT, LEAST, MEAN, MOST
from lampyr.reports import wording
from lampyr.reports.terminal.style import aligned, bold, loud
from lampyr.reports.wording import number, percent

_MAX_CHANNELS = 64


def report(summary: Summary, live: bool = False) -> str:
    """All that the summary says. A `live` one is from a gateway, in local time; a file's times are as written."""
    head = [
        f"{bold(summary.node)}: {wording.extent(summary, None if live else UTC)}",
        *(f"  {loud(each)}" for each in wording.troubles(summary)),
    ]
    parts = [head, *(list(part(summary)) for part in (_channels, _modes, _events, _selection))]
    if live and any(not info.accepted for info, _ in summary.modes.described):
        parts[2].append("  If a new mode is normal, say so with: lampyr modes accept ID")
    return "\n\n".join("\n".join(part) for part in parts if part)


def headline(summary: Summary) -> str:
    """The summary in one line."""
    said = [
        loud("NEW ") * (not info.accepted) + f"{wording.mode_name(info)} {percent(use.rows / summary.rows)}"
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
            said.append(loud(name) + (f" with {causes}" if causes else ""))
    said += [loud(each) for each in wording.troubles(summary)]
    return ("learning: " if summary.modes.learning else "") + ("  ".join(said) or "too few rows so far")


def alarm_line(alarm: Alarm) -> str:
    what = {
        "event": f"{alarm.name} began",
        "unknown": "unknown behaviour",
        "mode": f"in the NEW mode {alarm.name}",
    }
    features = f" ({', '.join(alarm.features)})" if alarm.features else ""
    return loud(f"{wording.moment(alarm.time, None)} {alarm.node}: {what[alarm.what]}{features}")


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
    yield from (*aligned(rows, "<>>>><"), *words)
    if len(summary.channels) > _MAX_CHANNELS:
        yield f"  and {len(summary.channels) - _MAX_CHANNELS} more, which the JSON output has"


def _modes(summary: Summary) -> Iterator[str]:
    modes, units = summary.modes, wording.units_of(summary)
    if not modes.uses and modes.learning:
        yield f"{bold('Modes')}: still learning, with too few rows so far"
        return
    now = "none" if modes.current is None else f"mode {modes.current}"
    title = bold("Modes") + " (still learning)" * modes.learning
    yield f"{title}: {wording.counted(modes.changes, 'change')}, ending in {now}"
    rows, notes = [], []
    for info, use in modes.described:
        name, time = wording.mode_name(info), wording.duration(use.seconds) if use.seconds else ""
        rows.append([name, percent(use.rows / summary.rows), time, wording.traits(info, units)])
        if not info.accepted:
            notes.append(loud(f"  NEW: {name} was not seen while learning"))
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
    yield from (*aligned(rows, "<>><"), *notes)


def _events(summary: Summary) -> Iterator[str]:
    units = wording.units_of(summary)
    for at, event in enumerate(wording.notable(summary.events)):
        yield "\n" * bool(at) + f"{bold(wording.event_name(event))}: {wording.occurrences(event)}"
        found = event.explanation
        if found and found.items:
            rows = [
                [wording.item(item, units), percent(item.with_event), percent(item.without_event)]
                for item in found.items
            ]
            yield from aligned([["", wording.basis(found), "otherwise"], *rows], "<>>")
            yield from (f"  {each}" for each in [wording.together(found)] if each)
        elif found:
            yield f"  {wording.nothing_stands_out(found)}"


def _selection(summary: Summary) -> Iterator[str]:
    if selection := summary.selection:
        yield f"{bold(wording.selection_title(selection))}: {', '.join(selection.channels)}"
        yield f"  {wording.selection_quality(selection)}"
