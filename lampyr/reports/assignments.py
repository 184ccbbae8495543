"""The CSV file of each row's mode."""

import csv
from collections import Counter
from itertools import repeat
from pathlib import Path
from typing import Self

import numpy as np

from kernels.arrays import F64, I64


class Assignments:
    """Rows are numbered from 1 for each node, and -1 is no known mode. The file is made with its first row."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: Counter[str] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._rows:
            self._file.close()

    def add(self, node: str, times: F64, labels: I64) -> None:
        if not self._rows:
            self._file = self._path.open("w", newline="", encoding="utf-8")
            self._writer = csv.writer(self._file, lineterminator="\n")
            self._writer.writerow(["node", "row", "time", "mode"])
        first = self._rows[node] + 1
        self._rows[node] += len(labels)
        shown = f"'{node}" if node.startswith(("=", "+", "-", "@")) else node  # or a spreadsheet would run it
        stamps = np.where(np.isnan(times), None, times.round(6)).tolist()  # type: ignore[call-overload]
        self._writer.writerows(zip(repeat(shown), range(first, first + len(labels)), stamps, labels.tolist()))
