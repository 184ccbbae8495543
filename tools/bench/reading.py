"""`lampyr analyze` beside pandas, each as a whole process, on a large table."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.bench.measure import table, target

# Each in a process of its own, started from a small one, since a child's peak memory begins at its parent's.
_WRITE = """
import sys, numpy as np
(rows, width), random = map(int, sys.argv[2:]), np.random.default_rng(0)
X = random.normal(100, 2, (rows, width)) + random.uniform(0, 40, (3, width))[np.arange(rows) // 700 % 3]
np.savetxt(sys.argv[1], X, "%.2f", ",", header=",".join(f"s{n}" for n in range(width)), comments="")
"""
_PANDAS = "import sys, pandas; print(pandas.read_csv(sys.argv[1]).describe())"
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def _cost(*arguments: object) -> tuple[float, ...]:
    """The least CPU seconds of three runs, and that run's peak megabytes."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}  # as installed
    return min(tuple(map(float, subprocess.check_output(command, env=environment).split())) for _ in range(3))


def run() -> None:
    costs = {}
    with tempfile.TemporaryDirectory() as folder:
        for size in ((100, 16), (100_000, 16), (1_000_000, 16), (10_000_000, 2), (10_000, 512)):
            subprocess.run(
                [sys.executable, "-c", _WRITE, path := Path(folder, "table.csv"), *map(str, size)], check=True
            )
            costs[size] = (
                *_cost("-m", "lampyr", "analyze", path, "--event=s0>140"),
                *_cost("-c", _PANDAS, path),
            )
    header = ["Table", "Lampyr, CPU s", "MB", "read_csv + describe, CPU s", "MB"]
    table("Analysing a CSV", header, [["{:,} x {}".format(*size), *cost] for size, cost in costs.items()])
    seconds, megabytes, peer_seconds, peer_megabytes = costs[1_000_000, 16]
    target("CPU against pandas", seconds / peer_seconds, most=1)
    target("memory against pandas", megabytes / peer_megabytes, most=0.25)
