"""The geometry of the page's charts. page.html draws it as SVG, so the page needs no script."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kernels.arrays import F64, I64
from lampyr.reports.wording import number

_COLOURS = "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #d55e00 #7b52ab #8c6d31 #b5bd00 #17becf".split()  # noqa: SIM905


@dataclass(frozen=True)
class Chart:
    paths: dict[int, str]  # SVG path data for each group
    ticks: list[str]  # evenly spaced along the value axis


def colour(group: int) -> str:
    return "#444" if group < 0 else _COLOURS[group % len(_COLOURS)]


def dots(places: F64, values: F64, modes: I64) -> Chart:
    """A channel's readings by mode, in a box of 2000 by 200. `places` run from 0 to 1."""
    present = ~np.isnan(values)
    if not present.any():
        return Chart({}, [])
    low, high = float(values[present].min()), float(values[present].max())
    points = np.column_stack([modes, places * 2000, 200 - (values - low) / (high - low or 1) * 200])[present]
    points = np.unique(points.round().astype(int), axis=0)
    paths = {
        mode: "".join(f"M{x} {y}h.1" for _, x, y in points[points[:, 0] == mode].tolist())
        for mode in np.unique(points[:, 0])[::-1].tolist()
    }
    return Chart(paths, [number(high, high - low), number(low, high - low)])


def densities(groups: Mapping[int, F64]) -> Chart:
    """Each group's smoothed histogram, in a box of 200 by 100. All are as high, or a tight one hides the rest."""
    groups = {
        group: values[~np.isnan(values)] for group, values in groups.items() if not np.isnan(values).all()
    }
    if not groups:
        return Chart({}, [])
    ranges = np.array([np.quantile(values, [0.01, 0.99], method="nearest") for values in groups.values()])
    margin = float(ranges.max() - ranges.min()) / 12 or 1.0
    low, high = float(ranges.min()) - margin, float(ranges.max()) + margin
    grid, paths = np.linspace(low, high, 201), {}
    for (group, values), (first, last) in zip(groups.items(), ranges):
        width = max((last - first) / 5 * len(values) ** -0.2, (high - low) / 150)
        height = np.exp(-0.5 * ((grid[:, None] - values) / width) ** 2).sum(axis=1)
        curve = " ".join(f"{x} {y:.1f}" for x, y in enumerate(100 - 96 * height / height.max()))
        paths[group] = f"M0 100 {curve} 200 100z"
    return Chart(paths, [number(tick, high - low) for tick in (low, (low + high) / 2, high)])
