"""The charts of every page, as Plotly figures. static/charts.js draws them."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.arrays import F64, I64

Figure = dict[str, Any]

NO_MODE = -1
_COLOURS = "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #d55e00 #7b52ab #8c6d31 #b5bd00 #17becf".split()  # noqa: SIM905
_INK, _ALARM = "#26466d", "#c22f2f"


@dataclass(frozen=True)
class Axis:
    """What runs along a chart: Unix time, shown in the reader's zone ("local") or as it is ("utc"), or "rows"."""

    clock: str
    first: float
    last: float


def colour(group: int) -> str:
    return "#8a93a0" if group < 0 else _COLOURS[group % len(_COLOURS)]


def timeline(
    axis: Axis,
    spans: Sequence[tuple[float, float]],
    shares: Sequence[Mapping[int, float]],
    names: Mapping[int, str],
    events: Mapping[str, Sequence[float]],
) -> Figure:
    """The modes' shares of each span, and above them a line of marks for each event."""
    bars = []
    for mode in sorted({mode for each in shares for mode in each}, key=lambda mode: (mode < 0, mode)):
        own = [(*span, each[mode]) for span, each in zip(spans, shares) if each.get(mode)]
        bars.append(
            {
                "type": "bar",
                "name": _text(names.get(mode, "no mode" if mode < 0 else f"mode {mode}")),
                "x": [(start + end) / 2 for start, end, _ in own],
                "width": [max(end - start, (axis.last - axis.first) / 500) for start, end, _ in own],
                "y": [round(share, 3) for *_, share in own],
                "base": [
                    round(
                        sum(part for other, part in each.items() if (other < 0, other) < (mode < 0, mode)), 3
                    )
                    for each in shares
                    if each.get(mode)
                ],
                "customdata": [round(share, 3) for *_, share in own],
                "marker": {"color": colour(mode), "line": {"width": 0.6, "color": colour(mode)}},
                "hovertemplate": "%{customdata:.0%}",
            }
        )
    marks = [
        {
            "mode": "markers",
            "name": _text(name),
            "x": list(places),
            "y": [1.14 + 0.16 * at] * len(places),
            "marker": {"symbol": event_symbol(at)[0], "size": 8, "color": _ALARM},
            "hoverinfo": "x+name",
        }
        for at, (name, places) in enumerate(events.items())
    ]
    return _figure(
        axis, [*bars, *marks], {"visible": False, "range": [0, 1.08 + 0.16 * len(marks)]}, barmode="overlay"
    )


def event_symbol(place: int) -> tuple[str, str]:
    """Plotly's name for it, and the character for a key."""
    return [("triangle-down", "▼"), ("circle", "●"), ("diamond", "◆"), ("square", "■")][place % 4]


def bands(axis: Axis, points: Sequence[tuple[float, float, float, float, float]]) -> Figure:
    """A channel's mean within its least and most. A point is a start, an end, and those three. Gaps stay open."""
    runs: list[list[tuple[float, ...]]] = []
    reached = -np.inf
    for start, end, *values in points:
        if start - reached > max((end - start) / 2, (axis.last - axis.first) / 200):
            runs.append([(start, *values)])
        runs[-1][len(runs[-1]) - (start <= reached and len(runs[-1]) > 1) :] = [
            ((start + end) / 2, *values),
            (end, *values),
        ]
        reached = end
    middle = [point for run in runs for point in [*run, (run[-1][0], None, None, None)]]
    outline = [
        each
        for run in runs
        for each in [
            *((x, low) for x, low, _, _ in run),
            *((x, high) for x, _, _, high in run[::-1]),
            (run[0][0], None),
        ]
    ]
    band = {
        "x": [x for x, _ in outline],
        "y": [y for _, y in outline],
        "fill": "toself",
        "fillcolor": f"{_INK}2e",
    }
    mean = {
        "x": [each[0] for each in middle],
        "y": [each[2] for each in middle],
        "customdata": [each[1::2] for each in middle],
        "hovertemplate": "%{y:.5~g} (%{customdata[0]:.5~g} to %{customdata[1]:.5~g})<extra></extra>",
    }
    lines = [
        band | {"line": {"width": 0}, "hoverinfo": "skip"},
        mean | {"line": {"color": _INK, "width": 1.5}},
    ]
    return _figure(axis, [each | {"mode": "lines"} for each in lines], {})


def dots(axis: Axis, places: F64, values: F64, modes: I64) -> Figure:
    """A channel's readings, coloured by mode."""
    traces = [
        {
            "mode": "markers",
            "x": places[own].tolist(),
            "y": values[own].tolist(),
            "marker": {"color": colour(mode), "size": 3},
            "hoverinfo": "x+y",
        }
        for mode in sorted(set(modes.tolist()), reverse=True)
        if (own := (modes == mode) & ~np.isnan(values)).any()
    ]
    return _figure(axis, traces, {}, hovermode="closest")


def densities(groups: Mapping[int, F64]) -> Figure:
    """Each group's smoothed histogram. All are as high, or a tight one hides the rest."""
    groups = {
        group: values[~np.isnan(values)] for group, values in groups.items() if not np.isnan(values).all()
    }
    ranges = np.array(
        [np.quantile(values, [0.01, 0.99], method="nearest") for values in groups.values()]
        or [np.arange(2.0)]
    )
    margin = float(ranges.max() - ranges.min()) / 12 or 1.0
    axis = Axis("values", float(ranges.min()) - margin, float(ranges.max()) + margin)
    grid, traces = np.linspace(axis.first, axis.last, 201), []
    for (group, values), (first, last) in zip(groups.items(), ranges):
        width = max((last - first) / 5 * len(values) ** -0.2, (axis.last - axis.first) / 150)
        height = np.exp(-0.5 * ((grid[:, None] - values) / width) ** 2).sum(axis=1)
        curve = {
            "x": grid.tolist(),
            "y": (height / height.max()).round(3).tolist(),
            "mode": "lines",
            "hoverinfo": "x",
        }
        traces.append(
            curve
            | {
                "fill": "tozeroy",
                "fillcolor": f"{colour(group)}40",
                "line": {"color": colour(group), "width": 1.4},
            }
        )
    return _figure(
        axis, traces, {"visible": False, "range": [0, 1.05]}, margin={"l": 8, "r": 8, "t": 2, "b": 22}
    )


def _figure(
    axis: Axis, traces: Sequence[dict[str, Any]], upright: dict[str, Any], **layout: object
) -> Figure:
    lines = {"gridcolor": "#e3e7ec", "zeroline": False}
    return {
        "clock": axis.clock,
        "data": traces,
        "layout": {
            "xaxis": {"range": [axis.first, axis.last], "tickangle": 0, **lines},
            "yaxis": {"fixedrange": True, "nticks": 4, "automargin": False, **lines, **upright},
            "margin": {"l": 48, "r": 10, "t": 4, "b": 34 if axis.clock in ("local", "utc") else 22},
            "font": {"family": "system-ui, sans-serif", "size": 11, "color": "#5b6675"},
            "plot_bgcolor": "#f6f8fa",
            "showlegend": False,
            "hovermode": "x",
            "hoverlabel": {"namelength": -1},
            **layout,
        },
    }


def _text(name: str) -> str:
    """Plotly reads some tags in its labels."""
    return html.escape(name, quote=False)
