"""Columns and emphasis."""

from collections.abc import Sequence

import click


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [
        "".join(f"  {cell:{side}{width}}" for cell, side, width in zip(row, sides, widths) if width).rstrip()
        for row in rows
    ]


def bold(text: str) -> str:
    return click.style(text, bold=True)


def loud(text: str) -> str:
    return click.style(text, fg="yellow")
