"""How numbers, times and findings are put into words, for the terminal and the page alike."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo

from edge.events.evidence import LEAST_ONSETS
from edge.events.rule import UNKNOWN_EVENT
from edge.summary import EventUse, Explanation, Item, ModeInfo, Selection, Summary

Units = Mapping[str, str]
_YEAR_2000, _YEAR_9999 = 946_684_800, 253_370_764_800


def units_of(summary: Summary) -> Units:
    """Each channel's unit with a space before it, unless the name already gives it."""
    return {
        each.name: f" {each.unit}" if each.unit and f"[{each.unit}]" not in each.name else ""
        for each in summary.channels
    }


def number(value: float, spread: float = 0.0) -> str:
    """Four digits, and more where that is what it takes to show a difference of `spread`."""
    if not value or not 1e-5 < abs(value) < 1e15:
        return f"{value:.4g}"
    finest = min(abs(value) / 1000, spread / 10 if spread > 0 else math.inf)
    text = f"{value:.{min(max(0, -math.floor(math.log10(finest))), 12)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def moment(seconds: float, zone: tzinfo | None = UTC) -> str:
    """A date and time; or nothing, for a time that counts from a boot or from midnight."""
    return (
        f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M:%S}"
        if _YEAR_2000 < seconds < _YEAR_9999
        else ""
    )


def extent(summary: Summary, zone: tzinfo | None = UTC) -> str:
    start, end = moment(summary.start, zone), moment(summary.end, zone)
    when = f", {start} to {end.removeprefix(start[:11])}" if start and end else ""
    return f"{counted(summary.rows, 'row')} of {counted(len(summary.channels), 'channel')}{when}"


def troubles(summary: Summary) -> list[str]:
    quality = summary.quality
    said = [
        quality.rejected and f"{quality.rejected:,} damaged or unreadable, and skipped",
        quality.missing_frames and f"{counted(quality.missing_frames, 'frame')} missing",
        quality.silent_s and f"silent for {duration(quality.silent_s)}",
        quality.codes and f"taken for missing: {codes(quality.codes)}",
        summary.stuck and f"stuck: {', '.join(summary.stuck)}",
    ]
    return [each for each in said if isinstance(each, str)]


def codes(taken: tuple[tuple[str, float, int], ...]) -> str:
    said = []
    for code in dict.fromkeys(code for _, code, _ in taken):
        names = [name for name, each, _ in taken if each == code]
        said.append(f"{code:g} in {', '.join(names) if len(names) <= 3 else counted(len(names), 'channel')}")
    return "; ".join(said)


def mode_name(info: ModeInfo) -> str:
    return f"mode {info.id}" + (f" ({info.name})" if info.name else "")


def traits(info: ModeInfo, units: Units) -> str:
    said = []
    for trait in info.traits:
        low, high = (number(value, trait.high - trait.low) for value in (trait.low, trait.high))
        said.append(
            f"{trait.channel} {low if low == high else f'{low} to {high}'}{units.get(trait.channel, '')}"
        )
    return ", ".join(said)


def shifts(moved: Mapping[str, float], units: Units) -> str:
    return ", ".join(f"{name} {shift:+.3g}{units.get(name, '')}" for name, shift in moved.items())


def notable(events: tuple[EventUse, ...]) -> list[EventUse]:
    """The events that the user asked about, and unknown behaviour if there was any."""
    return [event for event in events if event.rows or event.name != UNKNOWN_EVENT]


def event_name(event: EventUse) -> str:
    return "Unknown behaviour" if event.name == UNKNOWN_EVENT else event.name


def occurrences(event: EventUse) -> str:
    times = (
        f"began {'once' if event.onsets == 1 else counted(event.onsets, 'time')}"
        if event.onsets
        else "went on"
    )
    return (
        f"{times}, {counted(event.rows, 'row')}{', still on' * event.active}"
        if event.rows
        else "did not happen"
    )


def item(found: Item, units: Units) -> str:
    side = "up to" if found.state == "low" else "from"
    limit = "" if found.limit is None else f" ({side} {number(found.limit)}{units.get(found.channel, '')})"
    return f"{found.channel} {found.state}{limit}{' beforehand' * found.before}"


def basis(found: Explanation) -> str:
    return "at its start" if found.at_onset else "while it lasts"


def nothing_stands_out(found: Explanation) -> str:
    return "Nothing stands out" + (
        " yet: it has happened too seldom to tell." if found.onsets < LEAST_ONSETS else "."
    )


def together(found: Explanation) -> str:
    """The two items that most often come together."""
    pairs = [(share, -a, -b) for b, shares in enumerate(found.together) for a, share in enumerate(shares[:b])]
    if not pairs:
        return ""
    share, a, b = max(pairs)
    first, second = (f"{found.items[-at].channel} {found.items[-at].state}" for at in (a, b))
    return f"{first} and {second} come together in {percent(share)}."


def selection_title(selection: Selection) -> str:
    return f"Signals that best tell {f'the values of {selection.label}' if selection.label else 'the modes'} apart"


def selection_quality(selection: Selection) -> str:
    if selection.error == selection.hardest_error == 0:
        return "Together they put every sampled row in the right group."
    return (
        f"Expected error {selection.error:.1%}. Hardest to tell apart: "
        f"{' and '.join(selection.hardest_pair)}, with {selection.hardest_error:.1%}."
    )


def size(count: float) -> str:
    for factor, unit in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "KB")):
        if count >= factor:
            return f"{count / factor:.3g} {unit}"
    return counted(int(count), "byte")
