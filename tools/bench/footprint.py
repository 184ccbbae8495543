"""The running gateway's peak memory, with native kernels and with the JIT."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from firmware_sim import Device, PtyLink
from firmware_sim.scenarios import pump
from tools.bench.measure import table


def _peak_megabytes(jit: bool, rows: int) -> int:
    with tempfile.TemporaryDirectory() as folder, PtyLink(Path(folder, "pump")) as link:
        options = [
            f"--port={link.path}",
            f"--state={folder}",
            f"--to=file:{folder}/out",
            "--window=500",
            "--event=alarm",
        ]
        environment = os.environ | {"LAMPYR_JIT": str(int(jit))}
        command = [sys.executable, "-m", "lampyr"]
        subprocess.run([*command, "compile"], env=environment, check=True, capture_output=True)
        with subprocess.Popen(
            [*command, "run", *options], env=environment, stderr=subprocess.DEVNULL
        ) as gateway:
            link.play(Device(pump(), rows=rows), 20_000)
            time.sleep(1)
            status = Path(f"/proc/{gateway.pid}/status").read_text()
            gateway.terminate()
    return round(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024)


def run() -> None:
    rows = [
        [f"{count:,}", *(_peak_megabytes(jit, count) for jit in (False, True))] for count in (20_000, 200_000)
    ]
    table("lampyr run on the simulated pump: peak resident MB", ["Rows", "Native", "JIT, cached"], rows)
