import importlib
import sys

from threadpoolctl import threadpool_limits

BENCHMARKS = (
    *("clustering", "modes", "selection", "counting", "sizes", "limits", "waveforms"),
    *("decoding", "reading", "simulation", "throughput", "overflow"),
    *("footprint", "uplink", "collector", "soak"),
)

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        if name not in BENCHMARKS:
            sys.exit(f"no benchmark is named {name}; choose from {', '.join(BENCHMARKS)}")
        benchmark = importlib.import_module(f"tools.bench.{name}")
        with threadpool_limits(1):
            benchmark.run()
