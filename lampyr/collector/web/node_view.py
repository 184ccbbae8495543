"""What a node's page shows of a stretch of time."""

from dataclasses import dataclass, replace

from edge.summary import EventUse
from lampyr.collector.storage.history import Stretch
from lampyr.collector.storage.records import Node
from lampyr.reports import charts, wording

_READING_BYTES = 4  # as a float32, and as much again for each row's time


@dataclass(frozen=True)
class ModeRow:
    id: int
    label: str
    name: str
    share: float
    new: bool = False
    traits: str = ""


class NodeView:
    def __init__(self, node: Node, stretch: Stretch) -> None:
        self._node, self.stretch, total = node, stretch, stretch.total
        self.axis = charts.Axis("local", stretch.since, stretch.until)
        self.latest = stretch.latest.summary if stretch.latest else None
        self.units = wording.units_of(self.latest) if self.latest else {}
        self.raw_bytes = _READING_BYTES * (total.rows + sum(count for count, *_ in total.channels.values()))
        self.saved = max(1 - total.bytes / max(self.raw_bytes, 1), 0) if total.bytes else 0

    def channels(self) -> list[str]:
        """Those that the findings name come first."""
        explaining = (
            item.channel
            for event, _ in self.events()
            if event.explanation
            for item in event.explanation.items[:2]
        )
        selected = self.latest.selection.channels if self.latest and self.latest.selection else ()
        charted = self.stretch.total.channels
        return [name for name in dict.fromkeys([*selected, *explaining, *charted]) if name in charted]

    def modes(self) -> list[ModeRow]:
        total, known = (
            self.stretch.total,
            {info.id: info for info in (self.latest.modes.known if self.latest else ())},
        )
        rows = []
        for id, count in sorted((int(id), count) for id, count in total.modes.items()):
            name, info = self._node.mode_name(id), known.get(id)
            row = ModeRow(id, name or f"mode {id}", name, count / max(total.rows, 1))
            rows.append(
                replace(row, new=not info.accepted, traits=wording.traits(info, self.units)) if info else row
            )
        if unassigned := total.rows - sum(total.modes.values()):
            rows.append(
                ModeRow(
                    charts.NO_MODE,
                    "no mode",
                    "",
                    unassigned / total.rows,
                    traits="while learning, between modes, or unknown",
                )
            )
        return rows

    def events(self) -> list[tuple[EventUse, float]]:
        """Each with its totals, its latest explanation, and when it last happened."""
        found = []
        for name, (onsets, rows, last_s) in sorted(self.stretch.total.events.items()):
            report = self.stretch.explained.get(name)
            explanation = (
                next((each.explanation for each in report.summary.events if each.name == name), None)
                if report
                else None
            )
            found.append((EventUse(name, rows, onsets, False, explanation), last_s))
        return found

    def timeline(self) -> charts.Figure:
        columns = [each for each in self.stretch.columns if each.rows]
        shares = [{int(id): rows / each.rows for id, rows in each.modes.items()} for each in columns]
        marks = {
            name: [(each.start + each.end) / 2 for each in columns if name in each.events]
            for name in sorted(self.stretch.total.events)
        }
        return charts.timeline(
            self.axis,
            [(each.start, each.end) for each in columns],
            [each | {charts.NO_MODE: round(1 - sum(each.values()), 6)} for each in shares],
            {row.id: row.label for row in self.modes()},
            marks,
        )

    def bands(self, name: str) -> charts.Figure:
        columns = [each for each in self.stretch.columns if name in each.channels]
        return charts.bands(self.axis, [(each.start, each.end, *each.channels[name][1:]) for each in columns])

    def gappy(self) -> str:
        """The channels that lack the most values. A peak is often absent by nature."""
        total, channels = self.stretch.total, self.latest.channels if self.latest else ()
        counts = sorted(
            (total.channels.get(each.name, (0,))[0], each.name)
            for each in channels
            if each.kind not in ("word", "peak")
        )
        return ", ".join(
            f"{name} {wording.percent(1 - count / total.rows)}"
            for count, name in counts[:5]
            if count < 0.999 * total.rows
        )
